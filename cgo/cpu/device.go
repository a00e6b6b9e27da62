// Package cpu is the device that runs on the processor. It is not public API:
// its types come from colep/internal, and it may change in any release.
//
// Go lowers plans to a program of steps, packs the weights once for all
// threads, and hands each thread a batch at a time. One call into C takes a
// batch through noise, every network and the scores.
package cpu

// #cgo CFLAGS: -I${SRCDIR}/../../kernels/cpu
// #include "batch.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"colep/internal/device"
	"colep/internal/network/plan"
	kernels "colep/kernels/cpu"
)

var errClosed = errors.New("the network or sampler is closed")

type processor struct {
	kernels   []kernels.Kernels // of one name, the widest first
	threads   int
	batch     int    // 0 for no limit
	precision string // of samplers
}

// Open returns the CPU device, with the fastest kernels that the processor can
// run. By default it uses every core that the process may use. The CPU computes
// in fp32 unless bf16 is asked for, and ignores Options.Kernels.
func Open(options device.Options) (device.Device, error) {
	sets := kernels.Available()
	best := sets[0].Name
	return open(options, slices.DeleteFunc(sets, func(set kernels.Kernels) bool { return set.Name != best })...)
}

// HasBfloat16 reports whether the processor has instructions for bf16. Without
// them it computes the same function, but more slowly than fp32.
func HasBfloat16() bool { return kernels.Available()[0].NativePairs() }

func open(options device.Options, sets ...kernels.Kernels) (device.Device, error) {
	precision := cmp.Or(options.Precision, "fp32")
	if precision != "fp32" && precision != "bf16" {
		return nil, fmt.Errorf("the CPU computes in fp32 or bf16, not in %q", precision)
	}
	if options.Threads < 0 || options.Batch < 0 {
		return nil, fmt.Errorf("threads (%d) and batch (%d) cannot be negative", options.Threads, options.Batch)
	}
	threads := options.Threads
	if threads == 0 {
		threads = runtime.GOMAXPROCS(0)
	}
	return &processor{kernels: sets, threads: threads, batch: options.Batch, precision: precision}, nil
}

// narrowest are the kernels that programs are laid out for. Wider ones run the same program.
func (d *processor) narrowest() kernels.Kernels { return d.kernels[len(d.kernels)-1] }

func (d *processor) Name() string {
	if d.threads == 1 {
		return "CPU, 1 thread"
	}
	return fmt.Sprintf("CPU, %d threads", d.threads)
}

func (d *processor) Engine() device.Engine {
	return device.Engine{Kind: "cpu", Instructions: d.narrowest().Name, Precision: d.precision, Revision: device.Revision(d.precision)}
}

func (d *processor) Close() error { return nil }

func (d *processor) Noisy(noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	if len(images) == 0 {
		return nil, nil
	}
	shape := plan.Shape{H: 1, W: 1, C: len(images[0].Pixels)}
	if !shape.Valid() {
		return nil, fmt.Errorf("cannot add noise to an image of %d values", shape.C)
	}
	builder := newBuilder(d.narrowest().Lanes, shape.C, shape)
	builder.addCopy(builder.inputs[0], builder.output, spans{}.with(0, 0, shape.C))
	copier, err := d.newRunner(builder)
	if err != nil {
		return nil, err
	}
	defer copier.Close()
	return copier.outputs(noise, images, draws)
}

type network struct{ *runner }

func (d *processor) Load(p *plan.Plan) (device.Network, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	if len(p.Inputs) > C.MAX_INPUTS {
		return nil, fmt.Errorf("the plan has %d inputs, and at most %d are supported", len(p.Inputs), C.MAX_INPUTS)
	}
	var shapes []plan.Shape
	for _, input := range p.Inputs {
		shapes = append(shapes, p.Shapes[input])
	}
	builder := newBuilder(d.narrowest().Lanes, p.OutputSize(), shapes...)
	builder.addPlan(p, 0)
	loaded, err := d.newRunner(builder)
	if err != nil {
		return nil, err
	}
	return network{loaded}, nil
}

func (n network) Forward(inputs ...[]float32) ([]float32, error) {
	if len(inputs) != len(n.inputs) {
		return nil, fmt.Errorf("got %d inputs, and the plan takes %d", len(inputs), len(n.inputs))
	}
	samples := len(inputs[0]) / n.inputs[0].size
	for i, input := range inputs {
		if len(input) != samples*n.inputs[i].size {
			return nil, fmt.Errorf("input %d has %d values, not %d samples of %d", i, len(input), samples, n.inputs[i].size)
		}
	}
	output := make([]float32, samples*n.output.size)
	if err := n.run(&request{rows: samples, inputs: inputs, output: output}); err != nil {
		return nil, err
	}
	return output, nil
}
