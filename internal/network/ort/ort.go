// Package ort runs models that a plan cannot express through ONNX Runtime, on
// the CPU. The library is loaded when it is first needed.
package ort

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	onnxruntime "github.com/yalue/onnxruntime_go"

	"colep/internal/network/onnx"
	"colep/internal/network/plan"
)

// batchElements sets the size of a free batch: 16 images of 32×32×3, and one of
// 224×224×3.
const batchElements = 16 * 32 * 32 * 3

// Options are the settings of a Network. Zero values choose the defaults.
type Options struct {
	Mean, Std []float64 // one number, or one per channel
	Threads   int
}

// Network is a device.Network that gives logits, as the model's plan would. It
// always runs batches of one size, so that a sample's result does not depend on
// how many others a call holds.
type Network struct {
	model        *onnx.Model
	session      *onnxruntime.DynamicAdvancedSession
	batch        int
	alone        bool      // the batch holds one sample, and padding
	scale, shift []float32 // by channel
	ports        []plan.Port
	dims         []int // of the first output
}

// Open loads a model that onnx.Load has read, and checks that it keeps the
// samples of a batch apart.
func Open(model *onnx.Model, options Options) (*Network, error) {
	n := &Network{model: model, batch: cmp.Or(model.Input.Batch, min(max(batchElements/model.Input.Image.Size(), 1), 16))}
	normalize, err := plan.Normalization(model.Input.Image.C, orDefault(options.Mean, 0), orDefault(options.Std, 1))
	if err != nil {
		return nil, err
	}
	n.scale, n.shift = normalize.Weights, normalize.Bias
	if _, err := Version(); err != nil {
		return nil, err
	}
	if n.session, err = newSession(model, options.Threads); err != nil {
		return nil, fmt.Errorf("%s: ONNX Runtime: %w", model.Path, err)
	}
	if err := n.probe(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", model.Path, err), n.Close())
	}
	return n, nil
}

func orDefault(list []float64, otherwise float64) []float64 {
	if len(list) == 0 {
		return []float64{otherwise}
	}
	return list
}

// free releases memory of the library's, which cannot fail.
func free(object interface{ Destroy() error }) { _ = object.Destroy() }

func sessionOptions(threads int) (*onnxruntime.SessionOptions, error) {
	options, err := onnxruntime.NewSessionOptions()
	if err != nil {
		return nil, err
	}
	// Spinning threads would take the cores from the noise and the other models.
	if err := errors.Join(options.SetIntraOpNumThreads(threads), options.AddSessionConfigEntry("session.force_spinning_stop", "1")); err != nil {
		free(options)
		return nil, err
	}
	return options, nil
}

func newSession(model *onnx.Model, threads int) (*onnxruntime.DynamicAdvancedSession, error) {
	options, err := sessionOptions(threads)
	if err != nil {
		return nil, err
	}
	defer free(options)
	var names []string
	for _, output := range model.Outputs {
		names = append(names, output.Name)
	}
	return onnxruntime.NewDynamicAdvancedSession(model.Path, []string{model.Input.Name}, names, options)
}

// Ports are the ranges of Forward's result that the model's outputs fill.
func (n *Network) Ports() []plan.Port { return n.ports }

// Dims are the dimensions of the first output, for a batch of one.
func (n *Network) Dims() []int { return n.dims }

// OutputSize is the number of values that one sample yields.
func (n *Network) OutputSize() int {
	last := n.ports[len(n.ports)-1]
	return last.Offset + last.Width
}

// Forward maps channels-last images, not yet normalised, to their logits.
func (n *Network) Forward(inputs ...[]float32) ([]float32, error) {
	size := n.model.Input.Image.Size()
	if len(inputs) != 1 || len(inputs[0])%size != 0 {
		return nil, fmt.Errorf("%s takes one tensor of whole images of %v", n.model.Path, n.model.Input.Image)
	}
	var logits []float32
	samples := n.batch
	if n.alone {
		samples = 1
	}
	for images := range slices.Chunk(inputs[0], samples*size) {
		rows, err := n.run(images, n.batch)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", n.model.Path, err)
		}
		logits = append(logits, rows[:len(images)/size*n.OutputSize()]...)
	}
	return logits, nil
}

// Close frees the session.
func (n *Network) Close() error {
	if n.session == nil {
		return nil
	}
	defer func() { n.session = nil }()
	return n.session.Destroy()
}

// run pads the images to a batch, and returns all its rows. The first call
// learns the ports.
func (n *Network) run(images []float32, batch int) ([]float32, error) {
	if n.session == nil {
		return nil, errors.New("the network is closed")
	}
	shape := onnxruntime.NewShape(int64(batch))
	for _, dim := range n.model.Input.Dims {
		shape = append(shape, int64(dim))
	}
	input, err := onnxruntime.NewTensor(shape, n.prepare(images, batch))
	if err != nil {
		return nil, err
	}
	defer free(input)
	outputs := make([]onnxruntime.Value, len(n.model.Outputs))
	if err := n.session.Run([]onnxruntime.Value{input}, outputs); err != nil {
		return nil, fmt.Errorf("ONNX Runtime: %w", err)
	}
	for _, output := range outputs {
		defer free(output)
	}
	return n.collect(outputs, batch)
}

// prepare normalises the images and puts them in the model's layout.
func (n *Network) prepare(images []float32, batch int) []float32 {
	image := n.model.Input.Image
	pixelStride, channelStride := image.C, 1
	if n.model.Input.ChannelsFirst {
		pixelStride, channelStride = 1, image.H*image.W
	}
	data := make([]float32, batch*image.Size())
	for start := 0; start < len(images); start += image.Size() {
		for c := range image.C {
			for pixel := range image.H * image.W {
				data[start+pixel*pixelStride+c*channelStride] = images[start+pixel*image.C+c]*n.scale[c] + n.shift[c]
			}
		}
	}
	return data
}

// collect puts each sample's outputs side by side.
func (n *Network) collect(outputs []onnxruntime.Value, batch int) ([]float32, error) {
	var ports []plan.Port
	var parts [][]float32
	width := 0
	for i, output := range n.model.Outputs {
		tensor, ok := outputs[i].(*onnxruntime.Tensor[float32])
		if !ok || len(tensor.GetData()) == 0 || batch > 1 && (len(tensor.GetShape()) == 0 || tensor.GetShape()[0] != int64(batch)) {
			return nil, fmt.Errorf("output %q must be a float32 tensor with a row for each sample", output.Name)
		}
		if n.dims == nil {
			n.dims = []int{1}
			for axis, dim := range tensor.GetShape() {
				if axis > 0 || dim != int64(batch) {
					n.dims = append(n.dims, int(dim))
				}
			}
		}
		port := plan.Port{Name: output.Name, Offset: width, Width: len(tensor.GetData()) / batch, EndsIn: output.Ending()}
		ports, parts, width = append(ports, port), append(parts, tensor.GetData()), width+port.Width
	}
	if n.ports != nil && !slices.Equal(ports, n.ports) {
		return nil, errors.New("the size of the model's outputs changes from one input to the next")
	}
	n.ports = ports
	rows := make([]float32, 0, batch*width)
	for sample := range batch {
		for i, port := range ports {
			row := parts[i][sample*port.Width:][:port.Width]
			if err := toLogits(n.model.Outputs[i], row); err != nil {
				return nil, err
			}
			rows = append(rows, row...)
		}
	}
	return rows, nil
}

// toLogits turns a final softmax or sigmoid back into logits. Probabilities of
// 0 and 1 give finite ones, and NaN stays NaN.
func toLogits(output onnx.Output, row []float32) error {
	if output.Final == "" {
		return nil
	}
	total := 0.0
	for i, value := range row {
		p := max(float64(value), math.SmallestNonzeroFloat32)
		switch output.Final {
		case "Sigmoid":
			row[i] = float32(math.Log(p / max(1-p, 0x1p-26)))
		case "Softmax":
			row[i], total = float32(math.Log(p)), total+p
		case "LogSoftmax":
			total += math.Exp(float64(value))
		default:
			return fmt.Errorf("output %q ends in a %s, which cannot be undone", output.Name, output.Final)
		}
	}
	if output.Final != "Sigmoid" && math.Abs(total-1) > 1e-2 {
		return fmt.Errorf("output %q ends in a softmax that does not span just that output of one sample; export the logits", output.Name)
	}
	return nil
}
