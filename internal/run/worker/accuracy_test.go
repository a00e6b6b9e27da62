package worker

import (
	"math"
	"strings"
	"testing"
)

func TestAComplaintNamesTheCause(t *testing.T) {
	for _, c := range []struct {
		noiseless, noisy float64
		noise, order     bool
	}{
		{0.92, 0.85, false, false},
		{0.92, 0.5, true, false},
		{0.92, 0.1, true, false},
		{0.1, 0.1, false, true},
		{math.NaN(), 0.5, false, false},
		{math.NaN(), 0.1, true, true},
	} {
		said := Accuracy{Model: "m", Noiseless: c.noiseless, Noisy: c.noisy}.complaint(10, 0.1, 0.125)
		if strings.Contains(said, "colep.adapt(model, x_train, y_train, radius=0.125") != c.noise || strings.Contains(said, "order") != c.order {
			t.Errorf("%+v: %q", c, said)
		}
	}
}
