package experiment

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/unicode/norm"
)

func decodeScalar(n *node, into reflect.Value, key string, tag reflect.StructTag) error {
	if n.kind != yaml.ScalarNode {
		return n.Errorf("%s must be a single value, not a list or a mapping (put text with a colon in quotes)", key)
	}
	if n.stored {
		if err := (&yaml.Node{Kind: n.kind, Tag: n.tag, Value: n.text}).Decode(into.Addr().Interface()); err != nil {
			return n.Errorf("%s: %w", key, err)
		}
		return nil
	}
	switch into.Kind() {
	case reflect.String:
		text, err := decodeText(n, key, tag)
		into.SetString(text)
		return err
	case reflect.Bool:
		value, ok := map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}[strings.ToLower(n.text)]
		if !ok {
			return n.Errorf("%s must be true or false, not %q", key, n.text)
		}
		into.SetBool(value)
		return nil
	case reflect.Uint64:
		value, err := strconv.ParseUint(strings.ReplaceAll(n.text, "_", ""), 10, 64)
		if err != nil {
			return n.Errorf("%s must be a whole number from 0 to 2⁶⁴ − 1, not %q", key, n.text)
		}
		into.SetUint(value)
		return nil
	}
	value, err := decodeNumber(n, key, tag.Get("range"))
	switch {
	case err != nil:
		return err
	case into.Kind() == reflect.Float64:
		into.SetFloat(value)
	case value != math.Trunc(value) || groupedByPoints.MatchString(n.text):
		return n.Errorf("%s must be a whole number without separators, not %s", key, n.text)
	default:
		into.SetInt(int64(value))
	}
	return nil
}

// groupedByPoints matches 10.000, which may mean ten or ten thousand.
var groupedByPoints = regexp.MustCompile(`\.\d{3}$`)

func decodeText(n *node, key string, tag reflect.StructTag) (string, error) {
	if path := tag.Get("path"); path == "true" || path == "or-name" && strings.ContainsAny(n.text, "./") {
		return n.path()
	}
	text := tidy(n.text)
	choices, isWord := tag.Lookup("oneof")
	if !isWord {
		return text, nil
	}
	text = strings.ToLower(text)
	if known := strings.Fields(choices); text != "" && len(known) > 0 && !slices.Contains(known, text) {
		return "", n.Errorf("%s cannot be %q%s", key, n.text, suggestOrList(text, known))
	}
	return text, nil
}

// tidy makes equal-looking names equal, however their accents were typed.
func tidy(text string) string { return norm.NFC.String(strings.TrimSpace(text)) }

// decodeNumber reads a finite number in an interval written as (0,1] or the like.
func decodeNumber(n *node, key, interval string) (float64, error) {
	value, err := strconv.ParseFloat(strings.ReplaceAll(n.text, "_", ""), 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		hint := ""
		if strings.Contains(n.text, ",") {
			hint = " (write decimals with a point, thousands without a comma, and lists in brackets)"
		}
		return 0, n.Errorf("%s must be a number, not %q%s", key, n.text, hint)
	}
	var opening, closing rune
	var low, high float64
	if _, err := fmt.Sscanf(interval, "%c%g,%g%c", &opening, &low, &high, &closing); err != nil {
		return 0, fmt.Errorf("the range of %s: %w", key, err)
	}
	if value < low || value > high || value == low && opening == '(' || value == high && closing == ')' {
		return 0, n.Errorf("%s is %s, and must be in %s", key, n.text, strings.Replace(interval, ",", ", ", 1))
	}
	return value, nil
}

// path starts a relative path from the file that holds it. One typed on the
// command line may instead start from the working folder, as a shell completes it.
func (n *node) path() (string, error) {
	path := n.text
	if path == "" || filepath.IsAbs(path) {
		return path, nil
	}
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", n.Errorf("%s: %w", path, err)
		}
		return filepath.Join(home, rest), nil
	}
	if besideFile := filepath.Join(n.directory, path); !n.overridden || exists(besideFile) || !exists(path) {
		path = besideFile
	}
	return filepath.Abs(path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func decodeColumns(n *node, into *Columns, key string) error {
	for _, item := range n.list() {
		from, to, isRange := strings.Cut(item.text, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(strings.TrimSpace(from), 10, 20)
		last, errLast := strconv.ParseUint(strings.TrimSpace(to), 10, 20)
		if errFirst != nil || errLast != nil || last < first {
			return item.Errorf("%s takes indices from 0 and ranges such as 0-11, not %q", key, item.text)
		}
		if len(*into)+int(last-first) >= MaxLeaves {
			return item.Errorf("%s is past the limit of %d columns", key, MaxLeaves)
		}
		for column := first; column <= last; column++ {
			*into = append(*into, int(column))
		}
	}
	return nil
}

// freeValue converts a tree that has no schema into what JSON can hold.
func freeValue(n *node) (any, error) {
	if n.kind == yaml.ScalarNode {
		if !slices.Contains([]string{"!!null", "!!bool", "!!int", "!!float"}, n.tag) {
			return n.text, nil
		}
		var value any
		err := (&yaml.Node{Kind: yaml.ScalarNode, Tag: n.tag, Value: n.text}).Decode(&value)
		if number, ok := value.(float64); err != nil || ok && (math.IsNaN(number) || math.IsInf(number, 0)) {
			return nil, n.Errorf("%q is not a finite number", n.text)
		}
		return value, nil
	}
	list, keyed := make([]any, len(n.items)), map[string]any{}
	for i, item := range n.items {
		var err error
		if list[i], err = freeValue(item); err != nil {
			return nil, err
		}
	}
	if n.kind == yaml.SequenceNode {
		return list, nil
	}
	for i, key := range n.keys {
		keyed[key] = list[i]
	}
	return keyed, nil
}
