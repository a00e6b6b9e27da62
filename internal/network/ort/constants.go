package ort

import (
	"fmt"

	onnxruntime "github.com/yalue/onnxruntime_go"

	"colep/internal/network/onnx"
)

// Evaluate is an onnx.Evaluator.
func Evaluate(model []byte, outputs []string) ([]onnx.Constant, error) {
	if _, err := Version(); err != nil {
		return nil, err
	}
	options, err := sessionOptions(1)
	if err != nil {
		return nil, err
	}
	defer free(options)
	session, err := onnxruntime.NewDynamicAdvancedSessionWithONNXData(model, []string{onnx.UnreadInput}, outputs, options)
	if err != nil {
		return nil, err
	}
	defer free(session)
	unread, err := onnxruntime.NewTensor(onnxruntime.NewShape(1), []float32{0})
	if err != nil {
		return nil, err
	}
	defer free(unread)
	values := make([]onnxruntime.Value, len(outputs))
	if err := session.Run([]onnxruntime.Value{unread}, values); err != nil {
		return nil, err
	}
	constants := make([]onnx.Constant, len(values))
	for i, value := range values {
		defer free(value)
		c := &constants[i]
		for _, dim := range value.GetShape() {
			c.Dims = append(c.Dims, int(dim))
		}
		switch t := value.(type) {
		case *onnxruntime.Tensor[float32]:
			c.Data = widen(t.GetData())
		case *onnxruntime.Tensor[float64]:
			c.Data = widen(t.GetData())
		case *onnxruntime.Tensor[int64]:
			c.Data, c.Integer = widen(t.GetData()), true
		case *onnxruntime.Tensor[int32]:
			c.Data, c.Integer = widen(t.GetData()), true
		case *onnxruntime.Tensor[bool]:
			c.Data, c.Integer = make([]float64, len(t.GetData())), true
			for j, holds := range t.GetData() {
				if holds {
					c.Data[j] = 1
				}
			}
		default:
			err = fmt.Errorf("%q is a %T", outputs[i], value)
		}
	}
	return constants, err
}

func widen[T float32 | float64 | int32 | int64](values []T) []float64 {
	wide := make([]float64, len(values))
	for i, value := range values {
		wide[i] = float64(value)
	}
	return wide
}
