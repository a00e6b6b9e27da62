package audit

import (
	"errors"
	"fmt"

	"colep/internal/device"
)

// binEnds are the edges, and then 1, as a value there adds to a sum.
var binEnds = func() (ends [device.Bins + 1]uint64) {
	for i, edge := range append(device.Edges(), 1) {
		ends[i] = uint64(float64(edge) * device.Unit)
	}
	return ends
}()

// consistent checks what holds for the statistics of so many draws, whatever
// their values were.
func consistent(job *device.Job, all []device.Statistics, draws int) error {
	for _, image := range all {
		if err := possibleMoments(image, draws); err != nil {
			return err
		}
		for i, score := range job.Scores {
			if err := consistentScore(score, job.OfScore(image, i), draws); err != nil {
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

func consistentScore(score device.Score, s device.Statistics, draws int) error {
	var total uint64
	for class, sum := range s.Sums {
		if total += sum; !score.Histogram {
			continue
		}
		counted, low, high := binTotals(s, class)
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

// binTotals counts a class's draws, and sums the two ends of their bins.
func binTotals(s device.Statistics, class int) (counted, low, high uint64) {
	if draws := s.Listed.Len(); draws > 0 {
		for _, bin := range s.DrawBins[class*draws:][:draws] {
			low, high = low+binEnds[bin], high+binEnds[int(bin)+1]
		}
		return uint64(draws), low, high
	}
	for bin, count := range s.Histograms[class*device.Bins:][:device.Bins] {
		n := uint64(count)
		counted, low, high = counted+n, low+n*binEnds[bin], high+n*binEnds[bin+1]
	}
	return counted, low, high
}
