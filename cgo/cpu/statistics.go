package cpu

import (
	"math"

	"colep/internal/device"
)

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
		for class := 0; score.Histogram && class < job.Classes; class++ {
			values := draws.column(job.Leaves + i*job.Classes + class)
			if listed.Len() > 0 {
				list := into.DrawBins[histogram*listed.Len()+first-listed.From:][:len(values)]
				for draw, value := range values {
					list[draw] = bin(value)
				}
			} else {
				counts := into.Histograms[histogram*device.Bins:][:device.Bins]
				for _, value := range values {
					counts[bin(value)]++
				}
			}
			histogram++
		}
	}
	return true
}

var edges = [device.Bins]float32(device.Edges())

// A cell is the floats that differ only in their last cellBits. Edges lie
// closest near 1, so cells measure 1 − value from 1/2 up. Each then meets one
// edge at most.
const (
	cellBits = 18
	halfCell = 0x3f000000 >> cellBits
)

func cellOf(value float32) uint32 {
	const sign = 1 << 31 // of −0
	cell, mirrored := math.Float32bits(value)&^sign>>cellBits, 2*halfCell-math.Float32bits(1-value)>>cellBits
	if cell >= halfCell {
		return mirrored
	}
	return cell
}

// lastEdges gives for each cell the last edge in it or before it.
var lastEdges = func() (last [2*halfCell + 1]uint8) {
	bin := device.Bins - 1
	for cell := len(last) - 1; bin > 0; cell-- {
		last[cell] = uint8(bin)
		if cellOf(edges[bin]) == uint32(cell) {
			bin--
		}
	}
	return last
}()

// bin does not branch on the edge: which side a noisy score falls on cannot be predicted.
func bin(value float32) uint8 {
	last, short := lastEdges[cellOf(value)], uint8(0)
	if value < edges[last] {
		short = 1
	}
	return last - short
}
