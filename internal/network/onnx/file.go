package onnx

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	pb "github.com/advancedclimatesystems/gonnx/onnx"
	"github.com/x448/float16"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	maxBytes = 2 << 30 // of a model with its weight files
	maxNodes = 100_000
)

// file is a parsed model whose tensors all hold their own data.
type file struct {
	proto  *pb.ModelProto
	sha256 string
	bytes  int
	// weightFiles held some of that data.
	weightFiles []string

	evaluate Evaluator // or nil
}

func read(path string) (*file, error) {
	data, err := readLimited(path, maxBytes)
	if err != nil {
		return nil, err
	}
	return parse(data, path)
}

// readLimited reads a regular file of at most limit bytes.
func readLimited(name string, limit int) ([]byte, error) {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("not a regular file")
	case info.Size() > int64(limit):
		return nil, fmt.Errorf("a model and its weight files may have at most %d GiB", maxBytes>>30)
	}
	handle, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	data := make([]byte, info.Size())
	_, err = io.ReadFull(handle, data)
	return data, err
}

// parse takes the contents of the model at path.
func parse(data []byte, path string) (*file, error) {
	f := &file{proto: &pb.ModelProto{}, bytes: len(data)}
	if err := proto.Unmarshal(data, f.proto); err != nil || len(f.proto.GetGraph().GetOutput()) == 0 {
		return nil, errors.New("not an ONNX model, or one that is cut short (a PyTorch or Keras checkpoint must be exported first)")
	}
	if nodes := len(f.proto.GetGraph().GetNode()); nodes > maxNodes {
		return nil, fmt.Errorf("the model has %d nodes, and the limit is %d", nodes, maxNodes)
	}
	sortNodes(f.proto.GetGraph())
	tensors := tensorsIn(f.proto.ProtoReflect(), nil)
	external := map[string][]*pb.TensorProto{}
	for _, t := range tensors {
		if t.GetDataLocation() == pb.TensorProto_EXTERNAL {
			location := externalField(t, "location")
			external[location] = append(external[location], t)
		}
	}
	hash := sha256.New()
	hash.Write(data)
	f.weightFiles = slices.Sorted(maps.Keys(external))
	for _, location := range f.weightFiles {
		weights, err := f.attach(path, location, external[location])
		if err != nil {
			return nil, fmt.Errorf("weight file %q: %w", location, err)
		}
		hash.Write(weights)
	}
	f.sha256 = hex.EncodeToString(hash.Sum(nil))
	for _, t := range tensors {
		if hasNaN(t) {
			return nil, fmt.Errorf("tensor %q holds NaN: training may have diverged", t.GetName())
		}
	}
	return f, nil
}

// tensorsIn finds tensors at any depth: subgraphs and functions have them too,
// and the hash must cover all that ONNX Runtime would read.
func tensorsIn(message protoreflect.Message, found []*pb.TensorProto) []*pb.TensorProto {
	if t, ok := message.Interface().(*pb.TensorProto); ok {
		return append(found, t)
	}
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.IsList():
			for i := range value.List().Len() {
				found = tensorsIn(value.List().Get(i).Message(), found)
			}
		default:
			found = tensorsIn(value.Message(), found)
		}
		return true
	})
	return found
}

// externalField takes the last of repeated keys, as ONNX Runtime does.
func externalField(t *pb.TensorProto, key string) string {
	for _, entry := range slices.Backward(t.GetExternalData()) {
		if entry.GetKey() == key {
			return entry.GetValue()
		}
	}
	return ""
}

// readWeights follows a link only if it stays inside the folder of the model, or of
// the file that the model itself links to, as in a Hugging Face cache.
func readWeights(model, location string, limit int) ([]byte, error) {
	if !filepath.IsLocal(location) {
		return nil, errors.New("it must lie inside the model's folder")
	}
	folder, folderErr := realPath(filepath.Dir(model))
	target, targetErr := realPath(model)
	weights, weightsErr := realPath(filepath.Join(folder, location))
	if err := cmp.Or(folderErr, targetErr, weightsErr); err != nil {
		return nil, err
	}
	for _, allowed := range []string{folder, filepath.Dir(target)} {
		if relative, err := filepath.Rel(allowed, weights); err == nil && filepath.IsLocal(relative) {
			return readLimited(weights, limit)
		}
	}
	return nil, fmt.Errorf("it is a link that escapes from the model's folder, to %s; copy the file instead", weights)
}

func realPath(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

// attach reads one weight file, and gives each of its tensors their bytes.
func (f *file) attach(model, location string, tensors []*pb.TensorProto) ([]byte, error) {
	data, err := readWeights(model, location, maxBytes-f.bytes)
	if errors.Is(err, os.ErrNotExist) {
		return nil, errors.New("it is missing; copy it along with the model")
	} else if err != nil {
		return nil, err
	}
	f.bytes += len(data)
	for _, t := range tensors {
		t.RawData = data
		for _, key := range []string{"offset", "length"} {
			text := externalField(t, key)
			if text == "" {
				continue
			}
			n, err := strconv.ParseUint(text, 10, 63)
			switch {
			case err != nil:
				return nil, fmt.Errorf("tensor %q has the %s %q", t.GetName(), key, text)
			case n > uint64(len(t.RawData)):
				return nil, fmt.Errorf("it is cut short: tensor %q ends past its %d bytes", t.GetName(), len(data))
			case key == "offset":
				t.RawData = t.RawData[n:]
			default:
				t.RawData = t.RawData[:n]
			}
		}
		t.DataLocation = pb.TensorProto_DEFAULT
		if externalField(t, "length") == "" {
			t.RawData = t.RawData[:int(min(float64(len(t.RawData)), declaredBytes(t)))]
		}
	}
	return data, nil
}

func declaredBytes(t *pb.TensorProto) float64 {
	bytes := float64(encodings[pb.TensorProto_DataType(t.GetDataType())].width)
	for _, dim := range t.GetDims() {
		bytes = min(bytes*float64(max(dim, 0)), maxBytes)
	}
	return bytes
}

// encodings are the element types that constants may have.
var encodings = map[pb.TensorProto_DataType]struct {
	width   int
	integer bool
	decode  func([]byte) float64
}{
	pb.TensorProto_FLOAT:   {4, false, func(b []byte) float64 { return float64(math.Float32frombits(binary.LittleEndian.Uint32(b))) }},
	pb.TensorProto_FLOAT16: {2, false, func(b []byte) float64 { return half(binary.LittleEndian.Uint16(b)) }},
	pb.TensorProto_DOUBLE:  {8, false, func(b []byte) float64 { return math.Float64frombits(binary.LittleEndian.Uint64(b)) }},
	pb.TensorProto_INT32:   {4, true, func(b []byte) float64 { return float64(int32(binary.LittleEndian.Uint32(b))) }},
	pb.TensorProto_INT64:   {8, true, func(b []byte) float64 { return float64(int64(binary.LittleEndian.Uint64(b))) }},
	pb.TensorProto_BOOL:    {1, true, func(b []byte) float64 { return float64(b[0]) }},
}

func half(bits uint16) float64 { return float64(float16.Frombits(bits).Float32()) }

func hasNaN(t *pb.TensorProto) bool {
	if encoding, known := encodings[pb.TensorProto_DataType(t.GetDataType())]; known && !encoding.integer {
		for raw := t.GetRawData(); len(raw) >= encoding.width; raw = raw[encoding.width:] {
			if math.IsNaN(encoding.decode(raw)) {
				return true
			}
		}
	}
	return slices.ContainsFunc(t.GetDoubleData(), math.IsNaN) ||
		slices.ContainsFunc(t.GetFloatData(), func(x float32) bool { return math.IsNaN(float64(x)) })
}
