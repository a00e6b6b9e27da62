package experiment

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"colep/internal/input/badinput"

	"go.yaml.in/yaml/v3"
)

const (
	maxNodes = 1 << 20 // after aliases are expanded
	maxDepth = 32
)

// origin is where a value came from.
type origin struct {
	badinput.Position
	directory  string // what its relative paths start from
	remoteness int    // 0 for the experiment file; of two extended files, the less remote prevails
	overridden bool   // set by --set or a sweep, not by the file
	stored     bool   // read from a run folder, and so taken as it is
}

// node is a YAML value without aliases, which remembers where it was written.
// Overrides and included files are grafted on before anything is decoded, so
// they are checked exactly as the file is.
type node struct {
	origin
	kind   yaml.Kind
	tag    string
	text   string
	column int
	keys   []string // of a mapping
	items  []*node  // of a mapping or a list
}

var yamlLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

func parseTree(text string, from origin) (*node, error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var document, second yaml.Node
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return &node{origin: from, kind: yaml.ScalarNode, tag: "!!null"}, nil
	} else if err != nil {
		return nil, syntaxError(err, text, from)
	}
	if err := decoder.Decode(&second); err != nil && !errors.Is(err, io.EOF) {
		return nil, syntaxError(err, text, from)
	} else if err == nil && second.Content[0].ShortTag() != "!!null" {
		return nil, from.line(second.Line).Errorf("a second YAML document starts here: keep one to a file")
	}
	budget := maxNodes
	return expand(document.Content[0], from, 0, &budget)
}

func syntaxError(err error, text string, from origin) error {
	message := err.Error()
	if match := yamlLine.FindStringSubmatch(message); match != nil {
		line, _ := strconv.Atoi(match[1]) // 0 where the library names none
		from, message = from.line(line), message[len(match[0]):]
	}
	for _, cause := range [][2]string{
		{"\n\t", "indent with spaces, not tabs"},
		{"\n```", "remove the ``` lines"},
		{"\u00a0", "replace the non-breaking spaces with plain ones"},
	} {
		if strings.Contains("\n"+text, cause[0]) {
			message += " (" + cause[1] + ")"
		}
	}
	return from.Errorf("not valid YAML: %s", message)
}

func (o origin) line(line int) origin {
	if !o.overridden {
		o.Line = line
	}
	return o
}

func expand(source *yaml.Node, from origin, depth int, budget *int) (*node, error) {
	at := from.line(source.Line)
	if *budget--; *budget < 0 || depth > maxDepth {
		return nil, at.Errorf("the file expands past the limit of %d values or %d levels", maxNodes, maxDepth)
	}
	if source.Kind == yaml.AliasNode {
		return expand(source.Alias, from, depth+1, budget)
	}
	if *budget -= len(source.Value) / 64; !strings.HasPrefix(source.ShortTag(), "!!") {
		return nil, at.Errorf("YAML reads %s as a tag: put the value in quotes, and negate with the word not", source.Tag)
	}
	result := &node{origin: at, kind: source.Kind, tag: source.ShortTag(), text: source.Value, column: source.Column}
	for _, child := range source.Content {
		item, err := expand(child, from, depth+1, budget)
		if err != nil {
			return nil, err
		}
		result.items = append(result.items, item)
	}
	if result.kind == yaml.MappingNode {
		return result, result.pairUp()
	}
	return result, nil
}

// pairUp turns alternating keys and values into a mapping, with << merged in.
func (n *node) pairUp() error {
	pairs, merged, lines := n.items, []*node(nil), map[string]int{}
	n.items = nil
	for i := 0; i < len(pairs); i += 2 {
		key, value := pairs[i], pairs[i+1]
		first, repeated := lines[key.text]
		switch {
		case key.kind != yaml.ScalarNode:
			return key.Errorf("a key must be a word")
		case key.tag == "!!merge":
			merged = append(merged, value.list()...)
		case repeated:
			return key.Errorf("key %q is given twice (first on line %d)", key.text, first)
		default:
			lines[key.text], value.Line = key.Line, key.Line
			n.keys, n.items = append(n.keys, key.text), append(n.items, value)
		}
	}
	for _, source := range merged {
		if source.kind != yaml.MappingNode {
			return source.Errorf("<< merges only mappings")
		}
		for i, key := range source.keys {
			if _, given := lines[key]; !given {
				lines[key] = source.Line
				n.keys, n.items = append(n.keys, key), append(n.items, source.items[i])
			}
		}
	}
	return nil
}

// null is true of a value that is absent or left empty.
func (n *node) null() bool { return n == nil || n.tag == "!!null" }

// list reads a single value as a list of one.
func (n *node) list() []*node {
	switch {
	case n.null():
		return nil
	case n.kind == yaml.SequenceNode:
		return n.items
	}
	return []*node{n}
}

func (n *node) get(key string) *node {
	if n == nil {
		return nil
	}
	if i := slices.Index(n.keys, key); i >= 0 {
		return n.items[i]
	}
	return nil
}

func (n *node) set(key string, value *node) {
	if i := slices.Index(n.keys, key); i >= 0 {
		n.items[i] = value
		return
	}
	n.keys, n.items = append(n.keys, key), append(n.items, value)
}

// take removes a key and returns its value.
func (n *node) take(key string) *node {
	i := slices.Index(n.keys, key)
	if i < 0 {
		return nil
	}
	value := n.items[i]
	n.keys, n.items = slices.Delete(n.keys, i, i+1), slices.Delete(n.items, i, i+1)
	return value
}

func (n *node) clone() *node {
	copied := *n
	copied.keys, copied.items = slices.Clone(n.keys), slices.Clone(n.items)
	for i, item := range n.items {
		copied.items[i] = item.clone()
	}
	return &copied
}

func mapping(from origin) *node { return &node{origin: from, kind: yaml.MappingNode} }

func sequence(from origin, items ...*node) *node {
	return &node{origin: from, kind: yaml.SequenceNode, items: items}
}

func scalar(from origin, text string) *node {
	return &node{origin: from, kind: yaml.ScalarNode, tag: "!!str", text: text}
}

// graft returns the tree with value at the path, making mappings on the way. A
// list takes an index from 0, and its length appends.
func graft(tree *node, path []string, value *node) (*node, error) {
	if len(path) == 0 {
		return value, nil
	}
	index, err := strconv.Atoi(path[0])
	isIndex := err == nil
	if !tree.null() && tree.kind == yaml.ScalarNode && isIndex {
		tree = sequence(tree.origin, tree)
	}
	if tree == nil || tree.kind == yaml.ScalarNode {
		short := tree
		if tree = mapping(value.origin); !short.null() {
			tree.set(shortKey, short)
		}
	}
	if tree.kind == yaml.MappingNode {
		child, err := graft(tree.get(path[0]), path[1:], value)
		tree.set(path[0], child)
		return tree, err
	}
	if !isIndex || index < 0 || index > len(tree.items) {
		return nil, value.Errorf("%q is not an index of a list of %d items, counted from 0", path[0], len(tree.items))
	}
	if index == len(tree.items) {
		tree.items = append(tree.items, nil)
	}
	tree.items[index], err = graft(tree.items[index], path[1:], value)
	return tree, err
}

// shortKey holds a value that stood for a whole mapping, such as a method's
// name, once an override has added keys beside it.
const shortKey = "\x00"

// splitPath reads models.0.file and models[0].file alike.
func splitPath(key string) []string {
	return strings.Split(strings.NewReplacer("[", ".", "]", "").Replace(strings.TrimSpace(key)), ".")
}
