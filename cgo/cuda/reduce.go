//go:build gpu

package cuda

// #include "arguments.h"
import "C"

import (
	"slices"

	"colep/circuit"
	"colep/internal/device"
)

// addReduction leads from the logits to the images' statistics. It returns the
// circuits' registers, which all its operations write, in the order given here.
func (b *builder) addReduction(job *device.Job, logits *tensor) *tensor {
	count := 2 * job.Leaves
	var circuits []*circuit.Program
	for _, score := range job.Scores {
		if !slices.Contains(circuits, score.Circuit) {
			circuits = append(circuits, score.Circuit)
		}
		if score.Circuit != nil {
			count = max(count, score.Circuit.Registers)
		}
	}
	r := reduction{b: b, job: job, registers: dense(vector(count))}
	r.leaves(logits)
	leaves := make([]int32, job.Leaves)
	for i := range leaves {
		leaves[i] = int32(i)
	}
	r.statistics(device.Score{}, leaves, 0, 0)
	for _, program := range circuits {
		classes := leaves[:job.Classes]
		if program != nil {
			r.circuit(program)
			classes = program.Outputs
		}
		histograms := 0
		for i, score := range job.Scores {
			if score.Circuit == program {
				r.statistics(score, classes, job.Leaves+i*job.Classes, histograms)
			}
			histograms += int(flag(score.Histogram))
		}
	}
	return r.registers
}

type reduction struct {
	b         *builder
	job       *device.Job
	registers *tensor
}

// headTables describes a job's heads to the kernels.
func (b *builder) headTables(job *device.Job) (heads []C.Head, columns []C.HeadColumn) {
	var modelOf []int
	for i, m := range job.Models {
		modelOf = append(modelOf, slices.Repeat([]int{i}, m.Width)...)
	}
	for _, head := range job.Heads {
		heads = append(heads, C.Head{
			first: i32(len(columns)), count: i32(len(head.Columns)),
			activation: lookUp(b, headKinds, head.Activation), temperature: C.float(head.Temperature),
		})
		for i, column := range head.Columns {
			columns = append(columns, C.HeadColumn{column: i32(column), leaf: i32(head.Leaves[i]), model: i32(modelOf[column])})
		}
	}
	return heads, columns
}

func (r *reduction) leaves(logits *tensor) {
	heads, columns := r.b.headTables(r.job)
	arguments := C.LeavesArguments{
		heads: upload(r.b, heads), columns: upload(r.b, columns),
		width: i32(logits.Size()), leaves: i32(r.job.Leaves), head_count: i32(len(heads)),
	}
	k := r.b.kernel("leaves")
	r.b.add(operation{name: "leaves", reads: []*tensor{logits}, writes: []*tensor{r.registers}, launch: func(on batch) error {
		a := arguments
		a.batch, a.logits, a.registers, a.fault = on.draws, on.address(logits), on.address(r.registers), on.images.address(on.images.fault)
		return launch(on, k, threadsFor(on.samples*len(heads)), &a)
	}})
}

func (b *builder) uploadCircuit(program *circuit.Program) (instructionsAt, termsAt address) {
	var instructions []C.Instruction
	var terms []C.Term
	for _, in := range program.Instructions {
		instructions = append(instructions, C.Instruction{
			op: lookUp(b, instructionKinds, in.Op), out: C.int32_t(in.Out), first: i32(len(terms)), count: i32(len(in.Terms)), bias: C.float(in.Bias),
		})
		for _, term := range in.Terms {
			terms = append(terms, C.Term{source: C.int32_t(term.Register), coefficient: C.float(term.Coefficient)})
		}
	}
	return upload(b, instructions), upload(b, terms)
}

func (r *reduction) circuit(program *circuit.Program) {
	arguments := C.CircuitArguments{count: i32(len(program.Instructions))}
	arguments.instructions, arguments.terms = r.b.uploadCircuit(program)
	k := r.b.kernel("circuit")
	r.b.add(operation{name: "circuit", writes: []*tensor{r.registers}, launch: func(on batch) error {
		a := arguments
		a.registers, a.samples = on.address(r.registers), i32(on.samples)
		return launch(on, k, serialThreads(on.samples), &a)
	}})
}

// statistics adds a score of some registers to the sums from a column on, and
// to the histogram with so many before it.
func (r *reduction) statistics(score device.Score, sources []int32, column, histogram int) {
	arguments := C.StatisticsArguments{
		sources: upload(r.b, sources), columns: i32(len(sources)),
		sums_stride: i32(r.job.Columns()), lists_stride: i32(r.job.Histograms() * r.job.Classes),
		kind: lookUp(r.b, scoreKinds, score.Kind), free_ranks: i32(min(score.FreeRanks, len(sources))), penalty: C.float(score.Penalty),
	}
	if score.Histogram {
		arguments.edges = upload(r.b, slices.Clone(r.job.Grid(score).Padded[:])) // cgo takes no part of a struct with pointers
	}
	k := r.b.kernel("statistics")
	r.b.add(operation{name: "statistics", writes: []*tensor{r.registers}, launch: func(on batch) error {
		a, group, draws := arguments, on.images, int(on.draws.draws)
		images, pieces := on.imageCount(), ceilDiv(min(draws, on.samples), C.kPiece)
		a.batch, a.registers, a.images, a.pieces = on.draws, on.address(r.registers), i32(images), i32(pieces)
		a.sums, a.squares = group.address(group.sums)+address(8*column), group.address(group.squares)+address(8*column)
		if score.Histogram {
			a.histograms, a.first_list, a.listed = group.address(group.histograms), i32(histogram*r.job.Classes), flag(group.listed > 0)
		}
		return launch(on, k, threadsFor(32*len(sources)*images*pieces), &a)
	}})
}
