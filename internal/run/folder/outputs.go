package folder

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"colep/internal/atomicfile"
	"colep/internal/input/badinput"
	"colep/internal/receipt"
)

// The outputs that every certified run has, besides CalibrationFile and ResultsFile.
const (
	TableFile  = "results.csv"
	SetsFile   = "sets.csv"
	RadiiFile  = "radii.tsv"
	ReportFile = "report.html"

	FiguresFolder = "figures"
)

// ErrUnfinished marks outputs that are missing, mixed, or not those of the folder's experiment.
var ErrUnfinished = errors.New("this is not a finished run")

// Guard refuses a folder in which a run would have to replace a user's files.
func Guard(dir string) error {
	for _, name := range []string{FiguresFolder, receipt.Folder} {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() {
			return receipt.InTheWay(dir, name)
		}
	}
	return errors.Join(guardManifest(dir), receipt.Run.Guard(dir, TableFile, SetsFile, RadiiFile, ReportFile, CalibrationFile, ResultsFile))
}

// Publish puts in place this manifest, so that its settings last, and the outputs that were
// made from it. It fails unless they are then the folder's. Runs that one command certifies share a sweep.
func (m *Manifest) Publish(dir string, outputs *receipt.Batch, sweep string) error {
	if err := m.catchUp(dir); err != nil {
		return err
	}
	var first []func() error
	// Without Folder, the manifest leans on the calibration.json that is about to go.
	if !m.file.says(m) || m.file.Folder == "" {
		write, err := m.prepare(dir)
		if err != nil {
			return err
		}
		first = append(first, write)
	}
	if err := outputs.Commit(receipt.Origin{Manifest: m.file.checksum, Sweep: sweep}, first...); err != nil {
		return err
	}
	for _, name := range []string{CalibrationFile, ResultsFile} {
		text, _, err := readOutput(dir, name)
		if errors.Is(err, ErrUnfinished) || err == nil && receipt.StampOf(text) != outputs.Stamp(name) {
			return fmt.Errorf("%s: another command wrote to this folder at the same time; give each its own, or run them in turn", dir)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// ReadOutput reads ResultsFile or CalibrationFile. It fails with ErrUnfinished unless
// all the outputs are from one certification, of the manifest that the folder has now.
// The manifest stands for the statistics: it settles them, and is written before them.
// CalibrationFile may also be that of a manifest which the present one extends, so that a
// predictor stays up while more draws are sampled.
// A folder with neither receipts nor manifest, as for predicting elsewhere, passes.
func ReadOutput(dir, name string, into any) error {
	text, _, err := readOutput(dir, name)
	if err != nil {
		return err
	}
	return decode(filepath.Join(dir, name), text, into)
}

// CheckOutputs is the check of ReadOutput alone. It also says whether a receipt
// vouches for the results; without one, only their settings could be compared.
func CheckOutputs(dir string) (vouched bool, err error) {
	_, origins, err := readOutput(dir, ResultsFile)
	return len(origins) > 0, err
}

func unfinished(dir, format string, args ...any) error {
	fault := &badinput.Error{At: badinput.Position{File: dir}, Err: fmt.Errorf("%w: %s", ErrUnfinished, fmt.Sprintf(format, args...))}
	if exists(dir, ManifestFile) {
		fault.Remedy = []string{"colep", "certify", dir}
	}
	return fault
}

const outdated = "its %s was made before the experiment in its manifest.json changed"

func readOutput(dir, name string) (text []byte, origins []receipt.Origin, err error) {
	text, err = atomicfile.Read(filepath.Join(dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, unfinished(dir, "it has no %s", name)
	} else if err != nil {
		return nil, nil, err
	}
	origins, err = receipt.Run.Origins(dir, name, receipt.StampOf(text))
	if errors.Is(err, receipt.ErrMixed) {
		return nil, nil, unfinished(dir, "a command was killed, or two ran at once, and %v", err)
	} else if err != nil {
		return nil, nil, err
	}
	manifest, err := atomicfile.Read(filepath.Join(dir, ManifestFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return text, origins, nil
	case err != nil:
		return nil, nil, err
	case len(origins) == 0:
		return text, nil, compareSettings(dir, name, text, manifest)
	case !exists(dir, ResultsFile):
		return nil, nil, unfinished(dir, "it has no %s", ResultsFile)
	}
	var current struct{ Extends []string }
	if name == CalibrationFile {
		_ = json.Unmarshal(manifest, &current) // a damaged manifest extends nothing
	}
	fitting := append(current.Extends, receipt.StampOf(manifest).SHA256)
	if origins = slices.DeleteFunc(origins, func(o receipt.Origin) bool { return !slices.Contains(fitting, o.Manifest) }); len(origins) == 0 {
		return nil, nil, unfinished(dir, outdated, name)
	}
	return text, origins, nil
}

// compareSettings judges an output that has no receipt by the settings that it
// repeats, and that certifying cannot override. What cannot be read is left to its reader.
func compareSettings(dir, name string, text, manifestText []byte) error {
	var manifest Manifest
	var calibration struct {
		Manifest
		Stored string `json:"sampling"`
	}
	if decode(ManifestFile, manifestText, &manifest) != nil || !manifest.Whole() {
		return nil
	}
	type sampling struct {
		Sigma  float64
		Draws  int
		Seed   uint64
		Engine string
	}
	var results struct{ Run *sampling }
	exp := manifest.Experiment
	if name == ResultsFile {
		if decode(name, text, &results) == nil && results.Run != nil &&
			*results.Run != (sampling{exp.Smoothing.Sigma, exp.Smoothing.Draws, exp.Seed, manifest.Engine.String()}) {
			return unfinished(dir, outdated, name)
		}
		text, _ = atomicfile.Read(filepath.Join(dir, CalibrationFile))
	}
	if decode(CalibrationFile, text, &calibration) == nil && calibration.Whole() && cmp.Or(calibration.Stored, calibration.Sampling()) != manifest.Sampling() {
		return unfinished(dir, outdated, CalibrationFile)
	}
	return nil
}

// Sampling is a digest of the settings that shape every statistic, but for the
// engine, which predicting compares with its own.
func (m *Manifest) Sampling() string {
	exp := m.Experiment
	parts := []any{m.Images.SHA256, exp.Smoothing.Sigma, exp.Smoothing.Draws, exp.Seed}
	for i, model := range exp.Models {
		parts = append(parts, m.Models[i].SHA256, model.Normalize)
		for _, head := range model.Heads {
			parts = append(parts, head.Temperature)
		}
	}
	return Digest(parts...)
}

// CheckSweep refuses finished runs that one command began to certify and did not
// finish, so that some have its settings and some an earlier command's. A run that
// was certified on its own goes with any.
func CheckSweep(dir string, runs []string) error {
	var shared []string
	var first string
	for _, run := range runs {
		_, origins, err := readOutput(run, ResultsFile)
		if err != nil {
			return err
		}
		var sweeps []string
		for _, origin := range origins {
			sweeps = append(sweeps, origin.Sweep)
		}
		if len(sweeps) == 0 || slices.Contains(sweeps, "") {
			continue
		}
		if shared == nil {
			shared, first = sweeps, run
		}
		if shared = slices.DeleteFunc(shared, func(sweep string) bool { return !slices.Contains(sweeps, sweep) }); len(shared) == 0 {
			return badinput.Position{File: dir}.Errorf("%w: %s and %s are from different commands, as the last one did not get through the sweep; repeat it",
				ErrUnfinished, filepath.Base(first), filepath.Base(run))
		}
	}
	return nil
}
