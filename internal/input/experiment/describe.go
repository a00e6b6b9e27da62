package experiment

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"colep/circuit"
)

// Description spells an experiment out for a program that has no parser of
// rules or sweeps, such as scripts/train.py.
type Description struct {
	Format    int               `json:"format"`
	Directory string            `json:"directory"`
	Members   []describedMember `json:"members"`
}

type describedMember struct {
	Name       string          `json:"name"`
	Leaves     []string        `json:"leaves"`
	Rules      []describedRule `json:"rules"`
	Experiment Experiment      `json:"experiment"`
}

type describedRule struct {
	Circuit     string             `json:"circuit"`
	Weight      float64            `json:"weight"`
	Text        string             `json:"text"`
	Premises    []describedLiteral `json:"premises"`
	Conclusions []describedLiteral `json:"conclusions"`
}

type describedLiteral struct {
	Leaf    string `json:"leaf"`
	Negated bool   `json:"negated"`
}

// Describe gives each run of the sweep, or the experiment itself as the only
// one. The runs must share their images, since those are exported once.
func (e *Experiment) Describe() (*Description, error) {
	members := e.Members
	if members == nil {
		members = []Member{{Experiment: e}}
	}
	description := &Description{Format: 1, Directory: e.Directory}
	for _, member := range members {
		if !bytes.Equal(member.Experiment.imageKey(), e.imageKey()) {
			return nil, e.At("").Errorf("run %q of the sweep changes the classes or the data, so one export cannot serve it: "+
				"give its settings with Options.Set, after Options.Set sweep=null", member.Name)
		}
		description.Members = append(description.Members, describe(member))
	}
	return description, nil
}

func (e *Experiment) imageKey() []byte {
	training := cmp.Or(e.Training, &Training{})
	key, _ := json.Marshal([]any{e.Classes, e.Data, e.Split.Calibration.Data, training.Data, training.Others}) // nothing here can fail to encode
	return key
}

func describe(member Member) describedMember {
	e := member.Experiment
	described := describedMember{Name: member.Name, Leaves: e.Leaves(), Rules: []describedRule{}, Experiment: *e}
	described.Experiment.Slurm = Slurm{} // its lines may hold secrets, and an export is handed on
	described.Experiment.Models = slices.Clone(e.Models)
	for m := range e.Models {
		heads := slices.Clone(e.Models[m].Heads)
		for h := range heads {
			heads[h].GivenActivation = heads[h].Activation
		}
		described.Experiment.Models[m].Heads = heads
	}
	for _, c := range e.Rules().Circuits {
		for _, rule := range c.Rules {
			described.Rules = append(described.Rules,
				describedRule{c.Name, rule.Weight, rule.String(), describeLiterals(rule.If), describeLiterals(rule.Then)})
		}
	}
	return described
}

func describeLiterals(literals []circuit.Literal) []describedLiteral {
	described := make([]describedLiteral, len(literals))
	for i, literal := range literals {
		described[i] = describedLiteral{literal.Name, literal.Negated}
	}
	return described
}
