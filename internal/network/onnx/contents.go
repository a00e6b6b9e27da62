package onnx

import "fmt"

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
	contents := &Contents{Metadata: map[string]string{}, WeightFiles: f.weightFiles}
	for _, entry := range f.proto.GetMetadataProps() {
		contents.Metadata[entry.GetKey()] = entry.GetValue()
	}
	return contents, nil
}
