package tune

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/sirupsen/logrus"

	"colep/internal/certificate"
	"colep/internal/hardware"
	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
)

// ChooseSigma gives an experiment with smoothing.sigma: auto the noise at which its default
// method has the smallest sets on the tuning images, at the largest radius. It takes
// no more forward passes than the run will, and records those images in tuned_on.
// With a recorder, the experiment's recordings are stand-ins.
func ChooseSigma(ctx context.Context, exp *experiment.Experiment, choice hardware.Choice, recorder Recorder) (*experiment.Experiment, error) {
	const fewestCandidates, mostCandidates, mostDraws = 7, 12, 256
	at, radius := exp.At("smoothing.sigma"), exp.LargestRadius()
	if radius == 0 {
		return nil, at.Errorf("σ is chosen for the largest radius: give conformal.radii")
	}
	var images *tuningImages
	var err error
	switch {
	case !slices.ContainsFunc(exp.Models, func(m experiment.Model) bool { return m.Recorded != "" }):
		images, err = openImages(ctx, exp.WithSigma(radius), choice)
	case recorder != nil:
		images, err = openStandIns(ctx, exp.WithSigma(radius), choice, recorder)
	default:
		err = at.Errorf("a recording has its noise already: give the σ that it was made with")
	}
	if err != nil {
		return nil, err
	}
	defer images.close()
	run := images.run
	noisy := slices.DeleteFunc(slices.Clone(run.Methods), func(m certificate.Method) bool { return !m.Noisy() || m.Guarantee() == certificate.CleanOnly })
	if len(noisy) == 0 {
		return nil, at.Errorf("no method of the experiment uses noise against an attack, so nothing can choose σ")
	}
	m, affordable := slices.MaxFunc(noisy, certificate.Preferring(exp)), run.Draws()*len(run.Images.Labels)/len(images.indices)
	draws := max(1, min(run.Draws(), mostDraws, affordable/fewestCandidates, images.mostDraws()))

	var hopeless error
	sigma, size, err := search(radius, float64(len(exp.Classes)), min(mostCandidates, affordable/draws), func(sigma float64) (float64, error) {
		setup, err := certificate.NewSetup(exp.WithSigma(sigma), run.Circuits, run.Models, run.Coarse())
		if err != nil {
			return 0, err
		}
		problem := images.problem(setup, m, radius, draws)
		judge, err := newJudge(problem)
		if errors.Is(err, badinput.Err) { // no model could do with so little noise
			hopeless = err
			return math.Inf(1), nil
		} else if err != nil {
			return 0, err
		}
		if images.recorder != nil {
			if err := images.rerecord(sigma, &judge.problem); err != nil {
				return 0, err
			}
		}
		if err := images.sample(ctx, setup, &judge.problem); err != nil {
			return 0, err
		}
		settings := newSettings(judge.problem)
		size, err := judge.sizeAt(settings.at(settings.weakened(math.Inf(1))), problem.images())
		logrus.Infof("σ = %g: %s keeps %.3f labels on the tuning images", sigma, m.Name, size)
		return size, err
	})
	switch {
	case err != nil:
		return nil, err
	case math.IsInf(size, 1):
		return nil, hopeless
	case size > float64(len(exp.Classes))-1e-6:
		logrus.Warnf("at radius %g every σ that was tried keeps all labels; fine-tune the model under noise, as colep.adapt does, or take a smaller radius", radius)
	}
	logrus.Infof("chose σ = %g for radius %g, on %d tuning images", sigma, radius, len(images.indices))
	chosen := exp.WithSigma(sigma)
	chosen.TunedOn, err = images.record()
	return chosen, err
}

// search walks downhill from σ = radius, in steps of a constant ratio that shrinks around the
// best so far, or grows while every set is full. A σ of infinite size costs nothing to try.
func search(radius, full float64, candidates int, sizeAt func(sigma float64) (float64, error)) (sigma, size float64, _ error) {
	// A place counts factors of 1.06 from the radius, so the first step is one of 1.6.
	const ratio, firstStep, furthest = 1.06, 8, 64
	sigmaAt := func(place int) float64 { return significant(radius*math.Pow(ratio, float64(place)), 3) }
	sizes, best := map[int]float64{}, 0
	for step := firstStep; candidates > 0 && step > 0 && step <= furthest; {
		next := slices.DeleteFunc([]int{best, best - step, best + step}, func(place int) bool {
			_, tried := sizes[place]
			return tried || max(place, -place) > furthest
		})
		switch {
		case len(next) == 0 && sizes[best] >= full:
			step *= 2
		case len(next) == 0:
			step /= 2
		default:
			found, err := sizeAt(sigmaAt(next[0]))
			if err != nil {
				return 0, 0, err
			}
			if sizes[next[0]] = found; found < sizes[best] {
				best = next[0]
			}
			if !math.IsInf(found, 1) {
				candidates--
			}
		}
	}
	return sigmaAt(best), sizes[best], nil
}
