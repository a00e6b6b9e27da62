package cpu

// #include "batch.h"
import "C"

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"colep/internal/device"
	kernels "colep/kernels/cpu"
)

const (
	// roomyArena is the size past which a thread gives up wide vectors, and batching dense layers.
	roomyArena = 256 << 20
	// maxArena is the most memory that one thread may need.
	maxArena = 16 << 30
)

// runner spreads the samples of a request over threads, a batch at a time.
type runner struct {
	*builder
	device  *processor
	program *C.struct_step
	groups  int // in a batch
	vectors int // in an arena
	workers []*worker
	closed  bool
}

// worker is what one thread owns.
type worker struct {
	memory
	arena   []float32
	samples []C.struct_sample
}

// request is the work of one call. Its rows are samples: for images, row
// i·draws.Len() + j is draw j of image i. Any part may be absent.
type request struct {
	rows   int
	inputs [][]float32
	images []device.Image
	draws  device.Draws
	noise  *device.Noise
	// logits take the place of the networks.
	logits    []float32
	output    []float32
	reduction *C.struct_reduction
	// finish reads the arena after the kernels have run some rows.
	finish func(arena []float32, rows interval) error
	// kernels are chosen by run.
	kernels kernels.Kernels
}

// newRunner takes over the builder and its memory.
func (d *processor) newRunner(b *builder) (*runner, error) {
	r := &runner{builder: b, device: d, groups: 1}
	if slices.ContainsFunc(b.steps, func(s step) bool { return bool(s.across_groups) }) {
		r.groups = denseSamples / b.lanes
	}
	vectorBytes := 4 * b.lanes
	r.vectors = b.place(r.groups)
	for r.groups > 1 && r.vectors*vectorBytes > roomyArena {
		r.groups /= 2
		r.vectors = b.place(r.groups)
	}
	if bytes := int64(r.vectors) * int64(vectorBytes); bytes > maxArena {
		b.free()
		return nil, fmt.Errorf("the networks need %d GiB for each thread, and the limit is %d GiB", bytes>>30, maxArena>>30)
	}
	steps := make([]C.struct_step, len(b.steps))
	for i, s := range b.steps {
		s.in, s.second, s.out, s.scratch = s.from.tensor(), s.with.tensor(), s.to.tensor(), s.room.tensor()
		steps[i] = s.kernelStep
	}
	r.program = store(&b.memory, steps)
	return r, nil
}

func (r *runner) Close() error {
	for _, w := range r.workers {
		w.free()
	}
	r.free()
	r.workers, r.closed = nil, true
	return nil
}

func (r *runner) inFlight(rows int) int {
	if r.device.batch > 0 {
		return min(rows, r.device.batch)
	}
	return rows
}

// kernelsFor takes the widest vectors that a request fills on every thread. Some
// processors gain little from them, so they may add at most an eighth in empty lanes.
// Instructions for bfloat16 gain more than any empty lanes lose.
func (r *runner) kernelsFor(rows int) kernels.Kernels {
	padded := func(lanes int) int { return roundUp(r.inFlight(rows), r.device.threads*lanes) }
	for _, set := range r.device.kernels {
		gains := 8*padded(set.Lanes) <= 9*padded(r.lanes)
		if r.bfloat16 {
			gains = set.RunsPairs()
		}
		if gains && r.vectors*4*set.Lanes <= roomyArena {
			return set
		}
	}
	return r.device.narrowest()
}

// split chooses the threads, and the rows in a batch, so that even a small
// request keeps every thread busy.
func (r *runner) split(rows, lanes int) (threads, batch int) {
	groupsOf := func(rows int) int { return (rows + lanes - 1) / lanes }
	threads = min(r.device.threads, groupsOf(r.inFlight(rows)))
	groups := groupsOf(rows)
	rounds := (groups + threads*r.groups - 1) / (threads * r.groups)
	batch = (groups + threads*rounds - 1) / (threads * rounds) * lanes
	if r.device.batch > 0 {
		batch = min(batch, r.device.batch/threads)
	}
	return threads, batch
}

// run returns the error of the first row that has one, whatever the timing.
func (r *runner) run(q *request) error {
	if r.closed {
		return errClosed
	}
	if q.rows == 0 {
		return nil
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	for _, data := range append([][]float32{q.logits, q.output}, q.inputs...) {
		pinner.Pin(unsafe.SliceData(data))
	}
	for _, image := range q.images {
		pinner.Pin(unsafe.SliceData(image.Pixels))
	}

	q.kernels = r.kernelsFor(q.rows)
	threads, batch := r.split(q.rows, q.kernels.Lanes)
	for len(r.workers) < threads {
		r.workers = append(r.workers, &worker{})
	}
	var (
		next      atomic.Int64
		group     sync.WaitGroup
		mutex     sync.Mutex
		failure   error
		failedRow = q.rows
	)
	for _, w := range r.workers[:threads] {
		group.Go(func() {
			for {
				from := int(next.Add(int64(batch))) - batch
				if from >= q.rows {
					return
				}
				if err := r.runBatch(w, q, interval{from, min(from+batch, q.rows)}); err != nil {
					next.Store(int64(q.rows))
					mutex.Lock()
					if from < failedRow {
						failure, failedRow = err, from
					}
					mutex.Unlock()
				}
			}
		})
	}
	group.Wait()
	return failure
}

func port(b *buffer, data []float32, row int) C.struct_port {
	port := C.struct_port{tensor: b.tensor(), size: C.int32_t(b.size)}
	if data != nil {
		port.data = floats(&data[row*b.size])
	}
	return port
}

func (r *runner) runBatch(w *worker, q *request, rows interval) error {
	if lanes := q.kernels.Lanes; len(w.samples) < r.groups*lanes {
		w.free()
		// The thread that first touches memory gets it from its own node.
		w.arena = allocateArena(&w.memory, r.vectors*lanes)
		w.samples = allocate[C.struct_sample](&w.memory, r.groups*lanes)
	}
	batch := C.struct_batch{
		arena: unsafe.Pointer(&w.arena[0]), count: C.int32_t(rows.len()), samples: &w.samples[0],
		output: port(r.output, q.output, rows.from), reduction: q.reduction,
	}
	if q.logits != nil {
		batch.inputs[0] = port(r.output, q.logits, rows.from)
	} else {
		batch.steps, batch.step_count = r.program, C.int32_t(len(r.steps))
	}
	for i, input := range q.inputs {
		batch.inputs[i] = port(r.inputs[i], input, rows.from)
	}
	if q.noise != nil {
		batch.inputs[0], batch.has_noise = port(r.inputs[0], nil, 0), true
		batch.noise = C.struct_noise{C.uint64_t(q.noise.Seed), C.uint32_t(q.noise.Purpose), C.float(q.noise.Sigma)}
	}
	for row := rows.from; q.images != nil && row < rows.to; row++ {
		image := q.images[row/q.draws.Len()]
		w.samples[row-rows.from] = C.struct_sample{
			pixels: floats(unsafe.SliceData(image.Pixels)), image: C.uint32_t(image.Index),
			draw: C.uint32_t(q.draws.From + row%q.draws.Len()), uniform: C.float(image.Uniform),
		}
	}
	q.kernels.Run(unsafe.Pointer(&batch))
	clear(w.samples) // C memory may not keep pointers to Go's
	if q.finish == nil {
		return nil
	}
	return q.finish(w.arena, rows)
}

func drawRequest(images []device.Image, draws device.Draws) (*request, error) {
	if draws.From < 0 || draws.Len() < 0 || int64(draws.To) > math.MaxUint32+1 {
		return nil, fmt.Errorf("draws %d to %d are not a range of 32-bit numbers", draws.From, draws.To)
	}
	return &request{rows: len(images) * draws.Len(), images: images, draws: draws}, nil
}

func (r *runner) noiseRequest(noise device.Noise, images []device.Image, draws device.Draws) (*request, error) {
	for _, image := range images {
		if len(image.Pixels) != r.inputs[0].size {
			return nil, fmt.Errorf("image %d has %d values, not %d", image.Index, len(image.Pixels), r.inputs[0].size)
		}
	}
	q, err := drawRequest(images, draws)
	if err == nil {
		q.noise = &noise
	}
	return q, err
}

// outputs runs the steps on noisy copies.
func (r *runner) outputs(noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	q, err := r.noiseRequest(noise, images, draws)
	if err != nil {
		return nil, err
	}
	q.output = make([]float32, q.rows*r.output.size)
	if err := r.run(q); err != nil {
		return nil, err
	}
	return q.output, nil
}
