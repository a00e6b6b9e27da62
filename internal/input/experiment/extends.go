package experiment

import (
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxExtended bounds the files behind one experiment, each counted as often as it is named.
const maxExtended = 100

// listKeys hold lists, in which a lone mapping is an item to replace and not a section to merge.
var listKeys = []string{"classes", "models", "conformal.methods", "knowledge.circuits", "sweep.settings"}

// lineage reads an experiment file and those that it extends.
type lineage struct {
	unfinished []os.FileInfo
	extended   int
}

// read lays a file over the files that it extends, and each of those over the ones named before it.
func (l *lineage) read(path string, namedAt origin) (*node, error) {
	tree, err := readTree(path, namedAt)
	if err != nil {
		return nil, err
	}
	if tree.kind != yaml.MappingNode {
		return nil, tree.Errorf("an experiment is a YAML mapping with keys such as classes, data and models")
	}
	file, err := os.Stat(path)
	if err != nil {
		return nil, namedAt.Errorf("%w", err)
	}
	if slices.ContainsFunc(l.unfinished, func(other os.FileInfo) bool { return os.SameFile(file, other) }) {
		return nil, namedAt.Errorf("extends goes in a circle, back to %s", path)
	}
	l.unfinished = append(l.unfinished, file)
	defer func() { l.unfinished = l.unfinished[:len(l.unfinished)-1] }()

	layers := []*node{tree}
	for _, name := range slices.Backward(tree.take("extends").list()) {
		base, err := l.readBase(name)
		if err != nil {
			return nil, err
		}
		layers = append(layers, base)
	}
	merged := mapping(tree.origin)
	for _, layer := range slices.Backward(layers) {
		if err := overlay(merged, layer, ""); err != nil {
			return nil, err
		}
	}
	return merged, nil
}

func (l *lineage) readBase(name *node) (*node, error) {
	if name.null() || name.text == "" {
		return nil, name.Errorf("extends takes the path of an experiment file, or a list of them")
	}
	if l.extended++; l.extended > maxExtended {
		return nil, name.Errorf("extends is past the limit of %d files", maxExtended)
	}
	path, err := name.path()
	if err != nil {
		return nil, err
	}
	name.remoteness = l.extended
	return l.read(path, name.origin)
}

// overlay changes base as top says: mappings merge, null removes, and any other
// value replaces. A null that removes nothing stays, to be checked as a key.
func overlay(base, top *node, parent string) error {
	base.origin = top.origin
	for i, key := range top.keys {
		value, path := top.items[i], join(parent, key)
		merges := value.kind == yaml.MappingNode && !slices.Contains(listKeys, path)
		if merges && parent == "" {
			if err := lengthen(base, key); err != nil {
				return err
			}
		}
		switch under := base.get(key); {
		case under.null():
			base.set(key, value)
		case value.null():
			base.take(key)
		case merges && under.kind == yaml.MappingNode:
			if err := overlay(under, value, path); err != nil {
				return err
			}
		default:
			base.set(key, value)
		}
	}
	return nil
}

// anchorWeights keeps the trainer, which looks beside the experiment, from
// missing a checkpoint that was named in another folder.
func anchorWeights(options *node, directory string) (err error) {
	if file := options.get("weights"); !file.null() && file.directory != directory && strings.ContainsAny(file.text, "./") {
		file.text, err = file.path()
	}
	return err
}
