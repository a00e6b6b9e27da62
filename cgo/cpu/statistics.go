package cpu

import "colep/internal/device"

// table is the values of a few draws, as [column][draw] with a stride.
type table struct {
	values        []float32
	stride, draws int
}

func (t table) column(index int) []float32 { return t.values[index*t.stride:][:t.draws] }

// accumulate adds the draws, which are numbered from first, to the statistics, or
// reports false on meeting a value outside [0, 1].
func accumulate(job *device.Job, draws table, first int, into device.Statistics) bool {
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
	histogram, listed := 0, into.Listed
	for i, score := range job.Scores {
		grid := job.Grid(score)
		for class := 0; score.Histogram && class < job.Classes; class++ {
			values := draws.column(job.Leaves + i*job.Classes + class)
			if listed.Len() > 0 {
				list := into.DrawBins[histogram*listed.Len()+first-listed.From:][:len(values)]
				for draw, value := range values {
					list[draw] = grid.Bin(value)
				}
			} else {
				counts := into.Histograms[histogram*device.Bins:][:device.Bins]
				for _, value := range values {
					counts[grid.Bin(value)]++
				}
			}
			histogram++
		}
	}
	return true
}
