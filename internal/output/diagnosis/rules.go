package diagnosis

import (
	"cmp"
	"math/bits"
	"slices"

	"colep/circuit"
	"colep/internal/results"
	"colep/smoothing"
)

const (
	mostListedRules = 20
	// falseAlarm is the chance of blaming a rule that holds half of the time.
	falseAlarm = 0.05
)

// checkRules counts where each rule fails, taking an image's label for the
// classes and the models' answers for the concepts. So a wrong rule and a poor
// concept model look alike.
func checkRules(knowledge circuit.Knowledge, leaves images) *results.Rules {
	truth := newTruthTable(knowledge, leaves)
	found := &results.Rules{Worst: []results.BrokenRule{}}
	for _, group := range knowledge.Circuits {
		for _, rule := range group.Rules {
			if rule.Weight <= 0 {
				continue // it does not claim to hold
			}
			found.Checked++
			switch applies, fails := truth.count(rule); {
			case applies == 0:
				found.Unused++
			case 2*fails > applies && smoothing.BinomialLower(fails, applies, falseAlarm) > 0.5:
				found.Worst = append(found.Worst, results.BrokenRule{Circuit: group.Name, Rule: rule.String(), Applies: applies, Fails: fails})
			}
		}
	}
	slices.SortStableFunc(found.Worst, func(a, b results.BrokenRule) int {
		return cmp.Or(cmp.Compare(b.Fails*a.Applies, a.Fails*b.Applies), cmp.Compare(b.Fails, a.Fails))
	})
	found.Contradicted = len(found.Worst)
	found.Worst = found.Worst[:min(len(found.Worst), mostListedRules)]
	return found
}

// truthTable has a bit per leaf and image, so that a rule is checked on 64 images at once.
type truthTable struct {
	holds    map[string][]uint64
	everyone []uint64
}

func newTruthTable(knowledge circuit.Knowledge, leaves images) truthTable {
	words := (len(leaves.rows) + 63) / 64
	table := truthTable{holds: map[string][]uint64{}, everyone: make([]uint64, words)}
	var byLeaf [][]uint64
	for _, name := range slices.Concat(knowledge.Classes, knowledge.Concepts) {
		table.holds[name] = make([]uint64, words)
		byLeaf = append(byLeaf, table.holds[name])
	}
	for i, row := range leaves.rows {
		word, bit := i/64, uint64(1)<<(i%64)
		table.everyone[word] |= bit
		byLeaf[leaves.labels[i]][word] |= bit
		for leaf := len(knowledge.Classes); leaf < len(row); leaf++ {
			if row[leaf] > 0.5 {
				byLeaf[leaf][word] |= bit
			}
		}
	}
	return table
}

// count gives the images on which the premise holds, and those of them on which no conclusion does.
func (t truthTable) count(rule circuit.Rule) (applies, fails int) {
	remaining := slices.Clone(t.everyone)
	keep := func(literals []circuit.Literal, wanted bool) (left int) {
		for _, literal := range literals {
			for i, word := range t.holds[literal.Name] {
				if literal.Negated == wanted {
					word = ^word
				}
				remaining[i] &= word
			}
		}
		for _, word := range remaining {
			left += bits.OnesCount64(word)
		}
		return left
	}
	applies = keep(rule.If, true)
	return applies, keep(rule.Then, false)
}
