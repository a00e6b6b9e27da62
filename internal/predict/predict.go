package predict

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"

	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/hardware"
	"colep/internal/input/badinput"
	"colep/internal/input/dataset"
	"colep/internal/models/ensemble"
	"colep/internal/run/folder"
)

// Predictor gives label sets for new images. It is safe for concurrent use;
// queries take turns on the device.
//
// The guarantee is for conformal.tries queries about one input: each further one gives an attacker a new chance.
type Predictor struct {
	manifest   *folder.Manifest
	setup      *certificate.Setup
	calibrated certificate.Calibrated
	certifier  *certificate.Certifier
	seed       *uint64
	caveats    []string
	read       []int // the models that the method reads
	recorded   bool  // they are recordings, so a query brings its own logits
	job        *device.Job
	threads    int

	mutex   sync.Mutex
	models  *ensemble.Ensemble
	devices hardware.Devices
	sampler device.Sampler // nil once closed
}

// Prediction is the answer for one image.
type Prediction struct {
	// Set holds the kept classes, the likeliest first. It may be empty.
	Set    []string `json:"set"`
	Method string   `json:"method"`
	Alpha  float64  `json:"alpha"`
	// Radius is the run's, or less for an image that had to be resized or spread from grey.
	Radius float64 `json:"radius"`
	// Guarantee is "certified", "asymptotic", "clean-only" or "none".
	Guarantee string `json:"guarantee"`
	// Tries is how many answers about one input the guarantee covers together.
	Tries int `json:"tries"`
	// Caveats repeat the run's warnings about this method, and add those of the query.
	Caveats []string `json:"caveats"`
	// Reasons covers the kept classes and the main model's own choice.
	Reasons []Reason `json:"reasons"`
}

// Reason shows what the rules did to one class, at the leaves' mean probabilities.
type Reason struct {
	Class  string       `json:"class"`
	Kept   bool         `json:"kept"`
	Before float64      `json:"before"` // the main model's probability
	After  float64      `json:"after"`  // the corrected one
	Rules  []RuleEffect `json:"rules"`  // those that moved it most
}

// RuleEffect is one rule's part in a change of probability.
type RuleEffect struct {
	Rule   string  `json:"rule"`
	Change float64 `json:"change"`
}

// Shape is that of the images which Predict takes.
func (p *Predictor) Shape() (height, width, channels int) {
	return p.manifest.Images.Height, p.manifest.Images.Width, p.manifest.Images.Channels
}

// Predict takes an image of Shape, with channels last and values in [0, 1], or
// in the range of the run's data.
func (p *Predictor) Predict(ctx context.Context, pixels []float32) (*Prediction, error) {
	return p.predictOne(ctx, func() (dataset.Query, error) {
		if shape := p.manifest.Images.Shape(); len(pixels) != shape.Size() {
			return dataset.Query{}, badinput.Errorf("the image has %d values, not %d×%d×%d", len(pixels), shape.H, shape.W, shape.C)
		}
		err := dataset.CheckRange(pixels, p.entry())
		if err == nil {
			err = p.checkScale(pixels)
		}
		if err != nil {
			return dataset.Query{}, badinput.Errorf("the image: %w", err)
		}
		return dataset.Query{Pixels: pixels, Stretch: 1}, nil
	})
}

// PredictFile prepares an image file as the run's images were, and predicts.
// The prediction's radius is the one that holds for the file's own pixels.
func (p *Predictor) PredictFile(ctx context.Context, path string) (*Prediction, error) {
	return p.predictOne(ctx, func() (dataset.Query, error) {
		return dataset.ReadQuery(path, &p.manifest.Images.Entry, p.manifest.Images.Shape())
	})
}

// PredictReader is PredictFile for a file's content.
func (p *Predictor) PredictReader(ctx context.Context, content io.Reader) (*Prediction, error) {
	return p.predictOne(ctx, func() (dataset.Query, error) {
		return dataset.DecodeQuery(content, &p.manifest.Images.Entry, p.manifest.Images.Shape())
	})
}

func (p *Predictor) predictOne(ctx context.Context, read func() (dataset.Query, error)) (prediction *Prediction, err error) {
	if p.recorded {
		return nil, errOnlyRecorded
	}
	err = p.inBatches(ctx, 1, images(func(int) (dataset.Query, error) { return read() }), func(_ int, answer answer) (err error) {
		prediction, err = p.explain(answer)
		return err
	})
	return prediction, err
}

// PredictEach answers, in order, for every image at a path: an image file, a
// folder of them, or an .npy or .npz array. A run on recorded outputs takes an
// .npy file of logits instead. It passes over a folder's bad files, and names them
// all in its error. Any other error stops it, also one of visit's.
func (p *Predictor) PredictEach(ctx context.Context, path string, visit func(name string, prediction *Prediction) error) error {
	if p.recorded {
		return p.predictRecording(ctx, path, visit)
	}
	queries, err := dataset.OpenQueries(path, p.entry(), p.manifest.Images.Shape())
	if err != nil {
		return err
	}
	defer queries.Close()
	checked, err := p.checked(queries, path)
	if err != nil {
		return err
	}
	var bad []error
	info, _ := os.Stat(path)
	read := func(image int) (query, error) {
		next, err := images(checked)(image)
		if errors.Is(err, badinput.Err) && info != nil && info.IsDir() {
			bad = append(bad, err)
			return query{skipped: true}, nil
		}
		return next, err
	}
	err = p.inBatches(ctx, queries.Len(), read, func(image int, answer answer) error {
		prediction, err := p.explain(answer)
		if err != nil {
			return err
		}
		return visit(queries.Name(image), prediction)
	})
	if err != nil && !errors.Is(err, badinput.Err) {
		return err // which must not pass for bad input
	}
	return errors.Join(append(bad, err)...)
}

func (p *Predictor) tries() int { return max(1, p.certifier.Conformal.Tries) }

func (p *Predictor) explain(answer answer) (*Prediction, error) {
	const mostRules, leastChange = 3, 0.001
	t, kept, leaves := p.calibrated, slices.Clone(answer.kept), answer.leaves
	prediction := &Prediction{
		Set: []string{}, Method: t.Method.Name, Alpha: t.Alpha, Radius: t.Radius, Guarantee: string(t.Guarantee),
		Tries: p.tries(), Caveats: append([]string{}, p.caveats...),
	}
	if answer.stretch > 1 && t.Radius > 0 {
		prediction.Radius = math.Nextafter(t.Radius/answer.stretch, 0)
		prediction.Caveats = append(prediction.Caveats, fmt.Sprintf(
			"preparing this image can lengthen a change to it %.3g times, so its radius is less than the run's %g", answer.stretch, t.Radius))
	}
	reasoner, err := p.setup.Circuit(t.Method.Reasoning)
	if err != nil {
		return nil, err
	}
	after, err := reasoner.Marginals(leaves)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(kept, func(a, b int) int { return cmp.Compare(after[b], after[a]) })
	shown := kept
	if top := floats.MaxIdx(leaves[:len(after)]); !slices.Contains(kept, top) {
		shown = append(slices.Clone(kept), top)
	}
	for i, class := range shown {
		reason := Reason{Class: p.manifest.Experiment.Classes[class], Kept: i < len(kept), Before: leaves[class], After: after[class], Rules: []RuleEffect{}}
		effects, err := reasoner.Explain(leaves, class)
		if err != nil {
			return nil, err
		}
		for _, effect := range effects[:min(len(effects), mostRules)] {
			if math.Abs(effect.Change) >= leastChange {
				reason.Rules = append(reason.Rules, RuleEffect{effect.Rule.String(), effect.Change})
			}
		}
		if prediction.Reasons = append(prediction.Reasons, reason); reason.Kept {
			prediction.Set = append(prediction.Set, reason.Class)
		}
	}
	return prediction, nil
}

// Close waits for the query in flight, and releases the device and the models.
func (p *Predictor) Close() (err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.sampler != nil {
		err = p.sampler.Close()
	}
	p.devices.Close()
	if p.models != nil {
		p.models.Close()
	}
	p.sampler, p.devices, p.models = nil, nil, nil
	return err
}
