package experiment

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"colep/internal/input/badinput"
	"colep/internal/input/table"
)

// spellClasses makes a list of names of any other form: a count, the path of a file,
// or names with their numbers. Any other single value is one class.
func spellClasses(tree, given *node) error {
	var names []table.Row
	switch count, err := strconv.Atoi(given.text); {
	case given.kind == yaml.SequenceNode && !slices.ContainsFunc(given.items, isCollection):
		return nil
	case given.kind != yaml.ScalarNode:
		if names, err = classesOfTree(given); err != nil {
			return err
		}
	case err == nil && (count < 1 || count > MaxClasses):
		return given.Errorf("a count of classes is from 1 to %d, not %d", MaxClasses, count)
	case err == nil:
		for class := range count {
			names = append(names, rowAt(given, strconv.Itoa(class)))
		}
	case strings.ContainsAny(given.text, "./") && !strings.Contains(given.text, ", "):
		if names, err = readClasses(given); err != nil {
			return given.Errorf("%w", err)
		}
	default:
		return nil
	}
	list := sequence(given.origin)
	for _, name := range names {
		from := given.origin
		from.Position = badinput.Position{File: name.Path, Line: name.Line}
		list.items = append(list.items, scalar(from, name.Cells[0]))
	}
	tree.set("classes", list)
	return nil
}

func isCollection(n *node) bool { return n.kind != yaml.ScalarNode }

func rowAt(n *node, cells ...string) table.Row {
	return table.Row{Path: n.File, Line: n.Line, Cells: cells}
}

// tellClassesApart adds its number to each class whose name another has too, as in
// "crane (134)". A head may list the classes as they were written.
func (e *Experiment) tellClassesApart() {
	written, uses := slices.Clone(e.Classes), map[string]int{}
	for _, name := range written {
		uses[name]++
	}
	for class, name := range written {
		if uses[name] > 1 && name != "" {
			e.Classes[class] = fmt.Sprintf("%s (%d)", name, class)
		}
	}
	for _, model := range e.Models {
		for _, head := range model.Heads {
			if slices.Equal(head.Outputs, written) {
				copy(head.Outputs, e.Classes)
			}
		}
	}
}

var toldApart = regexp.MustCompile(`^(.+) \((\d+)\)$`)

// checkNamesakes refuses a rule, an output or a key that uses the bare name of several classes.
func (e *Experiment) checkNamesakes() error {
	namesakes := map[string][]string{}
	for class, name := range e.Classes {
		if match := toldApart.FindStringSubmatch(name); match != nil && match[2] == strconv.Itoa(class) {
			namesakes[match[1]] = append(namesakes[match[1]], strconv.Quote(name))
		}
	}
	var first error
	check := func(at badinput.Position, names ...string) {
		for _, name := range names {
			if meant := namesakes[name]; len(meant) > 1 && first == nil && !slices.Contains(e.Classes, name) {
				first = at.Errorf("%q could be %s or %s: classes that share a name are written with their numbers", name, meant[0], meant[1])
			}
		}
	}
	for _, rule := range slices.Concat(e.rules...) {
		check(rule.source.At, rule.names()...)
	}
	for _, model := range e.Models {
		for _, head := range model.Heads {
			check(head.At, head.Outputs...)
		}
	}
	for _, class := range slices.Sorted(maps.Keys(e.Conformal.ClassAlpha)) {
		check(e.At("conformal.class_alpha."+class), class)
	}
	return first
}
