package cpu

import (
	"math/rand/v2"

	"colep/internal/device"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

var (
	relu     = plan.Activation{Kind: plan.ReLU}
	identity = plan.Activation{}
	thumb    = plan.Shape{H: 32, W: 32, C: 3}
)

func vector(size int) plan.Shape { return plan.Shape{H: 1, W: 1, C: size} }

func conv(n *plantest.Net, in plan.Value, channels, size, stride int) plan.Value {
	return n.Conv(in, channels, plan.Square(size, stride, size/2), plan.None, relu)
}

func smallCNN(outputs int) *plan.Plan {
	n := plantest.NewNet(uint64(outputs), thumb)
	x := conv(n, conv(n, conv(n, conv(n, n.Image, 16, 3, 1), 32, 3, 2), 64, 3, 2), 64, 3, 2)
	return n.Plan(n.Dense(x, outputs, plan.None, identity))
}

// gtsrbCNN is the paper's network at a width of 32.
func gtsrbCNN(image plan.Shape, width int) *plan.Plan {
	n := plantest.NewNet(1, image)
	x, features := conv(n, n.Image, 3, 1, 1), 0
	var stages []plan.Value
	for i, size := range []int{5, 3, 3} {
		x = n.Pool(plan.MaxPool, conv(n, conv(n, x, width<<i, size, 1), width<<i, size, 1), plan.Square(2, 2, 0))
		stages, features = append(stages, x), features+n.Shape(x).Size()
	}
	x = n.Add(plan.Step{Op: plan.Concat, In: stages}, vector(features))
	x = n.Dense(n.Dense(x, 32*width, plan.None, relu), 32*width, plan.None, relu)
	return n.Plan(n.Dense(x, 12, plan.None, identity))
}

func resNet50() *plan.Plan {
	n := plantest.NewNet(1, plan.Shape{H: 224, W: 224, C: 3})
	x := n.Pool(plan.MaxPool, conv(n, n.Image, 64, 7, 2), plan.Square(3, 2, 1))
	for stage, blocks := range []int{3, 4, 6, 3} {
		for block := range blocks {
			width, stride, shortcut := 64<<stage, 1, x
			if block == 0 {
				stride = min(stage+1, 2)
				shortcut = n.Conv(x, 4*width, plan.Square(1, stride, 0), plan.None, identity)
			}
			x = n.Conv(conv(n, conv(n, x, width, 1, 1), width, 3, stride), 4*width, plan.Square(1, 1, 0), shortcut, relu)
		}
	}
	return n.Plan(n.Dense(n.GlobalAverage(x), 50, plan.None, identity))
}

// jobOf takes the first plan's outputs as classes, and the others' as concepts.
func jobOf(plans ...*plan.Plan) *device.Job {
	job := &device.Job{Image: plans[0].InputShape(), Classes: plans[0].OutputSize()}
	activation := device.Softmax
	for _, p := range plans {
		head := device.Head{Activation: activation, Temperature: 1}
		for range p.OutputSize() {
			head.Columns, head.Leaves = append(head.Columns, job.Leaves), append(head.Leaves, job.Leaves)
			job.Leaves++
		}
		job.Models, job.Heads = append(job.Models, device.Model{Plan: p, Width: p.OutputSize()}), append(job.Heads, head)
		activation = device.Sigmoid
	}
	return job
}

func randomImages(count int, shape plan.Shape) []device.Image {
	random := rand.New(rand.NewPCG(1, 1))
	images := make([]device.Image, count)
	for i := range images {
		images[i] = device.Image{Index: uint32(i), Pixels: make([]float32, shape.Size()), Uniform: random.Float32()}
		for j := range images[i].Pixels {
			images[i].Pixels[j] = random.Float32()
		}
	}
	return images
}
