package readout

import (
	"math"
	"slices"
)

const (
	// masked stands for a logit of −∞, which is a probability of 0. Devices take only finite
	// logits, since an infinity of their own making is an overflow.
	masked = -1e30
	// Rounding is how far outside [0, 1] a model's arithmetic may take a probability.
	Rounding = 1e-5
)

// Complement is a column for the first of two classes, put before a Column that
// has only the second's. It is Scale times that one, plus Shift.
type Complement struct {
	Column int     `json:"column"`
	Scale  float32 `json:"scale"`
	Shift  float32 `json:"shift"`
}

// Unmask makes logits of −∞ finite, in place.
func Unmask(logits []float32) {
	for i, z := range logits {
		if math.IsInf(float64(z), -1) {
			logits[i] = masked
		}
	}
}

// GivenWidth is the number of columns in a row of a recording.
func (r Record) GivenWidth() int {
	if r.Complement != nil {
		return r.Width() - 1
	}
	return r.Width()
}

// FromGiven turns rows of a recording, or of a query to it, into rows of Width.
func (r Record) FromGiven(given []float32) []float32 {
	given = slices.Clone(given)
	Unmask(given)
	if r.ProbabilityHeads != nil {
		for i, p := range given {
			if -Rounding <= p && p <= 1+Rounding {
				given[i] = min(max(p, 0), 1)
			}
		}
	}
	c := r.Complement
	if c == nil {
		return given
	}
	var rows []float32
	for row := range slices.Chunk(given, r.GivenWidth()) {
		rows = append(append(append(rows, row[:c.Column]...), c.Scale*row[c.Column]+c.Shift), row[c.Column:]...)
	}
	return rows
}
