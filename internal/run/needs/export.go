package needs

import (
	"archive/zip"
	"cmp"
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
// one file per network and one more for each attack, as a model entry's `recorded` reads them.
// Other experiments may read them, so they are no part of the run's outputs: each says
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
		if err := part.family().Guard(dir, append(part.attackFiles(), part.name, readout.OriginPath(part.name))...); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) keptDraws() int {
	return min(r.Experiment.Smoothing.KeepDraws, r.Experiment.Smoothing.Draws)
}

func (r *Run) recordings() (parts []recording) {
	attacks := slices.DeleteFunc(slices.Clone(r.ImageSets[1:]), func(set *ImageSet) bool { return !r.Images.KeepAttacked || !set.Needs(DrawsName) })
	draws, column := r.keptDraws(), 0
	for i, model := range r.Models {
		if draws > 0 && model.Runner != readout.Recorded {
			parts = append(parts, recording{name: fmt.Sprintf("draws/model-%d.npy", i), draws: draws, firstColumn: column, columns: model.Width(), attacks: attacks})
		}
		column += model.Width()
	}
	return parts
}

// recording is one model's part of the kept draws.
type recording struct {
	name                        string
	draws, firstColumn, columns int
	attacks                     []*ImageSet
}

func (part recording) attackFiles() (names []string) {
	for _, set := range part.attacks {
		names = append(names, readout.AttackPath(part.name, set.Name))
	}
	return names
}

// family has the attacks too, so that none outlives the recording that it was made with.
func (part recording) family() receipt.Family { return receipt.Draws(part.name, part.attackFiles()...) }

func (r *Run) export(ctx context.Context, dir string, part recording) error {
	batch := part.family().Begin(ctx, dir)
	defer batch.Discard()
	drawsOf := func(set *ImageSet) func(io.Writer) error {
		return func(w io.Writer) error { return r.writeDraws(w, dir, part, set) }
	}
	if err := batch.Add(part.name, drawsOf(r.ImageSets[0])); err != nil {
		return err
	}
	for _, set := range part.attacks {
		contents := set.archive(array{readout.AttackedOutputs, drawsOf(set)}, arrayOf(readout.AttackSettings, []byte(r.AttackSettings())))
		if err := batch.Add(readout.AttackPath(part.name, set.Name), contents); err != nil {
			return err
		}
	}
	origin := readout.Origin{SHA256: batch.Stamp(part.name).SHA256, Images: r.Images.SHA256, Sigma: r.Experiment.Smoothing.Sigma, Seed: r.Experiment.Seed}
	if err := batch.Add(readout.OriginPath(part.name), atomicfile.JSON(origin)); err != nil {
		return err
	}
	return batch.Commit(receipt.Origin{})
}

func (r *Run) writeDraws(w io.Writer, dir string, part recording, set *ImageSet) error {
	if err := npz.WriteHeader[float32](w, len(set.Images), part.draws, part.columns); err != nil {
		return err
	}
	for index := range set.Blocks() {
		status, block, err := ReadStatus(dir, Block{Set: set, Index: index}, folder.ReadBlock)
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

// Archive writes an .npz file of one array, which has a row for each of the set's images, and their index.
func (s *ImageSet) Archive(name string, writeArray func(io.Writer) error) func(io.Writer) error {
	return s.archive(array{name, writeArray})
}

type array struct {
	name  string
	write func(io.Writer) error
}

func arrayOf[T npz.Number](name string, values []T) array {
	return array{name, func(w io.Writer) error { return cmp.Or(npz.WriteHeader[T](w, len(values)), npz.WriteValues(w, values)) }}
}

// archive adds the index to some arrays.
func (s *ImageSet) archive(arrays ...array) func(io.Writer) error {
	var positions []int64
	for _, position := range s.Images {
		positions = append(positions, int64(position))
	}
	arrays = append(arrays, arrayOf("index", positions))
	return func(w io.Writer) error {
		archive := zip.NewWriter(w)
		for _, next := range arrays {
			member, err := archive.CreateHeader(&zip.FileHeader{Name: next.name + ".npy"})
			if err != nil {
				return err
			}
			if err := next.write(member); err != nil {
				return err
			}
		}
		return archive.Close()
	}
}
