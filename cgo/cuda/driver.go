//go:build gpu

package cuda

/*
#cgo CFLAGS: -I${SRCDIR}/../../kernels/cuda
#include <cuda.h>

static CUresult launch(CUfunction function, unsigned across, unsigned down, unsigned threads,
                       unsigned shared, CUstream stream, void* arguments) {
  return cuLaunchKernel(function, across, down, 1, threads, 1, 1, shared, stream, &arguments, 0);
}
*/
import "C"

import (
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"gorgonia.org/cu"
)

// This file has the driver calls that gorgonia.org/cu lacks.

//go:embed kernels.fatbin
var fatbin string

// result is a driver's code as cu's own error, whose type cu does not export.
func result(code C.CUresult) error {
	if code == C.CUDA_SUCCESS {
		return nil
	}
	return withTypeOf(cu.Success, int(code))
}

func withTypeOf[T ~int](_ T, value int) T { return T(value) }

// driverError is an error in the driver's own words.
type driverError struct {
	text  string
	cause error
}

func (e driverError) Error() string { return e.text }

func (e driverError) Unwrap() error { return e.cause }

// explain replaces cu's name for a code, which it has for old codes only, by the
// driver's text and version.
func explain(err error) error {
	code := cu.Success
	if !errors.As(err, &code) {
		return err
	}
	var text *C.char // stays nil, and so empty, for a code that the driver does not know
	C.cuGetErrorString(C.CUresult(code), &text)
	own := fmt.Sprintf("%s (error %d of the driver for CUDA %s)", C.GoString(text), int(code), versionName(cu.Version()))
	return driverError{strings.ReplaceAll(err.Error(), code.Error(), own), err}
}

// toolkitVersion is that of the CUDA that compiled the kernels.
const toolkitVersion = C.CUDA_VERSION

func versionName(version int) string { return fmt.Sprintf("%d.%d", version/1000, version%1000/10) }

// kernel is a function of the fatbin.
type kernel struct {
	name   string
	handle C.CUfunction
}

// kernel finds a function, and lets it use all the shared memory of the card.
func (g *gpu) kernel(name string) (*kernel, error) {
	if k, ok := g.kernels[name]; ok {
		return k, nil
	}
	function, err := g.module.Function(name)
	if err != nil {
		return nil, fmt.Errorf("loading the kernel %s: %w", name, err)
	}
	// A cu.Function is the driver's handle and nothing else.
	k := &kernel{name, *(*C.CUfunction)(unsafe.Pointer(&function))}
	err = result(C.cuFuncSetAttribute(k.handle, C.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, C.int(g.sharedBytes)))
	if err != nil {
		return nil, fmt.Errorf("giving the kernel %s shared memory: %w", name, err)
	}
	g.kernels[name] = k
	return k, nil
}

// sharedLimit is the attribute that gives a block's most shared memory.
const sharedLimit = cu.DeviceAttribute(C.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)

// grid is the extent of a launch.
type grid struct{ across, down, threads, sharedBytes int }

// threadsFor is a grid of at least so many threads.
func threadsFor(count int) grid {
	const block = 256
	return grid{across: ceilDiv(count, block), down: 1, threads: block}
}

// serialThreads is a grid of threads that each run a long program. Small blocks
// reach more multiprocessors, and keep their data in L1.
func serialThreads(count int) grid {
	const block = 64
	return grid{across: ceilDiv(count, block), down: 1, threads: block}
}

// blockSumBytes is the shared memory that sum_over_block needs.
const blockSumBytes = 8 * warpLanes

// launch queues a kernel on a batch's stream. The driver copies the arguments,
// a struct of arguments.h, before it returns.
func launch[Arguments any](on batch, k *kernel, g grid, arguments *Arguments) error {
	handle := C.CUstream(unsafe.Pointer(on.stream.handle.C()))
	err := result(C.launch(k.handle, C.uint(g.across), C.uint(g.down), C.uint(g.threads),
		C.uint(g.sharedBytes), handle, unsafe.Pointer(arguments)))
	if err != nil {
		return fmt.Errorf("launching %s: %w", k.name, err)
	}
	return nil
}

// allocatePinned returns host memory that the card can copy while it computes.
func allocatePinned(size int) ([]byte, error) {
	var memory unsafe.Pointer
	if err := result(C.cuMemAllocHost(&memory, C.size_t(size))); err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(memory), size), nil
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func roundUp(a, b int) int { return ceilDiv(a, b) * b }
