// Package predict gives label sets for new images, from a run's calibration.json
// and its models.
package predict

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"colep/internal/certificate"
	"colep/internal/input/experiment"
	"colep/internal/run/folder"
)

// Calibration is calibration.json: what predicting needs besides the models, and no more.
type Calibration struct {
	// The manifest has only the parts that a query reads.
	folder.Manifest
	// Sampling tells a folder without receipts whether this file is still its own.
	Sampling string `json:"sampling"`
	// ModelPaths lead from the run folder to the models, so that both can move.
	ModelPaths []string                 `json:"model_paths"`
	Thresholds []certificate.Calibrated `json:"thresholds"`
}

// imageName finds the name of a calibration image in a warning.
var imageName = regexp.MustCompile(`(?s)(image \d+) \(.*\)`)

// NewCalibration describes the thresholds of the run in dir. The file is handed
// around, so each field is named here, and one that is added elsewhere stays out.
func NewCalibration(dir string, m *folder.Manifest, thresholds []certificate.Calibrated) (*Calibration, error) {
	absolute, err := filepath.Abs(dir)
	exp, images, entry := m.Experiment, m.Images, m.Images.Entry
	entry.Path, entry.List, entry.Keep = "", "", nil // what is left says how to prepare an image
	c := &Calibration{Sampling: m.Sampling(), Manifest: folder.Manifest{
		Format: m.Format, Engine: m.Engine, Models: m.Models,
		Experiment: &experiment.Experiment{
			Classes: exp.Classes, Front: exp.Front, Knowledge: exp.Knowledge, Conformal: exp.Conformal,
			Split: experiment.Split{Repeats: 1}, Smoothing: experiment.Smoothing{Sigma: exp.Smoothing.Sigma, Draws: exp.Smoothing.Draws},
		},
		Images: folder.Images{
			Height: images.Height, Width: images.Width, Channels: images.Channels,
			Entry: entry, Scale: images.Scale,
		},
	}}
	for _, t := range thresholds {
		t.Warnings = slices.Clone(t.Warnings)
		for i, warning := range t.Warnings {
			t.Warnings[i] = imageName.ReplaceAllString(warning, "$1")
		}
		c.Thresholds = append(c.Thresholds, t)
	}
	for _, model := range exp.Models {
		// A recording has no file to predict with, and gets a blank path.
		path, _ := filepath.Rel(absolute, model.File)
		_, recording := filepath.Split(model.Recorded)
		c.ModelPaths = append(c.ModelPaths, path)
		c.Experiment.Models = append(c.Experiment.Models, experiment.Model{File: model.File, Recorded: recording, Normalize: model.Normalize, Heads: model.Heads})
	}
	return c, err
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
	for i, t := range c.Thresholds {
		if flaw := c.flaw(t); flaw != "" {
			c.Thresholds[i].Guarantee = certificate.NoGuarantee
			c.Thresholds[i].Warnings = slices.Insert(t.Warnings, 0, "no guarantee: "+flaw+", which can cover too seldom; colep certify on the run folder mends that")
		}
	}
	return &c, nil
}

// flaw says why a threshold that formats 1 and 2 stored cannot be trusted. Those files have no Sampling.
func (c *Calibration) flaw(t certificate.Calibrated) string {
	if c.Sampling != "" {
		return ""
	}
	if c.Experiment.Split.Groups != "" && t.Method.Calibration == certificate.PerClass {
		return "these thresholds gave every group the same weight in each class"
	}
	for _, warning := range t.Warnings {
		// Real data sets have a few copies, which move no threshold to speak of.
		var copies, images int
		if _, err := fmt.Sscanf(warning, "%d of the %d images are exact copies", &copies, &images); err == nil && 100*copies > images {
			return "these thresholds counted each copy of an image as a new one"
		}
	}
	return ""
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
		return cmp.Or(certificate.Preferring(c.Experiment)(a.Method, b.Method), cmp.Compare(a.Radius, b.Radius))
	}), nil
}
