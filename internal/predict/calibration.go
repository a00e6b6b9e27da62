// Package predict gives label sets for new images, from a run's calibration.json
// and its models.
package predict

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"colep/internal/certificate"
	"colep/internal/run/folder"
)

// Calibration is calibration.json: all that predicting needs besides the models.
type Calibration struct {
	// The manifest is that of the calibration, without its lists of images.
	folder.Manifest
	// ModelPaths lead from the run folder to the models, so that both can move.
	ModelPaths []string                 `json:"model_paths"`
	Thresholds []certificate.Calibrated `json:"thresholds"`
}

// NewCalibration describes the thresholds of the run in dir.
func NewCalibration(dir string, manifest *folder.Manifest, thresholds []certificate.Calibrated) (*Calibration, error) {
	calibration, images := &Calibration{Manifest: *manifest, Thresholds: thresholds}, manifest.Images
	calibration.Images = folder.Images{Height: images.Height, Width: images.Width, Channels: images.Channels, Entry: images.Entry, SHA256: images.SHA256, Scale: images.Scale}
	absolute, err := filepath.Abs(dir)
	for _, model := range manifest.Experiment.Models {
		// A recording has no file to predict with, and gets a blank path.
		path, _ := filepath.Rel(absolute, model.File)
		calibration.ModelPaths = append(calibration.ModelPaths, path)
	}
	return calibration, err
}

func readCalibration(dir string) (*Calibration, error) {
	var c Calibration
	if err := folder.ReadOutput(dir, folder.CalibrationFile, &c); err != nil {
		return nil, err
	}
	if exp := c.Experiment; !c.Whole() || len(c.ModelPaths) != len(exp.Models) ||
		slices.ContainsFunc(c.Thresholds, func(t certificate.Calibrated) bool {
			return len(t.Classes) != len(exp.Classes) || t.Method.Check() != nil
		}) {
		return nil, fmt.Errorf("%s is damaged or of a later release; colep certify writes it again", filepath.Join(dir, folder.CalibrationFile))
	}
	return &c, nil
}

func (c *Calibration) choose(options LoadOptions) (certificate.Calibrated, error) {
	matching := slices.DeleteFunc(slices.Clone(c.Thresholds), func(t certificate.Calibrated) bool {
		return options.Method != "" && !strings.EqualFold(t.Method.Name, options.Method) ||
			options.Radius != nil && t.Radius != *options.Radius || options.Alpha != nil && t.Alpha != *options.Alpha
	})
	if len(matching) == 0 {
		var known []string
		for _, t := range c.Thresholds {
			known = append(known, fmt.Sprintf("%s at radius %g, α = %g", t.Method.Name, t.Radius, t.Alpha))
		}
		return certificate.Calibrated{}, fmt.Errorf("the run has no such calibration, and certifying it again with Options.Set can add one; it has:\n  %s", strings.Join(known, "\n  "))
	}
	// The run's verdict plays no part: a void one must be shown, not stepped around.
	return slices.MaxFunc(matching, func(a, b certificate.Calibrated) int {
		return cmp.Or(a.Method.Preference()-b.Method.Preference(), cmp.Compare(a.Radius, b.Radius))
	}), nil
}
