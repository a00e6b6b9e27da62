package inspect

import (
	"archive/zip"
	"context"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"colep/internal/device"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/worker"
)

// specimen is a small block that was really sampled and written.
type specimen struct {
	block    *folder.Block
	labels   []int
	perImage map[string]float64 // bytes on disk, by statistic
	perBlock float64            // the bytes that no image adds to
}

// sampleSpecimen spends about a second. On a slow device it takes two images, and
// still enough draws for histograms to be stored as they will be.
func (t *trial) sampleSpecimen(ctx context.Context) (*specimen, error) {
	const fewestImages, fewestDraws = 2, device.MaxListed + 1
	affordable := int(min(timing.Seconds()/2/t.rates[anyDraws], math.MaxInt32))
	draws, most := max(fewestDraws, affordable/folder.BlockSize), 1
	var statistics []needs.Statistic
	for _, needed := range t.run.ImageSets[0].ToFill(folder.NewBlock()) {
		if needed.Kind != needs.LeafIntervals {
			needed.Target = min(needed.Target, draws)
			statistics, most = append(statistics, needed), max(most, needed.Target)
		}
	}
	indices := make([]int, min(max(affordable/most, fewestImages), folder.BlockSize, t.inputs.Len()))
	for i := range indices {
		indices[i] = i * t.inputs.Len() / len(indices)
	}
	task, err := t.task(statistics, indices)
	if err != nil {
		return nil, err
	}
	if err := t.worker.Fill(ctx, []worker.Task{task}, func(int) {}); err != nil {
		return nil, err
	}
	s := &specimen{block: task.Block, labels: task.Labels, perImage: map[string]float64{}}
	return s, s.weigh()
}

func (s *specimen) weigh() error {
	dir, err := os.MkdirTemp("", "colep-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "block.npz")
	if err := s.block.Write(path); err != nil {
		return err
	}
	archive, err := zip.OpenReader(path)
	if err != nil {
		return err
	}
	for _, array := range archive.File {
		const zipEntry = 150 // bytes, with its name
		s.perBlock += zipEntry
		name := strings.TrimSuffix(array.Name, ".npy")
		if name = strings.TrimSuffix(name, filepath.Ext(name)); s.block.Statistics[name] == nil || name == needs.PreviewName {
			s.perBlock += float64(array.CompressedSize64)
		} else {
			s.perImage[name] += float64(array.CompressedSize64) / float64(len(s.labels))
		}
	}
	return archive.Close()
}

// statisticsBytes scales the specimen to an image set.
func (s *specimen) statisticsBytes(run *needs.Run, set *needs.ImageSet) float64 {
	perImage := 0.0
	for _, needed := range set.ToFill(folder.NewBlock()) {
		measured, bytes := s.block.Statistics[needed.Name], s.perImage[needed.Name]
		switch {
		case needed.Kind == needs.LeafIntervals:
			bytes = 2 * 8 * float64(run.Heads.Leaves)
		case needed.Name == needs.PixelsName:
			bytes = 4 * float64(run.Images.Shape().Size())
		case measured == nil:
		case needed.Kind == needs.DrawLogits:
			bytes *= float64(needed.Target) / float64(measured.Done)
		case measured.Histograms != nil && needed.Target > measured.Done: // more bins are used, and their counts have more digits
			bytes *= math.Log(float64(needed.Target)) / math.Log(float64(measured.Done))
		}
		perImage += bytes
	}
	return perImage*float64(len(set.Images)) + s.perBlock*float64(set.Blocks())
}

// setSize is about that of sets without rules that just cover the specimen's images.
func (s *specimen) setSize(run *needs.Run) float64 {
	var leaves []float64
	if means := s.block.Statistics[needs.LeavesName]; means != nil {
		leaves = means.Means()
	} else {
		leaves = run.Heads.Forward(s.block.Statistics[needs.NoiselessName].Values)
	}
	rows := slices.Collect(slices.Chunk(leaves, run.Heads.Leaves))
	threshold, kept := math.Inf(1), 0
	for i, label := range s.labels {
		threshold = min(threshold, rows[i][label])
	}
	for _, row := range rows {
		for _, p := range row[:run.Heads.Classes] {
			if p >= threshold {
				kept++
			}
		}
	}
	return float64(kept) / float64(len(rows))
}

// outputBytes is what certify writes, if each method's sets have the given size.
func outputBytes(run *needs.Run, setSize func(method string) float64) float64 {
	const (
		report   = 200e3
		perImage = 130 // in the manifest and radii.tsv
		perSet   = 60  // in sets.csv, without the classes' names
		perRow   = 15e3
		perClass = 180 // for each row, in results.json, calibration.json and the report
	)
	exp := run.Experiment
	classes, images, tested := float64(len(exp.Classes)), float64(len(run.Images.Labels)), len(run.Split(0).Test)
	name := float64(len(strings.Join(exp.Classes, "|"))) / classes
	kept := 4 * float64(min(exp.Smoothing.KeepDraws, exp.Smoothing.Draws)*run.Heads.Columns)
	total := report + images*perImage
	for _, set := range run.ImageSets {
		if set.Needs(needs.DrawsName) {
			total += kept * float64(len(set.Images))
		}
	}
	for _, m := range run.Methods {
		for _, radius := range run.Radii() {
			rows, sets := 1.0, tested
			if attacked := run.AttackedImages(m, radius); attacked != nil {
				rows, sets = 2, sets+len(attacked.Images)
			}
			total += float64(len(exp.Conformal.Alpha)) * (rows*(perRow+perClass*classes) + float64(sets)*(perSet+name*(1+setSize(m.Name))))
		}
	}
	return total
}

// certifyMemory counts what certify holds for each image: its leaves with and without
// noise, the true label's histogram, and a few values for each method and radius.
func certifyMemory(run *needs.Run) float64 {
	const program, garbage = 80e6, 2
	values := 0
	for _, set := range run.ImageSets {
		values += 2 * run.Heads.Leaves * len(set.Images)
	}
	for _, m := range run.Methods {
		values += m.ValuesKept(run.Heads.Classes) * len(run.Radii()) * len(run.Images.Labels)
	}
	histograms := 12 * min(run.Draws(), device.Bins) * len(run.Scores()) * len(run.Images.Labels)
	return program + garbage*float64(8*values+histograms)
}

// peakMemory is the most bytes that this process has held so far.
func peakMemory() (float64, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	if runtime.GOOS == "darwin" {
		return float64(usage.Maxrss), err
	}
	return 1024 * float64(usage.Maxrss), err
}
