package cpu

import "colep/internal/device"

// table is the values of a few draws, as [column][draw] with a stride.
type table struct {
	values        []float32
	stride, draws int
}

func (t table) column(index int) []float32 { return t.values[index*t.stride:][:t.draws] }

// accumulate adds the draws to the statistics, or reports false on meeting a
// value outside [0, 1].
func accumulate(job *device.Job, draws table, into device.Statistics) bool {
	for column := range into.Sums {
		var sum, squares int64
		for _, value := range draws.column(column) {
			if !(value >= 0 && value <= 1) {
				return false
			}
			scaled := float64(value) * device.Unit
			sum += int64(scaled)
			squares += int64(scaled * float64(value))
		}
		into.Sums[column] += uint64(sum)
		into.Squares[column] += uint64(squares)
	}
	histograms := into.Histograms
	for i, score := range job.Scores {
		for class := 0; score.Histogram && class < job.Classes; class++ {
			for _, value := range draws.column(job.Leaves + i*job.Classes + class) {
				histograms[bin(value)]++
			}
			histograms = histograms[device.Bins:]
		}
	}
	return true
}

var edges = [device.Bins]float32(device.Edges())

// bin is a binary search, written so that it compiles without branches: which
// way a noisy score goes cannot be predicted.
func bin(value float32) uint8 {
	var found uint8
	for step := uint8(device.Bins / 2); step > 0; step /= 2 {
		var reached uint8
		if edges[found+step] <= value {
			reached = 1
		}
		found += step & -reached
	}
	return found
}
