package report

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"html/template"
	"image"
	"image/color"
	"image/png"
	"maps"
	"slices"

	"colep/internal/certificate"
	"colep/internal/results"
	"colep/internal/run/evaluate"
	"colep/internal/run/folder"
)

const (
	mostSamples     = 12
	mostShownLabels = 5
)

// Sample is a clean test image with each method's set.
type Sample struct {
	Picture     template.URL // blank for a table's row, a signal, or a label alone
	Name, Label string
	Radius      float64
	Sets        []SampleSet
}

// SampleSet is the start of a set. The true label comes first if it is covered.
type SampleSet struct {
	Method              string
	Guarantee           certificate.Guarantee
	Covered, Everything bool
	Labels              []string
	More                int
}

// Samples are test images of the first split, spread over the data and chosen
// without regard to their sets, which are at the main α and the largest radius.
func Samples(outcome *evaluate.Outcome) []Sample {
	candidates := slices.DeleteFunc(slices.Sorted(maps.Keys(outcome.Previews)), func(index int) bool {
		_, tested := slices.BinarySearch(outcome.Split.Test, index)
		return !tested
	})
	images, classes := &outcome.Run.Images, outcome.Results.Run.Classes
	alpha, radius := results.MainAlpha(outcome.Results.Results), slices.Max(outcome.Run.Radii())
	samples, sampleOf := make([]Sample, min(mostSamples, len(candidates))), map[int]*Sample{}
	for i := range samples {
		index := candidates[i*len(candidates)/len(samples)]
		samples[i] = Sample{Name: images.Names[index], Label: classes[images.Labels[index]], Radius: radius}
		if preview := outcome.Previews[index]; preview != nil && !images.Entry.LabelsOnly() && min(images.Height, images.Width) > 1 {
			samples[i].Picture = picture(preview, images.Entry.Range != nil)
		}
		sampleOf[index] = &samples[i]
	}
	for i, row := range outcome.Results.Results {
		if row.Alpha != alpha || row.Radius != radius || row.Input != results.Clean {
			continue
		}
		for index, set := range outcome.Sets(i) {
			if sample := sampleOf[index]; sample != nil {
				sample.Sets = append(sample.Sets, sampleSet(row, set, images.Labels[index], classes))
			}
		}
	}
	return samples
}

func sampleSet(row results.Row, set []int, label int, classes []string) SampleSet {
	shown := SampleSet{Method: row.Method, Guarantee: row.Guarantee, More: max(0, len(set)-mostShownLabels)}
	shown.Everything = shown.More > 0 && len(set) == len(classes)
	if at := slices.Index(set, label); at >= 0 {
		shown.Covered, set = true, slices.Concat([]int{label}, set[:at], set[at+1:])
	}
	for _, class := range set[:len(set)-shown.More] {
		shown.Labels = append(shown.Labels, classes[class])
	}
	return shown
}

// picture is a preview as a data URL. If stretched, its own least and greatest
// values are black and white, in place of 0 and 1.
func picture(preview *folder.Statistic, stretched bool) template.URL {
	low, span := float32(0), float32(1)
	if stretched {
		low = slices.Min(preview.Values)
		span = cmp.Or(slices.Max(preview.Values)-low, 1)
	}
	height, width, channels := preview.Shape[1], preview.Shape[2], preview.Shape[3]
	canvas := image.NewRGBA(image.Rect(0, 0, width, height))
	for i := range height * width {
		level := func(channel int) uint8 {
			return uint8(255*(preview.Values[i*channels+min(channel, channels-1)]-low)/span + 0.5)
		}
		canvas.SetRGBA(i%width, i/width, color.RGBA{level(0), level(1), level(2), 0xff})
	}
	var encoded bytes.Buffer
	_ = png.Encode(&encoded, canvas) // it fails only for an empty image
	return dataURL("image/png", encoded.Bytes())
}

func dataURL(kind string, data []byte) template.URL {
	return template.URL("data:" + kind + ";base64," + base64.StdEncoding.EncodeToString(data))
}
