package figures

import (
	"cmp"
	"slices"

	"colep/internal/results"
)

// A grid is a table's cells, of which the first rows are its header. A later row
// with one cell heads those below it.
const headerRows = 2

// grids sets out one panel's entries, in as many tables as fit the width of a page.
func (f *figure) grids(entries []*entry) (all [][][]string) {
	switch f.layout {
	case blocks:
		return [][][]string{blockGrid(entries)}
	case curved:
		for _, group := range partition(entries, func(e *entry) string { return e.group }) {
			const mostSeries = 4
			for some := range slices.Chunk(partition(group, (*entry).name), mostSeries) {
				all = append(all, curveGrid(slices.Concat(some...), f.along))
			}
		}
	default:
		for _, part := range partition(entries, func(e *entry) quantity { return e.quantity }) {
			all = append(all, grid(part))
		}
	}
	return all
}

// grid has a row for each series, and a column for each group and quantity.
func grid(entries []*entry) [][]string {
	ours := slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return e.published != "" })
	published := slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return e.published == "" })
	heading := func(e *entry) [headerRows]string { return [...]string{e.group, e.quantity.label} }
	return cross(entries, heading, slices.Concat(ours, published), (*entry).label)
}

// blockGrid has a block of series for each group, and a column for each quantity.
func blockGrid(entries []*entry) (rows [][]string) {
	heading := func(e *entry) [headerRows]string { return [...]string{e.input, e.quantity.label} }
	for _, group := range partition(entries, func(e *entry) string { return e.group }) {
		block := cross(entries, heading, group, (*entry).label)
		if rows == nil {
			rows = slices.Clone(block[:headerRows])
		}
		rows = slices.Concat(rows, [][]string{{group[0].group}}, block[headerRows:])
	}
	return rows
}

// curveGrid has a row for each place along the axis, and a column for each series.
func curveGrid(entries []*entry, along axis) [][]string {
	entries = slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return e.minor })
	ascending := slices.SortedStableFunc(slices.Values(entries), func(a, b *entry) int { return cmp.Compare(a.x, b.x) })
	heading := func(e *entry) [headerRows]string { return [...]string{e.group, e.name()} }
	rows := cross(entries, heading, ascending, func(e *entry) string { return results.Number(e.x) })
	rows[headerRows-1][0] = along.label
	return rows
}

// cross makes the columns that some entries call for, and fills rows with others.
func cross(headed []*entry, heading func(*entry) [headerRows]string, listed []*entry, name func(*entry) string) [][]string {
	rows, columnOf := [][]string{{""}, {""}}, map[[headerRows]string]int{}
	for i, own := range partition(headed, heading) {
		lines := heading(own[0])
		columnOf[lines], rows[0], rows[1] = 1+i, append(rows[0], lines[0]), append(rows[1], lines[1])
	}
	for _, own := range partition(listed, name) {
		row := append([]string{name(own[0])}, slices.Repeat([]string{"–"}, len(columnOf))...)
		for _, e := range own {
			row[columnOf[heading(e)]] = e.text()
		}
		rows = append(rows, row)
	}
	return rows
}
