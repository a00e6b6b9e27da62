package experiment

import (
	"cmp"
	"fmt"
	"slices"

	"colep/circuit"
	"colep/internal/input/badinput"
)

// Knowledge is the rules as written. A weight left out stays nil, so that an
// override of the weight above it still reaches it; see Experiment.Rules.
type Knowledge struct {
	Weight      float64 `json:"weight" range:"[-50,50]"`
	ClosedWorld bool    `json:"closed_world"`
	// FollowChains is true by default, but false in a stored experiment that lacks the key.
	FollowChains bool      `json:"follow_chains"`
	Circuits     []Circuit `json:"circuits"`
	// KeptFor is the reasoning under which colep tune found these rules to shrink the sets.
	KeptFor string `json:"kept_for,omitempty" oneof:"mixture joint"`
}

// Circuit is one kind of knowledge.
type Circuit struct {
	Name   string   `json:"name"`
	Weight *float64 `json:"weight,omitempty" range:"[-50,50]"`
	Share  *float64 `json:"share,omitempty" range:"[0,1e6]"`
	Rules  []Rule   `json:"rules"`
	Matrix *Matrix  `json:"matrix,omitempty"` // nil once it has been added to Rules

	At badinput.Position `json:"-"`
}

// Rule is one line of the rule language, which may stand for several rules.
type Rule struct {
	Text   string   `json:"rule" short:"true"`
	Weight *float64 `json:"weight,omitempty" range:"[-50,50]"`

	At badinput.Position `json:"-"`
}

func (k *Knowledge) setDefaults() { k.Weight, k.ClosedWorld, k.FollowChains = 1.5, true, true }

// parsedRule is a single rule with the line that it came from.
type parsedRule struct {
	circuit.Rule
	source *Rule
}

func (r parsedRule) names() []string {
	var names []string
	for _, literal := range slices.Concat(r.If, r.Then) {
		names = append(names, literal.Name)
	}
	return names
}

// Rules returns the knowledge ready to compile, with its leaves numbered as in
// Leaves. It has no circuits if the experiment has no knowledge.
func (e *Experiment) Rules() *circuit.Knowledge {
	knowledge := &circuit.Knowledge{Classes: slices.Clone(e.Classes), Concepts: e.Leaves()[len(e.Classes):]}
	if e.Knowledge == nil {
		return knowledge
	}
	knowledge.ClosedWorld, knowledge.IgnoreChains = e.Knowledge.ClosedWorld, !e.Knowledge.FollowChains
	for i, written := range e.Knowledge.Circuits {
		compiled := circuit.Circuit{Name: written.Name, Weight: *cmp.Or(written.Weight, &e.Knowledge.Weight)}
		if written.Share != nil {
			compiled.Share = *written.Share
		}
		for _, rule := range e.rules[i] {
			compiled.Rules = append(compiled.Rules, rule.Rule)
		}
		knowledge.Circuits = append(knowledge.Circuits, compiled)
	}
	return knowledge
}

func (e *Experiment) parseKnowledge() error {
	if e.Knowledge == nil {
		return nil
	}
	circuits := e.Knowledge.Circuits
	budget := MaxRules
	for i := range circuits {
		c := &circuits[i]
		c.Name = cmp.Or(c.Name, fmt.Sprint("circuit ", i+1))
		if err := e.inlineMatrix(c); err != nil {
			return err
		}
		rules, err := c.parse(e.Knowledge.Weight, budget)
		if err != nil {
			return err
		}
		e.rules, budget = append(e.rules, rules), budget-len(rules)
	}
	return e.addRuleConcepts()
}

func (e *Experiment) checkKnowledge() error {
	if e.Knowledge == nil {
		return nil
	}
	if len(e.Knowledge.Circuits) == 0 {
		return e.At("knowledge").Errorf("knowledge.circuits is missing")
	}
	var names []string
	for i, c := range e.Knowledge.Circuits {
		names = append(names, c.Name)
		for _, rule := range e.rules[i] {
			for _, name := range rule.names() {
				if err := checkName(name, rule.source.At); err != nil {
					return err
				}
			}
		}
	}
	return cmp.Or(distinct(e, "knowledge.circuits", names), checkShares(e.Knowledge.Circuits))
}

func (c *Circuit) parse(weight float64, budget int) ([]parsedRule, error) {
	if len(c.Rules) == 0 {
		return nil, c.At.Errorf("circuit %q has no rules: give rules or a matrix", c.Name)
	}
	var parsed []parsedRule
	for i := range c.Rules {
		source := &c.Rules[i]
		rules, err := circuit.ParseRules(source.Text, *cmp.Or(source.Weight, c.Weight, &weight))
		if err != nil {
			return nil, source.At.Errorf("%w", err)
		}
		if len(parsed)+len(rules) > budget {
			return nil, source.At.Errorf("the knowledge is past the limit of %d single rules", MaxRules)
		}
		for _, rule := range rules {
			parsed = append(parsed, parsedRule{rule, source})
		}
	}
	return parsed, nil
}

func checkShares(circuits []Circuit) error {
	total := 0.0
	for _, c := range circuits {
		if (c.Share == nil) != (circuits[0].Share == nil) {
			return c.At.Errorf("only one of circuits %q and %q has a share: give one to all or to none", circuits[0].Name, c.Name)
		}
		if c.Share != nil {
			total += *c.Share
		}
	}
	if circuits[0].Share != nil && total == 0 {
		return circuits[0].At.Errorf("every circuit's share is 0")
	}
	return nil
}

// addRuleConcepts makes a leaf of every name that only the rules use.
func (e *Experiment) addRuleConcepts() error {
	known := indexOf(e.leaves)
	for _, rules := range e.rules {
		for _, rule := range rules {
			for _, name := range rule.names() {
				if _, ok := known[name]; ok {
					continue
				}
				if len(e.leaves) >= MaxLeaves {
					return rule.source.At.Errorf("the classes and concepts are past the limit of %d", MaxLeaves)
				}
				known[name], e.leaves = len(e.leaves), append(e.leaves, name)
			}
		}
	}
	return nil
}
