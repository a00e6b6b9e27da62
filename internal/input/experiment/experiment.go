// Package experiment reads the experiment file: what to certify, with which
// models and rules, and how.
//
// An Experiment has its defaults filled in, absolute paths, and its knowledge
// inline. Its JSON is itself an experiment file, which needs no other file to
// be read back. Every error about what a user wrote is an *badinput.Error.
package experiment

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"colep/internal/input/badinput"
)

// Experiment is a checked experiment file. Treat it as read-only; With gives a
// changed copy. Parts that a command does not need may be missing: see Require.
type Experiment struct {
	Name      string     `json:"name"`
	Classes   []string   `json:"classes"`
	Data      *Data      `json:"data,omitempty"`
	Split     Split      `json:"split"`
	Front     *Front     `json:"front,omitempty"`
	Models    []Model    `json:"models,omitempty"`
	Knowledge *Knowledge `json:"knowledge,omitempty"`
	Smoothing Smoothing  `json:"smoothing"`
	Conformal Conformal  `json:"conformal"`
	Attack    *Attack    `json:"attack,omitempty"`
	Seed      uint64     `json:"seed"`
	Precision string     `json:"precision,omitempty" oneof:"bf16 fp16 fp32"`
	Kernels   string     `json:"kernels,omitempty" oneof:"general resident"`
	TunedOn   string     `json:"tuned_on,omitempty"` // image fingerprints in base64
	Slurm     Slurm      `json:"slurm,omitzero"`
	Training  *Training  `json:"training,omitempty"`

	// Members are the runs of the file's sweep, if it has one. They are not stored.
	Members []Member `json:"-"`
	// Directory holds the experiment file. It is blank for a stored experiment.
	Directory string `json:"-"`

	positions map[string]badinput.Position // by key path
	leaves    []string
	rules     [][]parsedRule // by circuit
}

// Split divides the images into tuning, calibration and test images.
type Split struct {
	Calibration Calibration `json:"calibration,omitzero"`
	Tuning      int         `json:"tuning" range:"[0,16777216]"`
	Repeats     int         `json:"repeats" range:"[1,10000]"`
	Shuffle     bool        `json:"shuffle"`
	// Groups says where to find each image's group, such as the object that it is
	// a frame of: a name that the data knows, or the absolute path of a file.
	Groups string `json:"groups,omitempty" path:"or-name"`
}

// Calibration is a count of the experiment's images, all of them, or images of its own.
type Calibration struct {
	Count int
	All   bool
	Data  *Data
}

const allImages = "all"

// MarshalJSON writes the form that the experiment file has.
func (c Calibration) MarshalJSON() ([]byte, error) {
	if c.Data != nil {
		return json.Marshal(c.Data)
	}
	if c.All {
		return json.Marshal(allImages)
	}
	return json.Marshal(c.Count)
}

// Model is an ONNX file, or the recorded outputs of a network run elsewhere.
type Model struct {
	File      string         `json:"file,omitempty" path:"true"`
	Recorded  string         `json:"recorded,omitempty" path:"true"`
	Normalize *Normalize     `json:"normalize,omitempty"`
	Heads     []Head         `json:"heads" inline:"outputs activation temperature output columns"`
	Train     map[string]any `json:"train,omitempty"` // for scripts/train.py

	At badinput.Position `json:"-"`
}

// Front is a denoiser or backbone that runs once on each noisy copy, and feeds every model.
type Front struct {
	File      string     `json:"file" path:"true"`
	Normalize *Normalize `json:"normalize,omitempty"`

	At badinput.Position `json:"-"`
}

// Normalize is applied after the noise. Mean and Std are equally long: one
// value per channel, or one for all.
type Normalize struct {
	Mean []float64 `json:"mean" range:"[-1e6,1e6]"`
	Std  []float64 `json:"std" range:"[1e-6,1e6]"`
}

// Ignored is the name of a column that is no leaf.
const Ignored = "_"

// Head turns some columns of one output of a model into leaves.
type Head struct {
	Output  string   `json:"output,omitempty"`  // the ONNX output's name; blank for the first
	Columns Columns  `json:"columns,omitempty"` // of that output, from 0; nil for all
	Outputs []string `json:"outputs"`           // a leaf or Ignored per column
	// GivenActivation is blank where the file leaves Activation to its default.
	GivenActivation string  `json:"activation,omitempty" oneof:"softmax sigmoid none"`
	Activation      string  `json:"-"`
	Temperature     float64 `json:"temperature" range:"[1e-6,1e6]"`

	At badinput.Position `json:"-"`
}

// GivesAny reports whether any of some leaves is among the head's outputs.
func (h Head) GivesAny(leaves []string) bool {
	return slices.ContainsFunc(h.Outputs, func(leaf string) bool { return slices.Contains(leaves, leaf) })
}

// Columns are indices, which the file may give as ranges such as 0-11.
type Columns []int

// Smoothing is the noise.
type Smoothing struct {
	Sigma     float64 `json:"sigma,omitempty" range:"[1e-9,1e9]"`
	Draws     int     `json:"draws,omitempty" range:"[1,8388608]"` // 0 until the methods have chosen
	KeepDraws int     `json:"keep_draws" range:"[0,8388608]"`
	// AutoSigma stands for sigma: auto. Only the chosen σ is ever stored.
	AutoSigma bool `json:"-"`
}

// LargestRadius is that of the sets and the attack, or 0.
func (e *Experiment) LargestRadius() float64 {
	return slices.Max(slices.Concat([]float64{0}, e.Conformal.Radii, cmp.Or(e.Attack, &Attack{}).Radii))
}

// WithSigma is a copy with another noise.
func (e *Experiment) WithSigma(sigma float64) *Experiment {
	changed := *e
	changed.Smoothing.Sigma, changed.Smoothing.AutoSigma = sigma, false
	return &changed
}

// Conformal says which sets to build.
type Conformal struct {
	Alpha      []float64          `json:"alpha" range:"(0,1)"` // a result row each
	ClassAlpha map[string]float64 `json:"class_alpha,omitempty" range:"(0,1)"`
	Eta        float64            `json:"eta" range:"(0,1)"`
	Gamma      float64            `json:"gamma" range:"(0,1)"`
	Radii      []float64          `json:"radii,omitempty" range:"[0,1e9]"`
	Methods    []Method           `json:"methods,omitempty"`
	RAPS       RAPS               `json:"raps"`
	Poisoned   int                `json:"poisoned,omitempty" range:"[0,16777216]"` // calibration images
	Tries      int                `json:"tries,omitempty" range:"[1,1000000]"`     // queries about one input
}

// Method is as the file gives it, with blanks for what it leaves out. A bare
// word is a Name. All but Name are in lower case.
type Method struct {
	Name        string `json:"name,omitempty" short:"true"`
	Reasoning   string `json:"reasoning,omitempty" oneof:""`
	Certificate string `json:"certificate,omitempty" oneof:""`
	Calibration string `json:"calibration,omitempty" oneof:""`
	Score       string `json:"score,omitempty" oneof:""`
	Bounds      string `json:"bounds,omitempty" oneof:""`
	QueryDraws  int    `json:"query_draws,omitempty" range:"[1,256]"`

	At badinput.Position `json:"-"`
}

// These names stand for several methods: those of a file that lists none, and those to compare with the literature.
const (
	DefaultMethods  = "default"
	ComparedMethods = "comparison"
)

// Is reports whether the method is just this name.
func (m Method) Is(name string) bool {
	return m == Method{Name: m.Name, At: m.At} && strings.EqualFold(m.Name, name)
}

// RAPS is the penalty on each rank past the free ones.
type RAPS struct {
	Penalty   float64 `json:"penalty" range:"[0,1000]"`
	FreeRanks int     `json:"free_ranks" range:"[0,10000]"`
}

// Attack is ℓ2 PGD on the test images.
type Attack struct {
	Steps     int       `json:"steps" range:"[1,100000]"`
	Draws     int       `json:"draws" range:"[1,65536]"`
	Limit     int       `json:"limit,omitempty" range:"[0,16777216]"` // 0 attacks all
	Radii     []float64 `json:"radii,omitempty" range:"(0,1e9]"`
	Objective string    `json:"objective" oneof:"score paper"`
	// Images is an .npz file of attacked images made elsewhere, which stand in for PGD.
	Images string `json:"images,omitempty" path:"true"`
}

// Slurm holds the settings of a submission.
type Slurm struct {
	Partition string   `json:"partition,omitempty"`
	Account   string   `json:"account,omitempty"`
	GPUs      string   `json:"gpus,omitempty"` // such as 1 or a100:1
	Time      string   `json:"time,omitempty"`
	Throttle  int      `json:"throttle,omitempty" range:"[0,1000000]"`
	Setup     []string `json:"setup,omitempty"`
	Flags     []string `json:"flags,omitempty"`
	// CertifyFlags follow Flags for the certify job, which needs no GPU.
	CertifyFlags []string `json:"certify_flags,omitempty"`
}

// Training is for scripts/train.py, which checks the Options.
type Training struct {
	Data *Data `json:"data,omitempty"`
	// Others are images of classes that are not certified, which Keep lists.
	Others  *Data          `json:"others,omitempty"`
	Options map[string]any `json:"-"`
}

// MarshalJSON writes the options beside the data, as the experiment file has them.
func (t Training) MarshalJSON() ([]byte, error) {
	keys := map[string]any{}
	maps.Copy(keys, t.Options)
	if t.Data != nil {
		keys["data"] = t.Data
	}
	if t.Others != nil {
		keys["others"] = t.Others
	}
	return json.Marshal(keys)
}

func (e *Experiment) setDefaults() {
	e.Split = Split{Repeats: 1, Shuffle: true}
	e.Conformal = Conformal{Alpha: []float64{0.1}, Eta: 0.01, Gamma: 0.05, RAPS: RAPS{Penalty: 0.01, FreeRanks: 1}}
}

func (h *Head) setDefaults() { h.Temperature = 1 }

func (n *Normalize) setDefaults() { n.Mean, n.Std = []float64{0}, []float64{1} }

func (a *Attack) setDefaults() { a.Steps, a.Draws, a.Objective = 20, 16, "score" }
