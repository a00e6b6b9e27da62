//go:build gpu

package cuda

// #include "arguments.h"
import "C"

import "slices"

// A tile's patch is the input under it, as cells of one pixel's slice of the
// channels. Each row of the matrix product starts at some cell, and each tap of
// the window is a fixed number of cells further on.

// axis is one side of a patch. With a stride, its inputs are sorted by their
// remainder, so that neighbouring outputs still read neighbouring cells, and
// inputs that no window covers are left out.
type axis struct{ outputs, window, stride int }

// run is the number of cells for each remainder.
func (a axis) run() int { return a.outputs + (a.window-1)/a.stride }

func (a axis) length() int { return min(a.stride, a.window) * a.run() }

// span is the number of inputs from the first to the last.
func (a axis) span() int { return (a.outputs-1)*a.stride + a.window }

func (a axis) cellOf(input int) int { return input%a.stride*a.run() + input/a.stride }

func (a axis) inputOf(cell int) int { return cell%a.run()*a.stride + cell/a.run() }

func (t *tile) down() axis { return axis{t.height, t.layer.window.H, t.layer.window.StrideH} }

func (t *tile) across() axis { return axis{t.width, t.layer.window.W, t.layer.window.StrideW} }

func (t *tile) rowCells() int { return t.across().length() + t.rowGap }

func (t *tile) sampleCells() int { return t.down().length()*t.rowCells() + t.sampleGap }

func (t *tile) cellCount() int { return t.samples * t.sampleCells() }

func (t *tile) cellBytes() int { return 16 << t.chunkShift }

const (
	placeLimit = 1 << 10 // of each coordinate of a Place
	nowhere    = -1
)

func placeOf(sample, y, x int) C.Place { return C.Place(sample<<20 | y<<10 | x) }

// cells says which input each cell holds.
func (t *tile) cells() []C.Place {
	cells := slices.Repeat([]C.Place{nowhere}, t.cellCount())
	for sample := range t.samples {
		for row := range t.down().length() {
			for column := range t.across().length() {
				if y, x := t.down().inputOf(row), t.across().inputOf(column); y < t.down().span() && x < t.across().span() {
					cells[sample*t.sampleCells()+row*t.rowCells()+column] = placeOf(sample, y, x)
				}
			}
		}
	}
	return cells
}

// taps locates each eight of a slice's depth. One that pads the last step
// repeats the first, and meets weights of zero.
func (t *tile) taps() []int32 {
	taps := make([]int32, 2*t.steps())
	for i := range t.layer.taps() << t.chunkShift {
		tap, chunk := i>>t.chunkShift, i%(1<<t.chunkShift)
		cell := t.down().cellOf(tap/t.layer.window.W)*t.rowCells() + t.across().cellOf(tap%t.layer.window.W)
		taps[i] = int32(cell*t.cellBytes() + 16*chunk)
	}
	return taps
}

// rows assigns the tile's outputs to the rows of the product. Eight rows are
// read at once, and without bank conflicts if their cells differ modulo 8.
func (t *tile) rows() []C.Row {
	var rows []C.Row
	add := func(sample, y, x int) {
		start := (sample*t.sampleCells() + y*t.rowCells() + x) * t.cellBytes()
		rows = append(rows, C.Row{place: placeOf(sample, y, x), start: i32(start)})
	}
	for i := range t.samples * t.height * t.width {
		sample, pixel := i/(t.height*t.width), i%(t.height*t.width)
		if !t.pooled {
			add(sample, pixel/t.width, pixel%t.width)
			continue
		}
		// Sixteen rows are eight pixels and the eight below them.
		pair, within := pixel/(2*t.width), pixel%(2*t.width)
		add(sample, 2*pair+within/8%2, within/16*8+within%8)
	}
	if !t.pooled {
		rows = t.spreadOverBanks(rows)
	}
	for len(rows) < t.block.rows() {
		rows = append(rows, C.Row{place: nowhere, start: rows[len(rows)-1].start})
	}
	return rows
}

func (t *tile) bank(row C.Row) int { return int(row.start) / t.cellBytes() % 8 }

// spreadOverBanks deals the rows to groups of eight, each to the first group
// that lacks its bank. Those left over fill the gaps.
func (t *tile) spreadOverBanks(rows []C.Row) []C.Row {
	groups := make([][]C.Row, t.block.rows()/8)
	var dealt [8]int
	var leftOver, spread []C.Row
	for _, row := range rows {
		if next := &dealt[t.bank(row)]; *next < len(groups) {
			groups[*next] = append(groups[*next], row)
			*next++
		} else {
			leftOver = append(leftOver, row)
		}
	}
	for _, group := range groups {
		taken := min(8-len(group), len(leftOver))
		spread, leftOver = slices.Concat(spread, group, leftOver[:taken]), leftOver[taken:]
		for range 8 - len(group) - taken {
			spread = append(spread, C.Row{place: nowhere, start: spread[len(spread)-1].start})
		}
	}
	return spread
}

// conflicts is the share of the rows that no group has a free bank for.
func (t *tile) conflicts() float64 {
	var banks [8]int
	for line := range t.samples * t.height {
		start := line/t.height*t.sampleCells() + line%t.height*t.rowCells()
		for x := range t.width {
			banks[(start+x)%8]++
		}
	}
	excess := 0
	for _, count := range banks {
		excess += max(0, count-t.block.rows()/8)
	}
	return float64(excess) / float64(t.block.rows())
}
