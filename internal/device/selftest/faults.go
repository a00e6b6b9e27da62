package selftest

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"colep/internal/device"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

var nan, infinity = float32(math.NaN()), float32(math.Inf(1))

func expectOutputError(err error, want device.OutputError) error {
	if got, ok := errors.AsType[*device.OutputError](err); ok && *got == want {
		return nil
	}
	return errors.Join(fmt.Errorf("the error %q was not reported", want.Error()), err)
}

func checkOutputErrors(d device.Device) error {
	job, images, draws := mixedJob(), randomImages(3, 0), device.Draws{To: 5}
	for _, bad := range []struct {
		model, column int
		value         float32
	}{{0, 0, nan}, {0, 2, -infinity}, {1, 6, infinity}, {1, 9, nan}, {2, 11, 1.001}, {2, 11, -0.001}, {2, 11, nan}} {
		logits := make([]float32, len(images)*draws.Len()*job.Width())
		logits[(draws.Len()+3)*job.Width()+bad.column] = bad.value
		_, err := reduceOn(d, job, logits, images, draws)
		if err := expectOutputError(err, device.OutputError{Model: bad.model, Image: images[1].Index}); err != nil {
			return fmt.Errorf("%v in column %d: %w", bad.value, bad.column, err)
		}
	}
	return nil
}

// checkNaN follows one bad pixel through activations and pools, whose
// comparisons could drop it.
func checkNaN(d device.Device) error {
	for _, activation := range slices.Concat(plantest.Activations, plantest.ModernActivations) {
		n := plantest.NewNet(1, plan.Shape{H: 8, W: 8, C: 3})
		x := n.Pool(plan.MaxPool, n.Affine(n.Image, plan.None, activation), plan.Square(2, 2, 0))
		x = n.Conv(x, 16, plan.Square(1, 1, 0), plan.None, activation)
		x = n.GlobalAverage(n.Conv(x, 16, plan.Square(3, 1, 1), x, activation))
		job := plainJob(n.Plan(n.Dense(x, 3, plan.None, activation)))

		// Between them, the activations try each place in the pool's window.
		images, corner := randomImages(3, job.Image.Size()), int(activation.Kind)%4
		images[2].Pixels[(corner/2*8+corner%2)*3] = nan
		sampler, err := d.Sampler(job)
		if err != nil {
			return err
		}
		err = sampler.Sample(testNoise, images, device.Draws{To: 1}, job.NewStatistics(len(images)))
		if err := errors.Join(expectOutputError(err, device.OutputError{Image: images[2].Index}), sampler.Close()); err != nil {
			return fmt.Errorf("activation %v: %w", activation.Kind, err)
		}
	}
	return nil
}
