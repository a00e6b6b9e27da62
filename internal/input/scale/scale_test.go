package scale

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

type source func(r *rand.Rand) []float32

func each(count int, value func(r *rand.Rand) float64) source {
	return func(r *rand.Rand) []float32 {
		values := make([]float32, count)
		for i := range values {
			values[i] = float32(value(r))
		}
		return values
	}
}

// photographs differ in brightness and contrast, and are mapped from [0, 1] by v·scale + shift.
func photographs(scale, shift float64) source {
	return func(r *rand.Rand) []float32 {
		brightness, contrast := 0.2+0.6*r.Float64(), 0.1+0.2*r.Float64()
		return each(192, func(r *rand.Rand) float64 { return min(1, max(0, brightness+contrast*r.NormFloat64()))*scale + shift })(r)
	}
}

func (s source) measures(r *rand.Rand, count int, change func([]float32)) (all []Measures) {
	for range count {
		values := s(r)
		change(values)
		all = append(all, Measure(values))
	}
	return all
}

func unchanged([]float32) {}

func TestOtherUnitsAreRefused(t *testing.T) {
	unit, bytes, normalised := photographs(1, 0), photographs(255, 0), photographs(4, -2)
	standard := each(3, (*rand.Rand).NormFloat64)
	raw := func(r *rand.Rand) []float32 {
		return []float32{float32(5e4 + 1e4*r.NormFloat64()), float32(40 + 8*r.NormFloat64()), r.Float32()}
	}
	for name, c := range map[string]struct {
		run, queries source
		radius       float64
		alone        bool
		want         string
	}{
		"bytes after normalised":  {normalised, bytes, 0.5, true, "larger"},
		"unit after bytes":        {bytes, unit, 32, true, "values"},
		"normalised after bytes":  {bytes, normalised, 32, false, "values"},
		"unit after normalised":   {normalised, unit, 0.5, false, "[0, 1]"},
		"unit after standardised": {each(48, (*rand.Rand).NormFloat64), each(48, (*rand.Rand).Float64), 0.5, true, "[0, 1]"},
		"normalised twice":        {normalised, photographs(16, -10), 0.5, false, "larger"},
		"divided twice":           {unit, photographs(1.0/255, 0), 0.125, false, "smaller"},
		"raw after standardised":  {standard, raw, 0.25, true, "larger"},
		"standardised after raw":  {raw, standard, 0.25, false, "values"},
	} {
		r := rand.New(rand.NewPCG(1, 2))
		profile, queries := Summarise(c.run.measures(r, 300, unchanged)), c.queries.measures(r, 32, unchanged)
		err := profile.CheckTogether(queries, c.radius)
		if c.alone {
			err = profile.CheckOne(queries[0], c.radius)
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestHonestAndAttackedQueriesPass(t *testing.T) {
	sources := map[string]source{"unit": photographs(1, 0), "bytes": photographs(255, 0), "normalised": photographs(4, -2)}
	for name, value := range map[string]func(*rand.Rand) float64{
		"normal":      (*rand.Rand).NormFloat64,
		"long-tailed": func(r *rand.Rand) float64 { return math.Exp(2 * r.NormFloat64()) },
		"sparse":      func(r *rand.Rand) float64 { return math.Floor(1.03*r.Float64()) * 50 * r.ExpFloat64() },
	} {
		for _, columns := range []int{1, 2, 6, 40} {
			sources[name+strings.Repeat("+", columns)] = each(columns, value)
		}
	}
	for name, s := range sources {
		for _, radius := range []float64{0, 0.25, 4} {
			r := rand.New(rand.NewPCG(3, 4))
			profile := Summarise(s.measures(r, 200, unchanged))
			// Each attack goes straight at a limit.
			for _, target := range []func(v float64) float64{
				func(float64) float64 { return 0 },
				func(v float64) float64 { return 100 * v },
				func(v float64) float64 { return min(1, max(0, v)) },
				func(v float64) float64 { return min(0, 100*v-1) },
			} {
				queries := s.measures(r, 320, func(values []float32) { move(values, target, radius) })
				var err error
				for _, query := range queries {
					err = cmp.Or(err, profile.CheckOne(query, radius))
				}
				for batch := range slices.Chunk(queries, 8) {
					err = cmp.Or(err, profile.CheckTogether(batch, radius))
				}
				if err != nil {
					t.Errorf("%s at radius %g: %v", name, radius, err)
				}
			}
		}
	}
}

func move(values []float32, target func(float64) float64, radius float64) {
	distance := 0.0
	for _, v := range values {
		distance = math.Hypot(distance, target(float64(v))-float64(v))
	}
	for i, v := range values {
		if distance > 0 {
			values[i] += float32(min(1, radius/distance) * (target(float64(v)) - float64(v)))
		}
	}
}

func TestNoiseMustSurviveRounding(t *testing.T) {
	for value, refused := range map[float32]bool{0: false, 255: false, 1e5: false, -2e5: true, 1.7e9: true} {
		if err := Measure([]float32{0, value}).CheckNoise(0.25); (err != nil) != refused {
			t.Errorf("%g: %v", value, err)
		}
	}
}
