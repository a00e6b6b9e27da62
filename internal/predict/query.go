package predict

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	random "math/rand/v2"

	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/input/dataset"
	"colep/internal/run/folder"
)

const (
	// batchImages is how many images are held and answered at a time.
	batchImages = 32
	// stepDraws is how many draws of each are taken between looks at the context.
	stepDraws = 256
)

// query is an image or, for a run on recorded outputs, its logits.
type query struct {
	dataset.Query
	logits  []float32 // [draw][column], of the models that the method reads
	skipped bool
}

// answer is one image's set, with the mean leaves that explain it.
type answer struct {
	kept    []int
	leaves  []float64
	stretch float64 // of its dataset.Query
}

func images(read func(image int) (dataset.Query, error)) func(int) (query, error) {
	return func(image int) (query, error) {
		prepared, err := read(image)
		return query{Query: prepared}, err
	}
}

// inBatches reads, answers and visits so many queries.
func (p *Predictor) inBatches(ctx context.Context, count int, read func(image int) (query, error), visit func(image int, answer answer) error) error {
	for first := 0; first < count; first += batchImages {
		b := &batch{Predictor: p, noise: p.setup.NewNoise(p.key(), certificate.PredictionNoise)}
		for image := first; image < min(count, first+batchImages); image++ {
			next, err := read(image)
			if err != nil {
				return err
			}
			if !next.skipped {
				b.add(image, next)
			}
		}
		if b.queries == nil {
			continue
		}
		sets, err := p.certifier.Sets(func(need certificate.Need) (*certificate.Sampled, error) { return b.sample(ctx, need) }, p.calibrated.Thresholds())
		if err != nil {
			return err
		}
		for i, kept := range sets {
			width := p.setup.Heads.Leaves
			if err := visit(int(b.images[i].Index), answer{kept, b.sampled.Leaves[i*width:][:width], b.queries[i].Stretch}); err != nil {
				return err
			}
		}
	}
	return nil
}

// need is what a query must sample.
func (p *Predictor) need() certificate.Need { return p.certifier.QueryNeed(p.certifier.Draws) }

// draws is the number of passes that a query takes.
func (p *Predictor) draws() int { return max(1, p.need().Draws) }

// key seeds all that is random in one batch of queries.
func (p *Predictor) key() uint64 {
	if p.seed != nil {
		return *p.seed
	}
	var secret [8]byte
	_, _ = rand.Read(secret[:]) // it never fails
	return binary.LittleEndian.Uint64(secret[:])
}

// batch is some queries that are sampled together.
type batch struct {
	*Predictor
	noise   device.Noise
	queries []query
	images  []device.Image
	sampled certificate.Sampled
}

// add numbers an image, so that it has noise of its own even under a fixed seed.
func (b *batch) add(index int, q query) {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], b.noise.Seed)
	binary.LittleEndian.PutUint64(seed[8:], uint64(index))
	uniform := random.New(random.NewChaCha8(seed)).Float32()
	b.queries, b.sampled.Uniforms = append(b.queries, q), append(b.sampled.Uniforms, uniform)
	b.images = append(b.images, device.Image{Index: uint32(index), Pixels: q.Pixels, Uniform: uniform})
}

// sample always gives the Leaves, which explain the answers.
func (b *batch) sample(ctx context.Context, need certificate.Need) (_ *certificate.Sampled, err error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	switch {
	case b.sampler == nil:
		err = errors.New("the predictor is closed")
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case need.Sampling == certificate.LeafBounds:
		bounds := folder.Statistic{Shape: []int{len(b.images), 2, b.setup.Heads.Leaves}}
		if bounds.Intervals, err = b.models.Intervals(b.images, nil, 0, b.threads); err == nil {
			b.sampled.Leaves, b.sampled.Upper = bounds.Ends()
		}
	case need.Sampling == certificate.OnePass:
		err = b.onePass(need)
	default:
		err = b.sum(ctx, need)
	}
	return &b.sampled, err
}

func (b *batch) onePass(need certificate.Need) (err error) {
	var logits []float32
	switch first := (device.Draws{To: 1}); {
	case b.recorded:
		logits, err = b.givenLogits(first)
	case need.Draws == 0:
		logits, err = b.sampler.Logits(device.Noise{}, b.images, first)
	default:
		logits, err = b.sampler.Logits(b.noise, b.images, first)
	}
	b.sampled.Leaves = b.setup.Heads.Forward(logits)
	return err
}

func (b *batch) sum(ctx context.Context, need certificate.Need) error {
	var leaves, scores folder.Statistic
	for from := 0; from < need.Draws; from += stepDraws {
		draws := device.Draws{From: from, To: min(need.Draws, from+stepDraws)}
		fresh, err := b.step(draws)
		if err = errors.Join(err, context.Cause(ctx)); err != nil {
			return err
		}
		ofLeaves, ofScore := make([]device.Statistics, len(fresh)), make([]device.Statistics, len(fresh))
		for i, image := range fresh {
			ofLeaves[i] = device.Statistics{Sums: image.Sums[:b.job.Leaves], Squares: image.Squares[:b.job.Leaves]}
			if ofScore[i] = ofLeaves[i]; len(b.job.Scores) > 0 {
				ofScore[i] = b.job.OfScore(image, 0)
			}
		}
		leaves.AddDraws(draws.Len(), ofLeaves)
		scores.AddDraws(draws.Len(), ofScore)
	}
	b.sampled.Leaves, b.sampled.Moments, b.sampled.Histogram = leaves.Means(), scores.Moments(), scores.On(b.setup.Grid)
	return nil
}

func (b *batch) step(draws device.Draws) ([]device.Statistics, error) {
	fresh := b.job.NewStatisticsOf(len(b.images), draws)
	if !b.recorded {
		return fresh, b.sampler.Sample(b.noise, b.images, draws, fresh)
	}
	logits, err := b.givenLogits(draws)
	if err != nil {
		return nil, err
	}
	return fresh, b.sampler.Reduce(logits, b.images, draws, fresh)
}
