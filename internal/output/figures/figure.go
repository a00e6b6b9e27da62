// Package figures draws a paper's tables and figures from results.json files, as
// pictures and as numbers: an overview, and those of the COLEP paper.
package figures

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"colep/internal/certificate"

	"gonum.org/v1/gonum/stat"
)

// figure is a list of numbers, and a way to set them out.
type figure struct {
	name, title string
	layout      layout
	along       axis // of curves
	entries     []*entry
	notes       []string
}

type layout int

const (
	barred layout = iota // a plot per quantity, with a bar per group and series
	tabled               // a row per series, and a column per group and quantity
	blocks               // a block of rows per group, and a column per quantity
	curved               // a plot per group, with a curve per series
)

// quantity is what a number measures.
type quantity struct {
	key, label string
	input      string // where a figure has both kinds
	isShare    bool
	format     string
}

// place is what sets a number apart from the others of its figure.
type place struct {
	panel *panel
	quantity
	column
	alpha     float64
	group     string
	series    string
	guarantee certificate.Guarantee // blank for published values, and for what is not a method's sets
	published string                // the attack that a published value was measured under
	x         float64               // on a curve
	minor     bool                  // a point that only makes its curve smooth
}

// entry is one number, with its value at each seed.
type entry struct {
	place
	bySeed map[uint64]float64
}

func (f *figure) add(at place, seed uint64, value float64) {
	i := slices.IndexFunc(f.entries, func(e *entry) bool { return e.place == at })
	if i < 0 {
		i, f.entries = len(f.entries), append(f.entries, &entry{at, map[uint64]float64{}})
	}
	f.entries[i].bySeed[seed] = value
}

func (f *figure) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(f.notes, note) {
		f.notes = append(f.notes, note)
	}
}

// byPanel splits the entries, and orders each part by group.
func (f *figure) byPanel() [][]*entry {
	parts := partition(f.entries, func(e *entry) *panel { return e.panel })
	for _, part := range parts {
		slices.SortStableFunc(part, func(a, b *entry) int { return cmp.Or(a.compare(b.column), cmp.Compare(b.alpha, a.alpha)) })
	}
	return parts
}

// partition groups entries by a key, in the order of first appearance.
func partition[K comparable](entries []*entry, key func(*entry) K) [][]*entry {
	var parts [][]*entry
	numbers := map[K]int{}
	for _, e := range entries {
		number, seen := numbers[key(e)]
		if !seen {
			number, parts = len(parts), append(parts, nil)
			numbers[key(e)] = number
		}
		parts[number] = append(parts[number], e)
	}
	return parts
}

// estimate is the mean over the seeds, and their standard deviation: 0 for one.
func (e *entry) estimate() (mean, spread float64) {
	// Sorting makes the sum independent of the order in which runs were named.
	values := slices.Sorted(maps.Values(e.bySeed))
	if len(values) == 1 {
		return values[0], 0
	}
	return stat.MeanStdDev(values, nil)
}

// text is the number as tables and charts print it.
func (e *entry) text() string {
	mean, spread := e.estimate()
	text := strings.Replace(fmt.Sprintf(e.format, mean), "-", "−", 1)
	if zero := fmt.Sprintf(e.format, 0.0); text == "−"+zero {
		text = zero
	}
	if len(e.bySeed) > 1 {
		text += " ± " + fmt.Sprintf(e.format, spread)
	}
	return text
}

// label names the entry's series, with what a reader must not overlook.
func (e *entry) label() string {
	switch {
	case e.published == autoAttack:
		return e.series + " (published, AutoAttack)"
	case e.published != "":
		return e.series + " (published)"
	case e.guarantee == certificate.NoGuarantee:
		return e.series + " (no guarantee)"
	case e.guarantee != "":
		return fmt.Sprintf("%s (%s)", e.series, e.guarantee)
	}
	return e.series
}
