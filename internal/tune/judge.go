package tune

import (
	"math"

	"colep/circuit"
	"colep/internal/certificate"
	"colep/internal/input/badinput"
)

// judge applies the method to tuning images, as a run applies it to the others.
type judge struct {
	problem   Problem
	certifier *certificate.Certifier
	// An image stands for one trial or more, which are numbered in turn.
	trials int
	images certificate.Images
}

// scored holds what the method made of the trials, perhaps each under other settings.
type scored struct {
	clean   *certificate.Clean
	chances []certificate.Chances // by image
}

func newJudge(problem Problem) (_ *judge, err error) {
	j := &judge{problem: problem, images: certificate.Images{Classes: len(problem.Knowledge.Classes)}}
	if j.certifier, err = j.withRules(problem.Knowledge); err != nil {
		return nil, err
	}
	j.images.Labels = problem.Labels
	if cause := j.certifier.Hopeless(j.images.Part(problem.images()), problem.Alpha); cause != "" {
		return nil, badinput.Errorf("no setting can be judged on the tuning images, so raise split.tuning: with them to calibrate, %s", cause)
	}
	j.trials, j.images.Labels = j.certifier.Trials(problem.Draws), nil
	for trial := range len(problem.Labels) * j.trials {
		j.images.Labels = append(j.images.Labels, problem.Labels[trial/j.trials])
	}
	return j, nil
}

func (j *judge) withRules(knowledge circuit.Knowledge) (*certificate.Certifier, error) {
	m, settings := j.problem.Method, j.problem.Settings
	m.Calibration = certificate.Marginal // the tuning images are too few to give each class a threshold
	settings.Circuits, settings.Conformal.Poisoned = &certificate.Circuits{Knowledge: knowledge}, 0
	return certificate.New(m, settings)
}

func (j *judge) newScored() scored {
	return scored{certificate.NewClean(len(j.images.Labels), certificate.ForThresholds), make([]certificate.Chances, len(j.problem.Labels))}
}

func (j *judge) trialsOf(images ...int) (trials []int) {
	for _, image := range images {
		for trial := range j.trials {
			trials = append(trials, image*j.trials+trial)
		}
	}
	return trials
}

// score applies the method to some images, with the settings of a point.
func (j *judge) score(into scored, p *point, images []int) error {
	certifier, err := j.withRules(p.knowledge)
	if err != nil {
		return err
	}
	for _, image := range images {
		// The golden ratio spreads the images' uniform numbers evenly.
		_, uniform := math.Modf(float64(image+1) * math.Phi)
		source, err := certifier.Extrapolate(j.problem.headsAt(p).Forward(j.problem.logitsOf(image)), j.problem.Draws, float32(uniform))
		if err != nil {
			return err
		}
		if err := certifier.Read(into.clean, source, j.trialsOf(image), j.images.Labels[image*j.trials:][:j.trials]); err != nil {
			return err
		}
		if into.chances[image], err = certifier.Chances(source); err != nil {
			return err
		}
	}
	return nil
}

// size is the mean set size, calibrating and testing on the same images, which may repeat.
func (j *judge) size(s scored, images []int) float64 {
	thresholds, err := j.certifier.Calibrate(s.clean, j.images.Part(j.trialsOf(images...)), j.problem.Alpha)
	if err != nil {
		return math.NaN()
	}
	kept := 0.0
	for _, image := range images {
		for label := range j.trials * j.images.Classes {
			kept += s.chances[image](label, thresholds[0])
		}
	}
	return kept / float64(len(images)*j.trials)
}

// sizeAt scores some images at a point, and gives their size.
func (j *judge) sizeAt(p *point, images []int) (float64, error) {
	s := j.newScored()
	if err := j.score(s, p, images); err != nil {
		return 0, err
	}
	return j.size(s, images), nil
}
