package reference

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"

	"gonum.org/v1/gonum/floats"

	"colep/circuit"
	"colep/internal/device"
)

// Logits runs the job's models on one image, and puts their outputs side by
// side. Columns of a model without a plan are zero.
func Logits(job *device.Job, pixels []float64) []float64 {
	var logits []float64
	for _, model := range job.Models {
		if model.Plan == nil {
			logits = append(logits, make([]float64, model.Width)...)
		} else {
			logits = append(logits, Forward(model.Plan, pixels)...)
		}
	}
	return logits
}

// Leaves applies the job's heads to one draw's logits.
func Leaves(job *device.Job, logits []float64) []float64 {
	leaves := make([]float64, job.Leaves)
	for _, head := range job.Heads {
		scaled := make([]float64, len(head.Columns))
		for i, column := range head.Columns {
			scaled[i] = logits[column] / float64(head.Temperature)
		}
		total := floats.LogSumExp(scaled)
		for i, leaf := range head.Leaves {
			switch {
			case leaf < 0:
			case head.Activation == device.Softmax:
				leaves[leaf] = math.Exp(scaled[i] - total)
			case head.Activation == device.Sigmoid:
				leaves[leaf] = 1 / (1 + math.Exp(-scaled[i]))
			case head.Activation == device.Probability:
				leaves[leaf] = logits[head.Columns[i]]
			default:
				panic(fmt.Sprint("unknown head activation ", head.Activation))
			}
		}
	}
	return leaves
}

// Circuit gives each class's corrected probability. As on a device, a
// logarithm's argument is raised to 1e-37.
func Circuit(program *circuit.Program, leaves []float64) []float64 {
	registers := make([]float64, program.Registers)
	for i, p := range leaves[:program.Leaves] {
		registers[i], registers[program.Leaves+i] = p, 1-p
	}
	for _, instruction := range program.Instructions {
		var result float64
		switch terms := instruction.Terms; instruction.Op {
		case circuit.Linear:
			result = instruction.Bias
			for _, term := range terms {
				result += term.Coefficient * registers[term.Register]
			}
		case circuit.LogSumExp:
			exponents := make([]float64, len(terms))
			for i, term := range terms {
				exponents[i] = registers[term.Register] + term.Coefficient
			}
			result = floats.LogSumExp(exponents)
		case circuit.Log:
			result = math.Log(max(registers[terms[0].Register], 1e-37))
		case circuit.Exp:
			result = math.Exp(registers[terms[0].Register])
		default:
			panic(fmt.Sprint("unknown instruction ", instruction.Op))
		}
		registers[instruction.Out] = result
	}
	classes := make([]float64, len(program.Outputs))
	for class, register := range program.Outputs {
		classes[class] = registers[register]
	}
	return classes
}

// Conformities turns class probabilities into a score's value for each class.
func Conformities(score device.Score, p []float64, uniform float64) []float64 {
	order := make([]int, len(p))
	for class := range order {
		order[class] = class
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(p[b], p[a]) })
	penalty := func(rank int) float64 { return float64(score.Penalty) * float64(max(0, rank-score.FreeRanks)) }

	conformities := make([]float64, len(p))
	total, likelier := floats.Sum(p), 0.0
	for place, class := range order {
		value := p[class]
		switch score.Kind {
		case device.LAC:
		case device.APS:
			share := 1 / float64(len(p))
			if total != 0 {
				share = p[class] / total
			}
			value = (1 - likelier - uniform*share + penalty(len(p)) - penalty(place+1)) / (1 + penalty(len(p)))
			likelier += share
		case device.Vote:
			value = float64(max(0, 1-place))
		default:
			panic(fmt.Sprint("unknown score ", score.Kind))
		}
		conformities[class] = min(max(value, 0), 1)
	}
	return conformities
}

// Row is what one draw adds to the statistics: the leaves, then each score's
// conformities. Its length is job.Columns().
func Row(job *device.Job, logits []float64, uniform float32) []float64 {
	row := Leaves(job, logits)
	for _, score := range job.Scores {
		p := row[:job.Classes]
		if score.Circuit != nil {
			p = Circuit(score.Circuit, row[:job.Leaves])
		}
		row = append(row, Conformities(score, p, float64(uniform))...)
	}
	return row
}

// Accumulate rounds a Row to float32 and adds it to the statistics.
func Accumulate(job *device.Job, row []float64, into device.Statistics) {
	for column, value := range row {
		v := float64(float32(value))
		into.Sums[column] += uint64(v * device.Unit)
		into.Squares[column] += uint64(v * v * device.Unit)
	}
	histograms := into.Histograms
	for i, score := range job.Scores {
		if !score.Histogram {
			continue
		}
		for _, value := range row[job.Leaves+i*job.Classes:][:job.Classes] {
			edges := job.Grid(score).Edges
			histograms[sort.Search(len(edges), func(bin int) bool { return edges[bin] > float32(value) })-1]++
			histograms = histograms[device.Bins:]
		}
	}
}

// Reduce returns the statistics of finite logits, laid out as
// [image][draw][column].
func Reduce(job *device.Job, logits []float32, images []device.Image, draws device.Draws) []device.Statistics {
	all := job.NewStatistics(len(images))
	for i, image := range images {
		for draw := range draws.Len() {
			one := logits[(i*draws.Len()+draw)*job.Width():][:job.Width()]
			Accumulate(job, Row(job, Widen(one), image.Uniform), all[i])
		}
	}
	return all
}
