package circuit

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxJoined is the most names that "and" or "or" may join in one line.
const maxJoined = 1000

// ParseRules reads one line of the rule language and gives each of its rules
// the weight:
//
//	stop => octagon
//	red and not round => stop or yield
//	cat, dog => animal, four legs      (short for four rules)
//	"black and white" => not colourful
//
// It does not check that the names exist; Compile does.
func ParseRules(text string, weight float64) ([]Rule, error) {
	rules, err := parseRules(text, weight)
	if err != nil {
		return nil, fmt.Errorf("rule %q: %w", text, err)
	}
	return rules, nil
}

func parseRules(text string, weight float64) ([]Rule, error) {
	if err := checkWeight(weight); err != nil {
		return nil, err
	}
	tokens, err := tokenize(text)
	if err != nil {
		return nil, err
	}
	sides := splitAt(tokens, arrowToken)
	if len(sides) == 1 {
		return nil, errors.New(`it has no "=>"; write "premise => conclusion"`)
	}
	if len(sides) > 2 {
		return nil, errors.New(`it has more than one "=>"; write each implication as a rule of its own`)
	}
	if holds(sides[0], orToken) {
		return nil, errors.New(`"or" cannot join premises; write "a, b => c", or quote a name that holds the word`)
	}
	if holds(sides[1], andToken) {
		return nil, errors.New(`"and" cannot join conclusions; write "a => b, c", or quote a name that holds the word`)
	}
	premises, err := parseSide(sides[0], andToken)
	if err != nil {
		return nil, fmt.Errorf(`before "=>", %w`, err)
	}
	conclusions, err := parseSide(sides[1], orToken)
	if err != nil {
		return nil, fmt.Errorf(`after "=>", %w`, err)
	}
	if len(premises)*len(conclusions)*(len(premises[0])+len(conclusions[0])) > 2*MaxRules {
		return nil, fmt.Errorf("it stands for more than %d rules of two names", MaxRules)
	}
	var rules []Rule
	for _, premise := range premises {
		for _, conclusion := range conclusions {
			rule := Rule{If: slices.Clone(premise), Then: slices.Clone(conclusion), Weight: weight}
			if err := rule.checkDistinct(); err != nil {
				return nil, err
			}
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

// parseSide reads a list of literals, each for a rule of its own, or one group
// of literals joined by the connective.
func parseSide(tokens []token, connective tokenKind) ([][]Literal, error) {
	if holds(tokens, commaToken) && holds(tokens, connective) {
		return nil, errors.New(`a comma beside "and" or "or" can be read in two ways; write separate rules, or quote the name`)
	}
	var groups [][]Literal
	for _, item := range splitAt(tokens, commaToken) {
		var group []Literal
		for _, words := range splitAt(item, connective) {
			literal, err := parseLiteral(words)
			if err != nil {
				return nil, err
			}
			group = append(group, literal)
		}
		groups = append(groups, group)
	}
	if len(groups[0]) > maxJoined {
		return nil, fmt.Errorf("more than %d names are joined", maxJoined)
	}
	return groups, nil
}

func parseLiteral(tokens []token) (Literal, error) {
	negated := len(tokens) > 0 && tokens[0].kind == notToken
	if negated {
		tokens = tokens[1:]
	}
	switch {
	case len(tokens) == 0:
		return Literal{}, errors.New("a name is missing")
	case holds(tokens, notToken):
		return Literal{}, errors.New(`"not" must come once, before a name; quote a name that holds the word`)
	case len(tokens) > 1:
		return Literal{}, fmt.Errorf("nothing joins %q and %q", tokens[0].name, tokens[1].name)
	}
	name := tokens[0].name
	if !tokens[0].quoted && strings.Count(name, "(") != strings.Count(name, ")") {
		return Literal{}, fmt.Errorf("%q has an unmatched bracket; brackets do not group, and a name that holds a comma or keyword needs quotes", name)
	}
	return Literal{Name: name, Negated: negated}, nil
}

func holds(tokens []token, kind tokenKind) bool {
	return slices.ContainsFunc(tokens, func(t token) bool { return t.kind == kind })
}

func splitAt(tokens []token, kind tokenKind) [][]token {
	var parts [][]token
	start := 0
	for i, t := range tokens {
		if t.kind == kind {
			parts = append(parts, tokens[start:i])
			start = i + 1
		}
	}
	return append(parts, tokens[start:])
}
