//go:build gpu

package cuda

// #include "arguments.h"
import "C"

import (
	"errors"
	"fmt"
	"unsafe"

	"gorgonia.org/cu"
)

// address is a place in device memory.
type address = C.Address

// alignment keeps every buffer on whole cache lines.
const alignment = 256

func bytesOf[T any](values []T) []byte {
	var one T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(one)))
}

func valuesOf[T any](bytes []byte) []T {
	var one T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(bytes))), len(bytes)/int(unsafe.Sizeof(one)))
}

// memory is device memory that grows on demand, and loses its contents then.
type memory struct {
	start address
	size  int
}

func (m *memory) reserve(size int) error {
	if size <= m.size {
		return nil
	}
	if err := m.free(); err != nil {
		return err
	}
	start, err := cu.MemAlloc(int64(size))
	if err != nil {
		return fmt.Errorf("allocating %d MB: %w", ceilDiv(size, 1<<20), err)
	}
	*m = memory{address(start), size}
	return nil
}

func (m *memory) free() error {
	start := m.start
	if *m = (memory{}); start == 0 {
		return nil
	}
	return cu.MemFree(cu.DevicePtr(start))
}

// pinnedMemory is the same on the host.
type pinnedMemory struct{ bytes []byte }

func (m *pinnedMemory) reserve(size int) (err error) {
	if size <= len(m.bytes) {
		return nil
	}
	if err := m.free(); err != nil {
		return err
	}
	if m.bytes, err = allocatePinned(size); err != nil {
		return fmt.Errorf("pinning %d MB of host memory: %w", ceilDiv(size, 1<<20), err)
	}
	return nil
}

func (m *pinnedMemory) free() error {
	old := m.bytes
	if m.bytes = nil; old == nil {
		return nil
	}
	return cu.MemFreeHost(unsafe.Pointer(&old[0]))
}

// withRoom runs an allocation. If memory is short it takes back the streams',
// which the next call allocates anew for a smaller batch, and tries again.
func (g *gpu) withRoom(allocate func() error) error {
	if err := allocate(); !errors.Is(err, cu.OutOfMemory) {
		return err
	}
	if err := g.freeStreams(); err != nil {
		return err
	}
	return allocate()
}

func (g *gpu) freeStreams() (err error) {
	for _, s := range g.streams {
		err = errors.Join(err, s.arena.free())
	}
	return err
}

// constants holds the weights and tables of a program, packed into a few
// allocations: thousands of small ones would take seconds.
type constants struct {
	slabs []memory
	used  int // of the last slab
}

func (c *constants) add(g *gpu, bytes []byte) (address, error) {
	const slabSize = 2 << 20
	size := roundUp(max(len(bytes), 1), alignment)
	if len(c.slabs) == 0 || c.used+size > c.slabs[len(c.slabs)-1].size {
		var slab memory
		if err := g.withRoom(func() error { return slab.reserve(max(size, slabSize)) }); err != nil {
			return 0, fmt.Errorf("the weights do not fit: %w", err)
		}
		c.slabs, c.used = append(c.slabs, slab), 0
	}
	start := c.slabs[len(c.slabs)-1].start + address(c.used)
	c.used += size
	if len(bytes) == 0 {
		return start, nil
	}
	return start, cu.MemcpyHtoD(cu.DevicePtr(start), unsafe.Pointer(&bytes[0]), int64(len(bytes)))
}

func (c *constants) free() (err error) {
	for i := range c.slabs {
		err = errors.Join(err, c.slabs[i].free())
	}
	return err
}
