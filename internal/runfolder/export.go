package runfolder

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"colep/internal/atomicfile"
	"colep/internal/device"
	"colep/internal/npz"
)

// ExportDraws joins the kept draws of a finished run into draws/model-I.npy,
// one file per model, in the form that a model entry's `recorded` reads.
func (l *Layout) ExportDraws(dir string) error {
	draws := min(l.Experiment.Smoothing.KeepDraws, l.Experiment.Smoothing.Draws)
	if draws == 0 {
		return nil
	}
	clean, column := l.Series[0], 0
	for i, model := range l.Models {
		err := atomicfile.Write(filepath.Join(dir, "draws", fmt.Sprintf("model-%d.npy", i)), func(w io.Writer) error {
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
		column += model.Width()
	}
	return nil
}
