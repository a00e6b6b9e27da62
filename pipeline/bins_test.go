package pipeline

import (
	"slices"
	"strings"
	"testing"
)

// countedArray is blockArray, which also makes NAME.histograms from NAME.bins as
// docs/run-folder.md says.
func countedArray(t *testing.T, path, name string) (values []float64, shape []int) {
	t.Helper()
	const bins = 2048
	_, statistics := blockHeader(t, path)
	statistic, wantsHistograms := strings.CutSuffix(name, ".histograms")
	if !wantsHistograms || slices.Contains(statistics[statistic]["arrays"].([]any), any("histograms")) {
		return blockArray[float64](t, path, name)
	}
	listed, shape := blockArray[uint16](t, path, statistic+".bins")
	values = make([]float64, shape[0]*shape[1]*bins)
	for i, bin := range listed {
		values[i/shape[2]*bins+int(bin)]++
	}
	return values, []int{shape[0], shape[1], bins}
}
