package predict

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"colep/internal/atomicfile"
	"colep/internal/certificate"
	"colep/internal/input/badinput"
	"colep/internal/network/onnx"
	"colep/internal/run/folder"
)

// Save writes into an empty folder what one method of the calibration in dir needs:
// its thresholds and its model files. Loading that folder makes the options' choice
// by default, so larger radii are left out.
func Save(dir, into string, options LoadOptions) error {
	p, from, err := prepare(dir, options)
	if err != nil {
		return err
	}
	thresholds := []certificate.Calibrated{p.calibrated}
	for _, t := range from.Thresholds {
		if first := thresholds[0]; t.Method.Name == first.Method.Name && (t.Radius < first.Radius || t.Radius == first.Radius && t.Alpha != first.Alpha) {
			thresholds = append(thresholds, t)
		}
	}
	manifest := from.Manifest
	manifest.Experiment = relocate(from, dir, options.ModelDir)
	saved, err := NewCalibration(into, &manifest, thresholds)
	if err != nil {
		return err
	}

	// Files from different folders may have one name, so each folder gets its own.
	var folders []string
	place := func(file *string, needed bool) error {
		source := *file
		if !slices.Contains(folders, filepath.Dir(source)) {
			folders = append(folders, filepath.Dir(source))
		}
		if *file = filepath.Base(source); filepath.Dir(source) != folders[0] {
			*file = filepath.Join(strconv.Itoa(slices.Index(folders, filepath.Dir(source))), *file)
		}
		if !needed {
			return nil
		}
		return copyModel(source, filepath.Join(into, *file))
	}
	for i := range saved.Experiment.Models {
		if file := &saved.Experiment.Models[i].File; *file != "" {
			if err := place(file, slices.Contains(p.read, i)); err != nil {
				return err
			}
			saved.ModelPaths[i] = *file
		}
	}
	if front := saved.Experiment.Front; front != nil {
		if err := place(&front.File, true); err != nil {
			return err
		}
	}
	return atomicfile.WriteJSON(filepath.Join(into, folder.CalibrationFile), saved)
}

// copyModel copies an ONNX file with its weight files.
func copyModel(from, to string) error {
	contents, err := onnx.ReadContents(from)
	if err != nil {
		return badinput.Errorf("%w", err)
	}
	for _, name := range append(contents.WeightFiles, filepath.Base(from)) {
		err := atomicfile.Write(filepath.Join(filepath.Dir(to), name), func(w io.Writer) error {
			file, err := os.Open(filepath.Join(filepath.Dir(from), name))
			if err != nil {
				return err
			}
			defer file.Close()
			_, err = io.Copy(w, file)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
