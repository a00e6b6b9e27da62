package tune

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"go.yaml.in/yaml/v3"

	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/hardware"
	"colep/internal/input/badinput"
	"colep/internal/input/dataset"
	"colep/internal/input/experiment"
	"colep/internal/progress"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/split"
	"colep/internal/run/worker"
)

// maxLogits bounds the tuning images' logits, which are held in memory.
const maxLogits = 1 << 28

// Options say what to tune for. Zero values take the experiment's preferred
// method among those that reason, jointly if any does, and its largest radius.
type Options struct {
	hardware.Choice
	Method       string
	Radius       float64
	Draws, Steps int
	TieWeights   bool
}

// Tune writes the tuned experiment as YAML. It records the tuning images in the
// same file, so that the settings cannot be used without that record.
func Tune(ctx context.Context, exp *experiment.Experiment, options Options, w io.Writer) error {
	if exp.Split.Tuning == 0 {
		return exp.At("split").Errorf("tuning needs images of its own: set split.tuning, to a few hundred")
	}
	if len(exp.Members) > 0 {
		logrus.Warn("the sweep is left out: choose one of its settings with --set")
	}
	work, err := worker.Open(exp, options.Choice)
	if err != nil {
		return err
	}
	defer work.Close()
	run, err := work.Needs(ctx)
	if err != nil {
		return err
	}
	m, err := choose(run, options.Method)
	if err != nil {
		return err
	}
	radius := options.Radius
	if radius == 0 {
		radius = slices.Max(run.Radii())
	}
	parts := run.Split(0)
	images := parts.Tuning
	if copies := split.Matching(run.Manifest, parts.HeldOut(), split.Fingerprints(run.Manifest, images)); len(copies) > 0 {
		logrus.Warnf("%d of the calibration and test images are exact copies of tuning images, such as %s, so a run on them will refuse the tuned settings; "+
			"leave the copies out with data.list, and tune again", len(copies), split.Describe(run.Manifest, copies[0]))
	}
	problem := Problem{
		Labels: work.Labels(images), Draws: min(options.Draws, exp.Smoothing.Draws), Heads: run.Heads.List,
		Knowledge: run.Knowledge, TieWeights: options.TieWeights, Steps: options.Steps, Seed: exp.Seed,
		Method: m, Alpha: exp.Conformal.Alpha[0],
		Settings: certificate.Settings{Conformal: exp.Conformal, Draws: exp.Smoothing.Draws, Sigma: run.Sigma(m), Radius: radius},
	}
	if run.Images.Groups != nil {
		for _, index := range images {
			problem.Groups = append(problem.Groups, run.Images.Groups[index])
		}
	}
	noise := run.Noise(run.ImageSets[0])
	if !m.Noisy() {
		noise, problem.Draws = device.Noise{}, 1
	}
	if problem.Logits, err = sampleLogits(ctx, work, images, noise, problem.Draws); err != nil {
		return err
	}
	meter := progress.Start("tuning", "steps", int64((folds+1)*options.Steps))
	problem.Progress = func() { meter.Add(1) }
	result, err := Fit(ctx, problem)
	if meter.Stop(); err != nil {
		return err
	}

	tuned, err := withSettings(exp, result, run, images)
	if err != nil {
		return err
	}
	summary := fmt.Sprintf("Tuned for %s at radius %g on %d images.\n%s", m.Name, radius, len(images), result.describe())
	for line := range strings.SplitSeq(summary, "\n") {
		logrus.Info(line)
	}
	return writeYAML(w, tuned, summary+"\nKeep tuned_on with these settings.")
}

// describe gives the sizes, and what was chosen by them.
func (r *Result) describe() string {
	sizes := fmt.Sprintf("Mean set size: %.3f as written, %.3f fitted (on images that the fit did not see)", r.Sizes[AsWritten], r.Sizes[Fitted])
	reasons := len(r.Knowledge.Circuits) > 0
	if reasons {
		sizes += fmt.Sprintf(", %.3f with no rules", r.Sizes[NoRules])
	}
	switch {
	case r.Choice == Fitted:
		return sizes + ".\nThe fit is kept."
	case r.Choice == NoRules && reasons:
		return sizes + fmt.Sprintf(".\nNothing clearly beats having no rules, so the weights are turned down to %g.", offWeight)
	}
	return sizes + ".\nThe settings stay as they were written."
}

func choose(run *needs.Run, name string) (certificate.Method, error) {
	at := run.Experiment.At("conformal.methods")
	methods := slices.DeleteFunc(slices.Clone(run.Methods), func(m certificate.Method) bool {
		return !m.Tunable() || name != "" && !strings.EqualFold(m.Name, name)
	})
	if len(methods) == 0 {
		return certificate.Method{}, at.Errorf("the experiment has no method %q that can be tuned, as all but crown-ibp can", name)
	}
	reasoning := map[string]int{certificate.Mixture: 1, certificate.Joint: 2}
	return slices.MaxFunc(methods, func(a, b certificate.Method) int {
		return cmp.Or(reasoning[a.Reasoning]-reasoning[b.Reasoning], a.Preference()-b.Preference())
	}), nil
}

func sampleLogits(ctx context.Context, work *worker.Inputs, indices []int, noise device.Noise, draws int) ([]float32, error) {
	if most := maxLogits / len(indices) / work.Models.Heads.Columns; draws > most {
		return nil, badinput.Errorf("at most %d draws of these %d images fit in memory", most, len(indices))
	}
	sampler, err := work.Sampler()
	if err != nil {
		return nil, err
	}
	defer sampler.Close()
	meter := progress.Start("sampling", "draws", int64(len(indices)*draws))
	defer meter.Stop()
	var all []float32
	for part := range slices.Chunk(indices, folder.BlockSize) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		images, err := work.Read(part)
		if err != nil {
			return nil, err
		}
		logits, err := sampler.Logits(noise, images, device.Draws{To: draws})
		if err != nil {
			return nil, err
		}
		all = append(all, logits...)
		meter.Add(len(part) * draws)
	}
	return all, nil
}

func withSettings(exp *experiment.Experiment, result *Result, run *needs.Run, images []int) (*experiment.Experiment, error) {
	tuned, err := exp.With(nil)
	if err != nil {
		return nil, err
	}
	fingerprints, err := dataset.DecodeFingerprints(exp.TunedOn)
	if err != nil {
		return nil, err
	}
	fingerprints = append(fingerprints, split.Fingerprints(run.Manifest, images)...)
	slices.Sort(fingerprints)
	tuned.TunedOn = dataset.EncodeFingerprints(slices.Compact(fingerprints))
	if result.Choice == AsWritten {
		return tuned, nil
	}
	heads := result.Heads
	for _, model := range tuned.Models {
		for i := range model.Heads {
			if result.Choice == Fitted {
				model.Heads[i].Temperature = rounded(float64(heads[0].Temperature))
			}
			heads = heads[1:]
		}
	}
	for i, fitted := range result.Knowledge.Circuits {
		written := &tuned.Knowledge.Circuits[i]
		written.Weight, written.Rules = new(rounded(fitted.Weight)), nil
		if fitted.Share > 0 {
			written.Share = new(rounded(fitted.Share))
		}
		for _, rule := range fitted.Rules {
			written.Rules = append(written.Rules, experiment.Rule{Text: rule.String(), Weight: new(rounded(rule.Weight))})
		}
	}
	return tuned, nil
}

// rounded keeps four significant digits, which is more than tuning can tell apart.
func rounded(value float64) float64 {
	_, _ = fmt.Sscanf(fmt.Sprintf("%.4g", value), "%g", &value)
	return value
}

// writeYAML goes through JSON, in which an experiment is already a valid file.
func writeYAML(w io.Writer, exp *experiment.Experiment, comment string) error {
	text, err := json.Marshal(exp)
	if err != nil {
		return err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return err
	}
	restyle(&document)
	document.HeadComment = comment
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return encoder.Encode(&document)
}

// restyle puts on one line only what holds nothing but scalars.
func restyle(node *yaml.Node) {
	node.Style = 0
	for _, child := range node.Content {
		restyle(child)
	}
	if len(node.Content) > 0 && !slices.ContainsFunc(node.Content, func(child *yaml.Node) bool { return child.Kind != yaml.ScalarNode }) {
		node.Style = yaml.FlowStyle
	}
}
