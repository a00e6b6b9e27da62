// Package figures draws the COLEP paper's tables and figures from results.json
// files, as pictures and as numbers.
package figures

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"colep/internal/run/method"

	"gonum.org/v1/gonum/stat"
)

// figure is a list of numbers. A table sets them out by series, then group and
// quantity; a chart has a plot per quantity, with a bar per group and series.
type figure struct {
	name, title string
	isTable     bool
	entries     []*entry
	notes       []string
}

// quantity is what a number measures.
type quantity struct {
	key, label string
	isCoverage bool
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
	guarantee method.Guarantee // blank for published values, and for what is not a method's sets
	published string           // the attack that a published value was measured under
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
	case e.guarantee == method.NoGuarantee:
		return e.series + " (no guarantee)"
	case e.guarantee != "":
		return fmt.Sprintf("%s (%s)", e.series, e.guarantee)
	}
	return e.series
}

// grid sets out one panel's entries as two header rows and a row per series.
func grid(entries []*entry) [][]string {
	type heading struct {
		column
		alpha float64
		quantity
	}
	columns := partition(entries, func(e *entry) heading { return heading{e.column, e.alpha, e.quantity} })
	rows := [][]string{make([]string, 1+len(columns)), make([]string, 1+len(columns))}
	rowOf := map[string]int{}
	for _, published := range []bool{false, true} {
		for _, e := range entries {
			if _, seen := rowOf[e.label()]; !seen && (e.published != "") == published {
				rowOf[e.label()] = len(rows)
				rows = append(rows, append([]string{e.label()}, slices.Repeat([]string{"–"}, len(columns))...))
			}
		}
	}
	for i, own := range columns {
		rows[0][1+i], rows[1][1+i] = own[0].group, own[0].quantity.label
		for _, e := range own {
			rows[rowOf[e.label()]][1+i] = e.text()
		}
	}
	return rows
}

const headerRows = 2
