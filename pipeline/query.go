package pipeline

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"

	"colep/conformal"
	"colep/internal/device"
	"colep/internal/input/dataset"
	"colep/internal/run/evaluate"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/split"
	"colep/internal/run/worker"
)

// answer is one image's set, with the mean leaves that explain it.
type answer struct {
	kept    []int
	leaves  []float64
	stretch float64 // of its dataset.Query
}

// inBatches reads, answers and visits so many images, holding only a block of
// them at a time. For a recorded run, the pixels are logits as [draw][column].
func (p *Predictor) inBatches(ctx context.Context, count int, read func(image int) (dataset.Query, error), visit func(image int, answer answer) error) error {
	for first := 0; first < count; first += folder.BlockSize {
		var queries []dataset.Query
		for image := first; image < min(count, first+folder.BlockSize); image++ {
			query, err := read(image)
			if err != nil {
				return err
			}
			queries = append(queries, query)
		}
		answers, err := p.answer(ctx, first, queries)
		if err != nil {
			return err
		}
		for i, answer := range answers {
			if err := visit(first+i, answer); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Predictor) answer(ctx context.Context, first int, queries []dataset.Query) ([]answer, error) {
	task, err := p.task(first, queries)
	if err != nil {
		return nil, err
	}
	if err := p.fill(ctx, task); err != nil {
		return nil, err
	}
	batch := evaluate.Batch{Block: task.Block}
	for _, image := range task.Images {
		batch.Uniforms = append(batch.Uniforms, image.Uniform)
	}
	values, err := p.scorer.Test(batch)
	if err != nil {
		return nil, err
	}
	leaves, thresholds, heads := p.scorer.LeafValues(batch), p.thresholds.Values(), p.run.Heads
	answers := make([]answer, len(queries))
	for i := range answers {
		answers[i] = answer{conformal.Set(values[i*heads.Classes:][:heads.Classes], thresholds), leaves[i*heads.Leaves:][:heads.Leaves], queries[i].Stretch}
	}
	return answers, nil
}

// statistic is what a query must sample.
func (p *Predictor) statistic() needs.Statistic { return p.run.QueryStatistic(p.thresholds.Method) }

// draws is the number of passes that a query takes.
func (p *Predictor) draws() int { return p.statistic().Target }

// task numbers the images from first, so that each has noise of its own even under a fixed seed.
func (p *Predictor) task(first int, queries []dataset.Query) (worker.Task, error) {
	task := worker.Task{
		Statistics: []needs.Statistic{p.statistic()}, Depends: func(needs.Statistic) map[string]string { return nil },
		Block: folder.NewBlock(), Stepped: func(int) {},
		Noise: device.Noise{Seed: p.key(), Purpose: needs.PredictionNoise, Sigma: float32(p.run.Experiment.Smoothing.Sigma)},
	}
	if p.thresholds.Method.ScoresEveryDraw() {
		task.Statistics = append(task.Statistics, needs.Statistic{Name: needs.LeavesName, Kind: needs.LeafMoments, Target: p.draws()})
	}
	for i, query := range queries {
		task.Images = append(task.Images, device.Image{Index: uint32(first + i), Pixels: query.Pixels, Uniform: split.Uniform(task.Noise.Seed, first+i)})
	}
	if p.recorded {
		return task, p.keepLogits(&task)
	}
	return task, nil
}

// key seeds the noise of one batch of queries.
func (p *Predictor) key() uint64 {
	if p.seed != nil {
		return *p.seed
	}
	var secret [8]byte
	_, _ = rand.Read(secret[:]) // it never fails
	return binary.LittleEndian.Uint64(secret[:])
}

func (p *Predictor) fill(ctx context.Context, task worker.Task) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.worker == nil {
		return errors.New("the predictor is closed")
	}
	return p.worker.Fill(ctx, task)
}
