package plan

import "fmt"

// Matrices finds a list of matrices in a tensor, so that attention reads its
// heads where the layer before it wrote them.
//
// The pixels, in order, form blocks of Rows. A block holds Heads matrices side
// by side, each of Columns channels, from channel Offset on. Matrix m is head
// m%Heads of block m/Heads. Rows and Columns are as stored, before transposing.
type Matrices struct {
	Rows, Columns int
	Heads, Offset int
	Transposed    bool
}

// Dims are a matrix's rows and columns as it is multiplied.
func (m Matrices) Dims() (rows, columns int) {
	if m.Transposed {
		return m.Columns, m.Rows
	}
	return m.Rows, m.Columns
}

// Count is the number of matrices in a tensor.
func (m Matrices) Count(in Shape) int { return in.H * in.W / m.Rows * m.Heads }

// Place is where in a tensor a matrix, as it is multiplied, has an entry.
func (m Matrices) Place(in Shape, matrix, row, column int) int {
	if m.Transposed {
		row, column = column, row
	}
	pixel, channel := matrix/m.Heads*m.Rows+row, m.Offset+matrix%m.Heads*m.Columns+column
	return pixel*in.C + channel
}

// Fits reports whether a tensor has room for such matrices.
func (m Matrices) Fits(in Shape) bool {
	return (Shape{H: m.Rows, W: m.Heads, C: m.Columns}).Valid() && in.H*in.W%m.Rows == 0 &&
		m.Offset >= 0 && m.Offset <= in.C-m.Heads*m.Columns
}

// Product describes a MatMul: matrix m of the output is Scale·A[m]·B[m]. Only
// gradient plans transpose A.
type Product struct {
	A, B  Matrices
	Heads int // of the output
	Scale float32
}

// Out is the list of products, which fills the output.
func (p Product) Out() Matrices {
	rows, _ := p.A.Dims()
	_, columns := p.B.Dims()
	return Matrices{Rows: rows, Columns: columns, Heads: p.Heads}
}

func (p Product) check(a, b, out Shape) error {
	_, depth := p.A.Dims()
	rows, _ := p.B.Dims()
	result := p.Out()
	if !p.A.Fits(a) || !p.B.Fits(b) || !result.Fits(out) || result.Heads*result.Columns != out.C || depth != rows ||
		p.A.Count(a) != result.Count(out) || p.B.Count(b) != result.Count(out) || p.Scale-p.Scale != 0 {
		return fmt.Errorf("its product %+v does not take %v and %v to %v", p, a, b, out)
	}
	return nil
}
