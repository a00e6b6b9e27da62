package selftest

import (
	"math"
	"strings"
	"testing"

	"colep/cgo/cpu"
	"colep/internal/device"
	"colep/internal/network/plan"
)

// faulty is the CPU with one thing wrong.
type faulty struct {
	device.Device
	tensor     func([]float32)
	statistics func(device.Statistics)
}

func newFaulty(t *testing.T) faulty {
	d, err := cpu.Open(device.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return faulty{d, func([]float32) {}, func(device.Statistics) {}}
}

func (f faulty) spoil(values []float32, err error) ([]float32, error) {
	if err == nil {
		f.tensor(values)
	}
	return values, err
}

func (f faulty) Noisy(noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	return f.spoil(f.Device.Noisy(noise, images, draws))
}

type faultyNetwork struct {
	device.Network
	fault faulty
}

func (f faulty) Load(p *plan.Plan) (device.Network, error) {
	network, err := f.Device.Load(p)
	return faultyNetwork{network, f}, err
}

func (n faultyNetwork) Forward(inputs ...[]float32) ([]float32, error) {
	return n.fault.spoil(n.Network.Forward(inputs...))
}

type faultySampler struct {
	device.Sampler
	fault faulty
}

func (f faulty) Sampler(job *device.Job) (device.Sampler, error) {
	sampler, err := f.Device.Sampler(job)
	return faultySampler{sampler, f}, err
}

func (s faultySampler) Logits(noise device.Noise, images []device.Image, draws device.Draws) ([]float32, error) {
	return s.fault.spoil(s.Sampler.Logits(noise, images, draws))
}

func (s faultySampler) Reduce(logits []float32, images []device.Image, draws device.Draws, into []device.Statistics) error {
	err := s.Sampler.Reduce(logits, images, draws, into)
	s.fault.statistics(into[0])
	return err
}

func expectFailures(t *testing.T, d device.Device, prefixes ...string) {
	t.Helper()
	checks := Checks(d)
	for _, prefix := range prefixes {
		matches := 0
		for _, check := range checks {
			if strings.HasPrefix(check.Name, prefix) {
				if matches++; check.Run(d) == nil {
					t.Errorf("%s misses the fault", check.Name)
				}
			}
		}
		if matches == 0 {
			t.Errorf("no check is named %s", prefix)
		}
	}
}

func TestWrongTensorsAreCaught(t *testing.T) {
	for _, offset := range []float32{0.02, float32(math.NaN())} {
		d := newFaulty(t)
		d.tensor = func(values []float32) { values[0] += offset }
		expectFailures(t, d, "noise", "network/", "sampler/", "several models", "equal bytes")
	}
}

func TestWrongStatisticsAreCaught(t *testing.T) {
	for _, fault := range []func(device.Statistics){
		func(s device.Statistics) { s.Sums[1] += device.Unit / 100 },
		func(s device.Statistics) { s.Squares[1] += device.Unit / 100 },
		func(s device.Statistics) { copy(s.Histograms, s.Histograms[1:]) },
	} {
		d := newFaulty(t)
		d.statistics = fault
		expectFailures(t, d, "heads", "ties", "exact statistics", "equal bytes")
	}
}
