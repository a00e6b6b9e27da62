package circuit

import (
	"errors"
	"fmt"
	"math"
	"strings"
)

// Limits on what Compile accepts.
const (
	// MaxWeight is the largest magnitude of a rule's weight.
	MaxWeight = 50
	// MaxRules is the most rules in one Knowledge, closed-world ones included.
	MaxRules = 1_000_000
)

// Literal says that a class or concept holds, or that it does not.
type Literal struct {
	Name    string
	Negated bool
}

// Rule is a weighted implication: when all of If hold, one of Then does. An
// assignment that satisfies it is e^Weight times as likely as it would be otherwise.
type Rule struct {
	If, Then []Literal
	Weight   float64
}

// Circuit is one kind of knowledge, such as shape or colour.
type Circuit struct {
	Name string
	// Weight is the weight of the closed-world rules that this circuit gives
	// rise to. Its own rules carry theirs.
	Weight float64
	// Share is the circuit's part in a mixture. Shares are scaled to sum to 1,
	// and are equal if all are 0.
	Share float64
	Rules []Rule
}

// Knowledge is a set of rules over named probabilities, the leaves. Leaves are
// numbered with the classes first, then the concepts.
type Knowledge struct {
	Classes, Concepts []string
	Circuits          []Circuit
	// ClosedWorld makes Joint reasoning assume that a concept which some class
	// implies is absent from the classes that do not imply it.
	ClosedWorld bool
	// IgnoreChains makes a class imply only the concepts that a rule of its own
	// names. Results that were stored before chains were followed need it.
	IgnoreChains bool
}

// String gives the literal as ParseRules reads it.
func (l Literal) String() string {
	if l.Negated {
		return "not " + quoteName(l.Name)
	}
	return quoteName(l.Name)
}

// String gives the rule, without its weight, as ParseRules reads it.
func (r Rule) String() string {
	return joinLiterals(r.If, " and ") + " => " + joinLiterals(r.Then, " or ")
}

func joinLiterals(literals []Literal, separator string) string {
	words := make([]string, len(literals))
	for i, literal := range literals {
		words[i] = literal.String()
	}
	return strings.Join(words, separator)
}

// plain reports whether the rule has the paper's form, a => b.
func (r Rule) plain() bool {
	return len(r.If) == 1 && len(r.Then) == 1 && !r.If[0].Negated && !r.Then[0].Negated
}

// leafNumbers checks the knowledge and returns the number of each name.
func (k *Knowledge) leafNumbers() (map[string]int, error) {
	if len(k.Classes) == 0 {
		return nil, errors.New("there are no classes")
	}
	numbers := make(map[string]int, len(k.Classes)+len(k.Concepts))
	for _, names := range [][]string{k.Classes, k.Concepts} {
		for _, name := range names {
			if _, taken := numbers[name]; taken {
				return nil, fmt.Errorf("%q names two classes or concepts", name)
			}
			numbers[name] = len(numbers)
		}
	}
	rules := 0
	for _, circuit := range k.Circuits {
		if rules += len(circuit.Rules); rules > MaxRules {
			return nil, fmt.Errorf("there are more than %d rules", MaxRules)
		}
		if err := circuit.check(numbers); err != nil {
			return nil, fmt.Errorf("circuit %q: %w", circuit.Name, err)
		}
	}
	return numbers, nil
}

func (c *Circuit) check(numbers map[string]int) error {
	if !(c.Share >= 0) || math.IsInf(c.Share, 0) {
		return fmt.Errorf("the share is %v, and must be a number of at least 0", c.Share)
	}
	for _, rule := range c.Rules {
		if err := rule.check(numbers); err != nil {
			return fmt.Errorf("rule %q: %w", rule, err)
		}
	}
	return checkWeight(c.Weight)
}

func (r Rule) check(numbers map[string]int) error {
	if len(r.If) == 0 || len(r.Then) == 0 {
		return errors.New("it needs a premise and a conclusion")
	}
	for _, side := range [][]Literal{r.If, r.Then} {
		for _, literal := range side {
			if _, known := numbers[literal.Name]; !known {
				return fmt.Errorf("%q is neither a class nor a concept", literal.Name)
			}
		}
	}
	if err := r.checkDistinct(); err != nil {
		return err
	}
	return checkWeight(r.Weight)
}

// checkDistinct refuses a rule that names a leaf twice: it is either always
// true or a shorter rule in disguise.
func (r Rule) checkDistinct() error {
	seen := make(map[string]bool)
	for _, side := range [][]Literal{r.If, r.Then} {
		for _, literal := range side {
			if seen[literal.Name] {
				return fmt.Errorf("it names %q twice", literal.Name)
			}
			seen[literal.Name] = true
		}
	}
	return nil
}

func checkWeight(weight float64) error {
	if !(math.Abs(weight) <= MaxWeight) {
		return fmt.Errorf("the weight is %v, and must lie between -%d and %d", weight, MaxWeight, MaxWeight)
	}
	return nil
}
