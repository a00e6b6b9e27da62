//go:build gpu

package cuda

import (
	"math/rand/v2"

	"colep/internal/device"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

var identity, relu = plantest.Activations[plan.Identity], plantest.Activations[plan.ReLU]

var colourImage = plan.Shape{H: 32, W: 32, C: 3}

// smallCNN has the shape of the small GTSRB networks.
func smallCNN() *plan.Plan {
	n := plantest.NewNet(1, colourImage)
	x := n.Conv(n.Image, 16, plan.Square(3, 1, 1), plan.None, relu)
	for _, channels := range []int{32, 64, 64} {
		x = n.Conv(x, channels, plan.Square(3, 2, 1), plan.None, relu)
	}
	return n.Plan(n.Dense(x, 12, plan.None, identity))
}

// signCNN is the paper's GTSRB-CNN, with so many units in its dense layers.
func signCNN(units int) *plan.Plan {
	n := plantest.NewNet(2, colourImage)
	x := n.Conv(n.Image, 3, plan.Square(1, 1, 0), plan.None, relu)
	var stages []plan.Value
	features := 0
	for _, stage := range []struct{ size, channels int }{{5, 32}, {3, 64}, {3, 128}} {
		for range 2 {
			x = n.Conv(x, stage.channels, plan.Square(stage.size, 1, stage.size/2), plan.None, relu)
		}
		x = n.Pool(plan.MaxPool, x, plan.Square(2, 2, 0))
		stages, features = append(stages, x), features+n.Shape(x).Size()
	}
	x = n.Add(plan.Step{Op: plan.Concat, In: stages}, vector(features))
	return n.Plan(n.Dense(n.Dense(n.Dense(x, units, plan.None, relu), units, plan.None, relu), 12, plan.None, identity))
}

// bottleneckResNet is ResNet-50 for a side of 224 and 3, 4, 6 and 3 blocks.
func bottleneckResNet(side int, blocks ...int) *plan.Plan {
	n := plantest.NewNet(3, plan.Shape{H: side, W: side, C: 3})
	x := n.Pool(plan.MaxPool, n.Conv(n.Image, 64, plan.Square(7, 2, 3), plan.None, relu), plan.Square(3, 2, 1))
	for stage, count := range blocks {
		for i := range count {
			channels, stride, shortcut := 64<<stage, 1, x
			if i == 0 {
				stride = min(stage+1, 2)
				shortcut = n.Conv(x, 4*channels, plan.Square(1, stride, 0), plan.None, identity)
			}
			x = n.Conv(x, channels, plan.Square(1, 1, 0), plan.None, relu)
			x = n.Conv(x, channels, plan.Square(3, stride, 1), plan.None, relu)
			x = n.Conv(x, 4*channels, plan.Square(1, 1, 0), shortcut, relu)
		}
	}
	return n.Plan(n.Dense(n.GlobalAverage(x), 50, plan.None, identity))
}

// efficientNet is EfficientNet-B0 for a side of 224 and all its 7 stages.
func efficientNet(side, stages int) *plan.Plan {
	n, pointwise := plantest.NewNet(4, plan.Shape{H: side, W: side, C: 3}), plan.Square(1, 1, 0)
	x := n.Conv(n.Image, 32, plan.Square(3, 2, 1), plan.None, silu)
	for _, stage := range []struct{ expansion, window, stride, channels, blocks int }{
		{1, 3, 1, 16, 1}, {6, 3, 2, 24, 2}, {6, 5, 2, 40, 2}, {6, 3, 2, 80, 3}, {6, 5, 1, 112, 3}, {6, 5, 2, 192, 4}, {6, 3, 1, 320, 1},
	}[:stages] {
		for i := range stage.blocks {
			in, stride, shortcut := n.Shape(x).C, 1, x
			if i == 0 {
				stride, shortcut = stage.stride, plan.None
			}
			wide := in * stage.expansion
			if wide > in {
				x = n.Conv(x, wide, pointwise, plan.None, silu)
			}
			x = n.GroupedConv(x, wide, wide, plan.Square(stage.window, stride, stage.window/2), plan.None, silu)
			gate := n.Conv(n.Conv(n.GlobalAverage(x), in/4, pointwise, plan.None, silu), wide, pointwise, plan.None, plantest.Activations[plan.Sigmoid])
			x = n.Conv(n.Multiply(x, gate), stage.channels, pointwise, shortcut, identity)
		}
	}
	return n.Plan(n.Dense(n.GlobalAverage(n.Conv(x, 4*n.Shape(x).C, pointwise, plan.None, silu)), 1000, plan.None, identity))
}

// visionTransformer is ViT-S/16 for a side of 224 and 12 blocks, less its position embeddings.
func visionTransformer(side, blocks int) *plan.Plan {
	const width, heads = 384, 6
	n, tokenwise := plantest.NewNet(5, plan.Shape{H: side, W: side, C: 3}), plan.Square(1, 1, 0)
	patches := n.Conv(n.Image, width, plan.Square(16, 16, 0), plan.None, identity)
	tokens := plan.Shape{H: 1, W: 1 + n.Shape(patches).Size()/width, C: width}
	index := make([]int32, tokens.Size())
	for i := range index {
		index[i] = int32(max(-1, i-width)) // the class token comes first
	}
	x := n.Add(plan.Step{Op: plan.Gather, In: []plan.Value{patches}, Index: index}, tokens)
	norm := func(x plan.Value) plan.Value { return n.Norm(x, 0, plan.None, identity) }
	for range blocks {
		x = n.Conv(n.Attention(n.Conv(norm(x), 3*width, tokenwise, plan.None, identity), heads, tokens.W), width, tokenwise, x, identity)
		x = n.Conv(n.Conv(norm(x), 4*width, tokenwise, plan.None, gelu), width, tokenwise, x, identity)
	}
	class := n.Add(plan.Step{Op: plan.Gather, In: []plan.Value{x}, Index: index[width:][:width]}, vector(width))
	return n.Plan(n.Dense(norm(class), 1000, plan.None, identity))
}

// classJob scores the softmax of the first plan, and drops the others' outputs.
func classJob(plans ...*plan.Plan) *device.Job {
	classes := plans[0].OutputSize()
	job := &device.Job{Image: plans[0].InputShape(), Classes: classes, Leaves: classes, Scores: []device.Score{{Histogram: true}}}
	for i, p := range plans {
		head := device.Head{Temperature: 1}
		for column := range p.OutputSize() {
			leaf := column
			if i > 0 {
				leaf = -1
			}
			head.Columns, head.Leaves = append(head.Columns, job.Width()+column), append(head.Leaves, leaf)
		}
		job.Models, job.Heads = append(job.Models, device.Model{Plan: p, Width: p.OutputSize()}), append(job.Heads, head)
	}
	return job
}

var someNoise = device.Noise{Seed: 7, Purpose: 1, Sigma: 0.25}

func someImages(count int, shape plan.Shape) []device.Image {
	random := rand.New(rand.NewPCG(5, 6))
	images := make([]device.Image, count)
	for i := range images {
		images[i] = device.Image{Index: uint32(100 + i), Pixels: make([]float32, shape.Size()), Uniform: random.Float32()}
		for j := range images[i].Pixels {
			images[i].Pixels[j] = random.Float32()
		}
	}
	return images
}
