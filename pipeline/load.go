package pipeline

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/hardware"
	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
	"colep/internal/models/ensemble"
	"colep/internal/models/readout"
	"colep/internal/run/evaluate"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/worker"
)

// LoadOptions choose among a run's calibrations. The zero value takes its
// colep-quorum, quorum or colep-joint, or else its first certified method, at the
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

// Load prepares to predict from a finished run. It reads only the folder's
// calibration.json and the models that the method needs, and refuses models other
// than the run's.
func Load(dir string, options LoadOptions) (*Predictor, error) {
	var calibration evaluate.Calibration
	err := readOutput(dir, folder.CalibrationFile, &calibration)
	if err != nil {
		return nil, err
	}
	if exp := calibration.Experiment; !calibration.Whole() || len(calibration.ModelPaths) != len(exp.Models) ||
		slices.ContainsFunc(calibration.Thresholds, func(t evaluate.Thresholds) bool { return len(t.Classes) != len(exp.Classes) || t.Method.Check() != nil }) {
		return nil, fmt.Errorf("%s is damaged or of a later release; colep certify writes it again", filepath.Join(dir, folder.CalibrationFile))
	}
	p := &Predictor{seed: options.Seed}
	if p.thresholds, err = chooseThresholds(calibration.Thresholds, options); err != nil {
		return nil, badinput.Position{File: dir}.Errorf("%w", err)
	}
	p.caveats = p.thresholds.Warnings
	if err := p.open(dir, &calibration, options); err != nil {
		_ = p.Close()
		return nil, err
	}
	return p, nil
}

func chooseThresholds(all []evaluate.Thresholds, options LoadOptions) (evaluate.Thresholds, error) {
	matching := slices.DeleteFunc(slices.Clone(all), func(t evaluate.Thresholds) bool {
		return options.Method != "" && !strings.EqualFold(t.Method.Name, options.Method) ||
			options.Radius != nil && t.Radius != *options.Radius || options.Alpha != nil && t.Alpha != *options.Alpha
	})
	if len(matching) == 0 {
		var known []string
		for _, t := range all {
			known = append(known, fmt.Sprintf("%s at radius %g, α = %g", t.Method.Name, t.Radius, t.Alpha))
		}
		return evaluate.Thresholds{}, fmt.Errorf("the run has no such calibration, and certifying it again with Options.Set can add one; it has:\n  %s", strings.Join(known, "\n  "))
	}
	// The run's verdict plays no part: a void one must be shown, not stepped around.
	return slices.MaxFunc(matching, func(a, b evaluate.Thresholds) int {
		return cmp.Or(a.Method.Preference()-b.Method.Preference(), cmp.Compare(a.Radius, b.Radius))
	}), nil
}

func (p *Predictor) open(dir string, calibration *evaluate.Calibration, options LoadOptions) (err error) {
	if p.run, err = needs.New(&calibration.Manifest); err != nil {
		return err
	}
	if err := p.chooseModels(); err != nil {
		return badinput.Position{File: dir}.Errorf("%w", err)
	}
	loaded := p.read
	if p.recorded {
		loaded = nil
	}
	choice := hardware.Choice{Device: options.Device, Options: device.Options{Threads: options.Threads}, Recorded: calibration.Engine}
	exp := relocate(calibration, dir, options.ModelDir)
	if p.models, err = ensemble.LoadSome(exp, calibration.Images.Shape(), choice.CPUThreads(), calibration.Models, p.run.Heads, loaded); err != nil {
		return err
	}
	if p.devices, err = hardware.Open(choice); err != nil {
		return err
	}
	if err := p.compare(calibration, options.AllowOtherEngine); err != nil {
		return badinput.Position{File: dir}.Errorf("%w", err)
	}
	if p.scorer, err = evaluate.NewScorer(p.run, p.thresholds.Method, p.thresholds.Radius); err != nil {
		return err
	}
	// A folder of the first release stores no warnings.
	if note := p.scorer.OwnAlphas(p.thresholds.Alpha); note != "" && !slices.Contains(p.caveats, note) {
		p.caveats = append(p.caveats, note)
	}
	if p.seed != nil && !p.thresholds.Method.Noiseless() && p.thresholds.Guarantee != certificate.NoGuarantee {
		p.thresholds.Guarantee = certificate.CleanOnly
		p.caveats = append(p.caveats, "the noise is seeded, and an attacker who knows the seed can make the set miss")
	}
	var scores []needs.Score
	if p.thresholds.Method.ScoresEveryDraw() {
		scores = append(scores, needs.ScoreOf(p.thresholds.Method))
	}
	if p.worker, err = worker.New(p.devices[0], p.run, p.models, scores, choice.CPUThreads()); err != nil {
		return err
	}
	grey := []device.Image{{Pixels: slices.Repeat([]float32{0.5}, p.models.Image.Size())}}
	return worker.SelfTest(p.devices[0], p.worker.Job, grey, choice.CPUThreads())
}

// chooseModels finds the models that a query needs, and whether its caller runs them.
func (p *Predictor) chooseModels() error {
	m := p.thresholds.Method
	p.read = p.run.ModelsRead(m)
	// Bounds are propagated through all the models, and a front runs as one with them all.
	if m.Reads() == certificate.LeafBounds || p.run.Experiment.Front != nil {
		p.read = slices.Compact(slices.Sorted(slices.Values(p.run.Heads.Source())))
	}
	recordings := slices.DeleteFunc(slices.Clone(p.read), func(model int) bool { return p.run.Models[model].Runner != readout.Recorded })
	if p.recorded = len(recordings) == len(p.read); !p.recorded && len(recordings) > 0 {
		return fmt.Errorf("%s must run some of its networks, but %s is only a recording; a query's logits are taken only if all of them are",
			m.Name, filepath.Base(p.run.Experiment.Models[recordings[0]].Recorded))
	}
	if p.recorded && p.run.NoiseSources(m) > 1 {
		// A query's models share their noise, which gives the score another distribution.
		return fmt.Errorf("%s was calibrated on recordings of different noisy copies, so its thresholds do not hold for a query; record the models on the same noise", m.Name)
	}
	return nil
}

// relocate is the run's experiment with each model where it can now be found.
func relocate(calibration *evaluate.Calibration, dir, modelDir string) *experiment.Experiment {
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
func (p *Predictor) compare(calibration *evaluate.Calibration, allowOtherEngine bool) error {
	was, now := calibration.Engine.String(), p.devices[0].Engine().String()
	for i, model := range p.models.Models {
		record := calibration.Models[i]
		if model.SHA256 != record.SHA256 {
			return fmt.Errorf("%s is not the model that was calibrated: its SHA-256 is %s, not %s", model.Name, model.SHA256, record.SHA256)
		}
		if model.Runner != record.Runner {
			was, now = was+" with "+record.Runner, now+" with "+model.Runner
		}
	}
	if was == now {
		return nil
	}
	if !allowOtherEngine {
		return fmt.Errorf("the run was calibrated on the engine %s, and this is %s; LoadOptions.AllowOtherEngine answers all the same, uncertified", was, now)
	}
	p.thresholds.Guarantee = certificate.NoGuarantee
	p.caveats = append(p.caveats, fmt.Sprintf("uncertified: calibrated on the engine %s, answered on %s", was, now))
	return nil
}
