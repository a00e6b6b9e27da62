// Package device is the contract between the pipeline and the code that runs
// networks, on the CPU or on a GPU.
//
// Within one Engine, what a draw yields depends on the job, the noise, the
// image and the draw's number alone: never on the batch that it ran in, the
// number of threads, or the other draws of the call.
package device

import (
	"fmt"
	"strings"

	"colep/internal/network/plan"
)

// Engine names the arithmetic that a device performs. A certificate holds for
// the function that was evaluated, so statistics of two engines never mix.
type Engine struct {
	Kind         string `json:"kind"`         // "cpu" or "cuda"
	Instructions string `json:"instructions"` // the family of kernels, such as "avx2"
	Precision    string `json:"precision"`    // "fp32", "fp16" or "bf16"
	Revision     int    `json:"revision"`     // see Revision
}

func (e Engine) String() string {
	return fmt.Sprintf("%s/%s/%s/r%d", e.Kind, e.Instructions, e.Precision, e.Revision)
}

// Revision is that of today's engines at a precision. In fp16 and bf16 it is raised whenever
// lowering or a kernel changes a result. In fp32 such a change is only one of rounding.
func Revision(precision string) int {
	if precision == "fp16" || precision == "bf16" {
		return 2
	}
	return 1
}

// AfterRevision ends a message about two engines, as String names them. If only their
// revisions differ, it says what the run can still do.
func AfterRevision(was, now string) string {
	if strings.TrimRight(was, "0123456789") != strings.TrimRight(now, "0123456789") || was == now {
		return ""
	}
	return "; this release's kernels compute another function, so the run can still be certified from what it has stored, " +
		"but more draws and certified answers need new samples, or the release that made it"
}

// Options are the settings of a device. Zero values choose the defaults.
type Options struct {
	Threads   int    // CPU threads
	Batch     int    // the most draws in flight at once
	Precision string // "fp32", a GPU's "fp16" or the CPU's "bf16"
	Kernels   string // a GPU's family of kernels: "general" or "resident"
}

// DefaultKernels is the family that a GPU takes at a precision, for a new run.
// The resident family runs whatever it does not match as the general one does.
func DefaultKernels(precision string) string {
	if precision == "fp32" {
		return "general"
	}
	return "resident"
}

// Device runs networks. It and all that it returns serve one goroutine at a
// time, which need not stay the same.
type Device interface {
	// Name describes the hardware, for logs.
	Name() string
	Engine() Engine
	// Noisy returns the noisy copies, as [image][draw][pixel].
	Noisy(noise Noise, images []Image, draws Draws) ([]float32, error)
	// Load prepares any plan, gradient plans too, to run in float32.
	Load(p *plan.Plan) (Network, error)
	// Sampler prepares a job to run at the engine's precision.
	Sampler(job *Job) (Sampler, error)
	Close() error
}

// Network is a loaded plan.
type Network interface {
	// Forward maps one [sample][element] tensor per input of the plan to the
	// output, laid out in the same way.
	Forward(inputs ...[]float32) ([]float32, error)
	Close() error
}

// Sampler is a loaded job. Sample equals Reduce of Logits, bit for bit. After
// an error the statistics passed in are unspecified.
type Sampler interface {
	// Sample adds the draws of images[i] to into[i]. Its memory does not grow
	// with the number of draws.
	Sample(noise Noise, images []Image, draws Draws, into []Statistics) error
	// Logits returns the models' outputs side by side, as [image][draw][column].
	// Columns of a model without a plan are zero.
	Logits(noise Noise, images []Image, draws Draws) ([]float32, error)
	// Reduce adds such logits to the statistics. It reads no pixels.
	Reduce(logits []float32, images []Image, draws Draws, into []Statistics) error
	Close() error
}

// Image is one input.
type Image struct {
	Index   uint32    // selects the image's own noise
	Pixels  []float32 // channels last
	Uniform float32   // the u of the APS and RAPS scores, the same for every draw
}

// Draws is the range [From, To) of an image's noisy copies.
type Draws struct{ From, To int }

// Len is the number of draws.
func (d Draws) Len() int { return d.To - d.From }

// Noise is Gaussian noise that is a pure function of where it is used.
//
// Philox4x32-10 with the key (low, high half of Seed) maps the counter
// (pixel/4, draw, image index, Purpose) to four words. Words (0, 1) and (2, 3)
// each become two normals: with u and v = (word + 0.5)/2³² and r = √(−2 ln u),
// they are r·cos 2πv and r·sin 2πv. Pixel i takes normal i mod 4, times Sigma.
type Noise struct {
	Seed    uint64
	Purpose uint32  // keeps the noise of sampling, attacks and queries apart
	Sigma   float32 // 0 gives the image itself
}

// OutputError reports a model output that cannot be turned into probabilities:
// NaN, an infinity, or a value outside [0, 1] under the Probability activation.
type OutputError struct {
	Model int    // index in Job.Models
	Image uint32 // Image.Index
}

func (e *OutputError) Error() string {
	return fmt.Sprintf("model %d gave an output that is not finite, or out of range, on image %d", e.Model, e.Image)
}
