package pipeline

import (
	"fmt"
	"math"
	"testing"

	"colep/internal/fixture"
)

// Softmax is as good as linear at both temperatures, so only rounding sets their sets apart.
func TestFaintLogitsLoseLittleToTheGrid(t *testing.T) {
	experiment := fixture.Experiment(t)
	for _, draws := range []int{32, 1100} {
		var sizes []float64
		for _, temperature := range []int{30, 300} {
			dir := run(t, experiment, fmt.Sprint("models.0.temperature=", temperature), fmt.Sprint("smoothing.draws=", draws), "conformal.methods=[quorum]", "conformal.radii=[0.25]")
			sizes = append(sizes, rows(t, dir)[0].SetSize)
		}
		if math.Abs(sizes[1]/sizes[0]-1) > 0.05 || sizes[0] > 2.5 {
			t.Errorf("%d draws give sets of %v", draws, sizes)
		}
	}
}
