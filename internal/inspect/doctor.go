package inspect

import (
	"errors"
	"fmt"
	"io"
	"runtime"

	"colep/internal/device"
	"colep/internal/device/selftest"
	"colep/internal/hardware"
	"colep/internal/network/ort"
)

// Doctor lists what this machine offers, and checks every kernel of each chosen
// device, at each precision, against the float64 reference.
func Doctor(choice hardware.Choice, w io.Writer) error {
	kind, ordinal, err := hardware.Parse(choice.Device)
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "%s %s/%s, %d threads\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, choice.CPUThreads())
	if version, err := ort.Version(); err != nil {
		fmt.Fprintln(w, "ONNX Runtime: not loaded; only models with operators that colep's own kernels lack need it (pip install onnxruntime has the library)")
	} else {
		fmt.Fprintln(w, "ONNX Runtime:", version)
	}
	var failures []error
	if kind != hardware.CUDA {
		for _, precision := range []string{"fp32", "bf16"} {
			processor := hardware.Choice{Device: hardware.CPU, Options: device.Options{Threads: choice.Threads, Precision: precision}}
			failures = append(failures, examine(w, processor, true))
		}
	}
	count, err := hardware.CountGPUs()
	if kind == hardware.CUDA && (err != nil || ordinal >= count) {
		_, err = hardware.Open(choice)
		return err
	}
	for i := range count {
		if kind == hardware.CPU || ordinal >= 0 && i != ordinal {
			continue
		}
		for _, options := range []device.Options{{Precision: "fp32"}, {Precision: "fp16", Kernels: "general"}, {Precision: "fp16", Kernels: "resident"}} {
			gpu := hardware.Choice{Device: fmt.Sprint("cuda:", i), Options: options}
			failures = append(failures, examine(w, gpu, options.Precision == "fp32"))
		}
	}
	return errors.Join(failures...)
}

func examine(w io.Writer, choice hardware.Choice, required bool) error {
	devices, err := hardware.OpenUnaudited(choice)
	if err != nil {
		fmt.Fprintf(w, "%s %s: not available: %v\n", choice.Precision, choice.Kernels, err)
		if required {
			return err
		}
		return nil
	}
	defer devices.Close()
	checks, failed := selftest.Run(devices[0]), 0
	for _, check := range checks {
		if check.Err != nil {
			failed++
			fmt.Fprintf(w, "  FAILED %s: %v\n", check.Name, check.Err)
		}
	}
	fmt.Fprintf(w, "%s: %d of %d checks passed\n", devices, len(checks)-failed, len(checks))
	if failed > 0 {
		return fmt.Errorf("%s failed its self-test; do not certify with it", devices)
	}
	return nil
}
