// Package cpu holds the C kernels of the CPU device. It is not public API:
// it exists for colep/cgo/cpu, and may change in any release.
//
// A vector holds one number of several samples, a lane each, and no
// instruction mixes lanes. Every shape is therefore vectorised in full, and
// what a sample yields cannot depend on the samples beside it. batch.h
// describes the work of a call; the other headers are the kernels, compiled
// once per instruction set by avx2.c and portable.c.
package cpu

// ISO mode stops GCC from fusing multiplications and additions on its own,
// which would make the results depend on the compiler.

// #cgo CFLAGS: -O3 -std=c11 -Wall
// #cgo LDFLAGS: -lm
// #include "batch.h"
import "C"

import (
	"runtime"
	"unsafe"
)

// Kernels are the kernels compiled for one instruction set.
type Kernels struct {
	Name  string
	Lanes int // samples in a vector
	avx2  bool
}

// Available lists the kernels that this processor can run, the fastest first.
func Available() []Kernels {
	// Processors differ in whether the portable kernels fuse multiplications
	// and additions, so the name tells them apart.
	portable := Kernels{Name: "portable-" + runtime.GOARCH, Lanes: C.PORTABLE_LANES}
	if C.colep_has_avx2() {
		return []Kernels{{Name: "avx2", Lanes: C.AVX2_LANES, avx2: true}, portable}
	}
	return []Kernels{portable}
}

// Run does the work that a struct batch describes, on the calling thread.
func (k Kernels) Run(batch unsafe.Pointer) {
	if k.avx2 {
		C.colep_run_avx2((*C.struct_batch)(batch))
	} else {
		C.colep_run_portable((*C.struct_batch)(batch))
	}
}
