package runfolder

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
)

// ExportDraws joins the kept draws of a finished run into draws/model-I.npy,
// one file per network, in the form that a model entry's `recorded` reads.
func (l *Layout) ExportDraws(dir string) error {
	draws := min(l.Experiment.Smoothing.KeepDraws, l.Experiment.Smoothing.Draws)
	if draws == 0 {
		return nil
	}
	clean, column := l.Series[0], 0
	for i, model := range l.Models {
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
				finding, block, err := Find(dir, Place{Series: clean, Block: index}, ReadBlock)
				if err != nil || !finding.Finished() {
					return fmt.Errorf("%s changed while it was being read", finding.Path)
				}
				var own []float32
				for row := range slices.Chunk(block.Statistics[DrawsName].DrawLogits(device.Draws{To: draws}), l.Heads.Columns) {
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
		origin := readout.Origin{SHA256: fmt.Sprintf("%x", hash.Sum(nil)), Images: l.Images.SHA256, Sigma: l.Experiment.Smoothing.Sigma, Seed: l.Experiment.Seed}
		if err := atomicfile.WriteJSON(readout.OriginPath(path), origin); err != nil {
			return err
		}
		column += model.Width()
	}
	return nil
}
