package onnx

import (
	"slices"

	pb "github.com/advancedclimatesystems/gonnx/onnx"

	"colep/internal/network/plan"
)

// Output is one of a model's outputs.
type Output struct {
	Name  string
	Final string // "Softmax", "LogSoftmax" or "Sigmoid" if the output ends in one
	// Probabilities says that, short of a Final, all its values come from
	// softmaxes and sigmoids.
	Probabilities bool
	Dims          []int // for a batch of one; known only with a plan
}

// Ending is what a port notes of the output's last operators.
func (o Output) Ending() plan.Ending {
	if o.Probabilities {
		return plan.ProbabilityEnding
	}
	return endings[o.Final]
}

var endings = map[string]plan.Ending{
	"Softmax": plan.SoftmaxEnding, "LogSoftmax": plan.SoftmaxEnding, "Sigmoid": plan.SigmoidEnding,
}

// describeOutputs also returns the final operators: those whose result reaches
// one output, at most reshaped, and nothing else.
func describeOutputs(graph *pb.GraphProto) ([]Output, map[*pb.NodeProto]bool) {
	writer, reads := writers(graph), map[string]int{}
	for _, n := range graph.GetNode() {
		for _, name := range n.GetInput() {
			reads[name]++
		}
	}
	for _, output := range graph.GetOutput() {
		reads[output.GetName()]++
	}
	var outputs []Output
	final, probabilities := map[*pb.NodeProto]bool{}, findProbabilities(graph)
	for _, declared := range graph.GetOutput() {
		if isLabel(declared.GetType()) {
			continue
		}
		output := Output{Name: declared.GetName()}
		for name := output.Name; reads[name] == 1 && len(writer[name].GetOutput()) == 1; name = writer[name].GetInput()[0] {
			op := standardOp(writer[name])
			if endings[op] != "" {
				output.Final, final[writer[name]] = op, true
			}
			if !slices.Contains([]string{"Identity", "Squeeze", "Flatten", "Reshape"}, op) {
				break
			}
		}
		output.Probabilities = output.Final == "" && probabilities[output.Name]
		outputs = append(outputs, output)
	}
	return outputs, final
}

// isLabel reports an output that is declared as something other than a tensor of
// floats, such as the class that scikit-learn's models put beside their probabilities.
func isLabel(kind *pb.TypeProto) bool {
	if kind.GetTensorType() == nil {
		return kind.GetValue() != nil
	}
	element := pb.TensorProto_DataType(kind.GetTensorType().GetElemType())
	return encodings[element].integer || element == pb.TensorProto_STRING
}

// findProbabilities follows the results of softmaxes and sigmoids through the
// operators that only move or choose values.
func findProbabilities(graph *pb.GraphProto) map[string]bool {
	found, logarithms := map[string]bool{}, map[string]bool{}
	for _, n := range graph.GetNode() {
		var probability, logarithm bool
		switch standardOp(n) {
		case "Softmax", "Sigmoid":
			probability = true
		case "LogSoftmax":
			logarithm = true
		case "Exp":
			probability = logarithms[n.Input[0]]
		case "Concat":
			probability = !slices.ContainsFunc(n.Input, func(name string) bool { return !found[name] })
		case "Identity", "Cast", "CastLike", "Dropout", "Reshape", "Flatten", "Squeeze", "Unsqueeze",
			"Transpose", "Slice", "Split", "Gather", "Expand", "Tile":
			probability, logarithm = found[n.Input[0]], logarithms[n.Input[0]]
		}
		for _, name := range n.GetOutput() {
			found[name], logarithms[name] = probability, logarithm
		}
	}
	return found
}
