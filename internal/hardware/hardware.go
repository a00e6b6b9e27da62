// Package hardware opens the devices that a user asks for.
//
// gorgonia.org/cu ends the process when there is no NVIDIA driver, so CUDA is
// only in the binary colep-gpu (build tag gpu), to which colep hands over.
package hardware

import (
	"cmp"
	"fmt"
	"runtime"
	"strconv"
	"strings"

	"colep/cgo/cpu"
	"colep/internal/device"
	"colep/internal/device/audit"
	"colep/internal/input/badinput"
)

// The kinds of device.
const (
	Auto = "auto"
	CPU  = "cpu"
	CUDA = "cuda"
)

// ErrBfloat16OnGPU refuses a precision that only the CPU has.
var ErrBfloat16OnGPU = badinput.Errorf("precision: bf16 is for the CPU, and a GPU computes in fp16 or fp32")

// HasBfloat16 reports whether the CPU has instructions for bf16.
func HasBfloat16() bool { return cpu.HasBfloat16() }

// Choice is what a user asks for.
type Choice struct {
	Device string // Auto (or blank), CPU, CUDA, or CUDA and ":N"
	device.Options
	// Recorded is the engine of a folder's earlier work, if it has any. It
	// settles whatever the rest leaves open.
	Recorded device.Engine
}

// GPUOptions are the options with the precision and kernels that a GPU will take.
func (c Choice) GPUOptions() device.Options {
	options := c.Options
	if c.Recorded.Kind == CUDA && options.Kernels != "resident" { // which only fp16 has
		options.Precision = cmp.Or(options.Precision, c.Recorded.Precision)
	}
	options.Precision = cmp.Or(options.Precision, "fp16")
	if c.Recorded.Kind == CUDA && c.Recorded.Precision == options.Precision {
		options.Kernels = cmp.Or(options.Kernels, c.Recorded.Instructions)
	}
	options.Kernels = cmp.Or(options.Kernels, device.DefaultKernels(options.Precision))
	return options
}

// Parse splits a device's name. The ordinal is −1 for every visible GPU.
func Parse(name string) (kind string, ordinal int, err error) {
	kind, number, numbered := strings.Cut(strings.ToLower(name), ":")
	switch {
	case name == "":
		return Auto, -1, nil
	case !numbered && (kind == Auto || kind == CPU || kind == CUDA):
		return kind, -1, nil
	}
	if ordinal, err = strconv.Atoi(number); kind != CUDA || err != nil || ordinal < 0 {
		return "", 0, badinput.Position{File: "Options.Device"}.Errorf("%q is not auto, cpu, cuda or cuda:N", name)
	}
	return kind, ordinal, nil
}

// CPUThreads is the number of threads that the choice allows.
func (c Choice) CPUThreads() int {
	if c.Threads > 0 {
		return c.Threads
	}
	return runtime.GOMAXPROCS(0)
}

// Devices share one engine.
type Devices []device.Device

// Open opens the CPU, one GPU or all the visible ones, each under audit.
func Open(choice Choice) (Devices, error) {
	devices, err := OpenUnaudited(choice)
	for i, dev := range devices {
		var processor device.Device
		if dev.Engine().Kind != CPU {
			// The audit's few draws fill one thread's vector.
			if processor, err = cpu.Open(device.Options{Threads: 1}); err != nil {
				devices.Close()
				return nil, err
			}
		}
		devices[i] = audit.Device(dev, processor)
	}
	return devices, err
}

// OpenUnaudited is Open for a caller that checks the devices itself.
func OpenUnaudited(choice Choice) (Devices, error) {
	kind, ordinal, err := Parse(choice.Device)
	if err != nil {
		return nil, err
	}
	if kind == CUDA && choice.Precision == "bf16" {
		return nil, ErrBfloat16OnGPU
	}
	if kind == Auto && (choice.Precision == "bf16" || choice.Recorded.Kind == CPU && choice.Precision != "fp16") {
		kind = CPU
	}
	count := 0
	if kind != CPU {
		if count, err = CountGPUs(); kind == CUDA && err != nil {
			return nil, fmt.Errorf("Options.Device %s: %w", choice.Device, err)
		}
	}
	if count == 0 {
		if choice.Precision == "fp16" {
			return nil, badinput.Errorf("precision: fp16 needs a GPU, and the CPU computes in fp32 or bf16")
		}
		if choice.Recorded.Kind == CPU {
			choice.Precision = cmp.Or(choice.Precision, choice.Recorded.Precision)
		}
		dev, err := cpu.Open(choice.Options)
		if err != nil {
			return nil, err
		}
		return Devices{dev}, nil
	}
	if ordinal >= count {
		return nil, fmt.Errorf("Options.Device %s: only %d GPU(s) are visible, counted from 0", choice.Device, count)
	}
	var devices Devices
	for i := range count {
		if ordinal >= 0 && i != ordinal {
			continue
		}
		dev, err := openGPU(i, choice.GPUOptions())
		if err == nil {
			if devices = append(devices, dev); dev.Engine() != devices[0].Engine() {
				err = fmt.Errorf("GPU %d has the engine %s, and the first has %s; choose one with Options.Device cuda:N", i, dev.Engine(), devices[0].Engine())
			}
		}
		if err != nil {
			devices.Close()
			return nil, err
		}
	}
	return devices, nil
}

func (d Devices) String() string {
	var names []string
	for _, dev := range d {
		names = append(names, dev.Name())
	}
	return fmt.Sprintf("%s (engine %s)", strings.Join(names, ", "), d[0].Engine())
}

// Close releases the devices.
func (d Devices) Close() {
	for _, dev := range d {
		_ = dev.Close()
	}
}
