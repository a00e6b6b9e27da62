//go:build gpu

package cuda

// #include "arguments.h"
import "C"

import (
	"errors"
	"fmt"
	"math"
	"unsafe"

	"gorgonia.org/cu"

	"colep/internal/device"
)

// A batch is large enough that starting and ending kernels costs little, within
// these limits.
const (
	batchSamples = 8192
	batchBytes   = 2 << 30
	pinnedBytes  = 32 << 20
)

// stream is a CUDA stream with the memory of one batch. All programs of a device share
// its streams, since only one runs at a time.
type stream struct {
	handle cu.Stream
	arena  memory
	pinned pinnedMemory
	// drain hands over what the batch in flight copies to pinned memory.
	drain func()
}

// batch is the samples that one round of launches computes.
type batch struct {
	stream   *stream
	first    int // of the call's samples
	samples  int
	capacity int // the samples that the arena is laid out for
	offsets  map[*tensor]int

	// What the operations that know of images read.
	draws  C.Batch
	noise  device.Noise
	images *imageGroup
}

func (s *stream) upload(to address, from []byte) error {
	return cu.MemcpyHtoDAsync(cu.DevicePtr(to), unsafe.Pointer(&from[0]), int64(len(from)), s.handle)
}

func (s *stream) download(to []byte, from address) error {
	return cu.MemcpyDtoHAsync(unsafe.Pointer(&to[0]), cu.DevicePtr(from), int64(len(to)), s.handle)
}

func (s *stream) fill(start address, size int, value byte) error {
	return cu.MemsetD8Async(cu.DevicePtr(start), value, int64(size), s.handle)
}

// wait returns when the stream is idle, and its pinned memory free.
func (s *stream) wait() error {
	drain := s.drain
	s.drain = nil
	if err := s.handle.Synchronize(); err != nil {
		return fmt.Errorf("a kernel or copy failed: %w", err)
	}
	if drain != nil {
		drain()
	}
	return nil
}

// transfer ties a dense float32 tensor to [sample][element] values on the host.
type transfer struct {
	tensor *tensor
	host   []float32
}

func (t transfer) of(on batch) []byte {
	return bytesOf(t.host[on.first*t.tensor.Size():][:on.samples*t.tensor.Size()])
}

// pass is one run of a program over many samples.
type pass struct {
	program *program
	samples int
	inputs  []transfer
	output  *transfer
	// describe, if set, says which draws a batch holds.
	describe func(on *batch)
	// oneStream runs the batches in order.
	oneStream bool
}

func (p *pass) streams(g *gpu) []*stream {
	if p.oneStream {
		return g.streams[:1]
	}
	return g.streams
}

func (p *pass) pinnedPerSample() int {
	size := 0
	for _, input := range p.inputs {
		size += 4 * input.tensor.Size()
	}
	if p.output != nil {
		size += 4 * p.output.tensor.Size()
	}
	return size
}

// run queues batch after batch. Unless it copies, it waits only at the end.
func (g *gpu) run(p pass) (err error) {
	if p.samples == 0 {
		return nil
	}
	capacity, err := g.reserve(&p)
	if err != nil {
		return err
	}
	streams := p.streams(g)
	for i := 0; i*capacity < p.samples && err == nil; i++ {
		on := batch{stream: streams[i%len(streams)], first: i * capacity, capacity: capacity, offsets: p.program.offsets}
		on.samples = min(capacity, p.samples-on.first)
		if p.describe != nil {
			p.describe(&on)
		}
		err = p.queue(on)
	}
	for _, s := range g.streams {
		if failure := s.wait(); err == nil {
			err = failure
		}
	}
	return err
}

func (p *pass) queue(on batch) error {
	if p.pinnedPerSample() > 0 {
		if err := on.stream.wait(); err != nil {
			return err
		}
	}
	pinned := on.stream.pinned.bytes
	for _, input := range p.inputs {
		size := copy(pinned, input.of(on))
		if err := on.stream.upload(on.address(input.tensor), pinned[:size]); err != nil {
			return err
		}
		pinned = pinned[size:]
	}
	for _, o := range p.program.operations {
		if err := o.launch(on); err != nil {
			return err
		}
	}
	if p.output == nil {
		return nil
	}
	host := p.output.of(on)
	on.stream.drain = func() { copy(host, pinned) }
	return on.stream.download(pinned[:len(host)], on.address(p.output.tensor))
}

// reserve chooses the batch size and gives the streams memory for it. When the
// driver has less than it reported, the batch is halved until it fits.
func (g *gpu) reserve(p *pass) (int, error) {
	capacity, err := g.capacity(p)
	for ; err == nil; capacity /= 2 {
		for _, s := range p.streams(g)[:min(len(p.streams(g)), ceilDiv(p.samples, capacity))] {
			if err == nil {
				err = s.arena.reserve(capacity * p.program.sampleBytes)
			}
			if err == nil {
				err = s.pinned.reserve(capacity * p.pinnedPerSample())
			}
		}
		switch {
		case !errors.Is(err, cu.OutOfMemory):
			return capacity, err
		case capacity == 1:
			return 0, fmt.Errorf("out of memory even for a batch of one: %w", err)
		}
		err = g.freeStreams()
	}
	return 0, err
}

func (g *gpu) capacity(p *pass) (int, error) {
	// Kernels index a batch with 32 bits, and round their grids up.
	capacity := min(batchSamples, batchBytes/p.program.sampleBytes, math.MaxInt32/2/p.program.largest,
		pinnedBytes/max(1, p.pinnedPerSample()))
	// Most tiles hold a power of two of samples.
	capacity = floorPowerOfTwo(capacity)
	if g.options.Batch > 0 {
		capacity = min(capacity, g.options.Batch/len(g.streams))
	}
	capacity = min(capacity, p.samples)
	if capacity*p.program.sampleBytes <= g.streams[0].arena.size {
		return capacity, nil
	}
	free, _, err := cu.MemInfo()
	if err != nil {
		return 0, fmt.Errorf("asking for the free memory: %w", err)
	}
	for _, s := range g.streams {
		free += int64(s.arena.size)
	}
	// A quarter is left to the driver, and to what is loaded later.
	return max(1, min(capacity, int(free)/4*3/len(g.streams)/p.program.sampleBytes)), nil
}
