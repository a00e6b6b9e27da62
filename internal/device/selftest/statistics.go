package selftest

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"

	"colep/internal/device"
	"colep/internal/device/reference"
)

func reduceOn(d device.Device, job *device.Job, logits []float32, images []device.Image, draws device.Draws) ([]device.Statistics, error) {
	sampler, err := d.Sampler(job)
	if err != nil {
		return nil, err
	}
	defer sampler.Close()
	statistics := job.NewStatistics(len(images))
	return statistics, sampler.Reduce(logits, images, draws, statistics)
}

// checkReduce gives each row of logits an image of its own, so that no error
// hides in a sum.
func checkReduce(d device.Device, job *device.Job, logits []float32) error {
	images, one := randomImages(len(logits)/job.Width(), 0), device.Draws{To: 1}
	got, err := reduceOn(d, job, logits, images, one)
	if err != nil {
		return err
	}
	for i, want := range reference.Reduce(job, logits, images, one) {
		if err := errors.Join(
			near("sums", unscaled(got[i].Sums), unscaled(want.Sums), scoreTolerance),
			near("sums of squares", unscaled(got[i].Squares), unscaled(want.Squares), 2*scoreTolerance),
			checkBins(job, got[i]),
		); err != nil {
			return fmt.Errorf("logits %v: %w", logits[i*job.Width():][:job.Width()], err)
		}
	}
	return nil
}

func unscaled(sums []uint64) []float64 {
	values := make([]float64, len(sums))
	for i, sum := range sums {
		values[i] = float64(sum) / device.Unit
	}
	return values
}

// checkBins checks that the histograms of one draw hold the value in its sums.
// The reference's bins would not do: rounding may take a value over an edge.
func checkBins(job *device.Job, one device.Statistics) error {
	histograms := one.Histograms
	for i, score := range job.Scores {
		edges := &job.Grid(score).Padded
		for class := 0; score.Histogram && class < job.Classes; class++ {
			sum := one.Sums[job.Leaves+i*job.Classes+class]
			want := make([]uint32, device.Bins)
			bin := max(0, slices.Index(histograms[:device.Bins], 1))
			want[bin] = 1
			low, high := uint64(float64(edges[bin])*device.Unit), uint64(math.Ceil(float64(edges[bin+1])*device.Unit))
			if !slices.Equal(histograms[:device.Bins], want) || sum < low || sum >= high {
				return fmt.Errorf("the histogram of score %d, class %d does not hold its value", i, class)
			}
			histograms = histograms[device.Bins:]
		}
	}
	return nil
}

func checkScores(d device.Device) error {
	job, random := mixedJob(), rand.New(rand.NewPCG(3, 4))
	var logits []float32
	for row := range 45 {
		for range 10 {
			logits = append(logits, float32(random.NormFloat64())*[]float32{1, 4, 12}[row%3])
		}
		logits = append(logits, random.Float32(), []float32{0, 1, 1e-8, random.Float32()}[row%4])
	}
	return checkReduce(d, job, append(logits, -3e4, 1e4, 0, 3e4, 0, 0, 3e4, -3e4, 200, -200, 0, 1))
}

func checkTies(d device.Device) error {
	return checkReduce(d, directJob(3, everyScore(nil)), []float32{
		1, 0, 0, 0, 0, 1, 0, 0, 0, 1, 1, 1, 1, 1e-20, 1e-20, 0.25, 0.5, 0.5, 0.125, 0.25, 0.125,
	})
}

// checkStatistics needs exact equality, on every edge and on its neighbours.
func checkStatistics(d device.Device) error {
	job := directJob(3, []device.Score{{Histogram: true}, {Histogram: true, Coarse: true}})
	var logits []float32
	for _, edge := range slices.Concat(job.Grid(job.Scores[0]).Edges[1:], job.Grid(job.Scores[1]).Edges[1:], []float32{1, 0, 1e-30, 1e-12}) {
		logits = append(logits, edge, math.Nextafter32(edge, 0), math.Nextafter32(edge, 1))
	}
	images, draws := randomImages(2, 0), device.Draws{From: 7, To: 7 + len(logits)/6}
	got, err := reduceOn(d, job, logits, images, draws)
	if err == nil && !reflect.DeepEqual(got, reference.Reduce(job, logits, images, draws)) {
		return errors.New("the sums or histograms of given probabilities are not exact")
	}
	return err
}

func checkEqualBytes(d device.Device) error {
	job := mixedJob()
	sampler, err := d.Sampler(job)
	if err != nil {
		return err
	}
	defer sampler.Close()
	images, draws := randomImages(3, job.Image.Size()), device.Draws{From: 2, To: 13}
	logits, err := sampler.Logits(testNoise, images, draws)
	if err != nil {
		return err
	}
	whole, reduced, pieces := job.NewStatistics(3), job.NewStatistics(3), job.NewStatistics(3)
	if err := errors.Join(
		sampler.Sample(testNoise, images, draws, whole),
		sampler.Reduce(logits, images, draws, reduced),
		sampler.Sample(testNoise, images[1:], device.Draws{From: 3, To: 13}, pieces[1:]),
		sampler.Sample(testNoise, images, device.Draws{From: 2, To: 3}, pieces),
		sampler.Sample(testNoise, images[:1], device.Draws{From: 3, To: 13}, pieces[:1]),
	); err != nil {
		return err
	}
	if !reflect.DeepEqual(whole, reduced) {
		return errors.New("sampling differs from reducing the logits")
	}
	if !reflect.DeepEqual(whole, pieces) {
		return errors.New("sampling in pieces differs from sampling at once")
	}
	listed := job.NewStatisticsOf(3, draws)
	if err := errors.Join(
		sampler.Sample(testNoise, images, device.Draws{From: 7, To: 13}, listed),
		sampler.Sample(testNoise, images, device.Draws{From: 2, To: 7}, listed),
	); err != nil {
		return err
	}
	for i, one := range listed {
		counts := make([]uint32, len(whole[i].Histograms))
		if device.Tally(counts, one.DrawBins, draws.Len()); !reflect.DeepEqual(counts, whole[i].Histograms) {
			return errors.New("the listed bins of the draws differ from their histograms")
		}
	}
	return nil
}
