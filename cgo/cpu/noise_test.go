package cpu

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"colep/internal/device"
	"colep/internal/device/reference"
)

func normals(d device.Device, seed uint64, purpose, image uint32, draws device.Draws, pixels int) []float64 {
	black := []device.Image{{Index: image, Pixels: make([]float32, pixels)}}
	return reference.Widen(must(d.Noisy(device.Noise{Seed: seed, Purpose: purpose, Sigma: 1}, black, draws)))
}

// The words are Random123's known answer for a counter and key of zeros. Its
// other counters would need images of billions of pixels: the reference passes
// those, and TestNoiseEqualsTheReference ties the kernels to it.
func TestPhiloxKnownAnswer(t *testing.T) {
	var want []float64
	for _, words := range [][2]float64{{0x6627e8d5, 0xe169c58d}, {0xbc57ac4c, 0x9b00dbd8}} {
		radius := math.Sqrt(-2 * math.Log((words[0]+0.5)/(1<<32)))
		sine, cosine := math.Sincos(2 * math.Pi * (words[1] + 0.5) / (1 << 32))
		want = append(want, radius*cosine, radius*sine)
	}
	eachDevice(t, func(t *testing.T, d device.Device) {
		if got := normals(d, 0, 0, 0, device.Draws{To: 1}, 4); reference.Distance(got, want) > 1e-6 {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestNoiseEqualsTheReference(t *testing.T) {
	const pixels = 1 << 20
	noise := device.Noise{Seed: math.MaxUint64 - 1, Purpose: math.MaxUint32, Sigma: 1}
	want := reference.Noisy(noise, device.Image{Index: math.MaxUint32, Pixels: make([]float32, pixels)}, math.MaxInt32-1)
	eachDevice(t, func(t *testing.T, d device.Device) {
		got := normals(d, noise.Seed, noise.Purpose, math.MaxUint32, device.Draws{From: math.MaxInt32 - 1, To: math.MaxInt32}, pixels)
		for i := range want {
			if !(math.Abs(got[i]-want[i]) <= 1e-6*math.Abs(want[i])) {
				t.Fatalf("pixel %d is %v, want %v", i, got[i], want[i])
			}
		}
	})
}

// standard fails unless a statistic is within five deviations of its mean.
func standard(t *testing.T, name string, got, mean, variance float64) {
	t.Helper()
	if !(math.Abs(got-mean) <= 5*math.Sqrt(variance)) {
		t.Errorf("%s is %v, want %v ± %v", name, got, mean, math.Sqrt(variance))
	}
}

func TestNoiseMomentsAndTails(t *testing.T) {
	eachDevice(t, func(t *testing.T, d device.Device) {
		values := normals(d, 1, 0, 0, device.Draws{To: 1024}, 3072)
		n := float64(len(values))
		standard(t, "the mean", stat.Mean(values, nil), 0, 1/n)
		standard(t, "the variance", stat.Variance(values, nil), 1, 2/n)
		standard(t, "the skew", stat.Skew(values, nil), 0, 6/n)
		standard(t, "the excess kurtosis", stat.ExKurtosis(values, nil), 0, 24/n)
		for _, limit := range []float64{-4, -3, -2, -1, 0.01, 1, 2, 3, 4} {
			above, p := 0.0, math.Erfc(limit/math.Sqrt2)/2
			for _, value := range values {
				if value > limit {
					above++
				}
			}
			standard(t, "a tail", above/n, p, p*(1-p)/n)
		}
	})
}

func TestNoiseIsIndependent(t *testing.T) {
	const pixels = 3072
	draws := device.Draws{To: 32}
	squares := func(values []float64) []float64 {
		values = slices.Clone(values)
		for i := range values {
			values[i] *= values[i]
		}
		return values
	}
	eachDevice(t, func(t *testing.T, d device.Device) {
		base := normals(d, 1, 0, 0, draws, pixels)
		for name, other := range map[string][]float64{
			"seeds":        normals(d, 2, 0, 0, draws, pixels),
			"high seeds":   normals(d, 1+1<<32, 0, 0, draws, pixels),
			"purposes":     normals(d, 1, 1, 0, draws, pixels),
			"images":       normals(d, 1, 0, 1, draws, pixels),
			"draws":        base[pixels:],
			"groups":       base[8*pixels:],
			"next pixels":  base[1:],
			"next counter": base[4:],
		} {
			n := len(other)
			standard(t, "the correlation of "+name, stat.Correlation(base[:n], other, nil), 0, 1/float64(n))
			standard(t, "the correlation of the squares of "+name, stat.Correlation(squares(base[:n]), squares(other), nil), 0, 1/float64(n))
		}
	})
}
