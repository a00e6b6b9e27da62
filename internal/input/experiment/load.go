package experiment

import (
	"cmp"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"colep/internal/input/badinput"
	"colep/internal/input/table"
)

// Limits on an experiment, which are checked before anything of that size is made.
const (
	MaxClasses  = 10_000
	MaxLeaves   = 20_000
	MaxRules    = 200_000 // single rules, after lists and matrices are expanded
	MaxImages   = 1 << 24
	maxRows     = 10_000 // of results, on clean images
	maxFileSize = 8 << 20
	maxName     = 200 // bytes
)

// Load reads an experiment file, with those that it extends, and applies overrides
// of the form key.path=value. It opens the knowledge and its matrices, but neither
// data nor models, which need not exist yet.
func Load(path string, overrides []string) (*Experiment, error) {
	tree, err := new(lineage).read(path, origin{})
	if err != nil {
		return nil, err
	}
	if tree.get("name").null() {
		tree.set("name", scalar(tree.origin, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))))
	}
	return build(tree, overrides, nil)
}

func readTree(path string, namedAt origin) (*node, error) {
	text, err := table.ReadText(path, maxFileSize)
	if err != nil {
		return nil, namedAt.Errorf("%w", err)
	}
	// Parsing takes a hundred times the size of a file of short values.
	if max(strings.Count(text, ","), strings.Count(text, "\n")) > maxNodes {
		return nil, namedAt.Errorf("%s is past the limit of %d values or lines", path, maxNodes)
	}
	directory, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	return parseTree(text, origin{Position: badinput.Position{File: path}, directory: directory, remoteness: namedAt.remoteness})
}

// setting is one key path with its new value.
type setting struct {
	path  []string
	value *node
}

func parseOverrides(overrides []string, directory string) ([]setting, error) {
	var settings []setting
	for _, override := range overrides {
		key, text, ok := strings.Cut(override, "=")
		from := origin{Position: badinput.Position{File: "Options.Set " + key}, directory: directory, overridden: true}
		if !ok || key == "" {
			return nil, from.Errorf("write key.path=value, such as smoothing.draws=1000")
		}
		value, err := parseTree(text, from)
		if err != nil {
			return nil, err
		}
		settings = append(settings, setting{splitPath(key), value})
	}
	return settings, nil
}

// build applies the overrides and resolves the tree. It lets tolerated faults pass.
func build(tree *node, overrides, tolerated []string) (*Experiment, error) {
	settings, err := parseOverrides(overrides, tree.directory)
	if err != nil {
		return nil, err
	}
	if err := apply(tree, settings); err != nil {
		return nil, err
	}
	sweep := tree.take("sweep")
	e, err := resolve(tree, tolerated)
	if err != nil || sweep.null() {
		return e, err
	}
	if e.Members, err = expandSweep(tree, sweep, settings); err != nil {
		return nil, err
	}
	return e, nil
}

// apply grafts the settings on, leaving the tree in its long form, so that a
// key path means the same for a file and for its stored form.
func apply(tree *node, settings []setting) error {
	for _, s := range settings {
		if len(s.path) > maxDepth {
			return s.value.Errorf("the key path is past the limit of %d levels", maxDepth)
		}
		if len(s.path) > 1 {
			if err := lengthen(tree, s.path[0]); err != nil {
				return err
			}
		}
		if _, err := graft(tree, s.path, s.value.clone()); err != nil {
			return err
		}
	}
	return cmp.Or(lengthen(tree, "classes"), lengthen(tree, "knowledge"), lengthen(tree, "models"))
}

// lengthen replaces a section's shorthand with what it stands for.
func lengthen(tree *node, section string) error {
	value := tree.get(section)
	switch {
	case value.null():
	case section == "classes":
		return spellClasses(tree, value)
	case section == "knowledge" && value.kind == yaml.ScalarNode:
		return includeKnowledge(tree, value)
	case section == "sweep":
		tree.set(section, longSweep(value))
	case section == "models":
		tree.set(section, sequence(value.origin, value.list()...))
		for _, model := range value.list() {
			if err := foldIntoHead(model); err != nil {
				return err
			}
		}
	}
	return nil
}

func includeKnowledge(tree, name *node) error {
	path, err := name.path()
	if err != nil {
		return err
	}
	included, err := readTree(path, name.origin)
	if err != nil {
		return err
	}
	if len(included.keys) == 1 && included.keys[0] == "knowledge" {
		included = included.items[0]
	}
	if included.kind != yaml.MappingNode {
		return included.Errorf("a knowledge file is a YAML mapping with the key circuits")
	}
	tree.set("knowledge", included)
	return nil
}

// foldIntoHead moves a head's keys from the model to its only head.
func foldIntoHead(model *node) error {
	if model.kind != yaml.MappingNode {
		return nil
	}
	listed := !model.get("heads").null()
	if !listed {
		model.set("heads", sequence(model.origin, mapping(model.origin)))
	}
	heads := model.get("heads").list()
	for _, key := range []string{"outputs", "activation", "temperature", "output", "columns"} {
		value := model.take(key)
		if value == nil {
			continue
		}
		if listed && (!value.overridden || len(heads) != 1 || heads[0].kind != yaml.MappingNode) {
			return value.Errorf("a model with heads takes %q in each head", key)
		}
		heads[0].set(key, value)
	}
	return nil
}

func resolve(tree *node, tolerated []string) (*Experiment, error) {
	e, err := decodeTree(tree)
	if err != nil {
		return nil, err
	}
	if len(e.Conformal.Methods) == 0 {
		e.Conformal.Methods = []Method{{Name: DefaultMethods}}
	}
	for _, fault := range e.faults() {
		if !slices.Contains(tolerated, fault.Error()) {
			return nil, fault
		}
	}
	return e, nil
}

// decodeTree reads the tree, and works out its leaves and rules.
func decodeTree(tree *node) (*Experiment, error) {
	e := &Experiment{Directory: tree.directory, positions: map[string]badinput.Position{}}
	if err := (&decoder{e.positions, e.Directory}).decode(tree, reflect.ValueOf(e).Elem(), "", ""); err != nil {
		return nil, err
	}
	e.positions[""] = badinput.Position{File: tree.File}
	e.markEntries()
	e.tellClassesApart()
	e.listLeaves()
	if err := e.parseKnowledge(); err != nil {
		// Bad classes are the likelier cause.
		return nil, cmp.Or(e.checkClasses(), err)
	}
	return e, nil
}

// faults fills in the defaults that depend on other keys, and gives the first
// fault of each section. Rules for what a user may write belong here or in the
// fields' tags, where they cannot lock out a stored experiment.
func (e *Experiment) faults() []error {
	faults := []error{e.checkClasses(), e.checkNamesakes(), e.resolveData(), e.checkModels(), e.checkKnowledge(), e.resolveSettings()}
	return slices.DeleteFunc(faults, func(err error) bool { return err == nil })
}
