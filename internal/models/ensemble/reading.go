package ensemble

import (
	"errors"
	"slices"

	"colep/internal/input/experiment"
	"colep/internal/models/readout"
	"colep/internal/network/plan"
)

// This file settles how a model's columns are read: as logits or as probabilities,
// and with a column added where one serves two classes.

// read completes a model's record. A stored run's reading is kept as long as its model is.
func (l loader) read(model *Model, entry experiment.Model, stored readout.Record) error {
	record, err := readAs(model.Record, entry, l.classes, stored.ProbabilityHeads)
	if err == nil && slices.Contains(l.front.hashes(record), stored.SHA256) {
		if record.SHA256 = stored.SHA256; record.Runner == readout.Native {
			record.Runner = stored.Runner
		}
	} else {
		found, err := model.probabilityHeads(entry.Heads, l.threads)
		if err == nil {
			record, err = readAs(model.Record, entry, l.classes, found)
		}
		if err != nil {
			return err
		}
		record.SHA256 = l.front.hashes(record)[0]
	}
	if model.Record = record; model.recording != nil {
		return nil
	}
	model.Complement = nil
	return model.extendAsRead(record, record.ProbabilityHeads != nil && len(record.ProbabilityHeads) == len(entry.Heads))
}

// readAs is the record of a model of which some heads give probabilities, unless their
// activation says otherwise.
func readAs(record readout.Record, entry experiment.Model, classes []string, probabilities []int) (readout.Record, error) {
	for i, head := range entry.Heads {
		activation := head.Activation
		if slices.Contains(probabilities, i) && mayGiveProbabilities(head) {
			record.ProbabilityHeads, activation = append(record.ProbabilityHeads, i), "none"
		}
		output := record.Find(head.Output)
		bothClasses := len(classes) == 2 && slices.Equal(slices.Sorted(slices.Values(head.Outputs)), slices.Sorted(slices.Values(classes)))
		if !bothClasses || head.Columns != nil || output < 0 || record.Outputs[output].Width != 1 {
			continue
		}
		c := readout.Complement{Column: record.Offset(output)}
		switch ending := record.Outputs[output].EndsIn; {
		case ending == readout.Probabilities, ending == "" && activation == "none":
			c.Scale, c.Shift = -1, 1
		case ending == string(plan.SigmoidEnding), ending == "" && activation == "sigmoid":
			c.Scale = -1
		case ending == "": // the softmax of 0 and z is the sigmoid of z
		default:
			return record, errors.New("it ends in a softmax over one column, which is always 1")
		}
		record.Complement, record.Outputs = &c, slices.Clone(record.Outputs)
		record.Outputs[output].Width++
	}
	if record.Runner == readout.Recorded {
		return record, nil // its hash stays its file's, by which clients know it
	}
	if c := record.Complement; c != nil {
		record.SHA256 = rehash(record.SHA256, "complement", c.Column, c.Scale, c.Shift)
	}
	if record.ProbabilityHeads != nil {
		record.SHA256 = rehash(record.SHA256, "probabilities", record.ProbabilityHeads)
	}
	return record, nil
}

// extendAsRead does for a network what Record.FromGiven does for a recording.
// Clipping takes the rounding errors off a model that gives only probabilities.
func (m *Model) extendAsRead(record readout.Record, clip bool) error {
	if record.Complement == nil && !clip {
		return nil
	}
	b, value := plan.NewBuilder(plan.Shape{H: 1, W: 1, C: record.GivenWidth()})
	shape := plan.Shape{H: 1, W: 1, C: record.Width()}
	step := plan.Unchanged("outputs", value, shape.C)
	if c := record.Complement; c != nil {
		index := make([]int32, record.GivenWidth())
		for i := range index {
			index[i] = int32(i)
		}
		step.In[0] = b.Add(plan.Step{Op: plan.Gather, Name: "first class", In: []plan.Value{value}, Index: slices.Insert(index, c.Column, int32(c.Column))}, shape)
		step.Weights[c.Column], step.Bias[c.Column] = c.Scale, c.Shift
	}
	if clip {
		step.Activation = plan.Activation{Kind: plan.Clip, Max: 1}
	}
	tail, err := b.Finish(b.Add(step, shape))
	if err != nil {
		return err
	}
	return m.extend(tail)
}
