package inspect

import (
	"context"
	"encoding/csv"
	"io"
	"slices"
	"strconv"

	"colep/internal/device"
	"colep/internal/hardware"
	"colep/internal/input/experiment"
	"colep/internal/models/ensemble"
	"colep/internal/models/readout"
	"colep/internal/progress"
	"colep/internal/results"
	"colep/internal/run/worker"
)

// Infer writes the noiseless leaf probabilities of every image as CSV.
func Infer(ctx context.Context, exp *experiment.Experiment, choice hardware.Choice, w io.Writer) error {
	work, err := worker.Open(exp, choice)
	if err != nil {
		return err
	}
	defer work.Close()
	if i := slices.IndexFunc(work.Models.Models, func(m *ensemble.Model) bool { return m.Runner == readout.Recorded }); i >= 0 {
		return exp.Models[i].At.Errorf("a recording holds no noiseless outputs")
	}
	sampler, err := work.Sampler()
	if err != nil {
		return work.Explain(ctx, err)
	}
	defer sampler.Close()
	meter := progress.Start("inferring", "images", int64(work.Len()))
	defer meter.Stop()
	out, heads := csv.NewWriter(w), work.Models.Heads
	_ = out.Write(append([]string{"index", "label"}, header(exp.Leaves(), "")...))
	const imagesPerCall = 128
	for indices := range slices.Chunk(work.Indices(), imagesPerCall) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		images, err := work.Read(indices)
		if err != nil {
			return work.Explain(ctx, err)
		}
		logits, err := sampler.Logits(device.Noise{}, images, device.Draws{To: 1})
		if err != nil {
			return err
		}
		leaves := heads.Forward(logits)
		for i, label := range work.Labels(indices) {
			_ = out.Write(append([]string{strconv.Itoa(indices[i]), strconv.Itoa(label)}, numbers(leaves[i*heads.Leaves:][:heads.Leaves])...))
		}
		meter.Add(len(indices))
	}
	out.Flush()
	return out.Error()
}

func header(names []string, suffix string) []string {
	cells := make([]string, len(names))
	for i, name := range names {
		cells[i] = results.Text(name + suffix)
	}
	return cells
}

func numbers(values []float64) []string {
	cells := make([]string, len(values))
	for i, value := range values {
		cells[i] = results.Number(value)
	}
	return cells
}

func interleave[T any](even, odd []T) []T {
	both := make([]T, 0, 2*len(even))
	for i := range even {
		both = append(both, even[i], odd[i])
	}
	return both
}
