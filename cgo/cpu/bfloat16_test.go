package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"colep/internal/device"
	"colep/internal/device/selftest"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
	kernels "colep/kernels/cpu"
)

func eachBfloat16(t *testing.T, test func(t *testing.T, d device.Device)) {
	eachSet(t, func(t *testing.T, set kernels.Kernels) {
		if !set.RunsPairs() {
			t.Skip("this processor lacks AVX-512 BF16")
		}
		test(t, must(open(device.Options{Threads: 2, Precision: "bf16"}, set)))
	})
}

func logitsOf(d device.Device, p *plan.Plan, noise device.Noise, images []device.Image, draws int) []float32 {
	sampler := must(d.Sampler(jobOf(p)))
	defer sampler.Close()
	return must(sampler.Logits(noise, images, device.Draws{To: draws}))
}

func flushed(x float64) float64 {
	if math.Abs(x) < 0x1p-126 {
		return 0
	}
	return x
}

func toEightBits(x float32) float64 {
	fraction, exponent := math.Frexp(flushed(float64(x)))
	return math.Ldexp(math.RoundToEven(fraction*256), exponent-8)
}

// The instructions' definitions, in float64: ties go to the even number, a pair's second
// product is added first, and subnormal inputs and sums are 0.
func TestBfloat16ProductsAreAsDefined(t *testing.T) {
	const inputs, outputs = 38, 13
	eachBfloat16(t, func(t *testing.T, d device.Device) {
		scales := [][2]float64{{1, 1}}
		if d.Engine().Instructions == "avx2" {
			scales = append(scales, [2]float64{0x1p-62, 0x1p-62}, [2]float64{0x1p-124, 0x1p30})
		}
		for _, scale := range scales {
			random := rand.New(rand.NewPCG(1, 2))
			fill := func(values []float32, scale float64) {
				for i := range values { // ten bits, so that ties are common
					values[i] = float32(math.Ldexp(float64(random.IntN(2048)-1024), random.IntN(14)-18) * scale)
				}
			}
			n := plantest.NewNet(1, vector(inputs))
			p, images := n.Plan(n.Dense(n.Image, outputs, plan.None, identity)), randomImages(40, vector(inputs))
			weights := p.Steps[0].Weights
			fill(weights, scale[1])
			clear(p.Steps[0].Bias)
			for _, image := range images {
				fill(image.Pixels, scale[0])
			}
			for i, got := range logitsOf(d, p, device.Noise{}, images, 1) {
				var want float32
				for k := range inputs {
					product := toEightBits(images[i/outputs].Pixels[k^1]) * toEightBits(weights[i%outputs*inputs+k^1])
					want = float32(flushed(float64(want) + product))
				}
				if got != want {
					t.Fatalf("at the scales %v, output %d is %g, not %g", scale, i, got, want)
				}
			}
		}
	})
}

// Adding half a step to the bits of some NaNs would make numbers of them.
func TestRoundingKeepsEveryNaN(t *testing.T) {
	n := plantest.NewNet(1, vector(2))
	p, images := n.Plan(n.Dense(n.Image, 1, plan.None, identity)), randomImages(3, vector(2))
	for i, bits := range []uint32{0xffffffff, 0x7fffffff, 0x7f800001} {
		images[i].Pixels[i%2] = math.Float32frombits(bits)
	}
	eachBfloat16(t, func(t *testing.T, d device.Device) {
		if got := logitsOf(d, p, device.Noise{}, images, 1); slices.ContainsFunc(got, func(x float32) bool { return x == x }) {
			t.Errorf("got %v", got)
		}
	})
}

// The first layer's inputs and weights are exact in bfloat16, and the second copies.
func TestGELUBetweenProductsLosesLittleMoreThanRounding(t *testing.T) {
	const channels = 4
	gelu, pointwise := plan.Activation{Kind: plan.GELU}, plan.Square(1, 1, 0)
	inputs := []float32{0x1p-60, -0x1p-60, 0x1p60, -0x1p60}
	for i := -256; i < 256; i++ {
		inputs = append(inputs, float32(i)/32, float32(i)/1024)
	}
	n := plantest.NewNet(1, plan.Shape{H: 1, W: len(inputs) / channels, C: channels})
	p := n.Plan(n.Conv(n.Conv(n.Image, channels, pointwise, plan.None, gelu), channels, pointwise, plan.None, identity))
	for _, s := range p.Steps {
		clear(s.Weights)
		clear(s.Bias)
		for c := range channels {
			s.Weights[c*channels+c] = 1
		}
	}
	eachBfloat16(t, func(t *testing.T, d device.Device) {
		for i, got := range logitsOf(d, p, device.Noise{}, []device.Image{{Pixels: inputs}}, 1) {
			x := float64(inputs[i])
			if want := gelu.At(x); !(math.Abs(float64(got)-want) <= 0x1p-8*math.Abs(want)+min(2.2e-4, math.Abs(x)/100)) {
				t.Fatalf("GELU(%v) is %v, not %v", x, got, want)
			}
		}
	})
}

// randomChain joins a few steps that may read and write pairs, mostly of even channels.
func randomChain(seed uint64) *plan.Plan {
	random := rand.New(rand.NewPCG(seed, 9))
	channels := func() int { return []int{2, 7, 8, 14, 22, 34, 36, 46}[random.IntN(8)] }
	n := plantest.NewNet(seed, plan.Shape{H: 7 + random.IntN(6), W: 7 + random.IntN(10), C: channels()})
	x, before := n.Image, n.Image
	for range 4 {
		activation, width, residual := []plan.Activation{identity, relu, {Kind: plan.SiLU}}[random.IntN(3)], n.Shape(x).C, plan.None
		if n.Shape(before).H == n.Shape(x).H && n.Shape(before).W == n.Shape(x).W && random.IntN(2) == 0 {
			residual = before
		}
		side := []int{1, 3, 3, 5}[random.IntN(4)]
		window := plan.Square(side, 1, side/2)
		switch before = x; random.IntN(8) {
		case 0:
			x = n.GroupedConv(x, width, width, window, plan.None, activation)
		case 1:
			x = n.GroupedConv(x, width, width, window, plan.None, activation)
			x = n.Multiply(x, n.GlobalAverage(x))
		case 2:
			if width > 2 { // two channels would be normalised to a step
				x = n.Norm(x, 0, plan.None, activation)
			}
		case 3:
			x = n.Conv(x, channels(), plan.Square(3, 2, 1), plan.None, activation)
		default:
			if width = channels(); residual != plan.None {
				width = n.Shape(residual).C
			}
			x = n.Conv(x, width, window, residual, activation)
		}
	}
	if seed%3 == 0 {
		x = n.Dense(x, 30, plan.None, identity)
	}
	return n.Plan(x)
}

// stridedTiles is wide enough for Winograd's algorithm at stride 2.
func stridedTiles() *plan.Plan {
	n := plantest.NewNet(1, plan.Shape{H: 15, W: 23, C: 54})
	x := n.Conv(conv(n, n.Image, 58, 1, 1), 62, plan.Square(3, 2, 1), plan.None, plan.Activation{Kind: plan.GELU})
	return n.Plan(conv(n, x, 5, 1, 1))
}

// pairedStripes has paired tensors inside and at both ends of its stripes.
func pairedStripes() *plan.Plan {
	n := plantest.NewNet(1, plan.Shape{H: 93, W: 30, C: 4})
	pointwise := plan.Square(1, 1, 0)
	trunk := conv(n, n.Image, 10, 1, 1)
	x := n.Conv(conv(n, trunk, 44, 1, 1), 10, pointwise, trunk, relu)
	return n.Plan(conv(n, x, 3, 1, 1))
}

func TestNetworksInBfloat16(t *testing.T) {
	plans := []*plan.Plan{stridedTiles(), pairedStripes(), twoStretches(), modernNet()}
	for seed := range uint64(100) {
		plans = append(plans, randomChain(seed))
	}
	first := map[string][][]float32{} // by engine
	eachBfloat16(t, func(t *testing.T, d device.Device) {
		var all [][]float32
		for _, p := range plans {
			all = append(all, logitsOf(d, p, someNoise, randomImages(1, p.InputShape()), 2))
		}
		want, seen := first[d.Engine().String()]
		first[d.Engine().String()] = all
		for i, p := range plans {
			if seen && !slices.Equal(all[i], want[i]) {
				t.Errorf("plan %d differs from what wider vectors give", i)
			}
			if seen {
				continue
			}
			if err := selftest.Sampler(d, p, 1); err != nil {
				t.Errorf("plan %d: %v", i, err)
			}
		}
	})
}

func TestTensorsBetweenProductsArePaired(t *testing.T) {
	b, strided, striped := builder{bfloat16: true}, stridedTiles(), pairedStripes()
	for _, p := range []*plan.Plan{strided, striped} {
		paired := b.pairedValues(p)
		for _, s := range p.Steps {
			if paired[s.Out] == (s.Out == p.Output) {
				t.Errorf("%v of %v is paired: %v", s.Op, p.Shapes[s.Out], paired[s.Out])
			}
		}
	}
	if !b.inPrecision(convolutionOf(strided, &strided.Steps[1])).suitsWinograd() {
		t.Error("the strided form of Winograd's algorithm goes untested")
	}
	if _, stripes := firstChain(striped, stagesOf(striped, striped.LastReads())[1:], striped.LastReads(), 4); stripes == nil {
		t.Error("stripes go untested")
	}
}
