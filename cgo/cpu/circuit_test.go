package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"colep/circuit"
	"colep/internal/device"
	"colep/internal/device/reference"
)

// signs is the knowledge of the paper's GTSRB experiment.
func signs(weight float64) circuit.Knowledge {
	knowledge := circuit.Knowledge{
		Classes:     strings.Fields("stop priority yield work right left no_entry no_vehicles s50 end s20 s120"),
		Concepts:    strings.Fields("octagon diamond triangle circle red blue black blank d50 d20 d120 to_right to_left"),
		ClosedWorld: true,
	}
	for _, lines := range [][]string{
		{"stop => octagon", "priority => diamond", "yield, work => triangle", "right, left, no_entry, no_vehicles, s20, s50, s120, end => circle"},
		{"stop, yield, work, no_entry, no_vehicles, s20, s50, s120 => red", "right, left => blue", "end => black"},
		{"yield, no_vehicles => blank", "s20 => d20", "s50 => d50", "s120 => d120", "right => to_right", "left => to_left"},
	} {
		kind := circuit.Circuit{Name: lines[0], Weight: weight}
		for _, line := range lines {
			kind.Rules = append(kind.Rules, must(circuit.ParseRules(line, weight))...)
		}
		knowledge.Circuits = append(knowledge.Circuits, kind)
	}
	return knowledge
}

func signProgram(reasoning circuit.Reasoning) *circuit.Program {
	return must(circuit.Compile(signs(1.5), reasoning)).Program()
}

func signJob() *device.Job { return jobOf(smallCNN(12), smallCNN(4), smallCNN(3), smallCNN(6)) }

func TestCompiledCircuits(t *testing.T) {
	const rows = 500
	job, random := signJob(), rand.New(rand.NewPCG(1, 2))
	logits := make([]float32, rows*job.Width())
	for i := range logits {
		logits[i] = float32(4 * random.NormFloat64())
	}
	var leaves []float64
	for row := range slices.Chunk(logits, job.Width()) {
		leaves = append(leaves, reference.Leaves(job, reference.Widen(row))...)
	}
	eachDevice(t, func(t *testing.T, d device.Device) {
		for _, reasoning := range []circuit.Reasoning{circuit.None, circuit.Mixture, circuit.Joint} {
			for _, weight := range []float64{1.5, circuit.MaxWeight} {
				reasoner := must(circuit.Compile(signs(weight), reasoning))
				job.Scores = []device.Score{{Circuit: reasoner.Program()}}
				sampler, statistics := must(d.Sampler(job)), job.NewStatistics(rows)
				defer sampler.Close()
				if err := sampler.Reduce(logits, make([]device.Image, rows), device.Draws{To: 1}, statistics); err != nil {
					t.Fatal(err)
				}
				var got []float64
				for _, one := range statistics {
					for _, sum := range one.Sums[job.Leaves:] {
						got = append(got, float64(sum)/device.Unit)
					}
				}
				if distance := reference.Distance(got, must(reasoner.Marginals(leaves))); distance > 1e-4 {
					t.Errorf("%s at weight %v is off by %.2g", reasoning, weight, distance)
				}
			}
		}
	})
}

func TestBrokenCircuitGivesNoScore(t *testing.T) {
	job := jobOf(smallCNN(1))
	broken := &circuit.Program{
		Leaves: 1, Registers: 4, Outputs: []int32{3},
		Instructions: []circuit.Instruction{
			{Op: circuit.Linear, Out: 2, Bias: math.NaN()},
			{Op: circuit.Exp, Out: 3, Terms: []circuit.Term{{Register: 2, Coefficient: 1}}},
		},
	}
	eachDevice(t, func(t *testing.T, d device.Device) {
		for _, kind := range []device.ScoreKind{device.LAC, device.APS, device.Vote} {
			job.Scores = []device.Score{{Circuit: broken, Kind: kind}}
			sampler := must(d.Sampler(job))
			defer sampler.Close()
			if sampler.Reduce([]float32{0}, make([]device.Image, 1), device.Draws{To: 1}, job.NewStatistics(1)) == nil {
				t.Errorf("score %d hides a NaN", kind)
			}
		}
	})
}
