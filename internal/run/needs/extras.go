package needs

import (
	"math"
	"slices"

	"colep/internal/certificate"
	"colep/internal/run/folder"
)

// Compared is the Compared of the best of the methods that reason, if any does.
func (r *Run) Compared() []certificate.Method {
	reasoning := slices.DeleteFunc(slices.Clone(r.Methods), func(m certificate.Method) bool {
		return m.Reasoning == certificate.None || m.Guarantee() == certificate.NoGuarantee
	})
	if len(reasoning) == 0 {
		return nil
	}
	return slices.MaxFunc(reasoning, certificate.Preferring(r.Experiment)).Compared(len(r.Knowledge.Circuits))
}

func (r *Run) addExtras(set *ImageSet) {
	for _, m := range r.Compared() {
		if extra := r.TestStatistic(m); !set.Needs(extra.Name) {
			extra.depends = r.Depends(extra)
			set.Extras = append(set.Extras, extra)
		}
	}
}

// dropStaleExtras takes out of a block the extras that were made with other settings.
func (s *ImageSet) dropStaleExtras(index int, block *folder.Block) {
	for _, extra := range s.Extras {
		if stored := block.Statistics[extra.Name]; stored != nil && len(changes(stored, extra, s.Depends(extra, index))) > 0 {
			delete(block.Statistics, extra.Name)
		}
	}
}

// ToFill are the statistics to bring to their targets in a block that holds no
// stale ones: those that are needed, and the extras that cost no further pass.
func (s *ImageSet) ToFill(block *folder.Block) []Statistic {
	done := func(name string) int {
		if stored := block.Statistics[name]; stored != nil {
			return stored.Done
		}
		return 0
	}
	firstPass := math.MaxInt
	for _, needed := range s.Statistics {
		if needed.Kind.Noisy() && done(needed.Name) < needed.Target {
			firstPass = min(firstPass, done(needed.Name))
		}
	}
	statistics := slices.Clone(s.Statistics)
	for _, extra := range s.Extras {
		if max(done(extra.Name), done(DrawsName)) >= min(firstPass, extra.Target) {
			statistics = append(statistics, extra)
		}
	}
	return statistics
}
