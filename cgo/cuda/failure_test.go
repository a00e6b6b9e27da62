//go:build gpu

package cuda

import (
	"errors"
	"reflect"
	"strconv"
	"testing"

	"gorgonia.org/cu"

	"colep/internal/device"
	"colep/internal/device/selftest"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

// standIn sets a variable of the stand-in driver, and skips the test on hardware.
func standIn(t *testing.T, name string, value int) {
	t.Helper()
	if !onStandIn() {
		t.Skip("this needs the stand-in driver")
	}
	t.Setenv("COLEP_STANDIN_"+name, strconv.Itoa(value))
}

func TestNoDevice(t *testing.T) {
	standIn(t, "DEVICES", 0)
	if count, err := Count(); count != 0 || err != nil {
		t.Errorf("Count() = %d, %v", count, err)
	}
	_, err := Open(0, device.Options{})
	wantError(t, err, "CUDA_VISIBLE_DEVICES")
}

func TestOldCardNeedsSinglePrecision(t *testing.T) {
	standIn(t, "CAPABILITY", 70)
	_, err := Open(0, device.Options{})
	wantError(t, err, "precision: fp32")
	if err := selftest.Sampler(open(t, device.Options{Precision: "fp32"}), smallCNN(), 1); err != nil {
		t.Error(err)
	}
}

func TestCardsShareOneEngine(t *testing.T) {
	job := classJob(smallCNN())
	images := someImages(1, job.Image)
	var engines []device.Engine
	var statistics [][]device.Statistics
	for _, capability := range []int{90, 80, 86} {
		standIn(t, "CAPABILITY", capability)
		g := open(t, device.Options{})
		engines = append(engines, g.Engine())
		statistics = append(statistics, statisticsOf(t, newSampler(t, g, job), images, device.Draws{To: 2}))
		if engines[0] != g.Engine() || !reflect.DeepEqual(statistics[0], statistics[len(statistics)-1]) {
			t.Errorf("compute capability %d differs from 90", capability)
		}
	}
}

// hungryJob needs much memory for little arithmetic.
func hungryJob() *device.Job {
	n := plantest.NewNet(1, plan.Shape{H: 32, W: 32, C: 8})
	return classJob(n.Plan(n.Dense(n.GlobalAverage(n.Image), 3, plan.None, identity)))
}

func TestShortMemoryShrinksTheBatch(t *testing.T) {
	job, draws := hungryJob(), device.Draws{To: 150}
	images := someImages(1, job.Image)
	standIn(t, "MEMORY_MB", 64)
	roomy := open(t, device.Options{})
	want := statisticsOf(t, newSampler(t, roomy, job), images, draws)
	needed := roomy.streams[0].arena.size
	if err := roomy.Close(); err != nil {
		t.Fatal(err)
	}
	for name, value := range map[string]int{"MEMORY_MB": 3, "LARGEST_ALLOCATION": 2 << 20} {
		t.Run(name, func(t *testing.T) {
			standIn(t, name, value)
			g := open(t, device.Options{})
			if !reflect.DeepEqual(statisticsOf(t, newSampler(t, g, job), images, draws), want) {
				t.Error("short memory changes the statistics")
			}
			if size := g.streams[0].arena.size; size >= needed {
				t.Errorf("the batch still takes %d bytes", size)
			}
		})
	}
}

func TestOutOfMemoryIsAnError(t *testing.T) {
	standIn(t, "LARGEST_ALLOCATION", 1<<30)
	g, job := open(t, device.Options{}), hungryJob()
	s, images := newSampler(t, g, job), someImages(1, job.Image)
	if err := g.do(func() error { return g.images.reserve(1 << 20) }); err != nil {
		t.Fatal(err)
	}

	standIn(t, "LARGEST_ALLOCATION", 1<<10)
	wantError(t, s.Sample(someNoise, images, device.Draws{To: 9}, job.NewStatistics(1)), "even for a batch of one")
	if _, err := g.Sampler(job); !errors.Is(err, cu.OutOfMemory) {
		t.Errorf("got %v, want no room for the weights", err)
	}
	standIn(t, "LARGEST_ALLOCATION", 1<<30)
	statisticsOf(t, s, images, device.Draws{To: 9})
}

func TestFailedLaunchAddsNothing(t *testing.T) {
	job := classJob(tinyCNN(1))
	images := someImages(2, job.Image)
	for _, nth := range []int{1, 4, 11, 32} {
		t.Run(strconv.Itoa(nth), func(t *testing.T) {
			standIn(t, "FAIL_LAUNCH", nth)
			s, into := newSampler(t, open(t, device.Options{Batch: 4}), job), job.NewStatistics(2)
			wantError(t, s.Sample(someNoise, images, device.Draws{To: 4}, into), "GPU 0")
			if !reflect.DeepEqual(into, job.NewStatistics(2)) {
				t.Error("part of a failed call reached the statistics")
			}
		})
	}
}

// Validation would refuse these plans first, unless it learnt a kind before the kernels did.
func TestUnknownKindsAreRefused(t *testing.T) {
	for name, change := range map[string]func(*plan.Step){
		"ActivationKind": func(s *plan.Step) { s.Activation.Kind = 99 },
		"Op":             func(s *plan.Step) { s.Op = 99 },
	} {
		for _, half := range []bool{false, true} {
			p := tinyCNN(1)
			change(&p.Steps[1])
			err := new(loaded).load(open(t, device.Options{}), half, func(b *builder) { b.lower(b.newModel(p)) })
			wantError(t, err, "no kernel for the plan."+name)
		}
	}
}

func TestOldDriverSaysWhy(t *testing.T) {
	standIn(t, "CAPABILITY", 130)
	standIn(t, "DRIVER_VERSION", 11080)
	_, err := Open(0, device.Options{})
	for _, text := range []string{"unsupported toolchain (error 222 of the driver for CUDA 11.8)", "capability 13.0", "CUDA 12."} {
		wantError(t, err, text)
	}
}
