package experiment

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"colep/internal/input/badinput"
)

// UnmarshalJSON reads back a stored experiment. It passed the checks of the
// release that stored it, and is not held to today's.
func (e *Experiment) UnmarshalJSON(stored []byte) error {
	tree, err := storedTree(stored)
	if err != nil {
		return err
	}
	restored, err := decodeTree(tree)
	if err != nil {
		return err
	}
	if *e = *restored; len(e.Conformal.Methods) == 0 { // formats 1 and 2 ran these by default
		e.Conformal.Methods = []Method{{Name: ComparedMethods}}
	}
	return nil
}

// With returns a copy with overrides applied, and no sweep. It needs none of
// the files that the experiment was read from, and refuses only the faults that
// the overrides bring.
func (e *Experiment) With(overrides []string) (*Experiment, error) {
	stored, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	tree, err := storedTree(stored)
	if err != nil {
		return nil, err
	}
	unchanged, err := decodeTree(tree)
	if err != nil {
		return nil, err
	}
	var tolerated []string
	for _, fault := range unchanged.faults() {
		tolerated = append(tolerated, fault.Error())
	}
	return build(tree, overrides, tolerated)
}

func storedTree(stored []byte) (*node, error) {
	// Lines of the stored form would mean nothing to the user, so none are kept.
	from := origin{Position: badinput.Position{File: "the stored experiment"}, overridden: true, stored: true}
	// Indenting keeps the list [0,25] from looking like a decimal comma.
	var indented bytes.Buffer
	if err := json.Indent(&indented, stored, "", " "); err != nil {
		return nil, from.Errorf("%w", err)
	}
	return parseTree(escapeForYAML(indented.String()), from)
}

// escapeForYAML escapes the characters that a JSON string may hold as they are,
// and a YAML one may not.
func escapeForYAML(text string) string {
	return notPlainYAML.ReplaceAllStringFunc(text, func(letter string) string {
		return strings.Trim(strconv.QuoteToASCII(letter), `"`)
	})
}

var notPlainYAML = regexp.MustCompile(`[\x7f-\x9f\x{feff}\x{fffe}\x{ffff}]`)
