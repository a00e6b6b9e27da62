package experiment

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"colep/internal/input/badinput"

	"go.yaml.in/yaml/v3"
)

// decoder fills the structs from a tree. A field's tags are its schema:
//
//	json    its key
//	range   the interval that its numbers lie in
//	oneof   the words it takes, in any letter case; blank takes any word
//	path    it is made absolute; with or-name, only if it has a dot or a slash
//	short   a bare value in place of the mapping sets this field
//	inline  further keys that were folded into it, for suggestions
type decoder struct {
	positions map[string]badinput.Position
	directory string // of the experiment file
}

func (d *decoder) decode(n *node, into reflect.Value, key string, tag reflect.StructTag) error {
	d.positions[key] = n.Position
	switch target := into.Addr().Interface().(type) {
	case *Calibration:
		if n.kind == yaml.MappingNode {
			return d.decode(n, reflect.ValueOf(&target.Data).Elem(), key, "")
		}
		if target.All = strings.EqualFold(n.text, allImages); target.All {
			return nil
		}
		return decodeScalar(n, reflect.ValueOf(&target.Count).Elem(), key, `range:"[1,16777216]"`)
	case *Smoothing:
		if sigma := n.get("sigma"); !sigma.null() && strings.EqualFold(sigma.text, "auto") {
			n, target.AutoSigma, d.positions[key+".sigma"] = n.clone(), true, sigma.Position
			n.take("sigma")
		}
	case *Columns:
		return decodeColumns(n, target, key)
	case *Range:
		return decodeRange(n, target, key)
	case *Training:
		return d.training(n, target, key)
	case *any:
		var err error
		*target, err = freeValue(n)
		return err
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return d.decode(n, into.Elem(), key, tag)
	case reflect.Struct:
		return d.fields(n, into, key)
	case reflect.Slice:
		return d.items(n, into, key, tag)
	case reflect.Map:
		return d.entries(n, into, key, tag)
	}
	return decodeScalar(n, into, key, tag)
}

func (d *decoder) fields(n *node, into reflect.Value, key string) error {
	if defaulted, ok := into.Addr().Interface().(interface{ setDefaults() }); ok {
		defaulted.setDefaults()
	}
	if knowledge, ok := into.Addr().Interface().(*Knowledge); ok && n.stored {
		knowledge.FollowChains = false
	}
	if at := into.FieldByName("At"); at.IsValid() {
		at.Set(reflect.ValueOf(n.Position))
	}
	fields, known := schema(into.Type())
	if n.kind != yaml.MappingNode {
		if _, ok := fields[shortKey]; !ok || n.kind != yaml.ScalarNode {
			return n.Errorf("%s must be a mapping with keys such as %q", key, known[0])
		}
		n = &node{keys: []string{shortKey}, items: []*node{n}}
	}
	for i, name := range n.keys {
		field, ok := fields[name]
		if !ok {
			return unknownKey(n.items[i], name, key, known)
		}
		if n.items[i].null() {
			continue
		}
		if err := d.decode(n.items[i], into.FieldByIndex(field.Index), join(key, keyOf(field)), field.Tag); err != nil {
			return err
		}
	}
	return nil
}

func keyOf(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

func schema(t reflect.Type) (fields map[string]reflect.StructField, known []string) {
	fields = map[string]reflect.StructField{}
	for field := range t.Fields() {
		name := keyOf(field)
		if name == "" || name == "-" {
			continue
		}
		fields[name] = field
		if field.Tag.Get("short") != "" {
			fields[shortKey] = field
		}
		known = append(append(known, name), strings.Fields(field.Tag.Get("inline"))...)
	}
	if t == reflect.TypeFor[Experiment]() {
		known = append(known, "sweep", "extends")
	}
	return fields, known
}

func unknownKey(value *node, name, parent string, known []string) error {
	where := ""
	if parent != "" {
		where = " in " + parent
	}
	hint := suggestOrList(name, known)
	if _, err := strconv.Atoi(name); err == nil && value.null() {
		hint = " (write decimals with a point, and thousands without a comma)"
	} else if strings.Contains(name, ":") {
		hint = " (put a space after the colon)"
	} else if name == "extends" {
		hint = " (it belongs at the top level of a file)"
	} else if name == shortKey {
		return value.Errorf("%s is %q, which has no keys to set", parent, value.text)
	} else if home := homeOf(name); home != "" && Suggest(name, known) == "" {
		hint = " (it belongs " + home + ")"
	}
	return value.Errorf("unknown key %q%s%s", name, where, hint)
}

// homeOf finds a key that was indented wrongly.
func homeOf(name string) string {
	sections, known := schema(reflect.TypeFor[Experiment]())
	if slices.Contains(known, name) {
		return "at the top level"
	}
	for _, section := range []string{"smoothing", "conformal", "split", "knowledge", "data"} {
		t := sections[section].Type
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		if _, keys := schema(t); slices.Contains(keys, name) {
			return "under " + section
		}
	}
	return ""
}

func (d *decoder) items(n *node, into reflect.Value, key string, tag reflect.StructTag) error {
	items := n.list()
	into.SetZero()
	for i, item := range items {
		if into.Type().Elem().Kind() == reflect.Float64 && i > 0 && splitDecimal(items[i-1], item) {
			return item.Errorf("%s: 0,%s is ambiguous: write 0.%[2]s for one number, or 0, %[2]s for two", key, item.text)
		}
		into.Grow(1)
		into.SetLen(i + 1)
		if err := d.decode(item, into.Index(i), join(key, strconv.Itoa(i)), tag); err != nil {
			return err
		}
	}
	return nil
}

// splitDecimal notices [0,25], which YAML reads as two numbers. On a command
// line, where spaces need quotes, [0,1] is taken as typed.
func splitDecimal(before, after *node) bool {
	if after.overridden && len(after.text) == 1 {
		return false
	}
	return before.text == "0" && after.text != "0" && strings.Trim(after.text, "0123456789") == "" &&
		before.Line == after.Line && after.column == before.column+2
}

func (d *decoder) entries(n *node, into reflect.Value, key string, tag reflect.StructTag) error {
	if n.kind != yaml.MappingNode {
		return n.Errorf("%s must be a mapping", key)
	}
	if err := anchorWeights(n, d.directory); err != nil {
		return err
	}
	for i, name := range n.keys {
		if n.items[i].null() && into.Type().Elem().Kind() != reflect.Interface {
			continue
		}
		value := reflect.New(into.Type().Elem()).Elem()
		if err := d.decode(n.items[i], value, join(key, name), tag); err != nil {
			return err
		}
		if into.IsNil() {
			into.Set(reflect.MakeMap(into.Type()))
		}
		into.SetMapIndex(reflect.ValueOf(tidy(name)), value)
	}
	return nil
}

func (d *decoder) training(n *node, into *Training, key string) error {
	options := n.clone()
	entry := func(name string, into **Data) error {
		if data := options.take(name); !data.null() {
			return d.decode(data, reflect.ValueOf(into).Elem(), join(key, name), "")
		}
		return nil
	}
	if err := cmp.Or(entry("data", &into.Data), entry("others", &into.Others)); err != nil {
		return err
	}
	return d.entries(options, reflect.ValueOf(&into.Options).Elem(), key, "")
}

func join(parent, key string) string {
	if parent == "" {
		return key
	}
	return parent + "." + key
}
