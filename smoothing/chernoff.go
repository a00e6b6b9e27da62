package smoothing

import "math"

// MeanLower is a lower confidence limit for the expectation of values in
// [0, 1], given their mean over independent draws. It is the smallest g with
// draws·kl(mean‖g) ≤ ln(1/failure), and is too high with probability at most
// failure.
func MeanLower(mean float64, draws int, failure float64) float64 {
	return roundDown(sigmoid(lowestLogit(clamp(mean), budget(draws, failure))))
}

// MeanUpper is the upper limit that matches MeanLower.
func MeanUpper(mean float64, draws int, failure float64) float64 {
	return roundUp(sigmoid(-lowestLogit(1-clamp(mean), budget(draws, failure))))
}

// LowestMean is the least that a mean over the draws can be when the
// expectation is at least g, except with probability failure: the smallest t
// with draws·kl(t‖g) ≤ ln(1/failure).
func LowestMean(g float64, draws int, failure float64) float64 {
	g = clamp(g)
	allowed := budget(draws, failure)
	if g == 1 || math.IsNaN(g) {
		return g
	}
	if divergence(0, g) <= allowed {
		return 0
	}
	// The divergence is convex in t, so Newton's steps from outside stay outside.
	t := max(g-math.Sqrt(allowed/2), g*1e-18)
	for range maxNewtonSteps {
		step := (divergence(t, g) - allowed) / (logit(g) - logit(t))
		if !(step > 1e-15*t) {
			break
		}
		t += step
	}
	return clamp(t - roundingMargin)
}

// HighestMean is the upper end that matches LowestMean.
func HighestMean(g float64, draws int, failure float64) float64 {
	return 1 - LowestMean(1-g, draws, failure)
}

const maxNewtonSteps = 60

// budget is the divergence that a limit allows, raised by more than the
// rounding error of computing a divergence.
func budget(draws int, failure float64) float64 { return -math.Log(failure)/float64(draws) + 2e-14 }

// lowestLogit solves kl(mean‖g) = allowed for the logit of g < mean. The
// divergence is convex in that logit, so Newton's steps from outside stay
// outside, and stopping early is safe.
func lowestLogit(mean, allowed float64) float64 {
	if mean == 0 {
		return math.Inf(-1)
	}
	entropy := -timesLog(mean, mean) - timesLog(1-mean, 1-mean)
	theta := -(allowed + entropy) / mean
	// kl(mean‖g) is at least (mean − g)² over each of 1/2, 2·mean and 2·(1 − g).
	gap := min(math.Sqrt(allowed/2), math.Sqrt(2*mean*allowed), allowed+math.Sqrt(allowed*(allowed+2*(1-mean))))
	if mean > gap {
		theta = max(theta, logit(mean-gap))
	}
	for range maxNewtonSteps {
		odds := math.Exp(theta)
		excess := math.Log1p(odds) - mean*theta - entropy - allowed
		step := excess / (mean - odds/(1+odds))
		if !(step > 0) || odds == 0 {
			break
		}
		// The error left is about the square of the step.
		if theta += step; step < 1e-7 {
			break
		}
	}
	return theta
}

// divergence is the Kullback–Leibler divergence of two Bernoulli laws.
func divergence(p, q float64) float64 {
	return timesLog(p, p/q) + timesLog(1-p, (1-p)/(1-q))
}

func timesLog(factor, x float64) float64 {
	if factor == 0 {
		return 0
	}
	return factor * math.Log(x)
}

func logit(p float64) float64   { return math.Log(p / (1 - p)) }
func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
