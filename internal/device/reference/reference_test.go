package reference_test

import (
	"math"
	"slices"
	"testing"

	"colep/circuit"
	"colep/internal/device"
	"colep/internal/device/reference"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

func expect(t *testing.T, what string, got []float64, want ...float64) {
	t.Helper()
	if reference.Distance(got, want) > 1e-12 {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// The answers are those published with Random123.
func TestPhiloxKnownAnswers(t *testing.T) {
	const ones = math.MaxUint32
	for _, c := range []struct {
		counter [4]uint32
		key     [2]uint32
		want    [4]uint32
	}{
		{want: [4]uint32{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
		{[4]uint32{ones, ones, ones, ones}, [2]uint32{ones, ones}, [4]uint32{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
		{
			[4]uint32{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, [2]uint32{0xa4093822, 0x299f31d0},
			[4]uint32{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1},
		},
	} {
		if got := reference.Philox(c.counter, c.key); got != c.want {
			t.Errorf("Philox(%x, %x) = %x, want %x", c.counter, c.key, got, c.want)
		}
	}
}

func TestNoisyTurnsWordsIntoNormals(t *testing.T) {
	noise := device.Noise{Seed: 2<<32 | 1, Purpose: 3, Sigma: 0.5}
	got := reference.Noisy(noise, device.Image{Index: 4, Pixels: []float32{0, 0, 0, 0, 1, 1, 1}}, 5)
	var unit [4]float64
	for i, word := range reference.Philox([4]uint32{1, 5, 4, 3}, [2]uint32{1, 2}) {
		unit[i] = (float64(word) + 0.5) / math.Exp2(32)
	}
	first, second := 0.5*math.Sqrt(-2*math.Log(unit[0])), 0.5*math.Sqrt(-2*math.Log(unit[2]))
	expect(t, "second block", got[4:],
		1+first*math.Cos(2*math.Pi*unit[1]), 1+first*math.Sin(2*math.Pi*unit[1]), 1+second*math.Cos(2*math.Pi*unit[3]))
}

func TestStepsOnAWorkedExample(t *testing.T) {
	run := func(step plan.Step, out plan.Shape) []float64 {
		n := plantest.NewNet(0, plan.Shape{H: 2, W: 2, C: 1})
		step.In = []plan.Value{n.Image}
		return reference.Forward(n.Plan(n.Add(step, out)), []float64{-1, -2, 3, 4})
	}
	square, window := plan.Shape{H: 2, W: 2, C: 1}, plan.Square(2, 1, 1)
	conv := plan.Step{Op: plan.Conv, Window: window, Weights: []float32{1, 10, 100, 1000}, Bias: []float32{0.5}}
	expect(t, "conv", run(conv, square), -999.5, -2099.5, 2990.5, 4279.5)
	expect(t, "max", run(plan.Step{Op: plan.MaxPool, Window: window}, square), -1, -1, 3, 4)
	expect(t, "average", run(plan.Step{Op: plan.AveragePool, Window: window}, square), -1, -1.5, 1, 1)
	expect(t, "padded average", run(plan.Step{Op: plan.AveragePool, Window: window, CountPadding: true}, square), -0.25, -0.75, 0.5, 1)
	slice := plan.Step{Op: plan.Slice, Window: plan.Square(1, 1, -1), ChannelOffset: -1}
	expect(t, "slice", run(slice, plan.Shape{H: 1, W: 2, C: 2}), 0, 4, 0, 0)
	expect(t, "gather", run(plan.Step{Op: plan.Gather, Index: []int32{3, -1, 0, 0}}, square), 4, 0, -1, -1)
}

func TestCasesCoverEveryOpAndStayInRange(t *testing.T) {
	seen := map[plan.Op]bool{}
	for _, c := range append(plantest.Cases(1), plantest.Case{Name: "resnet", Plan: plantest.ResNet(8, plantest.Padded, 1)}) {
		out := reference.Batch(c.Plan, plantest.Inputs(c.Plan, 2, 1)...)
		if low, high := slices.Min(out), slices.Max(out); !(-100 < low && low < high && high < 100) {
			t.Errorf("%s: outputs span [%g, %g]", c.Name, low, high)
		}
		for _, step := range c.Plan.Steps {
			seen[step.Op] = true
		}
	}
	if len(seen) != int(plan.AveragePoolGradient)+1 {
		t.Errorf("the cases have only %v", seen)
	}
}

func TestScoresAndStatistics(t *testing.T) {
	swap := &circuit.Program{Leaves: 3, Registers: 8, Outputs: []int32{7, 2}, Instructions: []circuit.Instruction{
		{Op: circuit.Log, Out: 6, Terms: []circuit.Term{{Register: 3}}},
		{Op: circuit.Exp, Out: 7, Terms: []circuit.Term{{Register: 6}}},
	}}
	job := &device.Job{
		Models: []device.Model{{Width: 3}}, Classes: 2, Leaves: 3,
		Heads: []device.Head{
			{Columns: []int{0, 1}, Leaves: []int{0, 1}, Temperature: 2},
			{Columns: []int{2}, Leaves: []int{2}, Activation: device.Sigmoid, Temperature: 1},
		},
		Scores: []device.Score{{Kind: device.APS, Penalty: 1, FreeRanks: 1}, {Kind: device.Vote, Histogram: true}, {Circuit: swap}},
	}
	row := reference.Row(job, []float64{0, 2 * math.Log(3), 0}, 0.5)
	expect(t, "row", row, 0.25, 0.75, 0.5, 0.0625, 0.8125, 0, 1, 0.75, 0.5)

	statistics := job.NewStatistics(1)[0]
	reference.Accumulate(job, row, statistics)
	if statistics.Sums[0] != device.Unit/4 || statistics.Squares[0] != device.Unit/16 ||
		statistics.Histograms[0] != 1 || statistics.Histograms[2*device.Bins-1] != 1 {
		t.Errorf("got %v", statistics)
	}
}

func TestDistanceRejectsNaN(t *testing.T) {
	if d := reference.Distance([]float64{math.NaN(), 0}, []float64{0, 0}); !math.IsInf(d, 1) {
		t.Errorf("got %g", d)
	}
}
