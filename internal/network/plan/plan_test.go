package plan_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"colep/internal/device/reference"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

func withResNets(cases []plantest.Case) []plantest.Case {
	return append(cases,
		plantest.Case{Name: "padded resnet", Plan: plantest.ResNet(8, plantest.Padded, 1)},
		plantest.Case{Name: "projected resnet", Plan: plantest.ResNet(8, plantest.Projected, 1)})
}

func TestGradientMatchesFiniteDifferences(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, c := range withResNets(append(plantest.Forward(1), plantest.ModernForward(1)...)) {
		gradient, err := plan.Gradient(c.Plan)
		if err != nil {
			t.Fatalf("%s: %v", c.Name, err)
		}
		inputs := plantest.Inputs(gradient, 1, 1)
		image, derivative := reference.Widen(inputs[0]), reference.Widen(inputs[1])
		got := reference.Forward(gradient, image, derivative)
		for range 3 {
			direction := make([]float64, len(image))
			for i := range direction {
				direction[i] = random.NormFloat64()
			}
			objective := func(step float64) float64 {
				moved := floats.AddScaledTo(make([]float64, len(image)), image, step, direction)
				return floats.Dot(derivative, reference.Forward(c.Plan, moved))
			}
			const step = 1e-8 // short enough to cross no kink
			want := (objective(step) - objective(-step)) / (2 * step)
			if slope := floats.Dot(got, direction); !(math.Abs(slope-want) <= 1e-5*max(1, math.Abs(want))) {
				t.Errorf("%s: slope %g, finite difference %g", c.Name, slope, want)
			}
		}
	}
}

func TestBuffersNeverOverlapWhileAlive(t *testing.T) {
	gradient, err := plan.Gradient(plantest.ResNet(14, plantest.Projected, 1))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range append(withResNets(plantest.Cases(1)), plantest.Case{Name: "gradient", Plan: gradient}) {
		p := c.Plan
		buffers := p.AssignBuffers(func(v plan.Value) int { return p.Shapes[v].Size() })
		arena := make([]plan.Value, buffers.Total)
		room := func(v plan.Value) []plan.Value { return arena[buffers.Offsets[v]:][:p.Shapes[v].Size()] }
		write := func(v plan.Value) { copy(room(v), slices.Repeat([]plan.Value{v}, len(room(v)))) }
		for _, input := range p.Inputs {
			write(input)
		}
		for _, step := range p.Steps {
			write(step.Out)
			for _, read := range step.Reads() {
				if slices.Min(room(read)) != read || slices.Max(room(read)) != read {
					t.Fatalf("%s: value %d is overwritten before %q has read it", c.Name, read, step.Name)
				}
			}
		}
	}
}

func TestResNet56Cost(t *testing.T) {
	p := plantest.ResNet(56, plantest.Padded, 1)
	if got := p.AssignBuffers(func(v plan.Value) int { return p.Shapes[v].Size() }).Total; got != 3*32*32*16 {
		t.Errorf("the arena has %d elements, not those of three tensors", got)
	}
	const layer = 32 * 32 * 16 * 16 * 9 // as much at each stage, and half at a change of stage
	if got, want := p.FLOPs(), int64(2*(32*32*16*27+53*layer+640)); got != want {
		t.Errorf("got %d FLOPs, want %d", got, want)
	}
}

func TestNormalized(t *testing.T) {
	p := plantest.ResNet(8, plantest.Padded, 1)
	mean := []float64{0.5, 0.25, -1}
	normalized, err := p.Normalized(mean, []float64{0.25})
	if err != nil {
		t.Fatal(err)
	}
	image := reference.Widen(plantest.Inputs(p, 1, 1)[0])
	got := reference.Forward(normalized, image)
	for i := range image {
		image[i] = (image[i] - mean[i%3]) / 0.25
	}
	if d := reference.Distance(got, reference.Forward(p, image)); d > 1e-12 {
		t.Errorf("off by %g", d)
	}
	for _, std := range [][]float64{{0}, {math.NaN()}, {1, 1}, nil} {
		if _, err := p.Normalized(mean, std); err == nil {
			t.Errorf("the deviations %v were accepted", std)
		}
	}
}

func TestValidateNamesTheFault(t *testing.T) {
	for want, damage := range map[string]func(p *plan.Plan){
		"not yet written":   func(p *plan.Plan) { p.Steps[0].In[0] = p.Output },
		"already written":   func(p *plan.Plan) { p.Steps[1].Out = p.Steps[0].Out },
		"15 biases":         func(p *plan.Plan) { p.Steps[0].Bias = p.Steps[0].Bias[1:] },
		"NaN":               func(p *plan.Plan) { p.Steps[1].Weights[3] = float32(math.NaN()) },
		"its residual":      func(p *plan.Plan) { p.Steps[2].Residual = p.Inputs[0] },
		"its window":        func(p *plan.Plan) { p.Steps[0].Window.StrideW = 0 },
		"its activation":    func(p *plan.Plan) { p.Steps[0].Activation.Kind = plan.LeakyReLU },
		"only padding":      func(p *plan.Plan) { p.Steps[len(p.Steps)-2].Window.PadTop = 8 },
		"writes the output": func(p *plan.Plan) { p.Output = p.Inputs[0] },
		"outside":           func(p *plan.Plan) { p.Ports[0].Offset = 1 },
		"more than":         func(p *plan.Plan) { p.Shapes[0].H = 1 << 62 },
	} {
		p := plantest.ResNet(8, plantest.Padded, 1)
		damage(p)
		if err := p.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
