//go:build gpu

package hardware

import (
	"errors"

	"colep/cgo/cuda"
	"colep/internal/device"
)

// CountGPUs is the number of visible GPUs, or the reason why there is none.
func CountGPUs() (int, error) {
	count, err := cuda.Count()
	if err == nil && count == 0 {
		err = errors.New("no GPU is visible")
	}
	return count, err
}

func openGPU(ordinal int, options device.Options) (device.Device, error) {
	return cuda.Open(ordinal, options)
}

// HandOver has nothing to do in the binary that holds CUDA.
func HandOver() error {
	_, err := CountGPUs()
	return err
}
