// Package folder is how a run is stored: its manifest, and its blocks of
// statistics. Package needs says which statistics those must be.
package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"colep/internal/atomicfile"
	"colep/internal/device"
	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
	"colep/internal/input/extent"
	"colep/internal/input/scale"
	"colep/internal/models/readout"
	"colep/internal/receipt"
)

const (
	// RunFormat is that of new blocks, and of a new run's manifest and calibration.json.
	RunFormat = 3
	// Format is that of all other records, and of a run that began before format 3.
	Format = 1
)

// The files of a run folder.
const (
	ManifestFile    = "manifest.json"
	CalibrationFile = "calibration.json"
	ResultsFile     = "results.json"
)

// Manifest records what a run is made from, so that the stages after sampling
// need neither the images nor the models.
type Manifest struct {
	Format     int                    `json:"format"`
	Experiment *experiment.Experiment `json:"experiment"`
	Engine     device.Engine          `json:"engine"`
	Models     []readout.Record       `json:"models"`
	Images     Images                 `json:"images"`

	file manifestFile // what the folder holds; blank if nothing
}

// manifestFile is a manifest with what concerns only its place in a folder.
type manifestFile struct {
	*Manifest
	// Folder is where the run was when its paths held.
	Folder string `json:"folder"`
	// Extends has the checksums of the manifests before it that made the same promise.
	Extends []string `json:"extends,omitempty"`

	checksum string
}

func (f manifestFile) says(m *Manifest) bool {
	return f.Manifest != nil && Digest(f.Manifest) == Digest(m)
}

// Images describes a run's images: those of data, then those of a calibration
// entry of its own. An image's index is its position here.
type Images struct {
	Height         int             `json:"height"`
	Width          int             `json:"width"`
	Channels       int             `json:"channels"`
	Entry          experiment.Data `json:"entry"`  // data, with its format's defaults filled in
	SHA256         string          `json:"sha256"` // over the fingerprints and labels
	OwnCalibration int             `json:"own_calibration"`
	Labels         []int           `json:"labels"`
	Names          []string        `json:"names"`
	Fingerprints   []uint64        `json:"fingerprints"` // of the preprocessed pixels
	TrainedOn      []int           `json:"trained_on"`   // indices that some model was trained on
	// AllFormats is unset in a run that began before colep read BMP, TIFF and WebP.
	AllFormats bool `json:"all_formats,omitempty"`
	// Groups numbers each image's group from 0, under split.groups.
	Groups []int `json:"groups,omitempty"`
	// Warnings are doubts about the data that the results must repeat.
	Warnings []string `json:"warnings,omitempty"`
	// Scale is what queries are held to. It is nil for few images, and in earlier releases.
	Scale *scale.Profile `json:"scale,omitempty"`
	// Attacked describes the file of attack.images.
	Attacked *AttackedImages `json:"attacked,omitempty"`
	// KeepAttacked is set if keep_draws covers the attacked images, as it did not in earlier releases.
	KeepAttacked bool `json:"keep_attacked,omitempty"`
}

// AttackedImages were made by another tool.
type AttackedImages struct {
	Indices      []int     `json:"indices"` // of their originals
	Fingerprints []uint64  `json:"fingerprints"`
	Distances    []float64 `json:"distances"` // from their originals, in ℓ2
}

// Shape is that of every image.
func (i *Images) Shape() extent.Shape { return extent.Shape{H: i.Height, W: i.Width, C: i.Channels} }

// ReadManifest reads the manifest of the run in dir. If the folder has moved, so have its paths.
func ReadManifest(dir string) (*Manifest, error) {
	path := filepath.Join(dir, ManifestFile)
	text, err := atomicfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, badinput.Position{File: dir}.Errorf("nothing has been sampled here, as there is no %s: %w", ManifestFile, fs.ErrNotExist)
	}
	if err != nil {
		return nil, err
	}
	var manifest Manifest
	manifest.file = manifestFile{Manifest: &manifest, checksum: receipt.StampOf(text).SHA256}
	if err := decode(path, text, &manifest.file); err != nil {
		return nil, err
	}
	images := &manifest.Images
	if !manifest.Whole() || len(images.Names) != len(images.Labels) || images.SHA256 != images.Digest() {
		return nil, fmt.Errorf("%s is damaged; delete it and sample the experiment again, which keeps the statistics", path)
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	manifest.relocate(absolute)
	manifest.file.Manifest = new(manifest)
	return &manifest, nil
}

// Coarse reports a run that keeps the grid of formats 1 and 2, which its thresholds and bins are on.
func (m *Manifest) Coarse() bool { return m.Format == Format }

// Whole reports whether the manifest has the parts that every release wrote.
func (m *Manifest) Whole() bool {
	exp := m.Experiment
	return exp != nil && len(m.Models) == len(exp.Models) && min(len(exp.Classes), len(exp.Conformal.Alpha), exp.Split.Repeats, exp.Smoothing.Draws) > 0
}

// Digest is the value of SHA256.
func (i *Images) Digest() string {
	return Digest(i.Height, i.Width, i.Channels, i.OwnCalibration, i.Fingerprints, i.Labels)
}

func guardManifest(dir string) error { return guardRecord(dir, ManifestFile, "experiment") }

// With applies overrides to the stored experiment. It refuses those that name
// other images, models or arithmetic, which only sampling can take in.
func (m *Manifest) With(overrides []string) (*Manifest, error) {
	if len(overrides) == 0 {
		return m, nil
	}
	exp, err := m.Experiment.With(overrides)
	if err != nil {
		return nil, err
	}
	if !slices.Equal(sources(exp), sources(m.Experiment)) {
		return nil, badinput.Position{File: "Options.Set"}.Errorf("other data, model files, precision or kernels need new samples: pass this setting to colep run")
	}
	changed := *m
	changed.Experiment = exp
	return &changed, nil
}

func sources(exp *experiment.Experiment) []string {
	files := []string{Digest(exp.Data, exp.Split.Calibration.Data, exp.Front), exp.Split.Groups, exp.Precision, exp.Kernels}
	if exp.Attack != nil && exp.Attack.Images != "" {
		files = append(files, exp.Attack.Images)
	}
	for _, model := range exp.Models {
		files = append(files, model.File, model.Recorded)
	}
	return files
}
