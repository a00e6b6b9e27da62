package table

import (
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Index finds a name as it is spelt, or else regardless of letter case and of
// how words are joined: grizzly+bear, Grizzly Bear and grizzly_bear are one.
type Index struct {
	exact, folded map[string]int
}

// Results of Find that are not positions.
const (
	Missing   = -1
	Ambiguous = -2
)

// NewIndex indexes names by their position.
func NewIndex(names []string) Index {
	index := Index{exact: make(map[string]int, len(names)), folded: make(map[string]int, len(names))}
	add := func(positions map[string]int, key string, position int) {
		if _, taken := positions[key]; taken {
			position = Ambiguous
		}
		positions[key] = position
	}
	for i, name := range names {
		add(index.exact, name, i)
		add(index.folded, fold(name), i)
	}
	return index
}

// Find returns the position of a name, Missing or Ambiguous.
func (x Index) Find(name string) int {
	if position, ok := x.exact[name]; ok {
		return position
	}
	if position, ok := x.folded[fold(name)]; ok {
		return position
	}
	return Missing
}

var joiners = strings.NewReplacer("+", " ", "_", " ", "\u00a0", " ")

func fold(name string) string {
	return joiners.Replace(norm.NFC.String(strings.ToLower(name)))
}
