package evaluate

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"colep/conformal"
	"colep/internal/output/results"
	"colep/internal/run/folder"
	"colep/internal/run/method"
)

// Sets yields each test image's index and label set in the first split, for
// one row of the results.
func (o *Outcome) Sets(row int) iter.Seq2[int, []int] {
	tally := o.tallies[row]
	return func(yield func(int, []int) bool) {
		in := tally.track.inputs(o.Split, tally.underAttack)
		for i, index := range in.indices {
			if !yield(index, conformal.Set(in.values[i], tally.first)) {
				return
			}
		}
	}
}

// WriteSets writes sets.csv.
func (o *Outcome) WriteSets(w io.Writer) error {
	classes, images := o.Run.Experiment.Classes, &o.Run.Images
	out := csv.NewWriter(w)
	_ = out.Write([]string{"method", "alpha", "radius", "input", "guarantee", "index", "image", "label", "covered", "size", "set"})
	for i, row := range o.Results.Results {
		alpha, radius := results.Number(row.Alpha), results.Number(row.Radius)
		for index, set := range o.Sets(i) {
			names := make([]string, len(set))
			for j, class := range set {
				names[j] = classes[class]
			}
			label := images.Labels[index]
			_ = out.Write([]string{
				results.Text(row.Method), alpha, radius, row.Input, string(row.Guarantee),
				strconv.Itoa(index), results.Text(images.Names[index]), results.Text(classes[label]),
				strconv.FormatBool(slices.Contains(set, label)), strconv.Itoa(len(set)), results.Text(strings.Join(names, "|")),
			})
		}
	}
	out.Flush()
	return out.Error()
}

// WriteRadii writes Cohen's certificate for the calibration and test images, in
// the columns of his certify.py. The time is the image's share of its block's.
func (o *Outcome) WriteRadii(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintln(out, "idx\tlabel\tpredict\tradius\tcorrect\ttime")
	for _, index := range slices.Sorted(slices.Values(slices.Concat(o.Split.Calibration, o.Split.Test))) {
		found, label, correct := o.radii[index], o.Run.Images.Labels[index], 0
		if found.prediction == label {
			correct = 1
		}
		minutes := int(found.seconds) / 60
		fmt.Fprintf(out, "%d\t%d\t%d\t%s\t%d\t%d:%02d:%09.6f\n", index, label, found.prediction, results.Number(found.radius), correct,
			minutes/60, minutes%60, math.Mod(found.seconds, 60))
	}
	return out.Flush()
}

// Calibration is calibration.json: all that predicting needs besides the models.
type Calibration struct {
	// The manifest is that of the calibration, without its lists of images.
	folder.Manifest
	// ModelPaths lead from the run folder to the models, so that both can move.
	ModelPaths []string     `json:"model_paths"`
	Thresholds []Thresholds `json:"thresholds"`
}

// Thresholds are one method's, from the first split.
type Thresholds struct {
	Method    method.Method    `json:"method"`
	Alpha     float64          `json:"alpha"`
	Radius    float64          `json:"radius"`
	Guarantee method.Guarantee `json:"guarantee"`
	// Classes has each class's threshold. Null keeps the class always.
	Classes []*float64 `json:"classes"`
}

// Values are the thresholds, with −∞ for null.
func (t Thresholds) Values() []float64 {
	values := slices.Repeat([]float64{math.Inf(-1)}, len(t.Classes))
	for class, value := range t.Classes {
		if value != nil {
			values[class] = *value
		}
	}
	return values
}

// Calibration lists the thresholds. The caller adds the model paths.
func (o *Outcome) Calibration() *Calibration {
	calibration := &Calibration{Manifest: *o.Run.Manifest}
	images := calibration.Images
	calibration.Images = folder.Images{Height: images.Height, Width: images.Width, Channels: images.Channels, Entry: images.Entry, SHA256: images.SHA256}
	for _, tally := range o.tallies {
		if tally.underAttack {
			continue
		}
		thresholds := Thresholds{Method: tally.track.scorer.Method, Alpha: tally.alpha, Radius: tally.track.scorer.Radius, Guarantee: tally.track.scorer.Guarantee()}
		for _, value := range tally.first {
			if thresholds.Classes = append(thresholds.Classes, nil); !math.IsInf(value, -1) {
				thresholds.Classes[len(thresholds.Classes)-1] = &value
			}
		}
		calibration.Thresholds = append(calibration.Thresholds, thresholds)
	}
	return calibration
}
