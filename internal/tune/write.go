package tune

import (
	"encoding/json"
	"io"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"colep/internal/certificate"
	"colep/internal/input/experiment"
)

// This file writes the tuned experiment.

func withSettings(images *tuningImages, m certificate.Method, result *Result) (*experiment.Experiment, error) {
	tuned, err := images.run.Experiment.With(nil)
	if err != nil {
		return nil, err
	}
	if tuned.TunedOn, err = images.record(); err != nil {
		return nil, err
	}
	if m.Reasoning != certificate.None {
		if tuned.Knowledge.KeptFor = m.Reasoning; result.Choice == NoRules {
			dropRules(tuned, images.run.Methods)
		}
	}
	if result.Choice != Fitted {
		return tuned, nil
	}
	heads := result.Heads
	for _, model := range tuned.Models {
		for i := range model.Heads {
			model.Heads[i].Temperature, heads = rounded(float64(heads[0].Temperature)), heads[1:]
		}
	}
	for i, fitted := range result.Knowledge.Circuits {
		written := &tuned.Knowledge.Circuits[i]
		written.Weight, written.Rules = new(rounded(fitted.Weight)), nil
		if fitted.Share > 0 {
			written.Share = new(rounded(fitted.Share))
		}
		for _, rule := range fitted.Rules {
			written.Rules = append(written.Rules, experiment.Rule{Text: rule.String(), Weight: new(rounded(rule.Weight))})
		}
	}
	return tuned, nil
}

// dropRules leaves no concept to compute. A method that reasoned keeps its name, so that
// scripts find it, and comes after the others, which predicting then prefers.
func dropRules(tuned *experiment.Experiment, methods []certificate.Method) {
	var plain, stripped []experiment.Method
	for _, m := range methods {
		if m.Reasoning == certificate.None {
			plain = append(plain, m.Written())
		} else {
			stripped = append(stripped, m.WithoutRules().Written())
		}
	}
	tuned.Knowledge, tuned.Conformal.Methods = nil, append(plain, stripped...)
	for i, model := range tuned.Models {
		tuned.Models[i].Heads = slices.DeleteFunc(model.Heads, func(head experiment.Head) bool { return !head.GivesAny(tuned.Classes) })
	}
	tuned.Models = slices.DeleteFunc(tuned.Models, func(model experiment.Model) bool { return len(model.Heads) == 0 })
}

// rounded keeps four significant digits, which is more than tuning can tell apart.
func rounded(value float64) float64 { return significant(value, 4) }

func significant(value float64, digits int) float64 {
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64)
	return value
}

// writeYAML goes through JSON, in which an experiment is already a valid file.
func writeYAML(w io.Writer, exp *experiment.Experiment, comment string) error {
	text, err := json.Marshal(exp)
	if err != nil {
		return err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return err
	}
	restyle(&document)
	document.HeadComment = comment
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return encoder.Encode(&document)
}

// restyle puts on one line only what holds nothing but scalars.
func restyle(node *yaml.Node) {
	node.Style = 0
	for _, child := range node.Content {
		restyle(child)
	}
	if len(node.Content) > 0 && !slices.ContainsFunc(node.Content, func(child *yaml.Node) bool { return child.Kind != yaml.ScalarNode }) {
		node.Style = yaml.FlowStyle
	}
}
