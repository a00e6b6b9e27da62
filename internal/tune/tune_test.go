package tune

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"colep/circuit"
	"colep/internal/device"
)

func orPanic[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

// simulate makes four classes, a reliable model of the concepts "low" and "odd",
// and a model of "junk" that is pure noise. All start with the same weight.
func simulate(seed uint64, images int, reasoning circuit.Reasoning, certificate string) Problem {
	p := Problem{
		Draws:  16,
		Steps:  24,
		Method: Method{Reasoning: reasoning, Certificate: certificate, Alpha: 0.1, Eta: 0.01, Rho: 0.5, Draws: 1000},
		Heads: []device.Head{
			{Columns: []int{0, 1, 2, 3}, Leaves: []int{0, 1, 2, 3}, Activation: device.Softmax, Temperature: 1},
			{Columns: []int{5, 4, 7}, Leaves: []int{5, 4, -1}, Activation: device.Sigmoid, Temperature: 1.5},
			{Columns: []int{6}, Leaves: []int{6}, Activation: device.Sigmoid, Temperature: 1},
		},
		Knowledge: circuit.Knowledge{Classes: []string{"a", "b", "c", "d"}, Concepts: []string{"low", "odd", "junk"}, ClosedWorld: true},
	}
	for _, lines := range [][]string{{"a, b => low", "b, d => odd"}, {"a, d => junk"}} {
		c := circuit.Circuit{Name: lines[0], Weight: 1.5}
		for _, line := range lines {
			c.Rules = append(c.Rules, orPanic(circuit.ParseRules(line, c.Weight))...)
		}
		p.Knowledge.Circuits = append(p.Knowledge.Circuits, c)
	}
	random := rand.New(rand.NewPCG(seed, 0))
	for image := range images {
		label := image % 4
		centres := []float64{0, 0, 0, 0, 3 - 6*float64(label/2), 6*float64(label%2) - 3, 3 * random.NormFloat64(), 0}
		centres[label] = 1.5
		for column := range centres {
			centres[column] += random.NormFloat64()
		}
		for range p.Draws {
			for _, centre := range centres {
				p.Logits = append(p.Logits, float32(centre+0.7*random.NormFloat64()))
			}
		}
		p.Labels = append(p.Labels, label)
	}
	return p
}

func startOf(p Problem) (*tuner, *point) {
	t := orPanic(newTuner(p))
	return t, orPanic(t.at(make([]float64, len(t.settings.stiffness))))
}

func sizeOf(p Problem) float64 {
	t, start := startOf(p)
	return orPanic(t.certificate.size(start))
}

var methods = []struct {
	reasoning   circuit.Reasoning
	certificate string
}{
	{circuit.Joint, "bincp"}, {circuit.Mixture, "leaves"}, {circuit.Joint, "leaves"}, {circuit.Joint, "cas"},
	{circuit.Mixture, "rscp+"}, {circuit.Joint, "rcp1"}, {circuit.None, "rscp"},
}

func TestFitShrinksSetsOnFreshImages(t *testing.T) {
	for _, m := range methods[:2] {
		problem := simulate(1, 200, m.reasoning, m.certificate)
		result := orPanic(Fit(t.Context(), problem))
		if !reflect.DeepEqual(problem, simulate(1, 200, m.reasoning, m.certificate)) {
			t.Error("Fit changed its problem")
		}
		fresh := simulate(2, 1000, m.reasoning, m.certificate)
		before := sizeOf(fresh)
		fresh.Knowledge, fresh.Heads = result.Knowledge, result.Heads
		if after := sizeOf(fresh); !result.Improved || !(after < 0.9*before) {
			t.Errorf("%v: sets went from %v to %v", m, before, after)
		}
		problem.Knowledge, problem.Heads = result.Knowledge, result.Heads
		if got := sizeOf(problem); got != result.After {
			t.Errorf("%v: the settings give %v, and Fit reports %v", m, got, result.After)
		}
		good, junk := result.Knowledge.Circuits[0], result.Knowledge.Circuits[1]
		if !(good.Rules[0].Weight > junk.Rules[0].Weight) || m.reasoning == circuit.Mixture && !(good.Share > junk.Share) {
			t.Errorf("%v: junk was favoured: %+v", m, result.Knowledge.Circuits)
		}
	}
}

// The whole estimate (surrogate, probes, gorgonia, heads) against the surrogate itself.
func TestGradientMatchesFiniteDifferences(t *testing.T) {
	for _, m := range methods {
		tuner, _ := startOf(simulate(3, 60, m.reasoning, m.certificate))
		tuner.graph = orPanic(newScoreGraph(tuner.settings, m.reasoning))
		clear(tuner.settings.stiffness)
		offsets := make([]float64, len(tuner.settings.stiffness))
		for i := range offsets {
			offsets[i] = 0.2 * tuner.random.NormFloat64()
		}
		const repeats, step = 6, 1e-3
		got, want := make([]float64, len(offsets)), make([]float64, len(offsets))
		for range repeats {
			floats.AddScaled(got, 1.0/repeats, orPanic(tuner.gradient(offsets, 0)))
		}
		for i, kept := range offsets {
			for _, sign := range []float64{1, -1} {
				offsets[i] = kept + sign*step
				size, _ := surrogate(orPanic(tuner.certificate.evaluate(orPanic(tuner.at(offsets)), 0)))
				want[i] += sign * size / (2 * step)
			}
			offsets[i] = kept
		}
		// The probes are a sample, so agreement is only statistical.
		if distance := floats.Distance(got, want, 2); !(distance < 0.1*floats.Norm(want, 2)+0.003) {
			t.Errorf("%v: got %.4f, want %.4f", m, got, want)
		}
	}
}

func TestGraphMatchesTheReasoner(t *testing.T) {
	for _, reasoning := range []circuit.Reasoning{circuit.Mixture, circuit.Joint} {
		problem := simulate(4, 20, reasoning, "bincp")
		for _, line := range []string{"low and not a => b or junk", "odd => not low", "c => a"} {
			c := &problem.Knowledge.Circuits[0]
			c.Rules = append(c.Rules, orPanic(circuit.ParseRules(line, -0.7))...)
		}
		tuner, start := startOf(problem)
		logits := func(row int) []float32 { return problem.Logits[row*8:][:8] }
		var probes []probe
		for row := range 40 {
			leaves, tangents := start.activate(logits(row), 8)
			probes = append(probes, probe{leaves, tangents, row % 4, tuner.random.NormFloat64()})
		}
		graph := orPanic(newScoreGraph(tuner.settings, reasoning))
		orPanic(graph.differentiate(start, probes[30:])) // must leave nothing behind
		got := tuner.settings.chain(orPanic(graph.differentiate(start, probes)), start.values)
		for i := range got {
			const step = 1e-3 // temperatures are float32
			offsets, want := make([]float64, len(got)), 0.0
			for _, offsets[i] = range []float64{step, -step} {
				for row, probe := range probes {
					want += probe.slope * orPanic(orPanic(tuner.at(offsets)).scores(logits(row), 8))[probe.class][0] / (2 * offsets[i])
				}
			}
			if !(math.Abs(got[i]-want) <= 1e-4*math.Abs(want)+1e-6) {
				t.Errorf("%s: offset %d has slope %v, want %v", reasoning, i, got[i], want)
			}
		}
	}
}

func TestStartingValuesStayWhenNothingIsGained(t *testing.T) {
	for _, m := range methods {
		problem := simulate(5, 40, m.reasoning, m.certificate)
		problem.Steps = 3
		for i := range problem.Logits { // certain, and so beyond any temperature's reach
			if problem.Logits[i] = 0; i%8 == problem.Labels[i/8/problem.Draws] {
				problem.Logits[i] = 1e6
			}
		}
		problem.Knowledge.Circuits = problem.Knowledge.Circuits[:1]
		result := orPanic(Fit(t.Context(), problem))
		if result.Improved || result.Before != 1 || result.After != 1 || !reflect.DeepEqual(result.Heads, problem.Heads) ||
			!reflect.DeepEqual(result.Knowledge.Circuits[0].Rules, problem.Knowledge.Circuits[0].Rules) {
			t.Errorf("%v: got %+v", m, result)
		}
	}
}

func TestTiedWeightsStayEqualAndRunsRepeat(t *testing.T) {
	problem := simulate(6, 60, circuit.Joint, "bincp")
	problem.TieWeights, problem.Steps = true, 6
	result := orPanic(Fit(t.Context(), problem))
	for _, c := range result.Knowledge.Circuits {
		for _, rule := range c.Rules {
			if rule.Weight != c.Weight || c.Weight == 1.5 {
				t.Errorf("%v has weight %v, and its circuit %v", rule, rule.Weight, c.Weight)
			}
		}
	}
	if again := orPanic(Fit(t.Context(), problem)); !reflect.DeepEqual(result, again) {
		t.Errorf("got %+v, then %+v", result, again)
	}
}

func TestFitRefuses(t *testing.T) {
	for want, spoil := range map[string]func(*Problem){
		"needs images":       func(p *Problem) { p.Labels = nil },
		"do not fit":         func(p *Problem) { p.Logits = p.Logits[1:] },
		"image 1 has a logi": func(p *Problem) { p.Logits[130] = float32(math.NaN()) },
		"has label 4":        func(p *Problem) { p.Labels[0] = 4 },
		"out of range":       func(p *Problem) { p.Method.Alpha = 0 },
		"need at least 24":   func(p *Problem) { p.Method.Alpha = 0.05 },
		"cannot be tuned":    func(p *Problem) { p.Method.Certificate = "crown-ibp" },
		"unknown reasoning":  func(p *Problem) { p.Method.Reasoning = "" },
		"0 columns fill":     func(p *Problem) { p.Heads = p.Heads[:2] },
		"column 8 of 8":      func(p *Problem) { p.Heads[2].Columns[0] = 8 },
		"temperature above":  func(p *Problem) { p.Heads[0].Temperature = 0 },
		"not a probability":  func(p *Problem) { p.Heads[2].Activation = device.Probability },
	} {
		problem := simulate(7, 20, circuit.Joint, "bincp")
		spoil(&problem)
		if _, err := Fit(t.Context(), problem); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	problem := simulate(7, 20, circuit.Joint, "bincp")
	problem.Progress = func(int, int) { cancel() }
	if _, err := Fit(ctx, problem); !errors.Is(err, context.Canceled) {
		t.Errorf("got error %v after cancelling", err)
	}
}
