package onnx

import (
	"cmp"
	"math"

	"colep/internal/network/plan"
)

// stretch is what a Resize does to one axis.
type stretch struct {
	from, to int
	scale    float32 // not always to/from, since to is rounded down
}

// resize is Resize and Upsample, of an image whose channels are first or last.
func resize(n *node, t *tensor) *tensor {
	axes := n.stretches(t)
	same := func(axis int) bool { return axes[axis].from == axes[axis].to && axes[axis].scale == 1 }
	if len(axes) != 4 || !same(0) || !same(1) && (!same(3) || n.oneAxis) {
		n.unsupported("it must keep the batch and the channels, and stretch one or two axes")
	}
	if same(1) {
		return n.resample(t, axes[2], axes[3])
	}
	return n.transposed(n.resample(n.transposed(t, 0, 3, 1, 2), axes[1], axes[2]), 0, 2, 3, 1)
}

func (n *node) resample(t *tensor, rows, columns stretch) *tensor {
	value, in := n.image(t)
	n.require(n.count(rows.to, columns.to, in.C) > 0, "its result is empty")
	step := plan.Step{Op: plan.Resample, In: []plan.Value{value}, Rows: n.taps(rows), Columns: n.taps(columns)}
	return n.channelsFirst(n.emit(step, plan.Shape{H: rows.to, W: columns.to, C: in.C}))
}

// stretches reads the scales or the sizes.
func (n *node) stretches(t *tensor) []stretch {
	var scales, sizes []float64
	switch {
	case n.opset < 9:
		scales = appendAll(nil, n.attribute("scales").GetFloats())
	case n.opset < 11:
		scales = n.numbers(1).data
	case n.has(3) && len(n.constantInput(3).data) > 0:
		sizes = n.constantInput(3).data
	default:
		scales = n.numbers(2).data
	}
	if cmp.Or(n.text("keep_aspect_ratio_policy"), "stretch") != "stretch" {
		n.unsupported("keep_aspect_ratio_policy is not supported")
	}
	var all []stretch
	for _, dim := range t.dims {
		all = append(all, stretch{dim, dim, 1})
	}
	rank := len(n.input(0).dims)
	axes := n.axesOrAll(len(n.Input), rank, rank)
	n.require(len(scales)+len(sizes) == len(axes), "it has %d scales or sizes for %d axes", len(scales)+len(sizes), len(axes))
	for i, axis := range axes {
		if n.oneAxis && axis == 2 {
			axis = 3
		}
		switch s := &all[axis]; {
		case len(sizes) > 0:
			s.to = integers(sizes)[i]
			s.scale = float32(s.to) / float32(s.from)
		case scales[i] != 1:
			s.scale = float32(scales[i])
			s.to = int(min(max(s.scale*float32(s.from), 0), 2*maxElements))
		}
	}
	return all
}

// source is where output i lies among the inputs. It is worked out in float32, as
// ONNX Runtime does, since rounding decides which pixel is nearest.
func (n *node) source(s stretch, i int) float64 {
	mode, x := cmp.Or(n.text("coordinate_transformation_mode"), "half_pixel"), float32(i)
	if n.opset < 11 {
		mode = "asymmetric"
	}
	switch {
	case mode == "asymmetric":
		return float64(x / s.scale)
	case s.to == 1 && (mode == "pytorch_half_pixel" || mode == "align_corners"):
		return 0
	case mode == "half_pixel", mode == "pytorch_half_pixel":
		return float64((x+0.5)/s.scale - 0.5)
	case mode == "tf_half_pixel_for_nn":
		return float64((x + 0.5) / s.scale)
	case mode == "align_corners":
		return float64(x * float32(s.from-1) / float32(s.to-1))
	}
	n.unsupported("the coordinate_transformation_mode %q is not supported", mode)
	return 0
}

func (n *node) taps(s stretch) [][]plan.Tap {
	if s.from == s.to && (s.scale != 1 || n.source(s, 0) != 0) { // ONNX Runtime may just copy such an axis
		n.disputed = n.refusal("it moves pixels along an axis whose size stays, where ONNX Runtime may depart from the standard")
	}
	lists := make([][]plan.Tap, n.spend(s.to))
	for i := range lists {
		if x := n.source(s, i); cmp.Or(n.text("mode"), "nearest") == "nearest" {
			lists[i] = []plan.Tap{{From: int32(min(max(n.nearest(s, x), 0), float64(s.from-1))), Weight: 1}}
		} else {
			lists[i] = n.interpolation(s, x)
		}
	}
	return lists
}

func (n *node) nearest(s stretch, x float64) float64 {
	switch mode := cmp.Or(n.text("nearest_mode"), "round_prefer_floor"); {
	case s.scale == 1:
		return math.Floor(x)
	case n.opset < 11 && s.scale < 1, mode == "ceil":
		return math.Ceil(x)
	case n.opset < 11, mode == "floor":
		return math.Floor(x)
	case mode == "round_prefer_floor":
		return math.Ceil(x - 0.5)
	case mode == "round_prefer_ceil":
		return math.Floor(x + 0.5)
	default:
		n.unsupported("the nearest_mode %q is not supported", mode)
		return 0
	}
}

// interpolation weighs the inputs near x by a filter, which antialiasing widens.
func (n *node) interpolation(s stretch, x float64) []plan.Tap {
	reach, filter := 1.0, func(d float64) float64 { return 1 - d }
	switch mode, a := n.text("mode"), n.float("cubic_coeff_a", -0.75); mode {
	case "linear", "bilinear":
	case "cubic":
		reach, filter = 2, func(d float64) float64 {
			if d <= 1 {
				return ((a+2)*d-(a+3))*d*d + 1
			}
			return a * (((d-5)*d+8)*d - 4)
		}
	default:
		n.unsupported("the mode %q is not supported", mode)
	}
	width := 1.0
	if n.int("antialias", 0) != 0 {
		width = max(1, 1/float64(s.scale))
	}
	n.spend(int(2*reach*width) + 1)
	var taps []plan.Tap
	var total float32
	for at := math.Floor(x-reach*width) + 1; at < x+reach*width; at++ {
		inside := min(max(at, 0), float64(s.from-1))
		if weight := float32(filter(math.Abs(at-x) / width)); weight != 0 && (inside == at || n.int("exclude_outside", 0) == 0) {
			taps, total = append(taps, plan.Tap{From: int32(inside), Weight: weight}), total+weight
		}
	}
	for i := range taps {
		taps[i].Weight /= total
	}
	return taps
}
