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
	"slices"

	"colep/internal/input/experiment"
	"colep/internal/input/npz"
	"colep/internal/models/readout"
)

func hashFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

func loadRecording(entry experiment.Model) (*Model, error) {
	hash, err := hashFile(entry.Recorded)
	if err != nil {
		return nil, err
	}
	record := readout.Record{SHA256: hash, Runner: readout.Recorded}
	if text, err := os.ReadFile(readout.OriginPath(entry.Recorded)); !errors.Is(err, fs.ErrNotExist) {
		if record.Origin = new(readout.Origin); err != nil || json.Unmarshal(text, record.Origin) != nil || record.Origin.SHA256 != record.SHA256 {
			return nil, fmt.Errorf("%s does not describe the recording beside it", readout.OriginPath(entry.Recorded))
		}
	}
	array, err := OpenRecording(entry.Recorded)
	if err != nil {
		return nil, err
	}
	record.Outputs = []readout.Output{{Width: array.Shape[2]}}
	return &Model{Name: filepath.Base(entry.Recorded), Record: record, recording: array, path: entry.Recorded, at: entry.At}, nil
}

// OpenRecording opens an .npy file of outputs as [image][draw][column].
func OpenRecording(path string) (*npz.Array, error) {
	array, err := npz.Open(path)
	if err != nil {
		return nil, err
	}
	if len(array.Shape) != 3 || array.Kind != 'f' || array.Len() == 0 {
		defer array.Close()
		return nil, fmt.Errorf("%s holds %s of shape %v, but recorded outputs are floats of shape images × draws × outputs", path, array.Type(), array.Shape)
	}
	return array, nil
}

// ErrSteady says what is wrong with a recording that is Steady.
var ErrSteady = errors.New("every draw of an image has the same outputs, so no noise reached the model; add new Gaussian noise to the input for each draw")

// Steady reports whether a recording has several draws, and within its first so
// many (two at least) no image's outputs ever change.
func Steady(array *npz.Array, draws int) (bool, error) {
	images, stored, width := array.Shape[0], array.Shape[1], array.Shape[2]
	first, later := make([]float32, width), make([]float32, width)
	for image := range images {
		if err := npz.Read(array, image*stored*width, first); err != nil {
			return false, err
		}
		for draw := 1; draw < min(stored, max(2, draws)); draw++ {
			if err := npz.Read(array, (image*stored+draw)*width, later); err != nil || !slices.Equal(first, later) {
				return false, err
			}
		}
	}
	return stored > 1, nil
}

// CheckRecordings refuses recordings of other images, of too few draws, or made without noise.
func (e *Ensemble) CheckRecordings(images, draws int) error {
	for _, model := range e.Models {
		array := model.recording
		if array == nil {
			continue
		}
		if array.Shape[0] != images || array.Shape[1] < draws {
			return model.at.Errorf("%s records %d images × %d draws, but the experiment has %d images × %d draws",
				model.Name, array.Shape[0], array.Shape[1], images, draws)
		}
		if model.Origin != nil {
			continue // colep drew the noise, so steady outputs are the model's own doing
		}
		if steady, err := Steady(array, draws); err != nil {
			return err
		} else if steady {
			return model.at.Errorf("%s: %w", model.Name, ErrSteady)
		}
	}
	return nil
}
