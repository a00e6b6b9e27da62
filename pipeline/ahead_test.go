package pipeline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"colep/internal/device"
	"colep/internal/fixture"
	"colep/internal/input/dataset"
	"colep/internal/run/folder"
	"colep/internal/run/worker"
)

// withPhotographs is the fixture's experiment on image files. The last of
// them is large enough to be kept once it is decoded.
func withPhotographs(t *testing.T) (options Options, last string) {
	options = Options{Experiment: fixture.Experiment(t), Out: t.TempDir(), Device: "cpu", Set: []string{
		"data={path: photos, size: 5}", "smoothing.draws=40", "conformal.methods=[cp, colep]", "attack={steps: 1, draws: 1, limit: 4}",
	}}
	write := func(class, name string, picture image.Image) string {
		var encoded bytes.Buffer
		path := filepath.Join(filepath.Dir(options.Experiment), "photos", class, name)
		must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), png.Encode(&encoded, picture)))
		must(t, os.WriteFile(path, encoded.Bytes(), 0o600))
		return path
	}
	pixels, labels := fixture.Data(1)
	for i, label := range labels {
		picture := image.NewRGBA(image.Rect(0, 0, 5, 5))
		for at := range 25 {
			rgb := pixels[3*(25*i+at):]
			picture.SetRGBA(at%5, at/5, color.RGBA{uint8(255 * rgb[0]), uint8(255 * rgb[1]), uint8(255 * rgb[2]), 255})
		}
		write([]string{"red", "green", "blue"}[label], fmt.Sprintf("%03d.png", i), picture)
	}
	return options, write("red", "last.png", image.NewGray(image.Rect(0, 0, 128, 128)))
}

// openAhead opens a run with a head start, which the CPU would not be given.
func openAhead(t *testing.T, options Options) *sampling {
	runs, err := listRuns(options)
	must(t, err)
	s := &sampling{listedRun: runs[0], options: options, surveys: &worker.Surveys{}}
	t.Cleanup(func() { s.close(); s.surveys.Close() })
	must(t, s.open())
	s.ahead = newHeadStart(s.dir(), s.work)
	return s
}

// surveyLate lets the last image be read only once, and not before something has happened.
func surveyLate(t *testing.T, s *sampling, last string, happened func() bool) error {
	content := []byte(read(t, last))
	must(t, errors.Join(os.Remove(last), syscall.Mkfifo(last, 0o600)))
	surveyed := make(chan error, 1)
	go func() { surveyed <- s.survey(t.Context()) }()
	patience, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	for !happened() && patience.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	if !happened() {
		t.Error("the device waited for the last image")
	}
	must(t, errors.Join(os.WriteFile(last, content, 0o600), os.Remove(last)))
	t.Cleanup(func() { _ = os.WriteFile(last, content, 0o600) })
	return <-surveyed
}

func (h *headStart) begun() bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return len(h.held) > 0 || h.full.Load()
}

func TestSamplingAheadChangesNoResult(t *testing.T) {
	options, last := withPhotographs(t)
	reference := run(t, options.Experiment, options.Set...)
	for name, prepare := range map[string]func(*testing.T, *Options){
		"a new run": func(*testing.T, *Options) {},
		"no room":   func(*testing.T, *Options) {},
		"a second shard": func(t *testing.T, o *Options) {
			o.Shards = 2
			must(t, Sample(t.Context(), *o))
			o.Shard = 1
		},
		"a lost block": func(t *testing.T, o *Options) {
			must(t, Sample(t.Context(), *o))
			must(t, os.Remove(folder.BlockPath(o.Out, "clean", 2)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			options := options
			options.Out = t.TempDir()
			prepare(t, &options)
			s := openAhead(t, options)
			if name == "no room" {
				s.ahead.room = 0
			}
			must(t, surveyLate(t, s, last, s.ahead.begun))
			held := s.own.Where(s.ahead.holds)
			if len(held) != len(s.ahead.held) || (len(held) == 0) != (name == "no room") {
				t.Errorf("of %d blocks sampled ahead, %d are wanted", len(s.ahead.held), len(held))
			}
			must(t, s.tryModels())
			must(t, s.sample(t.Context(), []listedRun{s.listedRun}))
			must(t, Certify(t.Context(), Options{Out: options.Out}))
			sameResults(t, "sampling ahead", options.Out, reference)
		})
	}
}

func TestARefusedRunStoresNothingThatWasSampledAhead(t *testing.T) {
	options, last := withPhotographs(t)
	model := fixture.Main()
	model.Metadata = map[string]string{"colep.trained_on": dataset.EncodeFingerprints([]uint64{dataset.Fingerprint(make([]float32, fixture.Shape.Size()))})}
	model.Write(t, filepath.Join(filepath.Dir(options.Experiment), "main.onnx"))
	s := openAhead(t, options)
	refused(t, surveyLate(t, s, last, s.ahead.begun), "trained on 1 of", "last.png")
	if entries, err := os.ReadDir(options.Out); err != nil || len(entries) > 0 {
		t.Errorf("the folder holds %v: %v", entries, err)
	}
}

// faultyDevice fails its first call, and takes until ended is closed to do so.
type faultyDevice struct {
	device.Device
	called, ended chan struct{}
}

type faultySampler struct {
	device.Sampler
	device faultyDevice
}

func (d faultyDevice) Sampler(job *device.Job) (device.Sampler, error) {
	sampler, err := d.Device.Sampler(job)
	return faultySampler{sampler, d}, err
}

func (s faultySampler) Logits(device.Noise, []device.Image, device.Draws) ([]float32, error) {
	close(s.device.called)
	<-s.device.ended
	return nil, errors.New("a passing fault")
}

func TestAFaultInTheStepThatAStopCutsOffIsReported(t *testing.T) {
	options, _ := withPhotographs(t)
	s := openAhead(t, options)
	s.ahead.close()
	s.ahead = nil
	faulty := faultyDevice{s.work.Devices[0], make(chan struct{}), make(chan struct{})}
	s.work.Devices[0] = faulty
	must(t, s.survey(t.Context()))
	must(t, s.loadModels(s.run))
	ctx, stop := context.WithCancel(t.Context())
	go func() { <-faulty.called; stop(); close(faulty.ended) }()
	refused(t, s.sample(ctx, []listedRun{s.listedRun}), "a passing fault")
}

func TestAFaultWhileSamplingAheadStopsTheRun(t *testing.T) {
	options, last := withPhotographs(t)
	s := openAhead(t, options)
	faulty := faultyDevice{s.work.Devices[0], make(chan struct{}), make(chan struct{})}
	s.work.Devices[0] = faulty
	close(faulty.ended)
	refused(t, surveyLate(t, s, last, func() bool {
		select {
		case <-faulty.called:
			return true
		default:
			return false
		}
	}), "a passing fault")
}

func TestASweepDecodesEachPhotographOnce(t *testing.T) {
	options, last := withPhotographs(t)
	alone := run(t, options.Experiment, append(options.Set, "smoothing.sigma=0.5")...)
	options.Set = append(options.Set, "sweep=[{smoothing.sigma: 0.25}, {name: high, smoothing.sigma: 0.5}]")
	runs, err := listRuns(options)
	must(t, err)
	must(t, sampleEach(t.Context(), runs, options, func(dir string, sampled *folder.Manifest) error {
		return errors.Join(os.WriteFile(last, []byte("no longer an image"), 0o600), sampled.Write(dir))
	}))
	must(t, Certify(t.Context(), Options{Out: options.Out}))
	if read(t, options.Out, "high", "sets.csv") != read(t, alone, "sets.csv") {
		t.Error("the sweep's second run differs from the same run alone")
	}
}
