package pipeline

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"

	"colep/conformal"
	"colep/internal/device"
	"colep/internal/device/hardware"
	"colep/internal/input/badinput"
	"colep/internal/input/dataset"
	"colep/internal/network/ensemble"
	"colep/internal/run/evaluate"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/split"
	"colep/internal/run/worker"
)

// Predictor gives label sets for new images. It is safe for concurrent use;
// queries take turns on the device.
//
// The guarantee is per query: an attacker who may retry gets a new chance each time.
type Predictor struct {
	run        *needs.Run
	thresholds evaluate.Thresholds
	scorer     *evaluate.Scorer
	seed       *uint64
	caveats    []string

	mutex   sync.Mutex
	models  *ensemble.Ensemble
	devices hardware.Devices
	worker  *worker.Worker // nil once closed
}

// Prediction is the answer for one image.
type Prediction struct {
	// Set holds the kept classes, the likeliest first. It may be empty.
	Set    []string `json:"set"`
	Method string   `json:"method"`
	Alpha  float64  `json:"alpha"`
	Radius float64  `json:"radius"`
	// Guarantee is "certified", "asymptotic", "clean-only" or "none".
	Guarantee string   `json:"guarantee"`
	Caveats   []string `json:"caveats"`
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
	return p.run.Images.Height, p.run.Images.Width, p.run.Images.Channels
}

// PredictFile prepares a PNG, JPEG or PPM file as the run's images were, and
// predicts. The radius is measured on the prepared image.
func (p *Predictor) PredictFile(ctx context.Context, path string) (*Prediction, error) {
	pixels, err := dataset.ReadImage(path, &p.run.Images.Entry, p.run.Images.Shape())
	if err != nil {
		return nil, err
	}
	return p.Predict(ctx, pixels)
}

// PredictReader is PredictFile for a file's content.
func (p *Predictor) PredictReader(ctx context.Context, content io.Reader) (*Prediction, error) {
	pixels, err := dataset.DecodeImage(content, &p.run.Images.Entry, p.run.Images.Shape())
	if err != nil {
		return nil, err
	}
	return p.Predict(ctx, pixels)
}

// Predict takes an image of Shape, with channels last and values in [0, 1].
func (p *Predictor) Predict(ctx context.Context, pixels []float32) (*Prediction, error) {
	if shape := p.run.Images.Shape(); len(pixels) != shape.Size() {
		return nil, badinput.Errorf("the image has %d values, not %d×%d×%d", len(pixels), shape.H, shape.W, shape.C)
	}
	if slices.ContainsFunc(pixels, func(v float32) bool { return !(v >= 0 && v <= 1) }) {
		return nil, badinput.Errorf("the image has values outside [0, 1]; do not normalise it")
	}
	batch, err := p.sample(ctx, pixels)
	if err != nil {
		return nil, err
	}
	values, err := p.scorer.Test(batch)
	if err != nil {
		return nil, err
	}
	t := p.thresholds
	prediction := &Prediction{
		Set: []string{}, Method: t.Method.Name, Alpha: t.Alpha, Radius: t.Radius, Guarantee: string(t.Guarantee),
		Caveats: append([]string{}, p.caveats...),
	}
	return prediction, p.explain(prediction, conformal.Set(values, t.Values()), p.scorer.LeafValues(batch))
}

func (p *Predictor) sample(ctx context.Context, pixels []float32) (evaluate.Batch, error) {
	var secret [12]byte
	if p.seed != nil {
		binary.LittleEndian.PutUint64(secret[:], *p.seed)
	} else if _, err := rand.Read(secret[:]); err != nil {
		return evaluate.Batch{}, err
	}
	seed, index := binary.LittleEndian.Uint64(secret[:]), binary.LittleEndian.Uint32(secret[8:])
	image := device.Image{Index: index, Pixels: pixels, Uniform: split.Uniform(seed, int(index))}
	smoothing := p.run.Experiment.Smoothing
	task := worker.Task{
		Statistics: []needs.Statistic{p.run.TestStatistic(p.thresholds.Method)}, Depends: p.run.Depends,
		Block: folder.NewBlock(), Images: []device.Image{image}, Stepped: func(int) {},
		Noise: device.Noise{Seed: seed, Purpose: needs.PredictionNoise, Sigma: float32(smoothing.Sigma)},
	}
	if p.thresholds.Method.ScoresEveryDraw() {
		task.Statistics = append(task.Statistics, needs.Statistic{Name: needs.LeavesName, Kind: needs.LeafMoments, Target: smoothing.Draws})
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.worker == nil {
		return evaluate.Batch{}, errors.New("the predictor is closed")
	}
	return evaluate.Batch{Block: task.Block, Uniforms: []float32{image.Uniform}}, p.worker.Fill(ctx, task)
}

func (p *Predictor) explain(prediction *Prediction, kept []int, leaves []float64) error {
	const mostRules, leastChange = 3, 0.001
	reasoner, err := p.run.Circuit(p.thresholds.Method.Reasoning)
	if err != nil {
		return err
	}
	after, err := reasoner.Marginals(leaves)
	if err != nil {
		return err
	}
	slices.SortStableFunc(kept, func(a, b int) int { return cmp.Compare(after[b], after[a]) })
	shown := kept
	if top := floats.MaxIdx(leaves[:len(after)]); !slices.Contains(kept, top) {
		shown = append(slices.Clone(kept), top)
	}
	for i, class := range shown {
		reason := Reason{Class: p.run.Experiment.Classes[class], Kept: i < len(kept), Before: leaves[class], After: after[class], Rules: []RuleEffect{}}
		effects, err := reasoner.Explain(leaves, class)
		if err != nil {
			return err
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
	return nil
}

// Close waits for the query in flight, and releases the device and the models.
func (p *Predictor) Close() (err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.worker != nil {
		err = p.worker.Close()
	}
	p.devices.Close()
	if p.models != nil {
		p.models.Close()
	}
	p.worker, p.devices, p.models = nil, nil, nil
	return err
}
