package audit

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"colep/circuit"
	"colep/internal/device"
	"colep/internal/device/reference"
)

// This file is reference.Row in interval arithmetic, with room at each step for
// float32's rounding. No fixed tolerance would do: a heavy rule magnifies rounding
// without limit, and a near tie decides a rank.

type interval struct{ low, high float64 }

func (i interval) widened(by float64) interval { return interval{i.low - by, i.high + by} }

func (i interval) magnitude() float64 { return max(math.Abs(i.low), math.Abs(i.high)) }

// excludes is false where overflow has left a bound unknown.
func (i interval) excludes(value float64) bool { return value < i.low || value > i.high }

// boundsOfRow bounds what one draw adds to each column of the statistics.
func boundsOfRow(job *device.Job, logits []float32, uniform float32) []interval {
	leaves := boundsOfLeaves(job, logits)
	row := slices.Clone(leaves[:job.Leaves])
	for _, score := range job.Scores {
		classes := leaves[:job.Classes]
		if score.Circuit != nil {
			classes = boundsOfCircuit(score.Circuit, leaves)
		}
		row = append(row, boundsOfScore(score, classes, float64(uniform))...)
	}
	for i, bounds := range row {
		row[i].low = min(bounds.low, 1)
	}
	return row
}

// boundsOfLeaves gives the leaves, then their complements.
func boundsOfLeaves(job *device.Job, logits []float32) []interval {
	// An exponential's error grows with its argument, until it underflows.
	const largestExponent = 104
	bounds := make([]interval, 2*job.Leaves)
	for _, head := range job.Heads {
		values, count := make([]float64, len(head.Columns)), float64(len(head.Columns))
		for i, column := range head.Columns {
			values[i] = float64(logits[column])
		}
		around := func(p float64) interval {
			return interval{p, p}.widened(p*singleRounding*(largestExponent+count) + underflow*count)
		}
		p, complements := activate(head, values)
		for i, leaf := range head.Leaves {
			if leaf >= 0 {
				bounds[leaf], bounds[job.Leaves+leaf] = around(p[i]), around(complements[i])
			}
		}
	}
	return bounds
}

// activate computes a complement near 0 as such, as devices do, and not as 1 − p.
func activate(head device.Head, logits []float64) (p, complements []float64) {
	if len(logits) == 0 {
		return nil, nil
	}
	top, temperature := floats.MaxIdx(logits), float64(head.Temperature)
	p, complements = make([]float64, len(logits)), make([]float64, len(logits))
	others := 0.0
	for i, z := range logits {
		if p[i] = math.Exp((z - logits[top]) / temperature); i != top {
			others += p[i]
		}
	}
	for i, z := range logits {
		switch head.Activation {
		case device.Softmax:
			p[i] /= 1 + others
			if complements[i] = 1 - p[i]; i == top {
				complements[i] = others / (1 + others)
			}
		case device.Sigmoid:
			p[i], complements[i] = 1/(1+math.Exp(-z/temperature)), 1/(1+math.Exp(z/temperature))
		case device.Probability:
			p[i], complements[i] = z, 1-z
		}
	}
	return p, complements
}

func boundsOfCircuit(program *circuit.Program, leaves []interval) []interval {
	registers := make([]interval, program.Registers)
	copy(registers, leaves)
	for _, instruction := range program.Instructions {
		registers[instruction.Out] = boundsOfInstruction(instruction, registers)
	}
	classes := make([]interval, len(program.Outputs))
	for class, register := range program.Outputs {
		classes[class] = registers[register]
	}
	return classes
}

func boundsOfInstruction(instruction circuit.Instruction, registers []interval) interval {
	terms := instruction.Terms
	rounding := singleRounding * float64(1+len(terms))
	var result interval
	switch instruction.Op {
	case circuit.Linear:
		sum, magnitude := interval{instruction.Bias, instruction.Bias}, math.Abs(instruction.Bias)
		for _, term := range terms {
			a, b := term.Coefficient*registers[term.Register].low, term.Coefficient*registers[term.Register].high
			sum, magnitude = interval{sum.low + min(a, b), sum.high + max(a, b)}, magnitude+interval{a, b}.magnitude()
		}
		return sum.widened(rounding*magnitude + underflow)
	case circuit.Exp:
		x := registers[terms[0].Register].widened(rounding)
		return interval{math.Exp(x.low), math.Exp(x.high)}.widened(underflow)
	case circuit.Log:
		x := registers[terms[0].Register]
		result = interval{math.Log(max(x.low, underflow)), math.Log(max(x.high, underflow))}
	case circuit.LogSumExp:
		lows, highs := make([]float64, len(terms)), make([]float64, len(terms))
		for i, term := range terms {
			x := registers[term.Register]
			x = x.widened(singleRounding * (x.magnitude() + math.Abs(term.Coefficient)))
			lows[i], highs[i] = x.low+term.Coefficient, x.high+term.Coefficient
		}
		result = interval{floats.LogSumExp(lows), floats.LogSumExp(highs)}
	}
	return result.widened(rounding + singleRounding*result.magnitude())
}

// boundsOfScore allows any value for a class whose rank rounding could change.
func boundsOfScore(score device.Score, classes []interval, uniform float64) []interval {
	if score.Kind == device.LAC {
		return classes
	}
	middles, order := make([]float64, len(classes)), make([]int, len(classes))
	least, doubt := 0.0, 0.0
	for class, p := range classes {
		middles[class], order[class] = (p.low+p.high)/2, class
		least, doubt = least+max(0, p.low), doubt+p.high-p.low
	}
	tolerance := 2*doubt/least + singleRounding*float64(4+len(classes))
	values, bounds := reference.Conformities(score, middles, uniform), make([]interval, len(classes))
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(classes[a].low, classes[b].low) })
	below := math.Inf(-1)
	for place, class := range order {
		p := classes[class]
		bounds[class] = interval{0, 1}
		if below < p.low && (place == len(order)-1 || p.high < classes[order[place+1]].low) {
			bounds[class] = interval{values[class], values[class]}.widened(tolerance)
		}
		below = max(below, p.high)
	}
	return bounds
}
