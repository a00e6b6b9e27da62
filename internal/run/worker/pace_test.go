package worker

import (
	"testing"
	"time"
)

func TestStepsGrowToFillTheDevice(t *testing.T) {
	for _, c := range []struct {
		name              string
		width             int // the draws that take no longer than one
		batch             time.Duration
		shortest, longest time.Duration
	}{
		{"a small network", 1, 10 * time.Millisecond, 900 * time.Millisecond, time.Second},
		{"a large one on two threads", 1, 500 * time.Millisecond, 3 * time.Second, 4 * time.Second},
		{"a large one on many", 32, 700 * time.Millisecond, 3 * time.Second, 6 * time.Second},
		{"a huge one on many", 32, 10 * time.Second, 10 * time.Second, 20 * time.Second},
	} {
		pace, draws := Pace{Usual: StepTime}, 1
		timeOf := func(draws int) time.Duration { return time.Duration((draws+c.width-1)/c.width) * c.batch }
		for range 10 {
			draws = pace.NextDraws(draws, timeOf(draws))
		}
		if took := timeOf(draws); draws < c.width || took < c.shortest || took > c.longest {
			t.Errorf("%s: a step has %d draws, and takes %v", c.name, draws, took)
		}
	}
}
