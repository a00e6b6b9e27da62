package diagnosis

import (
	"slices"
	"testing"
)

func TestCertifiedAccuracyCountsRadiiThatReachEachStep(t *testing.T) {
	curve := certifiedAccuracy([]float64{0.2, -1, 0.125, 0.01}, 1)
	if want := []float64{0.75, 0.5, 0.5, 0.25, 0}; curve.Step != 0.0625 || !slices.Equal(curve.Accuracies, want) {
		t.Errorf("got %+v, want %v", curve, want)
	}
}

func TestAnswersAreCounted(t *testing.T) {
	leaves := images{rows: [][]float64{{0.9}, {0.1}, {0.2}, {0.6}, {0.3}}, labels: []int{0, 0, 0, 1, 1}}
	if got, want := countAnswers(leaves, 0, []bool{true, false}), (answerCounts{present: 3, claimed: 2, found: 1, right: 2}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
