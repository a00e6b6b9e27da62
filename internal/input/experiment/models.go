package experiment

import (
	"cmp"
	"slices"

	"colep/internal/input/badinput"
)

// Leaves names the classes, then the concepts in the order that the models
// output them, then any that only the rules name.
func (e *Experiment) Leaves() []string { return slices.Clone(e.leaves) }

// listLeaves spells out each head's outputs and activation.
func (e *Experiment) listLeaves() {
	e.leaves = slices.Clone(e.Classes)
	classes := indexOf(e.Classes)
	isClass := func(name string) bool { _, ok := classes[name]; return ok }
	for _, model := range e.Models {
		for h := range model.Heads {
			head := &model.Heads[h]
			if i := slices.Index(head.Outputs, "classes"); i >= 0 {
				head.Outputs = slices.Replace(head.Outputs, i, i+1, e.Classes...)
			}
			concepts, usual := slices.DeleteFunc(head.named(), isClass), "sigmoid"
			if len(concepts) == 0 && len(head.named()) == len(e.Classes) {
				usual = "softmax"
			}
			head.Activation, e.leaves = cmp.Or(head.GivenActivation, usual), append(e.leaves, concepts...)
		}
	}
}

func (e *Experiment) checkModels() error {
	if err := e.Front.check(); err != nil {
		return err
	}
	outputAt := map[string]badinput.Position{}
	for m := range e.Models {
		model := &e.Models[m]
		if err := model.check(); err != nil {
			return err
		}
		for _, head := range model.Heads {
			if err := head.check(); err != nil {
				return err
			}
			for _, name := range head.named() {
				if first, twice := outputAt[name]; twice {
					return head.At.Errorf("%q is output twice (first at %s): write %s for a column to ignore", name, first, Ignored)
				}
				outputAt[name] = head.At
			}
		}
	}
	if len(e.leaves) > MaxLeaves {
		return e.At("models").Errorf("the classes and concepts are past the limit of %d", MaxLeaves)
	}
	return nil
}

func indexOf(names []string) map[string]int {
	index := make(map[string]int, len(names))
	for i, name := range names {
		index[name] = i
	}
	return index
}

func (m *Model) check() error {
	switch {
	case (m.File == "") == (m.Recorded == ""):
		return m.At.Errorf("a model needs either file (ONNX) or recorded (.npy)")
	case len(m.Heads) == 0:
		return m.At.Errorf("a model needs outputs or heads")
	case m.Normalize == nil:
		return nil
	case m.Recorded != "":
		return m.At.Errorf("normalize cannot apply to recorded outputs")
	}
	return m.Normalize.spread(m.At)
}

func (f *Front) check() error {
	switch {
	case f == nil:
		return nil
	case f.File == "":
		return f.At.Errorf("front.file is missing")
	case f.Normalize == nil:
		return nil
	}
	return f.Normalize.spread(f.At)
}

// spread makes the mean and the std equally long.
func (n *Normalize) spread(at badinput.Position) error {
	mean, std := &n.Mean, &n.Std
	if len(*mean) == 1 {
		*mean = slices.Repeat(*mean, len(*std))
	} else if len(*std) == 1 {
		*std = slices.Repeat(*std, len(*mean))
	}
	if len(*mean) != len(*std) || len(*mean) == 0 {
		return at.Errorf("normalize needs a mean and a std for each channel, or one for all")
	}
	return nil
}

// named are the head's outputs that are leaves.
func (h *Head) named() []string {
	return slices.DeleteFunc(slices.Clone(h.Outputs), func(name string) bool { return name == Ignored })
}

func (h *Head) check() error {
	for _, name := range h.named() {
		if err := checkName(name, h.At); err != nil {
			return err
		}
	}
	switch {
	case len(h.named()) == 0:
		return h.At.Errorf("outputs is missing: write classes, or a name for each of the model's columns")
	case h.Columns != nil && len(h.Columns) != len(h.Outputs):
		return h.At.Errorf("the head has %d columns and %d outputs: list every column, or give a range such as 0-11", len(h.Columns), len(h.Outputs))
	case len(slices.Compact(slices.Sorted(slices.Values(h.Columns)))) != len(h.Columns):
		return h.At.Errorf("the head lists a column twice")
	case h.Activation == "softmax" && len(h.Outputs) == 1:
		return h.At.Errorf("softmax over one column is always 1: use sigmoid, or write %s for the other columns", Ignored)
	case h.Activation == "none" && h.Temperature != 1:
		return h.At.Errorf("temperature has no effect when the activation is none")
	}
	return nil
}

// checkOutputs asks that some model outputs every leaf.
func (e *Experiment) checkOutputs() error {
	var outputs []string
	for _, model := range e.Models {
		for _, head := range model.Heads {
			outputs = append(outputs, head.Outputs...)
		}
	}
	isOutput := indexOf(outputs)
	for _, class := range e.Classes {
		if _, ok := isOutput[class]; !ok {
			concepts := e.leaves[len(e.Classes):]
			return e.At("models").Errorf("no model outputs class %q%s: the main model needs outputs: classes", class, Suggest(class, concepts))
		}
	}
	for _, rules := range e.rules {
		for _, rule := range rules {
			for _, name := range rule.names() {
				if _, ok := isOutput[name]; !ok {
					return rule.source.At.Errorf("rule %q: no model outputs %q%s", rule.source.Text, name, Suggest(name, outputs))
				}
			}
		}
	}
	return nil
}
