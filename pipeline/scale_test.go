package pipeline

import (
	"path/filepath"
	"slices"
	"testing"

	"colep/internal/fixture"
)

func TestQueriesAreHeldToTheScaleOfTheRun(t *testing.T) {
	experiment, size := fixture.Experiment(t), fixture.Shape.Size()
	settings := []string{"conformal.methods=[quorum]", "smoothing.draws=4"}
	pixels, labels := fixture.Data(1)
	mapped := func(scale, shift float32) []float32 {
		values := slices.Clone(pixels)
		for i := range values {
			values[i] = values[i]*scale + shift
		}
		return values
	}
	ask := func(predictor *Predictor, values []float32) error {
		_, _, err := predictEach(t, predictor, saveArray(t, values, len(values)/size, 5, 5, 3))
		return err
	}

	unit := load(t, run(t, experiment, settings...), LoadOptions{})
	attacked := slices.Concat([]float32{-0.07, 1.07}, pixels[2:size])
	_, err := unit.Predict(t.Context(), attacked)
	must(t, err)
	must(t, ask(unit, attacked))
	attacked[2] = -0.07 // which takes it further from [0, 1] than the radius
	refused(t, ask(unit, attacked), "x.npy[0]", "were in [0, 1]")
	refused(t, ask(unit, mapped(1.0/2550, 0)), "far smaller")

	data, normalised := filepath.Join(t.TempDir(), "normalised.npz"), mapped(8, -4)
	fixture.WriteData(t, data, fixture.Shape, normalised, labels)
	settings = append(settings, "data.range=none", "data.path="+data)
	unbounded := load(t, run(t, experiment, settings...), LoadOptions{})
	must(t, ask(unbounded, normalised))
	refused(t, ask(unbounded, pixels), "only values in [0, 1]")
	_, err = unbounded.Predict(t.Context(), mapped(255, 0)[:size])
	refused(t, err, "far larger")

	fixture.WriteData(t, data, fixture.Shape, mapped(1, 1e7), labels)
	refused(t, Run(t.Context(), Options{Experiment: experiment, Set: settings, Out: t.TempDir()}), "would lose noise")
}
