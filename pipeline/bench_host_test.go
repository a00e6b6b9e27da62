//go:build gpu

package pipeline

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"colep/internal/device"
	"colep/internal/hardware"
	"colep/internal/input/npz"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
	"colep/internal/run/worker"
)

// BenchmarkHost times the host's share of identifying 10,000 images of CIFAR-10's size, sampling
// them at 32 draws and reading their blocks. It needs the stand-in driver, whose kernels it idles:
//
//	scripts/test-gpu ./pipeline -run '^$' -bench Host
func BenchmarkHost(b *testing.B) {
	const images = 10_000
	if os.Getenv("COLEP_STANDIN") == "" {
		b.Skip("needs the stand-in driver")
	}
	b.Setenv("COLEP_STANDIN_IDLE", "all")
	pixels, labels := make([]byte, images*32*32*3), make([]int64, images)
	_, _ = rand.NewChaCha8([32]byte{}).Read(pixels)
	for i := range labels {
		labels[i] = int64(i % 10)
	}
	var file bytes.Buffer
	data := filepath.Join(b.TempDir(), "images.npz")
	must(b, npz.Write(&file, npz.NewEntry("x", pixels, images, 32, 32, 3), npz.NewEntry("y", labels)))
	must(b, os.WriteFile(data, file.Bytes(), 0o666))
	options := Options{Experiment: "../configs/trained/cifar10.yaml", Out: b.TempDir(), Device: "cuda", Set: []string{
		"data={path: " + data + "}", "smoothing.draws=32", "attack=null", "conformal.methods=[cp, quorum, colep-quorum]",
	}}

	// Idle kernels would fail the audit, as they must. The device is kept, since the stand-in is slow to allocate.
	devices, err := hardware.OpenUnaudited(options.choice())
	must(b, err)
	defer devices.Close()
	runs, err := listRuns(options)
	must(b, err)
	calls := 0
	survey := func() *sampling {
		s := &sampling{listedRun: runs[0], options: options, surveys: &worker.Surveys{}}
		must(b, s.open())
		must(b, s.survey(b.Context()))
		return s
	}
	s := survey()
	s.work.Devices.Close()
	s.work.Devices = hardware.Devices{idleDevice{devices[0], &calls}}
	defer func() { s.work.Devices = nil; s.close() }()
	must(b, s.tryModels())
	must(b, s.sample(b.Context(), runs))

	b.Run("identify", func(b *testing.B) {
		runs[0].out = b.TempDir()
		loopWithCPUTime(b, func() { survey().close() })
	})
	b.Run("sample", func(b *testing.B) {
		calls = 0
		loopWithCPUTime(b, func() {
			s.out, err = os.MkdirTemp(options.Out, "")
			must(b, err)
			must(b, s.sample(b.Context(), runs))
		})
		b.ReportMetric(float64(calls)/float64(b.N), "calls/op")
	})
	b.Run("read", func(b *testing.B) {
		loopWithCPUTime(b, func() {
			for _, at := range s.run.Blocks() {
				status, _, err := needs.ReadStatus(s.dir(), at, folder.ReadBlock)
				if must(b, err); !status.Finished() {
					b.Fatalf("%s is unfinished", status.Path)
				}
			}
		})
	})
}

// idleDevice counts calls, and gives zeros for the logits that no kernel wrote.
type idleDevice struct {
	device.Device
	calls *int
}

type idleSampler struct {
	device.Sampler
	calls *int
}

func (d idleDevice) Sampler(job *device.Job) (device.Sampler, error) {
	sampler, err := d.Device.Sampler(job)
	return idleSampler{sampler, d.calls}, err
}

func (s idleSampler) Sample(noise device.Noise, images []device.Image, draws device.Draws, into []device.Statistics) error {
	*s.calls++
	return s.Sampler.Sample(noise, images, draws, into)
}

func (s idleSampler) Logits(noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	*s.calls++
	logits, err := s.Sampler.Logits(noise, images, draws)
	clear(logits)
	return logits, err
}

func (s idleSampler) Reduce(logits []float32, images []device.Image, draws device.Draws, into []device.Statistics) error {
	*s.calls++
	return s.Sampler.Reduce(logits, images, draws, into)
}
