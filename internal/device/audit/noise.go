package audit

import (
	"fmt"
	"math"
	"math/rand/v2"

	"colep/internal/device"
	"colep/internal/device/reference"
	"colep/internal/network/plan"
)

const (
	// singleRounding and halfRounding bound the relative error of a few operations.
	singleRounding, halfRounding = 0x1p-21, 0x1p-10
	// normalTolerance bounds a device's error in one standard normal.
	normalTolerance = 2e-4
	// underflow bounds what float32 loses near 0.
	underflow = 1e-37
	// probedValues is the most noisy values that one probe compares.
	probedValues = 1 << 15
)

// noiseView says what a device's [image][draw][value] numbers should be.
type noiseView struct {
	noise        device.Noise
	images       []device.Image
	draws        device.Draws
	pixels       []int32   // of each value; nil for all in order
	scale, shift []float32 // by channel, after the noise
	rounding     float64
}

// compare checks at most so many of the values, from the first to the last.
func (v noiseView) compare(got []float32, most int) error {
	width := len(v.pixels)
	if v.pixels == nil {
		width = len(v.images[0].Pixels)
	}
	if want := len(v.images) * v.draws.Len() * width; len(got) != want {
		return fmt.Errorf("it gives %d noisy values instead of %d", len(got), want)
	}
	sigma := float64(v.noise.Sigma)
	for _, at := range spread(len(got), most) {
		row, pixel := at/width, at%width
		if v.pixels != nil {
			pixel = int(v.pixels[pixel])
		}
		image, draw := v.images[row/v.draws.Len()], v.draws.From+row%v.draws.Len()
		scale, shift := float64(v.scale[pixel%len(v.scale)]), float64(v.shift[pixel%len(v.shift)])
		want := (float64(image.Pixels[pixel])+sigma*reference.Normal(v.noise, image.Index, draw, pixel))*scale + shift
		tolerance := normalTolerance*sigma*scale + v.rounding*(math.Abs(want)+shift) + underflow
		// A pixel that is not finite is for the networks' outputs to report.
		if math.Abs(want) < math.MaxFloat32 && !(math.Abs(float64(got[at])-want) <= tolerance) {
			return fmt.Errorf("its noise is wrong: at σ = %g, value %d of draw %d of image %d is %g instead of %.6g",
				v.noise.Sigma, pixel, draw, image.Index, got[at], want)
		}
	}
	return nil
}

// spread picks at most so many of the numbers below total: the first, the last,
// and one from each equal stretch between them.
func spread(total, most int) []int {
	picks, random := make([]int, min(total, most)), rand.New(rand.NewPCG(1, 1))
	for i := 1; i < len(picks); i++ {
		from, to := i*total/len(picks), (i+1)*total/len(picks)
		if picks[i] = to - 1; to < total {
			picks[i] -= random.IntN(to - from)
		}
	}
	return picks
}

// checkNoise probes whole images at the highest draws that a run can reach, and a
// few pixels of every draw of a call like this one.
func (s *sampler) checkNoise(noise device.Noise, images []device.Image, draws device.Draws) error {
	const fewPixels, cpuValues, gpuValues = 24, 1 << 22, 1 << 32
	err := s.due(check{name: "whole copies", sigma: noise.Sigma}, 1, func() error {
		highest := device.Draws{From: device.MaxDraws - 2, To: device.MaxDraws}
		return s.probeNoise(noise, []uint32{images[0].Index, math.MaxUint32}, highest, probedValues/4)
	})
	if err != nil || noise.Sigma == 0 {
		return err
	}
	values := gpuValues
	if s.device.isCPU() {
		values = cpuValues
	}
	count, draws := s.likeCall(len(images), draws, values/s.job.Image.Size())
	return s.due(check{name: "noise", sigma: noise.Sigma}, count*draws.Len(), func() error {
		indices := make([]uint32, count)
		for i := range indices {
			indices[i] = images[i%len(images)].Index + uint32(i/len(images)*len(images))
		}
		return s.probeNoise(noise, indices, draws, fewPixels)
	})
}

// probeNoise reads the noise where a network would: from a sampler of the job's
// image shape, whose one model normalises and then copies out so many pixels. Its
// images are made in units of σ, so that fp16 hides the noise at no σ.
func (s *sampler) probeNoise(noise device.Noise, indices []uint32, draws device.Draws, pixels int) error {
	shape, unit := s.job.Image, float32(1)
	if noise.Sigma > 0 {
		unit = max(noise.Sigma, 1e-30)
	}
	view := noiseView{noise: noise, draws: draws, rounding: singleRounding}
	if s.device.Engine().Precision == "fp16" {
		view.rounding = halfRounding
	}
	for c := range shape.C {
		view.scale, view.shift = append(view.scale, float32(2+c%3)/3/unit), append(view.shift, float32(1+c%5)/4)
	}
	for _, pixel := range spread(shape.Size(), pixels) {
		view.pixels = append(view.pixels, int32(pixel))
	}
	pool, random := make([]float32, shape.Size()+len(indices)), rand.New(rand.NewPCG(2, 2))
	for i := range pool {
		pool[i] = unit * random.Float32()
	}
	for i, index := range indices {
		view.images = append(view.images, device.Image{Index: index, Pixels: pool[i:][:shape.Size()]})
	}

	job, err := view.job(shape)
	if err != nil {
		return err
	}
	probe, err := s.device.Device.Sampler(job)
	if err != nil {
		return err
	}
	defer probe.Close()
	got, err := probe.Logits(noise, view.images, draws)
	if err != nil {
		return err
	}
	return s.device.refuse(view.compare(got, probedValues))
}

// job has the view's values as its logits.
func (v noiseView) job(shape plan.Shape) (*device.Job, error) {
	b, image := plan.NewBuilder(shape)
	normalized := b.Add(plan.Step{Op: plan.Affine, In: []plan.Value{image}, Weights: v.scale, Bias: v.shift}, shape)
	p, err := b.Finish(b.Add(plan.Step{Op: plan.Gather, In: []plan.Value{normalized}, Index: v.pixels}, plan.Shape{H: 1, W: 1, C: len(v.pixels)}))
	return &device.Job{
		Image: shape, Models: []device.Model{{Plan: p, Width: len(v.pixels)}}, Classes: 1, Leaves: 1,
		Heads: []device.Head{{Columns: []int{0}, Leaves: []int{0}, Activation: device.Sigmoid, Temperature: 1}},
	}, err
}
