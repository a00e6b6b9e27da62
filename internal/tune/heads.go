package tune

import (
	"fmt"
	"slices"

	"colep/internal/device"
)

func checkHeads(heads []device.Head, columns, leaves int) error {
	filled := make([]int, leaves)
	for h, head := range heads {
		if len(head.Columns) != len(head.Leaves) || head.Activation != device.Probability && !(head.Temperature > 0) {
			return fmt.Errorf("head %d needs a leaf for each column, and a temperature above 0", h)
		}
		for i, leaf := range head.Leaves {
			if column := head.Columns[i]; column < 0 || column >= columns || leaf >= leaves {
				return fmt.Errorf("head %d maps column %d of %d to leaf %d of %d", h, column, columns, leaf, leaves)
			}
			if leaf >= 0 {
				filled[leaf]++
			}
		}
	}
	if leaf := slices.IndexFunc(filled, func(count int) bool { return count != 1 }); leaf >= 0 {
		return fmt.Errorf("%d columns fill leaf %d, and exactly one must", filled[leaf], leaf)
	}
	return nil
}

// activate turns logits, as [draw][column], into leaves, as [draw][leaf]. It
// also gives each leaf's slope in its head's temperature.
func (p *point) activate(logits []float32, width int) (leaves, tangents []float64) {
	draws, count := len(logits)/width, p.leaves()
	leaves, tangents = make([]float64, draws*count), make([]float64, draws*count)
	for _, head := range p.heads {
		values, slopes := make([]float64, len(head.Columns)), make([]float64, len(head.Columns))
		for draw := range draws {
			activateHead(head, logits[draw*width:], values, slopes)
			for i, leaf := range head.Leaves {
				if leaf >= 0 {
					leaves[draw*count+leaf], tangents[draw*count+leaf] = values[i], slopes[i]
				}
			}
		}
	}
	return leaves, tangents
}

func activateHead(head device.Head, logits []float32, values, slopes []float64) {
	device.Activate(values[:0], head, logits)
	if head.Activation == device.Probability {
		return // which has no temperature
	}
	// Raising the temperature T by one step moves each logit z as −z/T would.
	for i, column := range head.Columns {
		slopes[i] = -float64(logits[column]) / float64(head.Temperature)
	}
	head.Chain(values, slopes)
}
