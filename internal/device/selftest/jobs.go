package selftest

import (
	"colep/circuit"
	"colep/internal/device"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

var relu = plan.Activation{Kind: plan.ReLU}

func upTo(n int) []int {
	values := make([]int, n)
	for i := range values {
		values[i] = i
	}
	return values
}

// plainJob makes a class of each of the plan's outputs.
func plainJob(p *plan.Plan) *device.Job {
	width := p.OutputSize()
	return &device.Job{
		Image: p.InputShape(), Models: []device.Model{{Plan: p, Width: width}}, Classes: width, Leaves: width,
		Heads: []device.Head{{Columns: upTo(width), Leaves: upTo(width), Temperature: 1}},
	}
}

// mixedJob has three models, every kind of head, and every kind of score with
// and without a circuit. Columns 10 and 11 are probabilities.
func mixedJob() *device.Job {
	image := plan.Shape{H: 6, W: 5, C: 3}
	model := func(seed uint64, width int, last plan.Activation) device.Model {
		n := plantest.NewNet(seed, image)
		x := n.Conv(n.Image, 16, plan.Square(3, 1, 1), plan.None, relu)
		return device.Model{Plan: n.Plan(n.Dense(x, width, plan.None, last)), Width: width}
	}
	job := &device.Job{
		Image: image, Classes: 5, Leaves: 9,
		Models: []device.Model{model(1, 6, plan.Activation{}), model(2, 4, plan.Activation{}), model(3, 2, plan.Activation{Kind: plan.Sigmoid})},
		Heads: []device.Head{
			{Columns: []int{6, 9, 8, 7}, Leaves: []int{7, 5, -1, 6}, Activation: device.Sigmoid, Temperature: 0.5},
			{Columns: upTo(6), Leaves: []int{3, 0, -1, 1, 4, 2}, Activation: device.Softmax, Temperature: 1.5},
			{Columns: []int{10, 11}, Leaves: []int{-1, 8}, Activation: device.Probability, Temperature: 2},
		},
	}
	job.Scores = everyScore(nil)
	job.Scores = append(job.Scores, everyScore(jointProgram(job.Classes, job.Leaves))...)
	return job
}

// directJob takes its classes as probabilities from outside.
func directJob(classes int, scores []device.Score) *device.Job {
	return &device.Job{
		Image: plan.Shape{H: 1, W: 1, C: 1}, Models: []device.Model{{Width: classes}}, Classes: classes, Leaves: classes,
		Heads:  []device.Head{{Columns: upTo(classes), Leaves: upTo(classes), Activation: device.Probability, Temperature: 1}},
		Scores: scores,
	}
}

func everyScore(program *circuit.Program) []device.Score {
	return []device.Score{
		{Circuit: program, Kind: device.LAC, Histogram: true},
		{Circuit: program, Kind: device.APS},
		{Circuit: program, Kind: device.APS, Penalty: 0.1, FreeRanks: 2, Histogram: true},
		{Circuit: program, Kind: device.Vote},
	}
}

// jointProgram reasons as a joint circuit does, with every kind of instruction:
// each class implies some concepts, and the negation of the others.
func jointProgram(classes, leaves int) *circuit.Program {
	program := &circuit.Program{Leaves: leaves, Registers: 2 * leaves}
	emit := func(op circuit.Op, bias float64, terms ...circuit.Term) int32 {
		out := int32(program.Registers)
		program.Registers++
		program.Instructions = append(program.Instructions, circuit.Instruction{Op: op, Out: out, Bias: bias, Terms: terms})
		return out
	}
	term := func(register int32, coefficient float64) circuit.Term {
		return circuit.Term{Register: register, Coefficient: coefficient}
	}
	log := func(register int) int32 { return emit(circuit.Log, 0, term(int32(register), 1)) }

	var weights []circuit.Term
	for class := range classes {
		factors := []circuit.Term{term(log(class), 1)}
		for concept := classes; concept < leaves; concept++ {
			holds, fails := log(concept), log(leaves+concept)
			if (class+concept)%3 == 0 {
				holds, fails = fails, holds
			}
			factors = append(factors, term(emit(circuit.LogSumExp, 0, term(holds, 1.5), term(fails, 0)), 1))
		}
		weights = append(weights, term(emit(circuit.Linear, float64(class)/4, factors...), 0))
	}
	total := emit(circuit.LogSumExp, 0, weights...)
	for _, weight := range weights {
		share := emit(circuit.Linear, 0, term(weight.Register, 1), term(total, -1))
		program.Outputs = append(program.Outputs, emit(circuit.Exp, 0, term(share, 1)))
	}
	return program
}
