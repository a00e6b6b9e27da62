//go:build gpu

package cuda

// #include "arguments.h"
import "C"

import (
	"math/bits"

	"colep/internal/network/plan"
)

// The kernels of normalize.cu that sum over a pixel's channels, and over a group.
var (
	pixelKernels = map[plan.Op]string{plan.LayerNorm: "layer_norm", plan.LayerNormGradient: "layer_norm_gradient", plan.Softmax: "softmax"}
	groupKernels = map[plan.Op]string{plan.GroupNorm: "group_norm", plan.GroupNormGradient: "group_norm_gradient"}
)

// overPixels gives each pixel a team of lanes, with two to four loads for each
// until the team is a whole warp.
func (b *builder) overPixels(m *model, step *plan.Step) {
	in, second, out := m.operands(step)
	name, width := ofWidth(pixelKernels[step.Op], areWide(in, second, out))
	team := floorPowerOfTwo(min(warpLanes, out.C/width/2))
	arguments := b.mapArguments(step)
	arguments.team = i32(team)
	b.addLaunch(name, arguments, in, second, out, func(samples int) grid { return threadsFor(samples * out.H * out.W * team) })
}

// overGroups gives each group of each sample a block.
func (b *builder) overGroups(m *model, step *plan.Step) {
	in, second, out := m.operands(step)
	groups := step.Groups
	name, width := ofWidth(groupKernels[step.Op], areWide(in, second, out) && out.C/groups%8 == 0)
	threads := blockFor(out.Size() / groups / width)
	b.addLaunch(name, b.mapArguments(step), in, second, out, func(samples int) grid {
		return grid{across: groups, down: samples, threads: threads, sharedBytes: blockSumBytes}
	})
}

// averagesChannels reports whether a step suits channelMeans.
func (m *model) averagesChannels(step *plan.Step) bool {
	in, _, out := m.operands(step)
	w := step.Window
	return step.Op == plan.AveragePool && w.H == in.H && w.W == in.W && w.PadTop == 0 && w.PadLeft == 0 &&
		out.H*out.W == 1 && areWide(in, out)
}

func (b *builder) channelMeans(m *model, step *plan.Step) {
	in, _, out := m.operands(step)
	threads := blockFor(in.H * in.W * C.kMeanChannels / 8)
	b.addLaunch("channel_means", C.MapArguments{}, in, nil, out, func(samples int) grid {
		return grid{across: ceilDiv(in.C, C.kMeanChannels), down: samples, threads: threads, sharedBytes: threads * 8 * 4}
	})
}

// blockFor is the threads among which a block shares so many loads.
func blockFor(loads int) int { return max(warpLanes, floorPowerOfTwo(min(256, loads/4))) }

// floorPowerOfTwo is at least 1.
func floorPowerOfTwo(n int) int { return 1 << (bits.Len(uint(max(1, n))) - 1) }
