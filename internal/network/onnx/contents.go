package onnx

import (
	"fmt"
	"slices"

	pb "github.com/advancedclimatesystems/gonnx/onnx"
)

// Contents is what a model's file says of itself, whatever images it takes.
type Contents struct {
	Metadata map[string]string
	// WeightFiles are relative to the model's folder.
	WeightFiles []string
}

// ReadContents reads the model at path without lowering it.
func ReadContents(path string) (*Contents, error) {
	f, err := read(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	contents := &Contents{Metadata: map[string]string{}}
	for _, entry := range f.proto.GetMetadataProps() {
		contents.Metadata[entry.GetKey()] = entry.GetValue()
	}
	for _, t := range tensorsIn(f.proto.ProtoReflect(), nil) {
		if name := externalField(t, "location"); t.GetDataLocation() == pb.TensorProto_EXTERNAL && !slices.Contains(contents.WeightFiles, name) {
			contents.WeightFiles = append(contents.WeightFiles, name)
		}
	}
	return contents, nil
}
