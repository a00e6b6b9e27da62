package needs

import (
	"crypto/sha256"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"colep/internal/atomicfile"
	"colep/internal/device"
	"colep/internal/input/npz"
	"colep/internal/network/readout"
	"colep/internal/run/folder"
)

// ExportDraws joins the kept draws of a finished run into draws/model-I.npy,
// one file per network, in the form that a model entry's `recorded` reads.
func (r *Run) ExportDraws(dir string) error {
	draws := min(r.Experiment.Smoothing.KeepDraws, r.Experiment.Smoothing.Draws)
	if draws == 0 {
		return nil
	}
	clean, column := r.ImageSets[0], 0
	for i, model := range r.Models {
		if model.Runner == readout.Recorded {
			column += model.Width()
			continue
		}
		path, hash := filepath.Join(dir, "draws", fmt.Sprintf("model-%d.npy", i)), sha256.New()
		err := atomicfile.Write(path, func(file io.Writer) error {
			w := io.MultiWriter(file, hash)
			if err := npz.WriteHeader[float32](w, len(clean.Images), draws, model.Width()); err != nil {
				return err
			}
			for index := range clean.Blocks() {
				status, block, err := ReadStatus(dir, Block{Set: clean, Index: index}, folder.ReadBlock)
				if err != nil || !status.Finished() {
					return fmt.Errorf("%s changed while it was being read", status.Path)
				}
				var own []float32
				for row := range slices.Chunk(block.Statistics[DrawsName].DrawLogits(device.Draws{To: draws}), r.Heads.Columns) {
					own = append(own, row[column:][:model.Width()]...)
				}
				if err := npz.WriteValues(w, own); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		origin := readout.Origin{SHA256: fmt.Sprintf("%x", hash.Sum(nil)), Images: r.Images.SHA256, Sigma: r.Experiment.Smoothing.Sigma, Seed: r.Experiment.Seed}
		if err := atomicfile.WriteJSON(readout.OriginPath(path), origin); err != nil {
			return err
		}
		column += model.Width()
	}
	return nil
}
