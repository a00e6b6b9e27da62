package hardware

import (
	"errors"
	"testing"

	"colep/internal/device"
)

func TestRecordedEngineSettlesWhatIsLeftOpen(t *testing.T) {
	general := device.Engine{Kind: CUDA, Instructions: "general", Precision: "fp16"}
	single := device.Engine{Kind: CUDA, Instructions: "general", Precision: "fp32"}
	resident := device.Engine{Kind: CUDA, Instructions: "resident", Precision: "fp16"}
	for _, c := range []struct {
		asked          device.Options
		recorded, want device.Engine
	}{
		{want: resident},
		{asked: device.Options{Precision: "fp32"}, want: single},
		{asked: device.Options{Kernels: "general"}, want: general},
		{recorded: general, want: general},
		{recorded: single, want: single},
		{recorded: device.Engine{Kind: CPU, Instructions: "avx2", Precision: "fp32"}, want: resident},
		{asked: device.Options{Precision: "fp32"}, recorded: resident, want: single},
		{asked: device.Options{Precision: "fp16"}, recorded: general, want: general},
		{asked: device.Options{Kernels: "resident"}, recorded: single, want: resident},
	} {
		got := Choice{Options: c.asked, Recorded: c.recorded}.GPUOptions()
		if got.Precision != c.want.Precision || got.Kernels != c.want.Instructions {
			t.Errorf("%+v after %v gives %+v, want %v", c.asked, c.recorded, got, c.want)
		}
	}
}

func TestTheCPUKeepsARecordedPrecision(t *testing.T) {
	rounding := device.Engine{Kind: CPU, Precision: "bf16"}
	for _, c := range []struct {
		asked    string
		recorded device.Engine
		want     string
	}{
		{want: "fp32"},
		{asked: "bf16", want: "bf16"},
		{recorded: rounding, want: "bf16"},
		{asked: "fp32", recorded: rounding, want: "fp32"},
		{recorded: device.Engine{Kind: CUDA, Precision: "fp16"}, want: "fp32"},
	} {
		devices, err := Open(Choice{Device: CPU, Options: device.Options{Precision: c.asked}, Recorded: c.recorded})
		if err != nil || devices[0].Engine().Precision != c.want {
			t.Errorf("%+v gives %v, %v", c, devices, err)
		}
	}
	if _, err := Open(Choice{Device: CUDA, Options: device.Options{Precision: "bf16"}}); !errors.Is(err, ErrBfloat16OnGPU) {
		t.Errorf("bf16 on a GPU gives %v", err)
	}
}
