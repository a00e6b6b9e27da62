package tune

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"colep/circuit"
	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/input/experiment"
)

func orPanic[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func circuitOf(lines ...string) circuit.Circuit {
	c := circuit.Circuit{Name: lines[0], Weight: 1.5}
	for _, line := range lines {
		c.Rules = append(c.Rules, orPanic(circuit.ParseRules(line, c.Weight))...)
	}
	return c
}

func methodOf(reasoning circuit.Reasoning, kind string) certificate.Method {
	m := certificate.Plain
	m.Reasoning, m.Certificate, m.QueryDraws = string(reasoning), kind, map[string]int{"quorum": 32}[kind]
	return m
}

// simulate makes four classes, a reliable model of the concepts "low" and "odd",
// and a model of "junk" that is pure noise. All start with the same weight.
func simulate(seed uint64, images int, reasoning circuit.Reasoning, kind string) Problem {
	p := Problem{
		Draws:  16,
		Steps:  16,
		Method: methodOf(reasoning, kind), Alpha: 0.1,
		Settings: certificate.Settings{Conformal: experiment.Conformal{Eta: 0.01}, Draws: 1000, Sigma: 1, Radius: 0.5},
		Heads: []device.Head{
			{Columns: []int{0, 1, 2, 3}, Leaves: []int{0, 1, 2, 3}, Activation: device.Softmax, Temperature: 1},
			{Columns: []int{5, 4, 7}, Leaves: []int{5, 4, -1}, Activation: device.Sigmoid, Temperature: 1.5},
			{Columns: []int{6}, Leaves: []int{6}, Activation: device.Sigmoid, Temperature: 1},
		},
		Knowledge: circuit.Knowledge{Classes: []string{"a", "b", "c", "d"}, Concepts: []string{"low", "odd", "junk"}, ClosedWorld: true},
	}
	for _, lines := range [][]string{{"a, b => low", "b, d => odd"}, {"a, d => junk"}} {
		p.Knowledge.Circuits = append(p.Knowledge.Circuits, circuitOf(lines...))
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

// sizeOf is the mean set size with the problem's settings as they are.
func sizeOf(p Problem) float64 {
	return orPanic(orPanic(newJudge(p)).sizeAt(&point{knowledge: p.Knowledge, heads: p.Heads}, p.images()))
}

// freshSizes are those with the result's settings and with no rules, on new images.
func freshSizes(result *Result, fresh Problem) (tuned, noRules float64) {
	bare := fresh
	bare.Method.Reasoning = certificate.None
	fresh.Knowledge, fresh.Heads = result.Knowledge, result.Heads
	return sizeOf(fresh), sizeOf(bare)
}

func TestFitShrinksSetsOnFreshImages(t *testing.T) {
	for certificate, reasoning := range map[string]circuit.Reasoning{"quorum": circuit.Joint, "leaves": circuit.Mixture} {
		problem, fresh := simulate(1, 200, reasoning, certificate), simulate(2, 1000, reasoning, certificate)
		result := orPanic(Fit(t.Context(), problem))
		if !reflect.DeepEqual(problem, simulate(1, 200, reasoning, certificate)) {
			t.Error("Fit changed its problem")
		}
		before := sizeOf(fresh)
		if after, _ := freshSizes(result, fresh); result.Choice != Fitted || !(after < 0.9*before) {
			t.Errorf("%s: sets went from %v to %v, and Fit gave %v", certificate, before, after, result.Sizes)
		}
		if got := sizeOf(problem); got != result.Sizes[AsWritten] {
			t.Errorf("%s: the settings as written give %v, and Fit reports %v", certificate, got, result.Sizes[AsWritten])
		}
		if good, junk := result.Knowledge.Circuits[0], result.Knowledge.Circuits[1]; !(good.Rules[0].Weight > 2*junk.Rules[0].Weight) {
			t.Errorf("%s: junk was favoured: %+v", certificate, result.Knowledge.Circuits)
		}
	}
}

func TestBadKnowledgeCostsAtMostTwoPerCent(t *testing.T) {
	for name, rules := range map[string][]string{"a useless model": {"a, d => junk"}, "wrong rules": {"c, d => low", "a, c => odd"}} {
		problem, fresh := simulate(3, 500, circuit.Joint, "quorum"), simulate(4, 2000, circuit.Joint, "quorum")
		problem.Knowledge.Circuits = []circuit.Circuit{circuitOf(rules...)}
		result := orPanic(Fit(t.Context(), problem))
		tuned, noRules := freshSizes(result, fresh)
		if !(tuned <= 1.02*noRules && result.Sizes[AsWritten] > 1.1*result.Sizes[NoRules]) {
			t.Errorf("%s: %v labels after tuning and %v with no rules; Fit gave %v", name, tuned, noRules, result.Sizes)
		}
	}
}

// Each class has a concept of its own that is pure noise, so a fit can only
// learn its images by heart. All frames of a group are alike.
func TestNoGainIsAnnouncedForNoise(t *testing.T) {
	const classes, groups, frames = 12, 16, 8
	p := Problem{
		Draws: 1, Method: methodOf(circuit.Joint, "none"), Alpha: 0.3,
		Heads: []device.Head{{Activation: device.Softmax, Temperature: 1}, {Activation: device.Sigmoid, Temperature: 1}},
	}
	var rules []string
	for class := range classes {
		name := fmt.Sprint(class)
		p.Knowledge.Classes, p.Knowledge.Concepts = append(p.Knowledge.Classes, "k"+name), append(p.Knowledge.Concepts, "c"+name)
		for h, leaf := range []int{class, classes + class} {
			p.Heads[h].Columns, p.Heads[h].Leaves = append(p.Heads[h].Columns, leaf), append(p.Heads[h].Leaves, leaf)
		}
		rules = append(rules, fmt.Sprintf("k%d => c%d", class, class))
	}
	for _, rule := range rules {
		p.Knowledge.Circuits = append(p.Knowledge.Circuits, circuitOf(rule))
	}
	random := rand.New(rand.NewPCG(1, 0))
	for group := range groups {
		logits, label := make([]float32, 2*classes), random.IntN(classes)
		for i := range logits {
			logits[i] = float32(random.NormFloat64()) * [...]float32{0.1, 3}[i/classes]
		}
		for range frames {
			p.Logits, p.Labels, p.Groups = append(p.Logits, logits...), append(p.Labels, label), append(p.Groups, group)
		}
	}
	p.Steps = 16
	apart := orPanic(Fit(t.Context(), p)).Sizes[Fitted]
	p.Groups = nil
	if seen := orPanic(Fit(t.Context(), p)).Sizes[Fitted]; !(seen < 0.75*apart) {
		t.Errorf("the size is %v on unseen groups, and %v on frames of seen ones", apart, seen)
	}
}

func TestGradientIsTheLikelihoods(t *testing.T) {
	for _, reasoning := range []circuit.Reasoning{circuit.Mixture, circuit.Joint, circuit.None} {
		problem := simulate(4, 20, reasoning, "bincp")
		for _, line := range []string{"low and not a => b or junk", "odd => not low", "c => a"} {
			c := &problem.Knowledge.Circuits[0]
			c.Rules = append(c.Rules, orPanic(circuit.ParseRules(line, -0.7))...)
		}
		tuner := orPanic(newTuner(problem))
		b, origin := tuner.drawBatch([]int{0, 1, 2, 3, 4, 5}), make([]float64, len(tuner.settings.stiffness))
		loss := func(offsets []float64) (total float64) {
			p := tuner.settings.at(offsets)
			leaves := problem.headsAt(p).Forward(b.logits)
			for i, score := range orPanic(orPanic(circuit.Compile(p.knowledge, reasoning)).Marginals(leaves)) {
				if i%4 != b.labels[i/4] {
					score = 1 - score
				}
				total -= math.Log(score+likelihoodFloor) / float64(len(b.labels))
			}
			return total
		}
		orPanic(tuner.gradient(origin, tuner.drawBatch([]int{7}), 1)) // must leave nothing behind
		for i, got := range orPanic(tuner.gradient(origin, b, 1)) {
			const step = 1e-3 // temperatures are float32
			offsets, want := slices.Clone(origin), 0.0
			for _, offsets[i] = range []float64{step, -step} {
				want += loss(offsets) / (2 * offsets[i])
			}
			if !(math.Abs(got-want) <= 1e-4*math.Abs(want)+1e-6) {
				t.Errorf("%s: offset %d has slope %v, want %v", reasoning, i, got, want)
			}
		}
	}
}

func TestRulesGoWhenNothingIsGained(t *testing.T) {
	for certificate, reasoning := range map[string]circuit.Reasoning{
		"bincp": circuit.Joint, "leaves": circuit.Joint, "cas": circuit.Joint, "rscp+": circuit.Mixture, "rcp1": circuit.Joint, "rscp": circuit.None,
	} {
		problem := simulate(5, 40, reasoning, certificate)
		problem.Steps = 1
		for i := range problem.Logits { // certain, and so beyond any temperature's reach
			if problem.Logits[i] = 0; i%8 == problem.Labels[i/8/problem.Draws] {
				problem.Logits[i] = 1e6
			}
		}
		result := orPanic(Fit(t.Context(), problem))
		if result.Choice != NoRules || result.Sizes[NoRules] != 1 || !reflect.DeepEqual(result.Heads, problem.Heads) {
			t.Errorf("%s: got %+v", certificate, result)
		}
		for _, c := range result.Knowledge.Circuits {
			if reasoning == circuit.None || rounded(c.Weight) != offWeight || rounded(c.Rules[0].Weight) != offWeight {
				t.Errorf("%s: got %+v", certificate, c)
			}
		}
	}
}

func TestARareClassDoesNotStopTuningByClass(t *testing.T) {
	problem := simulate(6, 24, circuit.Joint, "bincp")
	problem.Steps, problem.Method.Calibration = 1, certificate.PerClass
	if result, err := Fit(t.Context(), problem); err != nil || !(result.Sizes[NoRules] < 4) {
		t.Errorf("six images of each class gave %+v and %v", result, err)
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
		"needs 24":          func(p *Problem) { p.Alpha = 0.05 },
		"form 1 groups":     func(p *Problem) { p.Groups = make([]int, 20) },
		"holds all labels":  func(p *Problem) { p.Method, p.Alpha = methodOf(circuit.Joint, "quorum"), 0.01 },
		"cannot be tuned":   func(p *Problem) { p.Method.Certificate = "crown-ibp" },
		"unknown reasoning": func(p *Problem) { p.Method.Reasoning = "" },
		"not a probability": func(p *Problem) { p.Heads[2].Activation = device.Probability },
	} {
		problem := simulate(7, 20, circuit.Joint, "bincp")
		spoil(&problem)
		if _, err := Fit(t.Context(), problem); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	problem := simulate(7, 20, circuit.Joint, "bincp")
	problem.Progress = cancel
	if _, err := Fit(ctx, problem); !errors.Is(err, context.Canceled) {
		t.Errorf("got error %v after cancelling", err)
	}
}
