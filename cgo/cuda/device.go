//go:build gpu

package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"

	"gorgonia.org/cu"

	"colep/internal/device"
)

var (
	errClosed     = errors.New("it is closed")
	errNeedsFloat = errors.New("set precision: fp32")
)

// gpu is one card, with a context of its own.
type gpu struct {
	ordinal     int
	name        string
	options     device.Options
	capability  int // such as 80 for compute capability 8.0
	processors  int
	sharedBytes int // the most that one block may have

	context      cu.CUContext
	module       cu.Module
	kernels      map[string]*kernel
	streams      []*stream
	noiseSources map[int]*noiseSource // by the size of the image
	// The images of a call and their statistics, which the streams share.
	images memory
	pinned pinnedMemory
	closed bool
}

// Count is the number of GPUs that CUDA_VISIBLE_DEVICES leaves visible.
func Count() (int, error) {
	count, err := cu.NumDevices()
	if err != nil && !errors.Is(err, cu.NoDevice) {
		return 0, fmt.Errorf("counting the GPUs: %w", explain(err))
	}
	return count, nil
}

// Open prepares a GPU. The default is fp16, with the resident kernels wherever they match.
func Open(ordinal int, options device.Options) (device.Device, error) {
	options.Precision = cmp.Or(options.Precision, "fp16")
	options.Kernels = cmp.Or(options.Kernels, device.DefaultKernels(options.Precision))
	if err := checkOptions(options); err != nil {
		return nil, err
	}
	count, err := Count()
	if err != nil {
		return nil, err
	}
	if ordinal < 0 || ordinal >= count {
		return nil, fmt.Errorf("there is no GPU %d: the driver sees %d (check nvidia-smi and CUDA_VISIBLE_DEVICES)", ordinal, count)
	}
	g := &gpu{ordinal: ordinal, options: options, kernels: map[string]*kernel{}, noiseSources: map[int]*noiseSource{}}
	if err := g.open(); err != nil {
		return nil, fmt.Errorf("GPU %d: %w", ordinal, explain(err))
	}
	return g, nil
}

func checkOptions(o device.Options) error {
	switch {
	case o.Precision != "fp16" && o.Precision != "fp32":
		return fmt.Errorf("unknown precision %q: choose fp16 or fp32", o.Precision)
	case o.Kernels != "general" && o.Kernels != "resident":
		return fmt.Errorf("unknown kernels %q: choose general or resident", o.Kernels)
	case o.Kernels == "resident" && o.Precision != "fp16":
		return errors.New("the resident kernels need precision fp16")
	case o.Batch < 0:
		return fmt.Errorf("the batch size %d is negative", o.Batch)
	}
	return nil
}

func (g *gpu) open() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	card, err := cu.GetDevice(g.ordinal)
	if err != nil {
		return err
	}
	if err := g.describe(card); err != nil {
		return err
	}
	// Waiting threads sleep, since a job may have only one core for each GPU.
	if g.context, err = card.MakeContext(cu.SchedBlockingSync); err != nil {
		return fmt.Errorf("creating a context: %w", err)
	}
	if err := g.start(); err != nil {
		return errors.Join(err, g.context.Destroy())
	}
	return nil
}

func (g *gpu) describe(card cu.Device) (err error) {
	if g.name, err = card.Name(); err != nil {
		return err
	}
	values, err := card.Attributes(cu.ComputeCapabilityMajor, cu.ComputeCapabilityMinor, cu.MultiprocessorCount, sharedLimit)
	if err != nil {
		return err
	}
	g.capability, g.processors, g.sharedBytes = 10*values[0]+values[1], values[2], values[3]
	switch {
	case g.capability < 70:
		return fmt.Errorf("the %s has compute capability %d.%d, and 7.0 is the least supported", g.name, values[0], values[1])
	case g.capability < 80 && g.half():
		return fmt.Errorf("the %s has compute capability %d.%d, and fp16 needs 8.0: set precision: fp32", g.name, values[0], values[1])
	}
	return nil
}

func (g *gpu) start() (err error) {
	if g.module, err = cu.LoadData(fatbin); err != nil {
		return fmt.Errorf("loading the kernels, which CUDA %s compiled, for compute capability %d.%d: %w; "+
			"a card that they were not compiled for needs a driver at least as new as that CUDA",
			versionName(toolkitVersion), g.capability/10, g.capability%10, err)
	}
	for range min(2, cmp.Or(g.options.Batch, 2)) {
		handle, err := cu.MakeStream(cu.NonBlocking)
		if err != nil {
			return fmt.Errorf("creating a stream: %w", err)
		}
		g.streams = append(g.streams, &stream{handle: handle})
	}
	return nil
}

// do runs work on a thread whose current context is the card's.
func (g *gpu) do(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := errClosed
	if !g.closed {
		err = cu.SetCurrentContext(g.context)
	}
	if err == nil {
		err = work()
	}
	if err != nil {
		return fmt.Errorf("GPU %d: %w", g.ordinal, explain(err))
	}
	return nil
}

func (g *gpu) half() bool { return g.options.Precision == "fp16" }

func (g *gpu) Name() string { return g.name }

func (g *gpu) Engine() device.Engine {
	return device.Engine{Kind: "cuda", Instructions: g.options.Kernels, Precision: g.options.Precision, Revision: device.Revision(g.options.Precision)}
}

// Close frees all that the device and its networks and samplers hold.
func (g *gpu) Close() error {
	if g.closed {
		return nil
	}
	err := g.do(g.context.Destroy)
	g.closed = true
	return err
}
