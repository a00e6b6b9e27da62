package certificate

import (
	"math/rand/v2"
	"testing"

	"colep/internal/device"
	"colep/smoothing"
)

func TestShortcutsCountTheDrawsThatReachAnEdge(t *testing.T) {
	for _, coarse := range []bool{false, true} {
		grid, random := device.GridFor(3, coarse), rand.New(rand.NewPCG(1, 1))
		histograms, cursors := make([]smoothing.Histogram, 9), make([]cursor, 9)
		for i := range histograms {
			list := []uint16{0, uint16(len(grid.Thresholds))}[:i%3]
			for range 10 * i {
				list = append(list, uint16(random.IntN(len(grid.Edges))))
			}
			histograms[i] = grid.OfList(list)
		}
		all := newReaching(grid, histograms)
		for _, edge := range random.Perm(len(grid.Thresholds)) {
			for i, got := range all.from(edge + 1) {
				threshold := grid.Thresholds[edge]
				if want, moved := histograms[i].Reaching(threshold), cursors[i].reaching(&histograms[i], threshold); int(got) != want || moved != want {
					t.Fatalf("%d draws of image %d reach %g, not %d and %d", want, i, threshold, got, moved)
				}
			}
		}
	}
}
