package predict

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/hardware"
	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
	"colep/internal/models/ensemble"
	"colep/internal/models/readout"
)

// LoadOptions choose among a run's calibrations. The zero value takes its
// best certified method, with rules only if tuning kept them or there is no other, at the
// largest radius and the first α, on the kind of device that the run used.
type LoadOptions struct {
	Method        string
	Radius, Alpha *float64

	// ModelDir holds the model files under their own names. By default they are
	// sought where they were relative to the run folder, then where they were.
	ModelDir string

	Device  string
	Threads int
	// AllowOtherEngine answers even if this machine's arithmetic is not the
	// run's. The answers then carry no guarantee.
	AllowOtherEngine bool
	// Seed fixes the noise, for tests, and lowers the guarantee to clean-only.
	// By default every query gets fresh, secret noise.
	Seed *uint64
}

// Load prepares to predict from the calibration in dir.
func Load(dir string, options LoadOptions) (*Predictor, error) {
	p, calibration, err := prepare(dir, options)
	if err != nil {
		return nil, err
	}
	if err := p.open(dir, calibration, options); err != nil {
		_ = p.Close()
		return nil, err
	}
	return p, nil
}

// prepare settles the thresholds and the models that they need, and opens nothing.
func prepare(dir string, options LoadOptions) (*Predictor, *Calibration, error) {
	c, err := readCalibration(dir)
	if err != nil {
		return nil, nil, err
	}
	p := &Predictor{manifest: &c.Manifest, seed: options.Seed}
	if p.setup, err = certificate.NewSetup(c.Experiment, certificate.NewCircuits(c.Experiment), c.Models, c.Coarse()); err != nil {
		return nil, nil, err
	}
	if p.calibrated, err = c.choose(options); err == nil {
		p.caveats, err = p.calibrated.Warnings, p.chooseModels()
	}
	if err != nil {
		return nil, nil, badinput.Position{File: dir}.Errorf("%w", err)
	}
	return p, c, nil
}

func (p *Predictor) open(dir string, calibration *Calibration, options LoadOptions) (err error) {
	loaded := p.read
	if p.recorded {
		loaded = nil
	}
	choice := hardware.Choice{Device: options.Device, Options: device.Options{Threads: options.Threads}, Recorded: calibration.Engine}
	exp := relocate(calibration, dir, options.ModelDir)
	if p.models, err = ensemble.LoadSome(exp, calibration.Images.Shape(), choice.CPUThreads(), calibration.Models, p.setup.Heads, loaded); err != nil {
		return err
	}
	if p.devices, err = hardware.Open(choice); err != nil {
		return err
	}
	if err := p.compare(calibration, options.AllowOtherEngine); err != nil {
		return badinput.Position{File: dir}.Errorf("%w", err)
	}
	if p.certifier, err = p.setup.Certifier(p.calibrated.Method, p.calibrated.Radius); err != nil {
		return err
	}
	// A folder of the first release stores no warnings.
	if note := p.certifier.OwnAlphas(p.calibrated.Alpha); note != "" && !slices.Contains(p.caveats, note) {
		p.caveats = append(p.caveats, note)
	}
	if p.seed != nil && p.certifier.Noisy() && p.calibrated.Guarantee != certificate.NoGuarantee {
		p.calibrated.Guarantee = certificate.CleanOnly
		p.caveats = append(p.caveats, "the noise is seeded, and an attacker who knows the seed can make the set miss")
	}
	var scores []device.Score
	if score := p.need().Score; score != (certificate.Score{}) {
		if scores, err = p.setup.OnDevice(score); err != nil {
			return err
		}
	}
	p.job, p.threads = p.models.Job(scores), choice.CPUThreads()
	p.sampler, err = p.models.Sampler(p.devices[0], p.job)
	return err
}

// chooseModels finds the models that a query needs, and whether its caller runs them.
func (p *Predictor) chooseModels() error {
	m := p.calibrated.Method
	p.read = p.setup.ModelsRead(m)
	// A front runs as one with all the models.
	if p.manifest.Experiment.Front != nil {
		p.read = slices.Compact(slices.Sorted(slices.Values(p.setup.Heads.Source())))
	}
	recordings := slices.DeleteFunc(slices.Clone(p.read), func(model int) bool { return p.manifest.Models[model].Runner != readout.Recorded })
	if p.recorded = len(recordings) == len(p.read); !p.recorded && len(recordings) > 0 {
		return fmt.Errorf("%s must run some of its networks, but %s is only a recording; a query's logits are taken only if all of them are",
			m.Name, filepath.Base(p.manifest.Experiment.Models[recordings[0]].Recorded))
	}
	if p.recorded && p.setup.NoiseSources(m) > 1 {
		// A query's models share their noise, which gives the score another distribution.
		return fmt.Errorf("%s was calibrated on recordings of different noisy copies, so its thresholds do not hold for a query; record the models on the same noise", m.Name)
	}
	return nil
}

// relocate is the run's experiment with each model where it can now be found.
func relocate(calibration *Calibration, dir, modelDir string) *experiment.Experiment {
	find := func(file, fromRun string) string {
		if modelDir != "" {
			return filepath.Join(modelDir, filepath.Base(file))
		}
		if _, err := os.Stat(filepath.Join(dir, fromRun)); err == nil {
			return filepath.Join(dir, fromRun)
		}
		return file
	}
	exp := *calibration.Experiment
	if exp.Front != nil {
		// No path to the front is stored, so go by way of the first model.
		front := *exp.Front
		fromModel, _ := filepath.Rel(exp.Models[0].File, front.File)
		front.File, exp.Front = find(front.File, filepath.Join(calibration.ModelPaths[0], fromModel)), &front
	}
	exp.Models = slices.Clone(exp.Models)
	for i, model := range exp.Models {
		if model.File != "" {
			exp.Models[i].File = find(model.File, calibration.ModelPaths[i])
		}
	}
	return &exp
}

// compare checks that the function about to be evaluated is the calibrated one.
func (p *Predictor) compare(calibration *Calibration, allowOtherEngine bool) error {
	was, now := calibration.Engine.String(), p.devices[0].Engine().String()
	for i, model := range p.models.Models {
		record := calibration.Models[i]
		if model.SHA256 != record.SHA256 {
			return fmt.Errorf("%s is not the model that was calibrated: its SHA-256 is %s, not %s", model.Name, model.SHA256, record.SHA256)
		}
		if model.Runner != record.Runner {
			was, now = was+" with "+record.RunBy(), now+" with "+model.RunBy()
		}
	}
	if was == now {
		return nil
	}
	if !allowOtherEngine {
		return fmt.Errorf("the run was calibrated on the engine %s, and this is %s%s; LoadOptions.AllowOtherEngine answers all the same, uncertified",
			was, now, device.AfterRevision(was, now))
	}
	p.calibrated.Guarantee = certificate.NoGuarantee
	p.caveats = append(p.caveats, fmt.Sprintf("uncertified: calibrated on the engine %s, answered on %s", was, now))
	return nil
}
