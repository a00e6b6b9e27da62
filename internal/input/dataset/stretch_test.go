package dataset

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"colep/internal/input/experiment"
	"colep/internal/input/extent"
)

func TestStretchOfKnownCases(t *testing.T) {
	colour := extent.Shape{H: 16, W: 16, C: 3}
	for _, c := range []struct {
		side, channels int
		floats         bool
		want           float64
	}{{16, 3, false, 1}, {16, 1, false, math.Sqrt(3)}, {8, 3, true, 2}, {8, 3, false, 4}, {32, 3, true, 0.5}} {
		p := &picture{shape: extent.Shape{H: c.side, W: c.side, C: c.channels}, bytes: pick(c.floats, nil, []uint8{})}
		// Windows at the edges weigh their pixels a little more when shrinking.
		if got := must(p.stretch(&experiment.Data{Size: []int{16, 16}}, colour)); got < c.want || got > c.want*pick(c.side > 16, 1.12, 1+1e-12) {
			t.Errorf("%+v: got %v", c, got)
		}
	}
	for file, want := range map[string]float64{"grey.jpg": 3, "grey.pgm": 3, "grey.bmp": 3, "grey_alpha.png": 3, "palette.png": 1, "colour.png": 1} {
		shape := must(decodeFile("testdata/images/" + file)).shape
		shape.C = 3
		equal(t, math.Round(math.Pow(must(ReadQuery("testdata/images/"+file, nil, shape)).Stretch, 2)), want)
	}
}

// Changes of one level are those that rounding lengthens most.
func TestNoChangeIsStretchedFurther(t *testing.T) {
	random, tight := rand.New(rand.NewPCG(1, 2)), 0
	for range 300 {
		from := extent.Shape{H: 1 + random.IntN(12), W: 1 + random.IntN(12), C: 1 + 2*random.IntN(2)}
		to := extent.Shape{H: 1 + random.IntN(8), W: 1 + random.IntN(8), C: 1 + 2*random.IntN(2)}
		entry := &experiment.Data{Size: []int{to.H, to.W}, Resize: random.IntN(2) * 9}
		floats := from.C <= to.C && random.IntN(3) == 0
		prepare := func(levels []uint8) Query {
			p := &picture{shape: from, bytes: levels}
			if floats {
				values := make([]float32, len(levels))
				must(0, p.fill(values))
				p = &picture{shape: from, floats: values}
			}
			return must(prepareQuery(func() (*picture, error) { return p, nil }, entry, to))
		}
		worst := 0.0
		for trial := range 30 {
			levels := make([]uint8, from.Size())
			for i := range levels {
				levels[i] = uint8(random.IntN(4))
			}
			changed, moved := slices.Clone(levels), pick(trial == 0, len(levels), min(len(levels), 1+trial%2))
			for _, i := range random.Perm(len(levels))[:moved] {
				changed[i]++
			}
			before, after, squares := prepare(levels), prepare(changed), 0.0
			for i := range before.Pixels {
				squares += math.Pow(255*float64(after.Pixels[i]-before.Pixels[i]), 2)
			}
			worst = max(worst, math.Sqrt(squares/float64(moved))/before.Stretch)
		}
		if worst > 1+1e-5 { // float32's rounding
			t.Errorf("%v to %v (resize %d, floats %v): %v times the bound", from, to, entry.Resize, floats, worst)
		}
		tight += pick(worst > 0.5, 1, 0)
	}
	if tight < 150 {
		t.Errorf("only %d of 300 bounds were within twice a change that was found", tight)
	}
}
