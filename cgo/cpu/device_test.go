package cpu

import (
	"testing"

	"colep/internal/device"
	"colep/internal/selftest"
	kernels "colep/kernels/cpu"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// eachSet runs a test for every instruction set that this processor has.
func eachSet(t *testing.T, test func(t *testing.T, set kernels.Kernels)) {
	for _, set := range kernels.Available() {
		t.Run(set.Name, func(t *testing.T) { test(t, set) })
	}
}

func eachDevice(t *testing.T, test func(t *testing.T, d device.Device)) {
	eachSet(t, func(t *testing.T, set kernels.Kernels) { test(t, must(open(device.Options{Threads: 2}, set))) })
}

func TestSelfTest(t *testing.T) {
	eachDevice(t, func(t *testing.T, d device.Device) {
		for _, result := range selftest.Run(d) {
			if result.Err != nil {
				t.Errorf("%s: %v", result.Name, result.Err)
			}
		}
	})
}
