package ensemble

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"colep/internal/input/experiment"
	"colep/internal/input/npz"
	"colep/internal/network/readout"
)

func loadRecording(entry experiment.Model) (*Model, error) {
	file, err := os.Open(entry.Recorded)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return nil, err
	}
	record := readout.Record{SHA256: fmt.Sprintf("%x", hash.Sum(nil)), Runner: readout.Recorded}
	if text, err := os.ReadFile(readout.OriginPath(entry.Recorded)); !errors.Is(err, fs.ErrNotExist) {
		if record.Origin = new(readout.Origin); err != nil || json.Unmarshal(text, record.Origin) != nil || record.Origin.SHA256 != record.SHA256 {
			return nil, fmt.Errorf("%s does not describe the recording beside it", readout.OriginPath(entry.Recorded))
		}
	}
	array, err := npz.Open(entry.Recorded)
	if err != nil {
		return nil, err
	}
	if len(array.Shape) != 3 || array.Kind != 'f' || array.Len() == 0 {
		defer array.Close()
		return nil, fmt.Errorf("%s holds %s of shape %v, but recorded outputs are floats of shape images × draws × outputs", entry.Recorded, array.Type(), array.Shape)
	}
	record.Outputs = []readout.Output{{Width: array.Shape[2]}}
	return &Model{Name: filepath.Base(entry.Recorded), Record: record, recording: array, at: entry.At}, nil
}

// CheckRecordings refuses recordings of other images or of too few draws.
func (e *Ensemble) CheckRecordings(images, draws int) error {
	for _, model := range e.Models {
		if array := model.recording; array != nil && (array.Shape[0] != images || array.Shape[1] < draws) {
			return model.at.Errorf("%s records %d images × %d draws, but the experiment has %d images × %d draws",
				model.Name, array.Shape[0], array.Shape[1], images, draws)
		}
	}
	return nil
}
