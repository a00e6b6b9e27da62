package readout

import (
	"math"
	"slices"

	"colep/internal/device"
	"colep/internal/input/experiment"
)

// Heads map the models' logits, side by side, to the leaves.
type Heads struct {
	List                     []device.Head
	Models                   []int // the model of each head
	Classes, Leaves, Columns int
}

// Resolve matches the experiment's outputs with the models' columns.
func Resolve(exp *experiment.Experiment, records []Record) (Heads, error) {
	leaves := exp.Leaves()
	heads := Heads{Classes: len(exp.Classes), Leaves: len(leaves)}
	for i, model := range exp.Models {
		for j, given := range model.Heads {
			if given.GivenActivation == "" && slices.Contains(records[i].ProbabilityHeads, j) {
				if given.Activation = "none"; given.Temperature != 1 {
					return Heads{}, given.At.Errorf("the model gives probabilities, so it cannot take a temperature; export its logits, or if these are logits set activation")
				}
			}
			head, err := resolveHead(given, records[i], heads.Columns)
			if err != nil {
				return Heads{}, err
			}
			for _, name := range given.Outputs {
				head.Leaves = append(head.Leaves, slices.Index(leaves, name))
			}
			heads.List, heads.Models = append(heads.List, head), append(heads.Models, i)
		}
		heads.Columns += records[i].Width()
	}
	return heads, nil
}

func resolveHead(given experiment.Head, record Record, offset int) (device.Head, error) {
	head := device.Head{Temperature: float32(given.Temperature)}
	outputs, chosen := record.Outputs, record.Find(given.Output)
	if chosen < 0 {
		var names []string
		for _, output := range outputs {
			names = append(names, output.Name)
		}
		return head, given.At.Errorf("the model has no output %q of floats; it has %q", given.Output, names)
	}
	offset += record.Offset(chosen)
	output := outputs[chosen]
	columns := []int(given.Columns)
	if columns == nil {
		for column := range output.Width {
			columns = append(columns, column)
		}
	}
	if len(columns) != len(given.Outputs) {
		return head, given.At.Errorf("%d outputs are named, but the model gives %d columns (name a column _ to ignore it)", len(given.Outputs), len(columns))
	}
	for _, column := range columns {
		if column >= output.Width {
			return head, given.At.Errorf("there is no column %d: the output has %d, counted from 0", column, output.Width)
		}
		head.Columns = append(head.Columns, offset+column)
	}
	return head, setActivation(&head, given, output)
}

var activations = map[string]device.HeadActivation{"softmax": device.Softmax, "sigmoid": device.Sigmoid, "none": device.Probability}

// setActivation puts back a softmax or sigmoid that was taken off the network,
// so that it is applied exactly once.
func setActivation(head *device.Head, given experiment.Head, output Output) error {
	activation := given.Activation
	if output.EndsIn == Probabilities {
		if activation = "none"; given.Temperature != 1 {
			return given.At.Errorf("the model gives probabilities, from a softmax or sigmoid that cannot be taken off, so it cannot take a temperature; export its logits")
		}
	} else if output.EndsIn != "" {
		if given.GivenActivation != "" && given.GivenActivation != "none" && given.GivenActivation != output.EndsIn {
			return given.At.Errorf("the model ends in a %s, so it cannot take activation: %s; leave activation out", output.EndsIn, given.GivenActivation)
		}
		if activation = output.EndsIn; activation == "softmax" && len(head.Columns) != output.Width {
			return given.At.Errorf("the model ends in a softmax over all %d columns, so name them all, with _ for those to ignore", output.Width)
		}
	}
	var known bool
	if head.Activation, known = activations[activation]; !known {
		return given.At.Errorf("the activation %q is unknown to this version of colep", activation)
	}
	return nil
}

// Forward maps [row][column] logits to [row][leaf] probabilities, in float64.
func (h Heads) Forward(logits []float32) []float64 {
	rows := len(logits) / h.Columns
	leaves := make([]float64, rows*h.Leaves)
	var outputs []float64
	for row := range rows {
		for _, head := range h.List {
			outputs = device.Activate(outputs[:0], head, logits[row*h.Columns:])
			for i, leaf := range head.Leaves {
				if leaf >= 0 {
					leaves[row*h.Leaves+leaf] = outputs[i]
				}
			}
		}
	}
	return leaves
}

// Backward maps a derivative by the leaves to the derivative by the logits.
func (h Heads) Backward(logits []float32, byLeaf []float64) []float64 {
	byLogit := make([]float64, len(logits))
	var outputs, slopes []float64
	for row := range len(logits) / h.Columns {
		for _, head := range h.List {
			outputs, slopes = device.Activate(outputs[:0], head, logits[row*h.Columns:]), slopes[:0]
			for _, leaf := range head.Leaves {
				slope := 0.0
				if leaf >= 0 {
					slope = byLeaf[row*h.Leaves+leaf]
				}
				slopes = append(slopes, slope)
			}
			head.Chain(outputs, slopes)
			for i, column := range head.Columns {
				byLogit[row*h.Columns+column] += slopes[i]
			}
		}
	}
	return byLogit
}

// Check returns a *device.OutputError for the first logit that is no basis for
// a probability. The logits are [image][draw][column].
func (h Heads) Check(logits []float32, images []device.Image) error {
	rows := len(logits) / h.Columns
	for row := range rows {
		for i, head := range h.List {
			allMasked, unusable := head.Activation == device.Softmax, false
			for _, column := range head.Columns {
				value := logits[row*h.Columns+column]
				allMasked = allMasked && value == masked
				unusable = unusable || !(math.Abs(float64(value)) <= math.MaxFloat32) || head.Activation == device.Probability && (value < 0 || value > 1)
			}
			if allMasked || unusable {
				return &device.OutputError{Model: h.Models[i], Image: images[row*len(images)/rows].Index}
			}
		}
	}
	return nil
}

// Source is the model that outputs each leaf.
func (h Heads) Source() []int {
	models := make([]int, h.Leaves)
	for i, head := range h.List {
		for _, leaf := range head.Leaves {
			if leaf >= 0 {
				models[leaf] = h.Models[i]
			}
		}
	}
	return models
}
