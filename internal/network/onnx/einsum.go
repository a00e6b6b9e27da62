package onnx

import (
	"slices"
	"strings"
)

// einsum takes the equations that are one product of two stacks of matrices.
func einsum(n *node) *tensor {
	operands, result, explicit := strings.Cut(strings.ReplaceAll(n.text("equation"), " ", ""), "->")
	left, right, _ := strings.Cut(operands, ",")
	a, b := n.variableInput(0), n.variableInput(len(n.Input)-1)
	var stack, rows, columns, inner string // the letters in each role
	length := map[rune]int{}
	ok := explicit && len(n.Input) == 2 && len(left) == len(a.dims) && len(right) == len(b.dims)
	for i, letter := range left + right {
		if ok = ok && letter >= 'A' && letter <= 'z'; !ok {
			break
		}
		dim, name := slices.Concat(a.dims, b.dims)[i], string(letter)
		if known, seen := length[letter]; seen {
			ok = known == dim
			continue
		}
		length[letter] = dim
		switch [3]int{strings.Count(left, name), strings.Count(right, name), strings.Count(result, name)} {
		case [3]int{1, 1, 1}:
			stack += name
		case [3]int{1, 0, 1}:
			rows += name
		case [3]int{0, 1, 1}:
			columns += name
		case [3]int{1, 1, 0}:
			inner += name
		default:
			ok = false
		}
	}
	if !ok || result == "" || len(result) != len(stack+rows+columns) {
		n.unsupported("its equation is not one product of two stacks of matrices")
	}
	n.moveBatch(stack != "" && stack[0] == left[0])
	lengths := func(letters string) (dims []int) {
		for _, letter := range letters {
			dims = append(dims, length[letter])
		}
		return dims
	}
	reorder := func(t *tensor, from, to string) *tensor {
		var order []int
		for _, letter := range to {
			order = append(order, strings.IndexRune(from, letter))
		}
		return n.transposed(t, order...)
	}
	a = reorder(a, left, stack+rows+inner).reshaped(append(lengths(stack), size(lengths(rows)), size(lengths(inner)))...)
	b = reorder(b, right, stack+inner+columns).reshaped(append(lengths(stack), size(lengths(inner)), size(lengths(columns)))...)
	return reorder(n.withDims(n.product(a, b, 1), lengths(stack+rows+columns)), stack+rows+columns, result)
}
