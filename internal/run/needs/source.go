package needs

import (
	"fmt"

	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/run/folder"
	"colep/internal/run/split"
)

// TestStatistic is the statistic from which a method builds an image's set.
func (r *Run) TestStatistic(m certificate.Method) Statistic {
	return statisticFor(m.Need(r.Experiment.Smoothing.Draws))
}

func statisticFor(need certificate.Need) Statistic {
	switch {
	case need.Sampling == certificate.ScoreSums:
		return Statistic{Name: scoreName(need.Score), Kind: ScoreMoments, Target: need.Draws, Score: need.Score}
	case need.Sampling == certificate.LeafSums:
		return Statistic{Name: LeavesName, Kind: LeafMoments, Target: need.Draws}
	case need.Sampling == certificate.LeafBounds:
		return Statistic{Name: fmt.Sprintf("intervals-%g", need.Radius), Kind: LeafIntervals, Target: 1, Passes: 1, Radius: need.Radius}
	case need.Draws > 0:
		return Statistic{Name: DrawsName, Kind: DrawLogits, Target: need.Draws}
	}
	return Statistic{Name: NoiselessName, Kind: NoiselessLogits, Target: 1, Passes: 1}
}

func scoreName(score certificate.Score) string { return "score-" + score.Reasoning + "-" + score.Kind }

// Source meets the needs of any of the run's methods from a finished block. It serves one goroutine.
func (r *Run) Source(at Block, block *folder.Block) certificate.Source {
	var uniforms []float32
	for _, index := range at.Set.BlockImages(at.Index) {
		uniforms = append(uniforms, split.Uniform(r.Experiment.Seed, index))
	}
	known := map[certificate.Need]*certificate.Sampled{}
	return func(need certificate.Need) (*certificate.Sampled, error) {
		if known[need] != nil {
			return known[need], nil
		}
		needed := statisticFor(need)
		stored, sampled := block.Statistics[needed.Name], &certificate.Sampled{Uniforms: uniforms}
		if stored == nil || stored.Done < needed.Target {
			return nil, fmt.Errorf("its statistic %s has gone", needed.Name)
		}
		switch needed.Kind {
		case ScoreMoments:
			sampled.Moments, sampled.Histogram = stored.Moments(), stored.On(r.Grid)
		case LeafMoments:
			sampled.Moments, sampled.Leaves = stored.Moments(), stored.Means()
		case LeafIntervals:
			sampled.Leaves, sampled.Upper = stored.Ends()
		case DrawLogits:
			sampled.Leaves = r.Heads.Forward(stored.DrawLogits(device.Draws{To: 1}))
		default:
			sampled.Leaves = r.Heads.Forward(stored.Values)
		}
		known[need] = sampled
		return sampled, nil
	}
}
