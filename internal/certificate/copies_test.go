package certificate

import (
	"math/rand/v2"
	"slices"
	"testing"

	"colep/internal/input/experiment"
)

// table is calibration inputs that score 0 or 1.
type table struct {
	Images
	scores []float64
}

// replacements gives every table in which one of the first rows has any other input, label and score.
func (d table) replacements(inputs int, visit func(table)) {
	for i := range 4 {
		for choice := range 4 * inputs {
			next := table{d.Images, slices.Clone(d.scores)}
			next.Labels, next.Fingerprints = slices.Clone(d.Labels), slices.Clone(d.Fingerprints)
			next.scores[i], next.Labels[i], next.Fingerprints[i] = float64(choice%2), choice/2%2, uint64(choice/4)
			visit(next)
		}
	}
}

// Whatever is replaced, no threshold may pass that of the clean inputs with their copies grouped.
func TestPoisonThatMakesOrHidesCopiesIsPaidFor(t *testing.T) {
	for name, setting := range map[string]struct {
		calibration          string
		groups               bool
		size, poisoned, runs int
	}{
		"marginal": {Marginal, false, 9, 1, 30}, "per class": {PerClass, false, 12, 1, 10}, "twice": {Marginal, false, 5, 2, 1},
		"in groups": {Marginal, true, 14, 1, 15}, "per class in groups": {PerClass, true, 16, 1, 5},
	} {
		random, inputs, bitten := rand.New(rand.NewPCG(1, 2)), 2*setting.size, 0
		c := certifier(t, experiment.Method{Certificate: None, Calibration: setting.calibration}, 1)
		indices := make([]int, setting.size)
		for i := range indices {
			indices[i] = i
		}
		calibrate := func(d table, part *Part, alpha float64, poisoned int) Thresholds {
			c.Conformal.Poisoned = poisoned
			found, err := c.Calibrate(&Clean{Own: d.scores, values: [views][]float64{calibrated: d.scores}}, part, alpha)
			if err != nil {
				t.Fatal(err)
			}
			return found
		}
		for range setting.runs {
			clean := table{Images: Images{Classes: 2}}
			for range indices {
				clean.scores, clean.Labels = append(clean.scores, float64(min(1, random.IntN(3)))), append(clean.Labels, random.IntN(5)/4)
				if clean.Fingerprints = append(clean.Fingerprints, random.Uint64N(uint64(inputs-setting.poisoned))); setting.groups {
					clean.Groups = append(clean.Groups, random.IntN(inputs))
				}
			}
			// The hardest α is the largest at which the clean threshold stays below 1.
			grouped, alpha := clean.groupCopies(indices).Part(indices), 0.99
			for calibrate(clean, grouped, alpha, 0)[0] == 1 {
				alpha -= 0.01
			}
			var attack func(d table, left int)
			attack = func(d table, left int) {
				if left > 0 {
					d.replacements(inputs, func(next table) { attack(next, left-1) })
					return
				}
				part := d.Part(indices)
				if len(part.ways()) == 1 && (setting.groups || alpha > 0.5) {
					return // inputs that show no copies are taken at their word
				}
				if calibrate(d, part, alpha, setting.poisoned)[0] == 1 {
					t.Fatalf("%s: at α = %.2f, %v passes for %v", name, alpha, d, clean)
				}
				if bitten == 0 && calibrate(d, part, alpha, 0)[0] == 1 {
					bitten++
				}
			}
			attack(clean, setting.poisoned)
		}
		if bitten == 0 {
			t.Errorf("%s: no replacement raises a threshold, even unpaid", name)
		}
	}
}
