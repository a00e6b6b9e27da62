// Package cpu holds the C kernels of the CPU device. It is not public API:
// it exists for colep/cgo/cpu, and may change in any release.
//
// A vector holds one number of several samples, a lane each, and no
// instruction mixes lanes. Every shape is therefore vectorised in full, and
// what a sample yields cannot depend on the samples beside it. batch.h
// describes the work of a call; the other headers are the kernels, compiled
// once per instruction set by avx512.c, avx2.c and portable.c.
package cpu

// ISO mode stops GCC from fusing multiplications and additions on its own,
// which would make the results depend on the compiler.

// #cgo CFLAGS: -O3 -std=c11 -Wall
// #cgo LDFLAGS: -lm
// #include "batch.h"
import "C"

import (
	"runtime"
	"slices"
	"unsafe"
)

// Kernels are the kernels compiled for one instruction set.
type Kernels struct {
	Name  string // kernels of one name give the same bits, and can run the same steps
	Lanes int    // samples in a vector
}

// Available lists the kernels that this processor can run, the widest first.
func Available() []Kernels {
	return slices.DeleteFunc([]Kernels{
		{"avx2", C.AVX512_LANES},
		{"avx2", C.AVX2_LANES},
		// Processors differ in whether the portable kernels fuse multiplications
		// and additions, so the name tells them apart.
		{"portable-" + runtime.GOARCH, C.PORTABLE_LANES},
	}, func(k Kernels) bool { return k.Lanes > int(C.colep_most_lanes()) })
}

// NativePairs reports whether the kernels multiply pairs of bfloat16 with this processor's own instructions.
func (k Kernels) NativePairs() bool { return k.Lanes == C.AVX512_LANES && bool(C.colep_has_pairs()) }

// RunsPairs reports whether the kernels can run steps in bfloat16 on this processor.
func (k Kernels) RunsPairs() bool { return k.Lanes != C.AVX512_LANES || k.NativePairs() }

// Run does the work that a struct batch describes, on the calling thread.
func (k Kernels) Run(batch unsafe.Pointer) {
	switch work := (*C.struct_batch)(batch); k.Lanes {
	case C.AVX512_LANES:
		C.colep_run_avx512(work)
	case C.AVX2_LANES:
		C.colep_run_avx2(work)
	default:
		C.colep_run_portable(work)
	}
}
