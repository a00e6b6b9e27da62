//go:build gpu

package cuda

// #include "arguments.h"
import "C"

import (
	"fmt"
	"slices"

	"colep/internal/network/plan"
)

// attentionWidths are the widest heads of attention.cu's kernels.
var attentionWidths = []int{32, 64, 128}

// matrices is a list of matrices in a tensor.
type matrices struct {
	tensor *tensor
	layout plan.Matrices
}

func (m *model) factors(step *plan.Step) (left, right, out matrices) {
	p := step.Product
	return matrices{m.tensors[step.In[0]], p.A}, matrices{m.tensors[step.In[1]], p.B}, matrices{m.tensors[step.Out], p.Out()}
}

func (m matrices) count() int { return m.layout.Count(m.tensor.Shape) }

// aligned reports whether rows can move 16 bytes at a time.
func (m matrices) aligned() bool {
	return areWide(m.tensor) && m.layout.Offset%8 == 0 && m.layout.Columns%8 == 0
}

func (on batch) matrices(m matrices) C.Matrices {
	l := m.layout
	return C.Matrices{
		tensor: on.view(m.tensor), rows: i32(l.Rows), columns: i32(l.Columns),
		heads: i32(l.Heads), offset: i32(l.Offset), transposed: flag(l.Transposed),
	}
}

func (b *builder) product(m *model, step *plan.Step) {
	if b.half && b.attention(m, step) {
		return
	}
	left, right, out := m.factors(step)
	_, depth := left.layout.Dims()
	padding := out.tensor.pitch - out.tensor.C
	down, across := ceilDiv(out.layout.Rows, C.kProductSide), ceilDiv(out.layout.Columns+padding, C.kProductSide)
	name, scale := "product_float", C.float(step.Product.Scale)
	if b.half {
		name = "product_mma"
	}
	k := b.kernel(name)
	b.add(operation{name: name, reads: []*tensor{left.tensor, right.tensor}, writes: []*tensor{out.tensor}, launch: func(on batch) error {
		g := grid{across: out.count() * down * across, down: on.samples, threads: C.kProductThreads, sharedBytes: C.kProductSharedBytes}
		return launch(on, k, g, &C.ProductArguments{
			left: on.matrices(left), right: on.matrices(right), out: on.matrices(out),
			depth: i32(depth), tiles_down: i32(down), tiles_across: i32(across), scale: scale,
		})
	}})
}

// attention covers a product, the softmax of its rows and their product with
// values, if the step is the first of three such that one kernel can run.
func (b *builder) attention(m *model, compare *plan.Step) bool {
	softmax := m.onlyReader(compare.Out)
	if softmax < 0 || m.plan.Steps[softmax].Op != plan.Softmax {
		return false
	}
	last := m.onlyReader(m.plan.Steps[softmax].Out)
	if last < 0 {
		return false
	}
	mix := &m.plan.Steps[last]
	if mix.Op != plan.MatMul || mix.In[0] != m.plan.Steps[softmax].Out || mix.Product.Scale != 1 ||
		compare.Product.Heads != 1 || mix.Product.A != compare.Product.Out() {
		return false
	}
	queries, keys, _ := m.factors(compare)
	_, values, out := m.factors(mix)
	fitting := slices.IndexFunc(attentionWidths, func(w int) bool { return w >= max(keys.layout.Columns, values.layout.Columns) })
	if queries.layout.Transposed || !keys.layout.Transposed || values.layout.Transposed || fitting < 0 ||
		!queries.aligned() || !keys.aligned() || !values.aligned() || !out.aligned() {
		return false
	}
	m.fused[softmax], m.fused[last] = true, true

	width, tiles, scale := attentionWidths[fitting], ceilDiv(queries.layout.Rows, C.kAttentionTile), C.float(compare.Product.Scale)
	name, tileBytes := fmt.Sprint("attention_mma_", width), C.kAttentionTile*(width+8)*2
	k := b.kernel(name)
	reads := []*tensor{queries.tensor, keys.tensor, values.tensor}
	b.add(operation{name: name, reads: reads, writes: []*tensor{out.tensor}, launch: func(on batch) error {
		g := grid{across: out.count() * tiles, down: on.samples, threads: C.kAttentionThreads, sharedBytes: 3 * tileBytes}
		return launch(on, k, g, &C.AttentionArguments{
			queries: on.matrices(queries), keys: on.matrices(keys), values: on.matrices(values), out: on.matrices(out),
			tiles: i32(tiles), scale: scale,
		})
	}})
	return true
}
