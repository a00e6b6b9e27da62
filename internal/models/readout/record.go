// Package readout describes models by their outputs alone, and turns those into
// leaves. It loads and runs no network, so stored runs are read without one.
package readout

import (
	"slices"
	"strings"
)

// The runners that need no version.
const (
	Native   = "native"
	Recorded = "recorded"
)

// Record is what a run folder keeps of a model.
type Record struct {
	SHA256  string   `json:"sha256"`
	Runner  string   `json:"runner"` // when the run began: Native, Recorded, or ONNX Runtime with its version
	Outputs []Output `json:"outputs"`
	Origin  *Origin  `json:"origin,omitempty"` // of a recording that colep made
	// Attacks has the SHA-256 of each attack that lies beside a recording, by name, in a run with an attack.
	Attacks map[string]string `json:"attacks,omitempty"`
	// ProbabilityHeads are the heads whose columns were found to be probabilities when the run began.
	ProbabilityHeads []int `json:"probability_heads,omitempty"`
	// Complement is the column that a recording lacks. A network's own steps add it.
	Complement *Complement `json:"complement,omitempty"`
}

// RunBy is the Runner as messages name it.
func (r Record) RunBy() string {
	if r.Runner == Native {
		return "colep's own kernels"
	}
	return r.Runner
}

// Output is one of a model's output vectors.
type Output struct {
	Name   string `json:"name"`
	Width  int    `json:"width"`
	EndsIn string `json:"ends_in,omitempty"` // the softmax or sigmoid that was taken off it, or Probabilities
}

// Probabilities is the ending of an output that keeps its own softmax or sigmoid.
const Probabilities = "probabilities"

// Find is the index of the output with a name, 0 for a blank one, or −1.
func (r Record) Find(name string) int {
	return slices.IndexFunc(r.Outputs, func(output Output) bool { return name == "" || output.Name == name })
}

// Offset is the first column of an output.
func (r Record) Offset(output int) (columns int) {
	for _, earlier := range r.Outputs[:output] {
		columns += earlier.Width
	}
	return columns
}

// Width is the number of logits that the model gives.
func (r Record) Width() int { return r.Offset(len(r.Outputs)) }

// Origin is the file that colep writes beside a recording of its own.
type Origin struct {
	SHA256 string  `json:"sha256"` // of the recording
	Images string  `json:"images"`
	Sigma  float64 `json:"sigma"`
	Seed   uint64  `json:"seed"`
}

// OriginPath is where a recording's Origin is kept.
func OriginPath(recording string) string { return recording + ".origin.json" }

// The arrays of an attack's file, besides its index.
const (
	// AttackedOutputs holds what a recording does of clean images.
	AttackedOutputs = "outputs"
	// AttackSettings is text that says how the attack was made. A user's own file may lack it.
	AttackSettings = "settings"
)

// AttackPath is where a recording's outputs under an attack are kept. The names of attacks begin with "attack-".
func AttackPath(recording, attack string) string {
	return strings.TrimSuffix(recording, ".npy") + "." + attack + ".npz"
}

// AttackOf undoes AttackPath.
func AttackOf(recording, path string) (attack string, found bool) {
	attack = strings.TrimSuffix(strings.TrimPrefix(path, strings.TrimSuffix(recording, ".npy")+"."), ".npz")
	return attack, strings.HasPrefix(attack, "attack-") && path == AttackPath(recording, attack)
}

// Replayable reports whether attacks can be read from recordings, no network being needed.
func Replayable(models []Record) bool {
	return !slices.ContainsFunc(models, func(r Record) bool { return len(r.Attacks) == 0 })
}
