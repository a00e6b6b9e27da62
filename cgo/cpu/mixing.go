package cpu

// #include "batch.h"
import "C"

import "colep/internal/network/plan"

// This file lowers the steps that mix a tensor's elements without weights.

func (b *builder) lowerMatMul(s *step, product plan.Product, left, right, out plan.Shape) {
	result := product.Out()
	_, depth := product.A.Dims()
	s.op, s.product = C.OP_MATMUL, store(&b.memory, []C.struct_product{{
		a: lowerMatrices(product.A, left), b: lowerMatrices(product.B, right), out: lowerMatrices(result, out),
		count: C.int32_t(result.Count(out)), rows: C.int32_t(result.Rows), columns: C.int32_t(result.Columns),
		depth: C.int32_t(depth), scale: C.float(product.Scale),
	}})
	s.paired = C.bool(b.bfloat16)
	s.room = b.newBuffer((C.MATMUL_ROWS + roundUp(result.Columns, C.MATMUL_PANEL)) * C.MATMUL_DEPTH)
}

func lowerMatrices(m plan.Matrices, in plan.Shape) C.struct_matrices {
	stride := func(matrix, row, column int) C.int32_t {
		return C.int32_t(m.Place(in, matrix, row, column) - m.Offset)
	}
	return C.struct_matrices{
		offset: C.int32_t(m.Offset), heads: C.int32_t(m.Heads),
		block_stride: stride(m.Heads, 0, 0), head_stride: stride(1, 0, 0), row_stride: stride(0, 1, 0), column_stride: stride(0, 0, 1),
	}
}

// lowerTaps scales each tap's source by the vectors from one row or column to the next.
func (b *builder) lowerTaps(lists [][]plan.Tap, stride int) *C.struct_taps {
	var terms []C.struct_term
	for _, list := range lists {
		for _, tap := range list {
			terms = append(terms, C.struct_term{source: C.int32_t(int(tap.From) * stride), coefficient: C.float(tap.Weight)})
		}
	}
	counts := make([]int, len(lists))
	for i, list := range lists {
		counts[i] = len(list)
	}
	return store(&b.memory, []C.struct_taps{{counts: storeIndices(&b.memory, counts), terms: store(&b.memory, terms)}})
}
