package dataset

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/nlpodyssey/gopickle/pickle"
	"github.com/nlpodyssey/gopickle/types"
)

const maxOpcodes = 1 << 21

var errNotBatch = errors.New("it is cut short, or is not a pickled CIFAR-10 batch with data and labels")

// call records what a pickle asks Python to call. Nothing is ever called.
type call struct {
	name  string
	args  []any
	state any
}

func (c *call) Call(args ...any) (any, error) { return &call{name: c.name, args: args}, nil }

func (c *call) PySetState(state any) error {
	c.state = state
	return nil
}

// findClass admits only the names that a NumPy array is pickled with.
func findClass(module, name string) (any, error) {
	switch full := strings.Replace(module, "._core", ".core", 1) + "." + name; full {
	case "numpy.core.multiarray._reconstruct", "numpy.core.numeric._frombuffer", "numpy.ndarray", "numpy.dtype", "_codecs.encode":
		return &call{name: name}, nil
	default:
		return nil, fmt.Errorf("it names %.80q, which is no part of a CIFAR-10 batch", full)
	}
}

func unpickleBatch(raw []byte) (planes []byte, labels []int32, err error) {
	if !lengthsFit(raw) {
		return nil, nil, errNotBatch
	}
	// A failed assertion below, or a panic in the library, means another layout.
	defer func() {
		if recover() != nil {
			planes, labels, err = nil, nil, errNotBatch
		}
	}()
	unpickler := pickle.NewUnpickler(bytes.NewReader(raw))
	unpickler.FindClass = findClass
	batch, err := unpickler.Load()
	if err != nil {
		return nil, nil, fmt.Errorf("unpickling it: %w", err)
	}
	var data, list any
	for _, entry := range *batch.(*types.Dict) {
		switch string(pickledBytes(entry.Key)) {
		case "data":
			data = entry.Value
		case "labels":
			list = entry.Value
		}
	}
	for _, label := range *list.(*types.List) {
		labels = append(labels, int32(max(-1, min(label.(int), len(cifarClasses)))))
	}
	planes, ok := pickledRows(data.(*call))
	if !ok || len(planes) != len(labels)*cifarPixels {
		return nil, nil, fmt.Errorf("its data is not a uint8 array of %d × %d in C order", len(labels), cifarPixels)
	}
	return planes, labels, nil
}

// pickledRows returns the bytes of a uint8 array with an image in each row.
func pickledRows(array *call) ([]byte, bool) {
	var data, dtype, shape any
	var fortran bool
	if array.name == "_frombuffer" { // protocol 5
		data, dtype, shape, fortran = array.args[0], array.args[1], array.args[2], array.args[3] != "C"
	} else {
		state := *array.state.(*types.Tuple)
		shape, dtype, fortran, data = state[1], state[2], state[3].(bool), state[4]
	}
	extents := *shape.(*types.Tuple)
	return pickledBytes(data), !fortran && dtype.(*call).args[0] == "u1" && len(extents) == 2 && extents[1] == cifarPixels
}

// pickledBytes takes bytes in each of the forms that Python 2 and 3 write.
func pickledBytes(value any) []byte {
	switch value := value.(type) {
	case string:
		return []byte(value)
	case *types.ByteArray:
		return *value
	case *call: // _codecs.encode(text, "latin1")
		var raw []byte
		for _, letter := range value.args[0].(string) {
			raw = append(raw, byte(letter))
		}
		return raw
	}
	return value.([]byte)
}

// lengthsFit walks a binary pickle's opcodes and checks that every length lies
// within it, because the library allocates a length before it reads.
func lengthsFit(raw []byte) bool {
	const (
		frame       = 0x95
		global      = 'c'
		stop        = '.'
		withNothing = "()]}NRabestu\x85\x86\x87\x88\x89\x93\x94\x98"
	)
	operand := [256]int{0x80: 1, 'K': 1, 'h': 1, 'q': 1, 'M': 2, 'J': 4, 'j': 4, 'r': 4, 'G': 8}
	prefix := [256]int{'U': 1, 'C': 1, 0x8a: 1, 0x8c: 1, 'T': 4, 'X': 4, 'B': 4, 0x8d: 8, 0x8e: 8, 0x96: 8, frame: 8}
	for opcodes := 0; len(raw) > 0 && opcodes < maxOpcodes; opcodes++ {
		opcode := raw[0]
		raw = raw[1:]
		skip := operand[opcode] + prefix[opcode]
		switch {
		case opcode == stop:
			return true
		case skip > len(raw):
			return false
		case opcode == global:
			_, raw, _ = bytes.Cut(raw, []byte("\n"))
			_, raw, _ = bytes.Cut(raw, []byte("\n"))
		case prefix[opcode] > 0:
			var word [8]byte
			copy(word[:], raw[:skip])
			length := binary.LittleEndian.Uint64(word[:])
			if length > uint64(len(raw)-skip) {
				return false
			}
			if opcode != frame { // a frame holds opcodes
				skip += int(length)
			}
		case skip == 0 && strings.IndexByte(withNothing, opcode) < 0:
			return false
		}
		raw = raw[skip:]
	}
	return false
}
