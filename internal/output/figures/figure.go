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
	barred layout = iota // plots side by side, with a bar per group and series
	tabled               // a row per series, and a column per group and quantity
	blocks               // a block of rows per group, and a column per quantity
	curved               // a plot per group, with a curve per series
)

// quantity is what a number measures.
type quantity struct {
	key, label string
	input      string // where a figure has both kinds
	// Quantities with the same axes share a plot, whose legend names each measure.
	axes, measure string
	isShare       bool
	format        string
}

// place is what sets a number apart from the others of its figure.
type place struct {
	panel *panel
	quantity
	column
	alpha     float64
	group     string
	series    string
	role      role
	lender    lender                // blank for the column's own runs
	guarantee certificate.Guarantee // blank for published values, and for what is not a method's sets
	published string                // the attack that a published value was measured under
	x         float64               // on a curve
	minor     bool                  // a point that only makes its curve smooth
	aside     bool                  // a number for the CSV alone
}

// entry is one number, with its value at each seed.
type entry struct {
	place
	bySeed map[uint64]float64
	// keepsAll marks a coverage that, at some seed, comes of sets that hold every label.
	keepsAll bool
}

func (f *figure) add(at place, seed uint64, value float64) *entry {
	i := slices.IndexFunc(f.entries, func(e *entry) bool { return e.place == at })
	if i < 0 {
		i, f.entries = len(f.entries), append(f.entries, &entry{place: at, bySeed: map[uint64]float64{}})
	}
	f.entries[i].bySeed[seed] = value
	return f.entries[i]
}

func (f *figure) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(f.notes, note) {
		f.notes = append(f.notes, note)
	}
}

// shown is byPanel, less what is set aside.
func (f *figure) shown() [][]*entry {
	return byPanel(slices.DeleteFunc(slices.Clone(f.entries), func(e *entry) bool { return e.aside }))
}

// byPanel splits entries, and orders each part by group.
func byPanel(entries []*entry) [][]*entry {
	parts := partition(entries, func(e *entry) *panel { return e.panel })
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

// meanText is the mean as charts print it.
func (e *entry) meanText() string {
	mean, _ := e.estimate()
	text := strings.Replace(fmt.Sprintf(e.format, mean), "-", "−", 1)
	if zero := fmt.Sprintf(e.format, 0.0); text == "−"+zero {
		return zero
	}
	return text
}

// text is the number as tables print it.
func (e *entry) text() string {
	if _, spread := e.estimate(); len(e.bySeed) > 1 {
		return e.meanText() + " ± " + fmt.Sprintf(e.format, spread)
	}
	return e.meanText()
}

// name tells a series from a namesake in another run.
func (e *entry) name() string {
	if e.lender.name == "" {
		return e.series
	}
	return e.series + " on " + e.lender.name
}

// label names the entry's series, with what a reader must not overlook.
func (e *entry) label() string {
	name, remarks := e.name(), []string{}
	if e.role != noRole && e.published == "" {
		name, remarks = e.role.String(), append(remarks, name)
	}
	switch {
	case e.published == autoAttack:
		remarks = append(remarks, "published", autoAttack)
	case e.published != "":
		remarks = append(remarks, "published")
	case e.guarantee == certificate.NoGuarantee:
		remarks = append(remarks, "no guarantee")
	case e.guarantee != "":
		remarks = append(remarks, string(e.guarantee))
	}
	if len(remarks) == 0 {
		return name
	}
	return fmt.Sprintf("%s (%s)", name, strings.Join(remarks, ", "))
}
