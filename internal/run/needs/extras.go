package needs

import (
	"math"
	"slices"

	"colep/internal/certificate"
	"colep/internal/run/folder"
)

// Variant is a method with only some of the experiment's rules.
type Variant struct {
	certificate.Method
	Circuit string // its only circuit, or blank if it has none
}

// Compared is the best of the methods that reason, and the
// variants that show what its rules do: first none, then each circuit alone.
func (r *Run) Compared() (certificate.Method, []Variant) {
	reasoning := slices.DeleteFunc(slices.Clone(r.Methods), func(m certificate.Method) bool {
		return m.Reasoning == certificate.None || m.Guarantee() == certificate.NoGuarantee
	})
	if len(reasoning) == 0 {
		return certificate.Method{}, nil
	}
	m := slices.MaxFunc(reasoning, certificate.Preferring(r.Experiment))
	variants := []Variant{{Method: m.WithoutRules()}}
	for i, part := range m.Parts(len(r.Knowledge.Circuits)) {
		variants = append(variants, Variant{part, r.Knowledge.Circuits[i].Name})
	}
	return m, variants
}

func (r *Run) addExtras(set *ImageSet) {
	_, variants := r.Compared()
	for _, variant := range variants {
		if extra := r.TestStatistic(variant.Method); !set.Needs(extra.Name) {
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
