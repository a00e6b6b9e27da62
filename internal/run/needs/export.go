package needs

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"colep/internal/atomicfile"
	"colep/internal/device"
	"colep/internal/input/badinput"
	"colep/internal/input/npz"
	"colep/internal/models/readout"
	"colep/internal/receipt"
	"colep/internal/run/folder"
)

// ExportDraws joins the kept draws of a finished run into draws/model-I.npy,
// one file per network, in the form that a model entry's `recorded` reads. Other
// experiments may read them, so they are no part of the run's outputs: each says
// where it is from, and stays until it is replaced.
func (r *Run) ExportDraws(ctx context.Context, dir string) error {
	for _, part := range r.recordings() {
		if err := r.export(ctx, dir, part); err != nil {
			return err
		}
	}
	return nil
}

// GuardDraws refuses a folder in which ExportDraws would replace what it must not.
func (r *Run) GuardDraws(dir string) error {
	for _, part := range r.recordings() {
		if target, err := os.Stat(filepath.Join(dir, part.name)); err == nil {
			for _, model := range r.Experiment.Models {
				if input, err := os.Stat(model.Recorded); err == nil && os.SameFile(input, target) {
					return badinput.Position{File: dir}.Errorf("keep_draws would replace %s, which this experiment reads; move the recording out of the run folder", part.name)
				}
			}
		}
		if err := receipt.Draws(part.name).Guard(dir, part.name, readout.OriginPath(part.name)); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) recordings() (parts []recording) {
	draws, column := min(r.Experiment.Smoothing.KeepDraws, r.Experiment.Smoothing.Draws), 0
	for i, model := range r.Models {
		if draws > 0 && model.Runner != readout.Recorded {
			parts = append(parts, recording{name: fmt.Sprintf("draws/model-%d.npy", i), draws: draws, firstColumn: column, columns: model.Width()})
		}
		column += model.Width()
	}
	return parts
}

// recording is one model's part of the kept draws.
type recording struct {
	name                        string
	draws, firstColumn, columns int
}

func (r *Run) export(ctx context.Context, dir string, part recording) error {
	batch := receipt.Draws(part.name).Begin(ctx, dir)
	defer batch.Discard()
	if err := batch.Add(part.name, func(w io.Writer) error { return r.writeDraws(w, dir, part) }); err != nil {
		return err
	}
	origin := readout.Origin{SHA256: batch.Stamp(part.name).SHA256, Images: r.Images.SHA256, Sigma: r.Experiment.Smoothing.Sigma, Seed: r.Experiment.Seed}
	if err := batch.Add(readout.OriginPath(part.name), atomicfile.JSON(origin)); err != nil {
		return err
	}
	return batch.Commit(receipt.Origin{})
}

func (r *Run) writeDraws(w io.Writer, dir string, part recording) error {
	clean := r.ImageSets[0]
	if err := npz.WriteHeader[float32](w, len(clean.Images), part.draws, part.columns); err != nil {
		return err
	}
	for index := range clean.Blocks() {
		status, block, err := ReadStatus(dir, Block{Set: clean, Index: index}, folder.ReadBlock)
		if err != nil {
			return err
		}
		if !status.Finished() {
			return fmt.Errorf("%s changed while it was being read", status.Path)
		}
		var own []float32
		for row := range slices.Chunk(block.Statistics[DrawsName].DrawLogits(device.Draws{To: part.draws}), r.Heads.Columns) {
			own = append(own, row[part.firstColumn:][:part.columns]...)
		}
		if err := npz.WriteValues(w, own); err != nil {
			return err
		}
	}
	return nil
}
