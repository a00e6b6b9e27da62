// Package onnx reads an ONNX model and lowers it to a fused plan.
//
// Lowering walks the graph once. Constants are folded as they come, whatever their
// operators. An operator that only moves elements emits nothing: it changes a view,
// which the next layer folds into its weights where it can. A last pass fuses the steps.
package onnx

import (
	"errors"
	"fmt"

	pb "github.com/advancedclimatesystems/gonnx/onnx"

	"colep/internal/network/plan"
)

// Model is a network read from a file.
type Model struct {
	Path string
	Plan *plan.Plan // nil with an error
	// Disputed stands in for Plan where ONNX Runtime may compute another function.
	// Only a run that began with this plan uses it.
	Disputed *plan.Plan
	// Misread says that an earlier release computed another function from the file.
	Misread bool
	// Widened says that the file computes in float16, which Plan leaves to the engine.
	Widened  bool
	Metadata map[string]string // the file's metadata_props
	SHA256   string            // in hex: of the file, then its weight files in order of name
	Input    Input
	Outputs  []Output
}

// UnsupportedError reports a well-formed part of a model that a plan cannot
// express. ONNX Runtime may still run the model.
type UnsupportedError struct {
	Node, Op string // empty if the cause is not one node
	Reason   string

	movesBatch bool // a batch of one may be supported
}

func (e *UnsupportedError) Error() string {
	if e.Op == "" {
		return e.Reason
	}
	return fmt.Sprintf("node %q (%s): %s", e.Node, e.Op, e.Reason)
}

// ErrInternal marks a failure of this package, as opposed to a fault in the file.
var ErrInternal = errors.New("colep failed while reading the model, through a fault of its own")

// Load reads the model at path, which is to take images of the given shape. The
// zero shape takes that from the file. If only lowering fails, as with an
// *UnsupportedError, the model is returned as well, complete but for its Plan.
func Load(path string, image plan.Shape) (*Model, error) { return LoadWith(path, image, nil) }

// LoadWith is Load with an evaluator for the constants whose operators this package lacks.
func LoadWith(path string, image plan.Shape, evaluate Evaluator) (*Model, error) {
	file, err := read(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	file.evaluate = evaluate
	model, err := file.model(image)
	if model != nil {
		model.Path = path
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return model, err
}

// InputFor says how the model at path takes images of a shape, if it does. Only
// where the input has free axes does it take lowering to tell.
func InputFor(path string, image plan.Shape) (Input, error) {
	file, err := read(path)
	if err != nil {
		return Input{}, err
	}
	if _, err := describeInput(file.proto.GetGraph(), plan.Shape{}); err == nil {
		return describeInput(file.proto.GetGraph(), image)
	}
	model, err := file.model(image)
	if _, unsupported := errors.AsType[*UnsupportedError](err); err != nil && !unsupported {
		return Input{}, err
	}
	return model.Input, nil
}

func (f *file) model(image plan.Shape) (*Model, error) {
	graph := f.proto.GetGraph()
	input, err := describeInput(graph, image)
	if err != nil {
		return nil, err
	}
	model := &Model{SHA256: f.sha256, Metadata: map[string]string{}, Input: input}
	for _, entry := range f.proto.GetMetadataProps() {
		model.Metadata[entry.GetKey()] = entry.GetValue()
	}
	var final map[*pb.NodeProto]bool
	model.Outputs, final = describeOutputs(graph)

	if len(model.Outputs) == 0 {
		return nil, errors.New("the model has no output of floats: export its logits or probabilities, not only its labels")
	}
	if err = lower(f, model, final); errors.Is(err, ErrInternal) {
		return nil, err
	}
	return model, err
}
