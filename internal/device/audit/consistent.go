package audit

import (
	"errors"
	"fmt"

	"colep/internal/device"
)

// consistent checks what holds for the statistics of so many draws, whatever
// their values were.
func consistent(job *device.Job, all []device.Statistics, draws int) error {
	for _, image := range all {
		if err := possibleMoments(image, draws); err != nil {
			return err
		}
		for i, score := range job.Scores {
			if err := consistentScore(score, job.Grid(score), job.OfScore(image, i), draws); err != nil {
				return fmt.Errorf("in score %d, %w", i, err)
			}
		}
	}
	return nil
}

func possibleMoments(s device.Statistics, draws int) error {
	whole := float64(draws) * device.Unit
	for column, sum := range s.Sums {
		// Each square was rounded down.
		mean, meanSquare := float64(sum)/whole, float64(s.Squares[column])/whole+2.0/device.Unit
		if mean > 1 || s.Squares[column] > sum || mean*mean > meanSquare {
			return fmt.Errorf("no %d values between 0 and 1 have the mean %g and the mean square %g", draws, mean, meanSquare)
		}
	}
	return nil
}

func consistentScore(score device.Score, grid *device.Grid, s device.Statistics, draws int) error {
	var total uint64
	for class, sum := range s.Sums {
		if total += sum; !score.Histogram {
			continue
		}
		counted, low, high := binTotals(grid, s, class)
		if counted != uint64(draws) {
			return fmt.Errorf("the bins of class %d count %d draws instead of %d", class, counted, draws)
		}
		if sum < low || sum > high {
			return fmt.Errorf("the sum of class %d is %g, but its bins allow only %g to %g",
				class, float64(sum)/device.Unit, float64(low)/device.Unit, float64(high)/device.Unit)
		}
	}
	if score.Kind == device.Vote && total != uint64(draws)*device.Unit {
		return errors.New("the votes do not add up to the draws")
	}
	return nil
}

// binTotals counts a class's draws in the grid's bins, and sums the two ends of those.
func binTotals(grid *device.Grid, s device.Statistics, class int) (counted, low, high uint64) {
	end := func(bin int) uint64 { return uint64(int64(grid.Padded[bin] * device.Unit)) }
	if draws := s.Listed.Len(); draws > 0 {
		for _, bin := range s.DrawBins[class*draws:][:draws] {
			if bin := int(bin); bin < len(grid.Edges) {
				counted, low, high = counted+1, low+end(bin), high+end(bin+1)
			}
		}
		return counted, low, high
	}
	for bin, count := range s.Histograms[class*device.Bins:][:len(grid.Edges)] {
		if n := uint64(count); n > 0 {
			counted, low, high = counted+n, low+n*end(bin), high+n*min(end(bin+1), device.Unit)
		}
	}
	return counted, low, high
}
