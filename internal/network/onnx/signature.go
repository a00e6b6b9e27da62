package onnx

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	pb "github.com/advancedclimatesystems/gonnx/onnx"

	"colep/internal/network/plan"
)

// Input says how a model takes its images.
type Input struct {
	Name          string
	Image         plan.Shape
	Batch         int   // 0 if the file leaves it free
	Dims          []int // of one sample, as the file orders them
	ChannelsFirst bool
	// MovesChannelsFirst is true of a model built for channels last, whatever it is given.
	MovesChannelsFirst bool
}

func describeInput(graph *pb.GraphProto, image plan.Shape) (Input, error) {
	initialized := map[string]bool{} // old files list their weights as inputs too
	for _, t := range graph.GetInitializer() {
		initialized[t.GetName()] = true
	}
	inputs := slices.DeleteFunc(slices.Clone(graph.GetInput()), func(v *pb.ValueInfoProto) bool { return initialized[v.GetName()] })
	if len(inputs) != 1 {
		var names []string
		for _, input := range inputs {
			names = append(names, input.GetName())
		}
		return Input{}, fmt.Errorf("the model has the inputs %q, and must take the image alone", names)
	}
	name, kind := inputs[0].GetName(), inputs[0].GetType().GetTensorType()
	if element := pb.TensorProto_DataType(kind.GetElemType()); element != pb.TensorProto_FLOAT {
		return Input{}, fmt.Errorf("input %q has the type %v; export the model with a float32 input", name, element)
	}
	var dims []int // 0 where free
	for _, dim := range kind.GetShape().GetDim() {
		dims = append(dims, int(max(dim.GetDimValue(), 0)))
	}
	if len(dims) < 2 || len(dims) > maxRank {
		return Input{}, fmt.Errorf("input %q is %s, and must be a batch of images", name, describeDims(dims))
	}
	if image == (plan.Shape{}) {
		if image = guessImage(dims[1:]); min(image.H, image.W, image.C) == 0 {
			return Input{}, fmt.Errorf("input %q is %s, which does not tell the image's shape", name, describeDims(dims))
		}
	}
	if !image.Valid() || dims[0] > plan.MaxTensor/image.Size() {
		return Input{}, fmt.Errorf("input %q (%s, for images of %v) must have between 1 and %d elements",
			name, describeDims(dims), image, plan.MaxTensor)
	}

	layouts := []Input{
		{Dims: []int{image.C, image.H, image.W}, ChannelsFirst: true},
		{Dims: []int{image.H, image.W, image.C}},
	}
	if movesChannelsFirst(graph, name) {
		slices.Reverse(layouts)
	}
	if image.C == 1 {
		layouts = append(layouts, Input{Dims: []int{image.H, image.W}})
	}
	if image.C == 1 || image.H*image.W == 1 {
		layouts = append(layouts, Input{Dims: []int{image.Size()}})
	} else if len(dims) == 2 && dims[1] == image.Size() {
		return Input{}, errors.New("the model takes flat vectors, which leaves the order of the channels unknown; export it with the flattening inside")
	}
	for _, input := range layouts { // which the file may give with more or fewer axes of size 1
		if slices.Equal(withoutOnes(dims[1:]), withoutOnes(input.Dims)) {
			layouts = append(layouts, Input{Dims: dims[1:], ChannelsFirst: input.ChannelsFirst})
		}
	}
	for _, input := range layouts {
		if slices.EqualFunc(dims[1:], input.Dims, func(declared, size int) bool { return declared == 0 || declared == size }) {
			input.Name, input.Image, input.Batch, input.MovesChannelsFirst = name, image, dims[0], movesChannelsFirst(graph, name)
			return input, nil
		}
	}
	return Input{}, fmt.Errorf("input %q is %s, but the images are %v (height × width × channels)", name, describeDims(dims), image)
}

func withoutOnes(dims []int) []int {
	return slices.DeleteFunc(slices.Clone(dims), func(dim int) bool { return dim == 1 })
}

func describeDims(dims []int) string {
	words := make([]string, len(dims))
	for i, dim := range dims {
		words[i] = "free"
		if dim != 0 && dim != freeBatch {
			words[i] = strconv.Itoa(dim)
		}
	}
	return "[" + strings.Join(words, ", ") + "]"
}

// guessImage takes the shorter end of three axes to be the channels.
func guessImage(dims []int) plan.Shape {
	switch {
	case len(dims) == 1:
		return plan.Shape{H: 1, W: dims[0], C: 1}
	case len(dims) == 2:
		return plan.Shape{H: dims[0], W: dims[1], C: 1}
	case dims[0] <= dims[2]:
		return plan.Shape{H: dims[1], W: dims[2], C: dims[0]}
	}
	return plan.Shape{H: dims[0], W: dims[1], C: dims[2]}
}

// movesChannelsFirst settles the layout when both fit: ONNX convolves channels
// first, so a channels-last model transposes before its first convolution.
func movesChannelsFirst(graph *pb.GraphProto, input string) bool {
	reached := map[string]bool{input: true}
	for _, proto := range graph.GetNode() {
		if !slices.ContainsFunc(proto.GetInput(), func(name string) bool { return reached[name] }) {
			continue
		}
		if op := proto.GetOpType(); op == "Conv" || op == "Transpose" {
			return slices.Equal((&node{NodeProto: proto}).ints("perm"), []int{0, 3, 1, 2})
		}
		for _, name := range proto.GetOutput() {
			reached[name] = true
		}
	}
	return false
}
