package device

import (
	"math"
	"slices"
	"testing"
)

// The values meet cells all over the range, and each edge from both sides.
func TestBinIsTheLastEdgeReached(t *testing.T) {
	grids := []*Grid{GridFor(10, true)}
	for _, classes := range []int{1, 2, 3, 4, 5, 8, 9, 10, 16, 43, 64, 100, 1000, 21843, 1 << 20} {
		grids = append(grids, GridFor(classes, false))
	}
	for i, grid := range grids {
		edges, values := grid.Edges, []float32{1, float32(math.Copysign(0, -1))}
		if !slices.IsSorted(edges) || len(slices.Compact(slices.Clone(edges))) < len(edges) {
			t.Fatalf("the edges of grid %d do not rise", i)
		}
		for bits := uint32(0); bits < math.Float32bits(1); bits += 30011 {
			values = append(values, math.Float32frombits(bits), 1-math.Float32frombits(bits))
		}
		for _, edge := range edges {
			values = append(values, edge, math.Nextafter32(edge, 0), math.Nextafter32(edge, 1))
		}
		for _, value := range values {
			if got := int(grid.Bin(value)); edges[got] > value || got+1 < len(edges) && edges[got+1] <= value {
				t.Fatalf("grid %d puts %v in bin %d", i, value, got)
			}
		}
	}
}
