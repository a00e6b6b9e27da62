package folder

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"

	"colep/internal/atomicfile"
	"colep/internal/input/experiment"
	"colep/internal/receipt"
)

// Replaces says which manifest the folder holds so far: nil if none.
func (m *Manifest) Replaces(stored *Manifest) {
	if stored != nil {
		m.file = stored.file
	}
}

// Write makes this the manifest of the run in dir. If it differs from the one
// that it was read as or Replaces, the folder's outputs become unfinished.
func (m *Manifest) Write(dir string) error {
	if m.file.says(m) {
		return nil
	}
	write, err := m.prepare(dir)
	if err != nil {
		return err
	}
	return write()
}

// prepare settles the manifest's next file, and returns the step that writes it.
func (m *Manifest) prepare(dir string) (write func() error, err error) {
	earlier, next := m.file, manifestFile{Manifest: new(*m)}
	if next.Folder, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if earlier.Manifest != nil && earlier.promise() == m.promise() {
		next.Extends = append(slices.Clone(earlier.Extends), earlier.checksum)
	}
	text, err := encode(next)
	if err != nil {
		return nil, err
	}
	next.checksum = receipt.StampOf(text).SHA256
	m.file = next
	return func() error {
		// Outputs without a receipt could later pass for this manifest's.
		var origin receipt.Origin
		if _, _, err := readOutput(dir, ResultsFile); err == nil {
			origin.Manifest = earlier.checksum
		}
		if err := receipt.Run.Adopt(dir, origin); err != nil {
			return err
		}
		return atomicfile.Update(filepath.Join(dir, ManifestFile), text)
	}, nil
}

// promise is a digest of all that a predictor's answers rest on or state. More
// draws make its sets smaller, but those that it has give the same guarantee.
func (m *Manifest) promise() string {
	exp := *m.Experiment
	exp.Smoothing.Draws, exp.Smoothing.KeepDraws, exp.Slurm = 0, 0, experiment.Slurm{}
	return Digest(exp, m.Engine, m.Models, m.Images.SHA256, m.Images.Groups)
}

// catchUp fails if another command has changed the folder's manifest to a different one.
func (m *Manifest) catchUp(dir string) error {
	if text, err := atomicfile.Read(filepath.Join(dir, ManifestFile)); err != nil || receipt.StampOf(text).SHA256 == m.file.checksum {
		return err
	}
	stored, err := ReadManifest(dir)
	if err != nil {
		return err
	}
	if !stored.file.says(m) {
		return fmt.Errorf("%s: another command has put its own experiment in this folder meanwhile; give each its own, or run them in turn", dir)
	}
	m.Replaces(stored)
	return nil
}

// AsStored is the manifest as a later command will read it.
func (m *Manifest) AsStored() (*Manifest, error) {
	text, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	stored := &Manifest{file: m.file}
	return stored, json.Unmarshal(text, stored)
}

// WarnOfChanges names the settings in which an experiment file differs from the
// manifest that this one Replaces, but for those that the overrides name.
func (m *Manifest) WarnOfChanges(dir string, overrides []string) {
	if m.file.Manifest == nil {
		return
	}
	var changes []string
	was, now := settings(m.file.Experiment), settings(m.Experiment)
	keys := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(now))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		overridden := slices.ContainsFunc(overrides, func(override string) bool {
			given, _, _ := strings.Cut(override, "=")
			return strings.HasPrefix(given+".", key+".") || strings.HasPrefix(key, given+".")
		})
		const shortEnoughToShow = 60
		switch {
		case overridden || was[key] == now[key]:
		case was[key] != "" && now[key] != "" && len(was[key]+now[key]) < shortEnoughToShow:
			changes = append(changes, fmt.Sprintf("%s (was %s, now %s)", key, was[key], now[key]))
		default:
			changes = append(changes, key)
		}
	}
	if len(changes) > 0 {
		logrus.Warnf("%s takes the experiment file's settings in place of its own: %s", dir, strings.Join(changes, "; "))
	}
}

// settings maps the key paths of an experiment to their values. It leaves out
// the section slurm, which shapes no result and may hold secrets.
func settings(exp *experiment.Experiment) map[string]string {
	values := map[string]string{}
	var add func(key string, value json.RawMessage)
	add = func(key string, value json.RawMessage) {
		var section map[string]json.RawMessage
		if json.Unmarshal(value, &section) != nil {
			values[key] = string(value)
		}
		for name, part := range section {
			if name != "slurm" {
				add(strings.TrimPrefix(key+"."+name, "."), part)
			}
		}
	}
	text, _ := json.Marshal(exp) // an experiment is plain data
	add("", text)
	return values
}
