package folder

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"colep/internal/input/experiment"
)

// move is where some file or folder was, and where it is now.
type move struct{ from, to string }

// follow finds a path that may have moved along. The moved place comes first, so that
// a copied project uses its own files. Hashes tell whether they are still the same.
func (m move) follow(path string) string {
	way, _ := filepath.Rel(m.from, path) // both are absolute
	moved := filepath.Join(m.to, way)
	// With no file in either place, keep a path that is right again if the folder moves back.
	wayBack, _ := filepath.Rel(m.to, moved)
	if exists(moved) || !exists(path) && wayBack == way {
		return moved
	}
	return path
}

// relocate makes the paths of a manifest that has just been read from dir hold there.
func (m *Manifest) relocate(dir string) {
	moved := move{m.file.Folder, dir}
	if moved.from == "" {
		moved = m.upgrade(dir)
	} else if sameFile(moved.from, dir) {
		return
	}
	if moved.from != moved.to {
		experiment.Relocate(m, moved.follow)
	}
}

// upgrade recovers what earlier releases kept in calibration.json alone: the settings
// that the run was last certified with, and the way from the folder to its models.
func (m *Manifest) upgrade(dir string) move {
	var calibration struct {
		Manifest
		ModelPaths []string `json:"model_paths"`
	}
	if ReadVersioned(filepath.Join(dir, CalibrationFile), &calibration) != nil || !calibration.Whole() ||
		!slices.Equal(sources(calibration.Experiment), sources(m.Experiment)) {
		calibration.ModelPaths = nil
	} else if _, _, err := readOutput(dir, CalibrationFile); err == nil {
		m.Experiment = calibration.Experiment
	}
	var found move
	for i, model := range m.Experiment.Models {
		file := model.File + model.Recorded
		to := seek(file, dir)
		if i < len(calibration.ModelPaths) && model.File != "" && exists(dir, calibration.ModelPaths[i]) {
			to = filepath.Join(dir, calibration.ModelPaths[i])
		}
		if found = (move{file, to}); file != to {
			break
		}
	}
	return found
}

// seek looks for a missing file by the longest end of its path that leads to one,
// from dir or a folder above it.
func seek(file, dir string) string {
	for end, more := file, !exists(file); more; {
		_, end, more = strings.Cut(end, string(filepath.Separator))
		for above := dir; more && above != filepath.Dir(above); above = filepath.Dir(above) {
			if exists(above, end) {
				return filepath.Join(above, end)
			}
		}
	}
	return file
}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
