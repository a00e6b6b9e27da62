package device

import (
	"math"
	"math/bits"
	"sync"

	"colep/smoothing"
)

// Bins is the size of a histogram.
const Bins = 2048

// Grid is the edges that scores are rounded down to. It depends on no data.
type Grid struct {
	// Edges are the lower ends of the bins, rising from 0.
	Edges []float32
	// Thresholds are the Edges above 0, as certificates read them.
	Thresholds []float64
	// Padded are the Edges, and then values that no score reaches.
	Padded [Bins + cellEdges]float32

	before [2*halfCell + 1]uint16 // for each cell, the last edge below it
}

var grids sync.Map

// GridFor is the grid for so many classes. A model's scores gather about 1/classes
// as its logits shrink, so the edges' distances from there grow geometrically in logit:
// a model loses about as little to rounding whatever the scale of its logits.
//
// The coarse grid is that of runs which began in format 1 or 2.
func GridFor(classes int, coarse bool) *Grid {
	// Sums tell nothing below the lowest logit from 0, and float32 could not keep
	// edges apart above the highest. They are evenly spaced within the core.
	const lowest, highest, core = -27, 13, 1.0 / 16
	key := max(2, classes)
	if coarse {
		key = 0
	}
	grid, known := grids.Load(key)
	switch {
	case known:
	case coarse:
		grid, _ = grids.LoadOrStore(key, newGrid(256, func(bin float64) float64 { return 14 * (bin - 128) / 127 }))
	default:
		centre := -math.Log(float64(key - 1))
		from, to := math.Asinh((lowest-centre)/core), math.Asinh((highest-centre)/core)
		grid, _ = grids.LoadOrStore(key, newGrid(Bins, func(bin float64) float64 {
			return centre + core*math.Sinh(from+(to-from)*(bin-1)/(Bins-2))
		}))
	}
	return grid.(*Grid)
}

func newGrid(bins int, logit func(bin float64) float64) *Grid {
	g := &Grid{}
	for bin := 1; bin < len(g.Padded); bin++ {
		if g.Padded[bin] = 2; bin < bins {
			g.Padded[bin] = float32(1 / (1 + math.Exp(-logit(float64(bin)))))
			g.Thresholds = append(g.Thresholds, float64(g.Padded[bin]))
		}
	}
	g.Edges = g.Padded[:bins:bins]
	cell := uint32(0)
	for bin := range bins {
		for ; cell < uint32(len(g.before)) && (bin == bins-1 || cell <= cellOf(g.Edges[bin+1])); cell++ {
			g.before[cell] = uint16(bin)
		}
	}
	return g
}

// A cell is the floats that differ only in their last cellBits. Edges lie close
// near 1, so cells measure 1 − value from 1/2 up. None then holds over cellEdges.
const (
	cellBits  = 15
	halfCell  = 0x3f000000 >> cellBits
	cellEdges = 15
)

func cellOf(value float32) uint32 {
	const sign = 1 << 31 // of −0
	cell, mirrored := math.Float32bits(value)&^sign>>cellBits, 2*halfCell-math.Float32bits(1-value)>>cellBits
	if cell >= halfCell {
		return mirrored
	}
	return cell
}

// Bin is the last one whose edge is at most a value in [0, 1]. It does not branch on
// an edge: which side a noisy score falls on cannot be predicted.
func (g *Grid) Bin(value float32) uint16 {
	reached := func(bin uint) (one uint) {
		if g.Padded[bin] <= value {
			one = 1
		}
		return one
	}
	bin := uint(g.before[cellOf(value)])
	bin += 8 * reached(bin+8)
	bin += 4 * reached(bin+4)
	bin += 2 * reached(bin+2)
	return uint16(bin + reached(bin+1))
}

// OfList is the histogram of some draws' bins. Like OfCounts, it leaves out the empty
// bins above the edge 0, so it is small and quick to search.
func (g *Grid) OfList(list []uint16) smoothing.Histogram {
	var counts [Bins]uint32
	var occupied [Bins / 64]uint64
	for _, bin := range list {
		counts[bin]++
		occupied[bin/64] |= 1 << (bin % 64)
	}
	return g.histogram(counts[:], &occupied)
}

// OfCounts is the histogram with these counts.
func (g *Grid) OfCounts(counts []uint32) smoothing.Histogram {
	var occupied [Bins / 64]uint64
	for bin, count := range counts[:Bins] {
		occupied[bin/64] |= uint64(min(1, count)) << (bin % 64)
	}
	return g.histogram(counts, &occupied)
}

func (g *Grid) histogram(counts []uint32, occupied *[Bins / 64]uint64) smoothing.Histogram {
	occupied[0] |= 1
	size := 0
	for _, word := range occupied {
		size += bits.OnesCount64(word)
	}
	edges, kept, next := make([]float64, size), make([]uint32, size), 0
	for nth, word := range occupied {
		for ; word != 0; word, next = word&(word-1), next+1 {
			bin := 64*nth + bits.TrailingZeros64(word)
			edges[next], kept[next] = float64(g.Padded[bin]), counts[bin]
		}
	}
	return smoothing.Histogram{Edges: edges, Counts: kept}
}
