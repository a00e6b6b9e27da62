package device

import "fmt"

// Statistics are sums over draws. They are integers, so that the order of the
// additions does not matter.
type Statistics struct {
	// Sums and Squares have a column per leaf, then per score and class. A
	// float32 value v adds v·Unit and v²·Unit, each exact in float64 and then
	// rounded down.
	Sums, Squares []uint64
	// Histograms is [score with a histogram][class][Bins]. A value counts in
	// its bin of the score's Grid.
	Histograms []uint32
	// DrawBins takes the place of Histograms where Listed is not empty. It is the
	// bin of each of those draws, as [score with a histogram][class][draw], and a
	// call's draws must be among them.
	DrawBins []uint16
	Listed   Draws
}

const (
	// Unit is the fixed-point form of 1.
	Unit = 1 << 40
	// MaxDraws is the most draws of one image that the sums can hold.
	MaxDraws = 1 << 23
	// MaxListed is the most draws whose bins are listed rather than counted. Such
	// a list has at most a quarter of the histogram's bytes.
	MaxListed = Bins / 2
)

// BinBytes is the size of one class's list or histogram of so many draws.
func BinBytes(draws int) int {
	if draws > MaxListed {
		return 4 * Bins
	}
	return 2 * draws
}

// NewStatistics returns empty statistics for so many images, and any draws.
func (j *Job) NewStatistics(images int) []Statistics { return j.NewStatisticsOf(images, Draws{}) }

// NewStatisticsOf returns empty statistics for just these draws, whose bins are
// listed if they are few.
func (j *Job) NewStatisticsOf(images int, draws Draws) []Statistics {
	if draws.Len() <= 0 || draws.Len() > MaxListed {
		draws = Draws{}
	}
	counts, listed := j.binSizes(draws)
	all := make([]Statistics, images)
	for i := range all {
		all[i] = Statistics{
			Sums: make([]uint64, j.Columns()), Squares: make([]uint64, j.Columns()),
			Histograms: make([]uint32, counts), DrawBins: make([]uint16, listed), Listed: draws,
		}
	}
	return all
}

// binSizes are the lengths of Histograms and DrawBins.
func (j *Job) binSizes(listed Draws) (counts, bins int) {
	if listed.Len() > 0 {
		return 0, j.Histograms() * j.Classes * listed.Len()
	}
	return j.Histograms() * j.Classes * Bins, 0
}

// CheckStatistics makes sure that a call can add these draws of so many images
// to the statistics, which must all list the same draws or none.
func (j *Job) CheckStatistics(into []Statistics, images int, draws Draws) error {
	if len(into) != images {
		return fmt.Errorf("there are %d images and statistics for %d", images, len(into))
	}
	for _, one := range into {
		counts, bins := j.binSizes(into[0].Listed)
		if len(one.Sums) != j.Columns() || len(one.Squares) != j.Columns() ||
			len(one.Histograms) != counts || len(one.DrawBins) != bins || one.Listed != into[0].Listed {
			return fmt.Errorf("the statistics are not those of %d images of this job", images)
		}
		if one.Listed.Len() > 0 && (draws.From < one.Listed.From || draws.To > one.Listed.To) {
			return fmt.Errorf("the statistics list the draws %v, which do not include %v", one.Listed, draws)
		}
	}
	return nil
}

// OfScore is the part of an image's statistics that belongs to one score.
func (j *Job) OfScore(all Statistics, score int) Statistics {
	first := j.Leaves + score*j.Classes
	part := Statistics{Sums: all.Sums[first:][:j.Classes], Squares: all.Squares[first:][:j.Classes], Listed: all.Listed}
	if j.Scores[score].Histogram {
		nth := (&Job{Scores: j.Scores[:score]}).Histograms()
		counts, bins := len(all.Histograms)/j.Histograms(), len(all.DrawBins)/j.Histograms()
		part.Histograms, part.DrawBins = all.Histograms[nth*counts:][:counts], all.DrawBins[nth*bins:][:bins]
	}
	return part
}

// Add adds the statistics of just these draws. Lists can be added to histograms,
// but not histograms to lists.
func (s Statistics) Add(draws Draws, more Statistics) {
	for i := range s.Sums {
		s.Sums[i] += more.Sums[i]
		s.Squares[i] += more.Squares[i]
	}
	switch {
	case s.Listed.Len() > 0:
		s.SetDrawBins(draws, more.DrawBins)
	case more.Listed.Len() > 0:
		Tally(s.Histograms, more.DrawBins, draws.Len())
	default:
		for i, count := range more.Histograms {
			s.Histograms[i] += count
		}
	}
}

// SetDrawBins fills in the bins of some of the listed draws, which are given as
// [score with a histogram][class][draw].
func (s Statistics) SetDrawBins(draws Draws, bins []uint16) {
	for list := range len(bins) / max(1, draws.Len()) {
		copy(s.DrawBins[list*s.Listed.Len()+draws.From-s.Listed.From:], bins[list*draws.Len():][:draws.Len()])
	}
}

// Tally adds lists of so many draws' bins to as many histograms.
func Tally(histograms []uint32, bins []uint16, draws int) {
	for list := range len(histograms) / Bins {
		counts := (*[Bins]uint32)(histograms[list*Bins:])
		for _, bin := range bins[list*draws:][:draws] {
			counts[bin]++
		}
	}
}
