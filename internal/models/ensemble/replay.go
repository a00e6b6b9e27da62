package ensemble

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"colep/internal/device"
	"colep/internal/input/npz"
	"colep/internal/models/readout"
)

// recordedAttack is a model's outputs on the images of one attack.
type recordedAttack struct {
	name     string // of the file
	archive  *npz.Archive
	outputs  *npz.Array
	rows     map[int]int // by image index
	settings []byte      // nil if the file does not say
}

// LoadAttacks opens the attacks that lie beside each recording, if they are wanted.
func (e *Ensemble) LoadAttacks(wanted bool) error {
	for _, model := range e.Models {
		if model.Attacks = nil; !wanted || model.recording == nil {
			continue
		}
		if err := model.loadAttacks(); err != nil {
			return model.at.Errorf("%w", err)
		}
	}
	return nil
}

func (m *Model) loadAttacks() error {
	dir := filepath.Dir(m.path)
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		name, found := readout.AttackOf(m.Name, file.Name())
		if !found {
			continue
		}
		if m.Attacks == nil {
			m.Attacks, m.attacks = map[string]string{}, map[string]*recordedAttack{}
		}
		path, attack := filepath.Join(dir, file.Name()), &recordedAttack{name: file.Name()}
		m.attacks[name] = attack
		if m.Attacks[name], err = hashFile(path); err != nil {
			return err
		}
		if err := attack.open(path, m.GivenWidth()); err != nil {
			return err
		}
	}
	return nil
}

func (a *recordedAttack) open(path string, width int) (err error) {
	if a.archive, err = npz.OpenArchive(path); err != nil {
		return err
	}
	if a.outputs, err = a.archive.Open(readout.AttackedOutputs); err != nil {
		return err
	}
	indices, _, err := npz.Load[int64](a.archive, "index")
	if err != nil {
		return err
	}
	if shape := a.outputs.Shape; len(shape) != 3 || a.outputs.Kind != 'f' || shape[0] != len(indices) || shape[2] != width {
		return fmt.Errorf("%s holds %s of shape %v, where its index and the recording call for floats of shape %d × draws × %d", path, a.outputs.Type(), shape, len(indices), width)
	}
	if slices.Contains(a.archive.Names(), readout.AttackSettings) {
		if a.settings, _, err = npz.Load[uint8](a.archive, readout.AttackSettings); err != nil {
			return err
		}
	}
	a.rows = map[int]int{}
	for row, index := range indices {
		if a.rows[int(index)] = row; len(a.rows) <= row {
			return fmt.Errorf("%s: index holds %d twice", path, index)
		}
	}
	return nil
}

func (a *recordedAttack) close() (err error) {
	if a.outputs != nil {
		err = a.outputs.Close()
	}
	if a.archive != nil {
		err = errors.Join(err, a.archive.Close())
	}
	return err
}

// CheckAttack refuses recordings that lack an attack, or some of its images or draws, or that made it otherwise.
func (e *Ensemble) CheckAttack(name, settings string, images []int, draws int) error {
	for _, model := range e.Models {
		attack := model.attacks[name]
		if attack == nil {
			return model.at.Errorf("%s is missing: keep_draws writes it for a run with the same radius and a method that is attacked alike; beside %s are %s",
				readout.AttackPath(model.Name, name), model.Name, strings.Join(slices.Sorted(maps.Keys(model.attacks)), ", "))
		}
		if attack.settings != nil && string(attack.settings) != settings {
			return model.at.Errorf("%s was made with %s, but the experiment has %s", attack.name, attack.settings, settings)
		}
		if attack.outputs.Shape[1] < draws {
			return model.at.Errorf("%s records %d draws, but the experiment has %d", attack.name, attack.outputs.Shape[1], draws)
		}
		for _, index := range images {
			if _, found := attack.rows[index]; !found {
				return model.at.Errorf("%s lacks image %d: use the seed, split and attack.limit of the run that kept it", attack.name, index)
			}
		}
	}
	return nil
}

// ReplayAttack is a sampler's Logits for the images of an attack that CheckAttack has passed.
func (e *Ensemble) ReplayAttack(name string, images []device.Image, draws device.Draws) ([]float32, error) {
	logits, column := make([]float32, len(images)*draws.Len()*e.Heads.Columns), 0
	for _, model := range e.Models {
		attack := model.attacks[name]
		outputs, err := model.replay(attack.outputs, func(index int) int { return attack.rows[index] }, images, draws)
		if err != nil {
			return nil, err
		}
		for row := range len(images) * draws.Len() {
			copy(logits[row*e.Heads.Columns+column:], outputs[row*model.Width():][:model.Width()])
		}
		column += model.Width()
	}
	return logits, e.Explain(e.Heads.Check(logits, images))
}
