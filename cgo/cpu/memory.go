package cpu

/*
#include <stdlib.h>
#if defined(__linux__)
#include <sys/mman.h>
#endif

// Huge pages save address translations, and keep the parts of a tensor from
// competing for the same sets of the L2 cache. They are only a wish.
static void prefer_huge_pages(void *start, size_t bytes) {
#if defined(MADV_HUGEPAGE)
	madvise(start, bytes, MADV_HUGEPAGE);
#endif
}
*/
import "C"

import "unsafe"

const (
	cacheLine = 64
	hugePage  = 2 << 20
)

// memory owns C allocations, which the kernels may keep pointers to.
type memory struct{ blocks []unsafe.Pointer }

// allocate returns zeroed elements that start on a cache line.
func allocate[T any](m *memory, count int) []T {
	bytes, alignment := uintptr(count)*unsafe.Sizeof(*new(T)), uintptr(cacheLine)
	if bytes >= hugePage {
		alignment = hugePage
	}
	block := C.malloc(C.size_t(bytes + alignment))
	m.blocks = append(m.blocks, block)
	start := unsafe.Add(block, -uintptr(block)%alignment)
	if alignment == hugePage {
		C.prefer_huge_pages(start, C.size_t(bytes))
	}
	clear(unsafe.Slice((*byte)(start), bytes))
	return unsafe.Slice((*T)(start), count)
}

// allocateArena rounds all but small arenas up to whole huge pages.
func allocateArena(m *memory, count int) []float32 {
	const page = hugePage / 4
	if count >= page/4 {
		count = (count + page - 1) / page * page
	}
	return allocate[float32](m, count)
}

// store copies values to C memory.
func store[T any](m *memory, values []T) *T {
	stored := allocate[T](m, len(values))
	copy(stored, values)
	return unsafe.SliceData(stored)
}

func (m *memory) free() {
	for _, block := range m.blocks {
		C.free(block)
	}
	m.blocks = nil
}

func floats(first *float32) *C.float { return (*C.float)(unsafe.Pointer(first)) }
