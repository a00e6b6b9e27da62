package npz

import (
	"bufio"
	"errors"
	"fmt"
	"io"
)

// slabBytes is about how much of an array in Fortran order is turned at a time.
var slabBytes = 64 << 20

// intoCOrder replaces the elements of an array in Fortran order with a temporary
// copy in C order. It closes the array if it fails.
func (a *Array) intoCOrder() error {
	if !a.fortran {
		return nil
	}
	if a.Len() > MaxExpansion/a.Size || a.Len()/a.Shape[0] > MaxLoad/a.Size {
		return errors.Join(fmt.Errorf("its shape %v is too large to read in Fortran order: save numpy.ascontiguousarray of it", a.Shape), a.Close())
	}
	file, err := TemporaryFile()
	if err != nil {
		return errors.Join(err, a.Close())
	}
	if err := errors.Join(a.writeRows(file), a.Close()); err != nil {
		return errors.Join(err, file.Close())
	}
	a.data, a.owned, a.start, a.fortran = file, file, 0, false
	return nil
}

// writeRows gathers some rows at a time. In Fortran order a column, which is one
// element of every row, lies in one piece.
func (a *Array) writeRows(w io.Writer) error {
	rows, columns := a.Shape[0], a.Len()/a.Shape[0]
	step := min(rows, max(1, slabBytes/(columns*a.Size)))
	slab, out := make([]byte, step*columns*a.Size), bufio.NewWriterSize(w, 1<<20)
	for first := 0; first < rows; first += step {
		count := min(step, rows-first)
		pieces, length := columns, count*a.Size
		if count == rows {
			pieces, length = 1, len(slab)
		}
		for column := range pieces {
			if _, err := a.data.ReadAt(slab[column*length:][:length], a.start+int64(column*rows+first)*int64(a.Size)); err != nil {
				return err
			}
		}
		for row := range count {
			writeInCOrder(out, slab[row*a.Size:], a.Shape[1:], count*a.Size, a.Size)
		}
	}
	return out.Flush()
}

// writeInCOrder writes elements in Fortran order whose first axis has the given stride. out keeps any error.
func writeInCOrder(out *bufio.Writer, elements []byte, shape []int, stride, size int) {
	for i := range shape[0] {
		if len(shape) == 1 {
			_, _ = out.Write(elements[i*stride:][:size])
		} else {
			writeInCOrder(out, elements[i*stride:], shape[1:], stride*shape[0], size)
		}
	}
}
