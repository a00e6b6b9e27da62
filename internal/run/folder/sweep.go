package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"colep/internal/atomicfile"
	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
)

// SweepFile marks a folder that holds one run folder per member of a sweep.
const SweepFile = "sweep.json"

type sweep struct {
	Format int      `json:"format"`
	Runs   []string `json:"runs"`
}

// CheckKind keeps a sweep and a single run out of one folder.
func CheckKind(dir string, members []experiment.Member) error {
	if err := errors.Join(guardManifest(dir), guardRecord(dir, SweepFile, "runs")); err != nil {
		return err
	}
	other, holds := ManifestFile, "a single run, and this experiment is a sweep"
	if len(members) == 0 {
		other, holds = SweepFile, "a sweep, and this experiment is a single run"
	}
	if _, err := os.Stat(filepath.Join(dir, other)); err == nil {
		return badinput.Position{File: dir}.Errorf("this folder holds %s; choose another", holds)
	}
	return nil
}

// RecordSweep is CheckKind, and also records a sweep's members, so that one that never
// started is missed.
func RecordSweep(dir string, members []experiment.Member) error {
	if err := CheckKind(dir, members); err != nil || len(members) == 0 {
		return err
	}
	record := sweep{Format: Format}
	for _, member := range members {
		record.Runs = append(record.Runs, member.Name)
	}
	text, err := encode(record)
	if err != nil {
		return err
	}
	return atomicfile.Update(filepath.Join(dir, SweepFile), text)
}

// Runs lists the run folders of the sweep in dir, or else dir itself.
func Runs(dir string) ([]string, error) {
	var record sweep
	err := ReadVersioned(filepath.Join(dir, SweepFile), &record)
	if errors.Is(err, fs.ErrNotExist) {
		return []string{dir}, nil
	}
	if err == nil && len(record.Runs) == 0 {
		return nil, fmt.Errorf("%s is damaged: it lists no runs", filepath.Join(dir, SweepFile))
	}
	for i, name := range record.Runs {
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%s is damaged: %q is not a folder inside it", filepath.Join(dir, SweepFile), name)
		}
		record.Runs[i] = filepath.Join(dir, name)
	}
	return record.Runs, err
}
