package diagnosis

import (
	"fmt"
	"math"
	"slices"

	"colep/circuit"
	"colep/conformal"
	"colep/internal/certificate"
	"colep/internal/results"
	"colep/internal/run/evaluate"
)

// theorems evaluates Theorems 4 and 5 on the smoothed leaves, once for each
// attacked radius or, with no attack on the mixture, for benign images alone.
func (r *run) theorems(mixture *circuit.Reasoner) ([]results.Theorems, error) {
	corrected, err := r.inParts(mixture.Marginals, r.Observed[0].Smoothed)
	if err != nil {
		return nil, err
	}
	leaves := r.clean(r.Observed[0].Smoothed)
	benign := effects(leaves, r.clean(corrected))
	alpha := results.MainAlpha(r.Results.Results)
	shares := make([]float64, r.classes)
	for _, label := range leaves.labels {
		shares[label]++
	}
	for class := range shares {
		shares[class] /= float64(len(leaves.labels))
	}
	calibrationImages := len(r.Split.Calibration)

	var all []results.Theorems
	for _, radius := range r.Run.Radii() {
		observed := r.attackOnKnowledge(radius)
		if observed == nil {
			continue
		}
		after, err := r.inParts(mixture.Marginals, observed.Smoothed)
		if err != nil {
			return nil, err
		}
		main, reasoned := r.attacked(observed.ImageSet, observed.Smoothed), r.attacked(observed.ImageSet, after)
		found := evaluateTheorems(shares, benign, effects(main, reasoned), calibrationImages, len(main.rows))
		found.Radius, found.Coverage = &radius, &results.OrdinaryCoverage{Alpha: alpha}
		if found.Coverage.Main, err = ordinaryCoverage(r.pick(r.Observed[0].Smoothed, r.Split.Calibration), main, alpha); err != nil {
			return nil, err
		}
		if found.Coverage.Reasoned, err = ordinaryCoverage(r.pick(corrected, r.Split.Calibration), reasoned, alpha); err != nil {
			return nil, err
		}
		all = append(all, found)
	}
	if all == nil {
		all = append(all, evaluateTheorems(shares, benign, make([]*results.Effect, r.classes), calibrationImages, 0))
	}
	return all, nil
}

// ordinaryCoverage is that of plain split conformal prediction on these probabilities.
func ordinaryCoverage(calibration, test images, alpha float64) (float64, error) {
	var values []float64
	for i, label := range calibration.labels {
		values = append(values, calibration.rows[i][label])
	}
	threshold, err := conformal.Threshold(values, conformal.Level{Alpha: alpha})
	covered := 0
	for i, label := range test.labels {
		covered += count(test.rows[i][label] >= threshold)
	}
	return float64(covered) / float64(len(test.labels)), err
}

// attackOnKnowledge is the attack aimed at colep, or else another that went
// through the rules. One on the main model alone would flatter the knowledge.
func (r *run) attackOnKnowledge(radius float64) *evaluate.Observed {
	var found *evaluate.Observed
	for _, observed := range r.Observed[1:] {
		if observed.ImageSet == r.Run.AttackedImages(certificate.Colep(r.Run.Methods), radius) {
			return observed
		}
		if aim := observed.Attack; aim.Radius == radius && aim.Objective.Noisy() && aim.Objective.Reasoning != string(circuit.None) {
			found = observed
		}
	}
	return found
}

// effects compares each class's probability before and after reasoning. A class
// that has no images, or all of them, gets nil.
func effects(before, after images) []*results.Effect {
	sums, own := make([]results.Effect, len(after.rows[0])), make([]int, len(after.rows[0]))
	for i, label := range before.labels {
		own[label]++
		for class, corrected := range after.rows[i] {
			p := before.rows[i][class]
			sums[class].Accuracy += float64(count(p > 0.5 == (class == label)))
			sums[class].ReasonedAccuracy += float64(count(corrected > 0.5 == (class == label)))
			if class == label {
				sums[class].Rise += corrected - p
			} else {
				sums[class].Fall += p - corrected
			}
		}
	}
	means, total := make([]*results.Effect, len(sums)), len(before.labels)
	for class, sum := range sums {
		if own[class] > 0 && own[class] < total {
			means[class] = &results.Effect{
				Accuracy: sum.Accuracy / float64(total), ReasonedAccuracy: sum.ReasonedAccuracy / float64(total),
				Rise: withoutRounding(sum.Rise / float64(own[class])), Fall: withoutRounding(sum.Fall / float64(total-own[class])),
			}
		}
	}
	return means
}

// withoutRounding keeps the circuit's rounding error from passing for ε > 0.
func withoutRounding(change float64) float64 {
	if math.Abs(change) < 1e-12 {
		return 0
	}
	return change
}

func evaluateTheorems(shares []float64, benign, attacked []*results.Effect, benignImages, attackedImages int) results.Theorems {
	found := results.Theorems{BenignImages: benignImages, AttackedImages: attackedImages}
	for class, share := range shares {
		effects := []*results.Effect{benign[class]}
		if attackedImages > 0 {
			effects = append(effects, attacked[class])
		}
		found.Classes = append(found.Classes, results.ClassTheorems{
			Share: share, Benign: benign[class], Attacked: attacked[class], Theorem5: theorem5(share, effects, float64(benignImages)),
		})
	}
	found.Theorem4 = theorem4(found.Classes, float64(benignImages), float64(attackedImages))
	return found
}

// theorem4 bounds the probability that COLEP covers better than the main model:
//
//	1 − max_j [exp(−2 n_a (0.5 − A_a)² ε_{1,a}²) + n_b exp(−2 n_b ((A_b − 0.5) Σ_c p_c ε_{c,b})²)]
func theorem4(classes []results.ClassTheorems, benignImages, attackedImages float64) results.Bound {
	if attackedImages == 0 {
		return results.Bound{Problems: []string{"it needs an attack on a method that reasons"}}
	}
	var unseen, unbroken, weak, unhelped int
	worst := 0.0
	for _, class := range classes {
		a, b := class.Attacked, class.Benign
		if a == nil || b == nil {
			unseen++
			continue
		}
		underAttack := (0.5 - a.Accuracy) * a.Rise
		whenBenign := (b.Accuracy - 0.5) * (class.Share*b.Rise + (1-class.Share)*b.Fall)
		worst = max(worst, hoeffding(attackedImages, underAttack)+benignImages*hoeffding(benignImages, whenBenign))
		unbroken += count(!(a.Accuracy < 0.5))
		weak += count(!(b.Accuracy > 0.5))
		unhelped += count(!(a.Rise > 0 && b.Rise > 0 && b.Fall > 0))
	}
	var problems []string
	note := func(classCount int, text string) {
		if classCount > 0 {
			problems = append(problems, fmt.Sprintf("%s for %d of %d classes", text, classCount, len(classes)))
		}
	}
	note(unseen, "there are too few images")
	note(unbroken, "the attacked yes/no accuracy is not below 0.5")
	note(weak, "the benign yes/no accuracy is not above 0.5")
	note(unhelped, "ε is not above 0")
	if unseen > 0 {
		return results.Bound{Problems: problems}
	}
	return bound(1-worst, problems)
}

// theorem5 bounds the probability that COLEP is at least as accurate for a
// class as the main model, on equally likely kinds of image D:
//
//	1 − Σ_D P(D) Σ_c p_c exp(−2 n ε_{c,D}²)
func theorem5(share float64, effects []*results.Effect, images float64) results.Bound {
	if slices.Contains(effects, nil) {
		return results.Bound{Problems: []string{"there are too few images"}}
	}
	failure := 0.0
	for _, e := range effects {
		failure += (share*hoeffding(images, e.Rise) + (1-share)*hoeffding(images, e.Fall)) / float64(len(effects))
	}
	var problems []string
	if slices.ContainsFunc(effects, func(e *results.Effect) bool { return !(e.Rise > 0 && e.Fall > 0) }) {
		problems = append(problems, "ε is not above 0")
	}
	return bound(1-failure, problems)
}

func hoeffding(images, gap float64) float64 { return math.Exp(-2 * images * gap * gap) }

func bound(formula float64, problems []string) results.Bound {
	if !(formula > 0) {
		problems = append(problems, "the figure is not above 0")
	}
	if len(problems) > 0 {
		return results.Bound{Formula: &formula, Problems: problems}
	}
	return results.Bound{Probability: &formula, Formula: &formula, Problems: []string{}}
}

func count(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
