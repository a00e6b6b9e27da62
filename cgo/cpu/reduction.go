package cpu

// #include "batch.h"
import "C"

import (
	"colep/circuit"
	"colep/internal/device"
)

var (
	headKinds = map[device.HeadActivation]C.enum_head_kind{
		device.Softmax: C.HEAD_SOFTMAX, device.Sigmoid: C.HEAD_SIGMOID, device.Probability: C.HEAD_PROBABILITY,
	}
	scoreKinds = map[device.ScoreKind]C.enum_score_kind{
		device.LAC: C.SCORE_LAC, device.APS: C.SCORE_APS, device.Vote: C.SCORE_VOTE,
	}
	instructionOps = map[circuit.Op]C.enum_instruction_op{
		circuit.Linear: C.CIRCUIT_LINEAR, circuit.LogSumExp: C.CIRCUIT_LOG_SUM_EXP,
		circuit.Log: C.CIRCUIT_LOG, circuit.Exp: C.CIRCUIT_EXP,
	}
)

func registerCount(job *device.Job) int {
	count := 2 * job.Leaves
	for _, score := range job.Scores {
		if score.Circuit != nil {
			count = max(count, score.Circuit.Registers)
		}
	}
	return count
}

func storeIndices[T int | int32](m *memory, values []T) *C.int32_t {
	indices := make([]C.int32_t, len(values))
	for i, value := range values {
		indices[i] = C.int32_t(value)
	}
	return store(m, indices)
}

// lowerReduction leaves the reduction's tensors to be filled in.
func (b *builder) lowerReduction(job *device.Job) *C.struct_reduction {
	var heads []C.struct_head
	for _, head := range job.Heads {
		heads = append(heads, C.struct_head{
			kind: translate(headKinds, head.Activation), temperature: C.float(head.Temperature), count: C.int32_t(len(head.Columns)),
			columns: storeIndices(&b.memory, head.Columns), leaves: storeIndices(&b.memory, head.Leaves),
		})
	}
	var scores []C.struct_score
	for _, score := range job.Scores {
		scores = append(scores, b.lowerScore(score, job.Classes))
	}
	return store(&b.memory, []C.struct_reduction{{
		classes: C.int32_t(job.Classes), leaves: C.int32_t(job.Leaves),
		head_count: C.int32_t(len(heads)), heads: store(&b.memory, heads),
		score_count: C.int32_t(len(scores)), scores: store(&b.memory, scores),
	}})
}

func (b *builder) lowerScore(score device.Score, classes int) C.struct_score {
	program := score.Circuit
	if program == nil {
		program = &circuit.Program{}
		for class := range int32(classes) {
			program.Outputs = append(program.Outputs, class)
		}
	}
	var instructions []C.struct_instruction
	var terms []C.struct_term
	for _, instruction := range program.Instructions {
		instructions = append(instructions, C.struct_instruction{
			op: translate(instructionOps, instruction.Op), out: C.int32_t(instruction.Out),
			terms: C.int32_t(len(instruction.Terms)), bias: C.float(instruction.Bias),
		})
		for _, term := range instruction.Terms {
			terms = append(terms, C.struct_term{source: C.int32_t(term.Register), coefficient: C.float(term.Coefficient)})
		}
	}
	return C.struct_score{
		kind: translate(scoreKinds, score.Kind), penalty: C.float(score.Penalty), free_ranks: C.int32_t(min(score.FreeRanks, classes)),
		instruction_count: C.int32_t(len(instructions)), instructions: store(&b.memory, instructions),
		terms: store(&b.memory, terms), outputs: storeIndices(&b.memory, program.Outputs),
	}
}
