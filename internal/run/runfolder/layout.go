package runfolder

import (
	"fmt"
	"maps"
	"slices"

	"colep/internal/device"
	"colep/internal/network/readout"
	"colep/internal/run/attack"
	"colep/internal/run/method"
)

// maxKeptValues bounds a block's kept logits, which are held in memory.
const maxKeptValues = 1 << 27

// passesPerGradient is the rough cost of a forward and a backward pass.
const passesPerGradient = 3

// Attack says how a series' images are attacked.
type Attack struct {
	Objective attack.Objective
	Radius    float64
}

// Layout is what a run's folder must hold for the experiment's methods.
type Layout struct {
	*Manifest
	*method.Set
	Heads  readout.Heads
	Series []*Series // the clean one, then the attacks
}

// NewLayout resolves the manifest's methods and lists the statistics they read.
func NewLayout(manifest *Manifest) (*Layout, error) {
	exp := manifest.Experiment
	if err := manifest.checkOrigins(); err != nil {
		return nil, err
	}
	methods, err := method.Resolve(exp)
	if err != nil {
		return nil, err
	}
	heads, err := readout.Resolve(exp, manifest.Models)
	if err != nil {
		return nil, err
	}
	if most := maxKeptValues / BlockSize / heads.Columns; min(exp.Smoothing.KeepDraws, exp.Smoothing.Draws) > most {
		return nil, exp.At("smoothing.keep_draws").Errorf("at most %d draws of these models' %d outputs can be kept", most, heads.Columns)
	}
	layout := &Layout{Manifest: manifest, Set: methods, Heads: heads}
	layout.Series = append([]*Series{layout.cleanSeries()}, layout.attackSeries()...)
	return layout, nil
}

// Radii are the radii that results are given for.
func (l *Layout) Radii() []float64 {
	radii := slices.Clone(l.Experiment.Conformal.Radii)
	if l.Experiment.Attack != nil {
		radii = append(radii, l.Experiment.Attack.Radii...)
	}
	slices.Sort(radii)
	return slices.Compact(radii)
}

// Scores are the distinct scores that any series needs.
func (l *Layout) Scores() []Score {
	var scores []Score
	for _, spec := range l.Series[0].Specs {
		if spec.Kind == ScoreMoments && !slices.Contains(scores, spec.Score) {
			scores = append(scores, spec.Score)
		}
	}
	return scores
}

// AttackedSeries is the series of the images attacked for a method, or nil.
func (l *Layout) AttackedSeries(m method.Method, radius float64) *Series {
	for _, series := range l.Series[1:] {
		if *series.Attack == (Attack{attack.For(m, l.Experiment.Attack.Objective), radius}) {
			return series
		}
	}
	return nil
}

// cleanSeries also stores the plain score and the leaves whatever the methods,
// so that most other methods can be tried without new samples.
func (l *Layout) cleanSeries() *Series {
	series := &Series{Name: "clean", Purpose: CleanNoise, manifest: l.Manifest}
	for index := range l.Images.Labels {
		series.Images = append(series.Images, index)
	}
	draws := l.Experiment.Smoothing.Draws
	votes := Score{method.None, Vote}
	l.add(series, Spec{Name: PreviewName, Kind: Preview, Target: 1})
	l.add(series, Spec{Name: NoiselessName, Kind: NoiselessLogits, Target: 1, Passes: 1})
	l.add(series, Spec{Name: DrawsName, Kind: DrawLogits, Target: min(draws, max(1, l.Experiment.Smoothing.KeepDraws))})
	l.add(series, Spec{Name: LeavesName, Kind: LeafMoments, Target: draws})
	l.add(series, Spec{Name: VotesName, Kind: ScoreMoments, Target: draws, Score: votes})
	l.add(series, Spec{Name: SelectionName, Kind: ScoreMoments, Target: min(draws, SelectionDraws), Score: votes})
	l.add(series, l.TestSpec(method.Method{Reasoning: method.None, Certificate: method.RSCP, Score: method.LAC}))
	for _, m := range l.Methods {
		l.add(series, l.TestSpec(m))
		if m.Certificate == method.Crown {
			for _, radius := range l.Radii() {
				l.add(series, Spec{Name: IntervalsName(radius), Kind: LeafIntervals, Target: 1, Passes: 1, Radius: radius})
			}
		}
	}
	return series
}

// TestSpec is the statistic from which a method builds an image's set.
func (l *Layout) TestSpec(m method.Method) Spec {
	draws := l.Experiment.Smoothing.Draws
	switch m.Certificate {
	case method.None:
		return Spec{Name: NoiselessName, Kind: NoiselessLogits, Target: 1, Passes: 1}
	case method.Crown:
		return Spec{Name: IntervalsName(0), Kind: LeafIntervals, Target: 1, Passes: 1}
	case method.RCP1:
		return Spec{Name: DrawsName, Kind: DrawLogits, Target: 1}
	case method.Leaves:
		return Spec{Name: LeavesName, Kind: LeafMoments, Target: draws}
	}
	return Spec{Name: ScoreOf(m).Name(), Kind: ScoreMoments, Target: draws, Score: ScoreOf(m)}
}

// attackSeries attacks a random subset of the first split's test images, once
// per radius and distinct objective.
func (l *Layout) attackSeries() []*Series {
	settings := l.Experiment.Attack
	if settings == nil {
		return nil
	}
	images := l.Split(0).Test
	shuffle(images, l.Experiment.Seed, "attack")
	if settings.Limit > 0 {
		images = images[:min(len(images), settings.Limit)]
	}
	var all []*Series
	for _, radius := range slices.Compact(slices.Sorted(slices.Values(settings.Radii))) {
		byObjective := map[attack.Objective]*Series{}
		for _, m := range l.Methods {
			objective := attack.For(m, settings.Objective)
			series := byObjective[objective]
			if series == nil {
				series = &Series{
					Name: fmt.Sprintf("attack-%s-%g", objective, radius), Images: images, Purpose: AttackedNoise,
					Attack: &Attack{objective, radius}, manifest: l.Manifest,
				}
				passes := int64(passesPerGradient)
				if objective.Noisy() {
					passes *= int64(settings.Draws)
				}
				l.add(series, Spec{Name: PixelsName, Kind: AttackedPixels, Target: settings.Steps, Passes: passes})
				l.add(series, Spec{Name: NoiselessName, Kind: NoiselessLogits, Target: 1, Passes: 1})
				if objective.Noisy() {
					l.add(series, Spec{Name: LeavesName, Kind: LeafMoments, Target: l.Experiment.Smoothing.Draws})
				}
				byObjective[objective] = series
				all = append(all, series)
			}
			l.add(series, l.TestSpec(m))
		}
	}
	return all
}

func (l *Layout) add(series *Series, spec Spec) {
	if slices.ContainsFunc(series.Specs, func(other Spec) bool { return other.Name == spec.Name }) {
		return
	}
	spec.depends = l.Depends(spec)
	if series.Attack != nil {
		maps.Copy(spec.depends, l.attackDepends(*series.Attack))
	}
	series.Specs = append(series.Specs, spec)
}

// Depends is everything but the images that shapes a statistic of clean images.
func (l *Layout) Depends(spec Spec) map[string]string {
	exp := l.Experiment
	depends := map[string]string{}
	if spec.Kind == Preview {
		return depends
	}
	var models, normalisation []any
	for i, record := range l.Models {
		models = append(models, record.SHA256, record.Runner)
		normalisation = append(normalisation, exp.Models[i].Normalize)
	}
	depends["models"], depends["normalize"] = Digest(models...), Digest(normalisation...)
	if spec.Kind != LeafIntervals {
		depends["engine"] = l.Engine.String()
	}
	if spec.Kind >= DrawLogits {
		depends["sigma"], depends["seed"] = fmt.Sprint(exp.Smoothing.Sigma), fmt.Sprint(exp.Seed)
	}
	if spec.Kind == LeafIntervals || spec.Kind >= LeafMoments {
		l.addHeads(depends)
	}
	if spec.Kind == ScoreMoments {
		depends["grid"] = Digest(device.Edges())
		l.addKnowledge(depends, spec.Score.Reasoning)
		if spec.Score.Kind == method.RAPS {
			depends["raps"] = fmt.Sprint(exp.Conformal.RAPS.Penalty, " ", exp.Conformal.RAPS.FreeRanks)
		}
	}
	return depends
}

func (l *Layout) attackDepends(a Attack) map[string]string {
	exp := l.Experiment
	depends := map[string]string{"engine": l.Engine.String(), "attack.steps": fmt.Sprint(exp.Attack.Steps)}
	if a.Objective.Noisy() {
		depends["attack.draws"] = fmt.Sprint(exp.Attack.Draws)
		depends["sigma"], depends["seed"] = fmt.Sprint(exp.Smoothing.Sigma), fmt.Sprint(exp.Seed)
	}
	l.addHeads(depends)
	l.addKnowledge(depends, a.Objective.Reasoning)
	return depends
}

// addHeads hashes plain lists, so that a field added to device.Head leaves old
// run folders valid.
func (l *Layout) addHeads(depends map[string]string) {
	var columns, activations, temperatures []any
	for _, head := range l.Heads.List {
		columns = append(columns, head.Columns, head.Leaves)
		activations, temperatures = append(activations, head.Activation), append(temperatures, head.Temperature)
	}
	depends["outputs"] = Digest(l.Heads.Classes, columns)
	depends["activation"], depends["temperature"] = Digest(activations...), Digest(temperatures...)
}

func (l *Layout) addKnowledge(depends map[string]string, reasoning string) {
	if reasoning == method.None {
		return
	}
	knowledge := l.Knowledge
	parts := []any{knowledge.Classes, knowledge.Concepts, knowledge.ClosedWorld}
	for _, c := range knowledge.Circuits {
		parts = append(parts, c.Weight, c.Share, len(c.Rules))
		for _, rule := range c.Rules {
			parts = append(parts, rule.String(), rule.Weight)
		}
	}
	depends["knowledge"] = Digest(parts...)
}
