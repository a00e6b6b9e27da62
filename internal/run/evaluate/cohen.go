package evaluate

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"slices"

	"colep/internal/certificate"
	"colep/internal/results"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/smoothing"
)

// cohenFailure is the probability that one image's certified radius is wrong.
const cohenFailure = 0.001

type certifiedRadius struct {
	prediction      int // −1 abstains
	radius, seconds float64
}

// addRadii is Cohen's procedure: the first draws choose the class, and only
// the later ones are counted for it.
func (c *Collector) addRadii(at needs.Block, block *folder.Block) {
	all, selection := block.Statistics[needs.VotesName], block.Statistics[needs.SelectionName]
	classes, images := c.run.Heads.Classes, at.Set.BlockImages(at.Index)
	sigma := c.run.Sigma(certificate.Plain)
	for i, index := range images {
		first := selection.Sums[i*classes:][:classes]
		class := slices.Index(first, slices.Max(first))
		votes := (all.Sums[i*classes+class] - first[class]) / smoothing.Unit
		radius, ok := smoothing.CertifiedRadius(int(votes), all.Done-selection.Done, sigma, cohenFailure)
		if !ok {
			class = -1
		}
		c.radii[index] = certifiedRadius{class, radius, block.Seconds / float64(len(images))}
	}
}

// CertifiedRadii are Cohen's radii of the calibration and test images, with −1
// where the smoothed classifier is wrong or abstains. There are none without smoothing.
func (o *Outcome) CertifiedRadii() []float64 {
	var radii []float64
	for index, found := range o.heldOutRadii {
		if found.prediction != o.Run.Images.Labels[index] {
			found.radius = -1
		}
		radii = append(radii, found.radius)
	}
	return radii
}

func (o *Outcome) heldOutRadii(yield func(int, certifiedRadius) bool) {
	for _, index := range o.Split.HeldOut() {
		if o.Run.Draws() == 0 || !yield(index, o.radii[index]) {
			return
		}
	}
}

// cohenAdvice speaks up when even a unanimous vote could not be certified.
func cohenAdvice(draws int) []string {
	needed := needs.SelectionDraws + int(math.Ceil(-math.Log2(cohenFailure)))
	if draws == 0 || draws >= needed {
		return nil
	}
	return []string{fmt.Sprintf("radii.tsv abstains on every image: Cohen's certificate needs more draws, at least %d, of which %d only choose the class. The sets do not depend on it",
		needed, needs.SelectionDraws)}
}

// WriteRadii writes Cohen's certificate for the calibration and test images, in
// the columns of his certify.py. The time is the image's share of its block's.
func (o *Outcome) WriteRadii(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintln(out, "idx\tlabel\tpredict\tradius\tcorrect\ttime")
	for index, found := range o.heldOutRadii {
		label, correct := o.Run.Images.Labels[index], 0
		if found.prediction == label {
			correct = 1
		}
		minutes := int(found.seconds) / 60
		fmt.Fprintf(out, "%d\t%d\t%d\t%s\t%d\t%d:%02d:%09.6f\n", index, label, found.prediction, results.Number(found.radius), correct,
			minutes/60, minutes%60, math.Mod(found.seconds, 60))
	}
	return out.Flush()
}
