package smoothing

import (
	"math"

	"gonum.org/v1/gonum/mathext"
)

// Query takes Draws noisy copies of an input, and keeps a label if its score
// reaches a threshold on a quarter of them. The input may have been moved by
// Rho standard deviations.
type Query struct {
	Draws int
	Rho   float64
	// Tries is how often it may be repeated, each time with new noise and a new move. 0 means once.
	Tries int
}

// Quorum is how many of the draws must reach the threshold.
func (q Query) Quorum() int { return (q.Draws + 3) / 4 }

// Keep is the least probability that a label is kept in every try, if one draw of the
// clean image reaches the threshold with probability p. For one try it is
// P(Bin(Draws, Shift(p, −Rho)) ≥ Quorum), which a half-space classifier attains.
func (q Query) Keep(p float64) float64 {
	once := mathext.RegIncBeta(float64(q.Quorum()), float64(q.Draws-q.Quorum()+1), Shift(p, -q.Rho))
	return math.Pow(once, float64(max(1, q.Tries)))
}

// inverse is about the p at which Keep has this value. No bound rests on its accuracy.
func (q Query) inverse(keep float64) float64 {
	once := math.Pow(keep, 1/float64(max(1, q.Tries)))
	return Shift(mathext.InvRegIncBeta(float64(q.Quorum()), float64(q.Draws-q.Quorum()+1), once), q.Rho)
}
