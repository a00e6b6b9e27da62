package plan

import "slices"

// This file composes linear maps that have no step of their own.

// Repeat fills a shape with copies of a value that is 1 long wherever the two differ.
func (b *Builder) Repeat(name string, in Value, shape Shape) Value {
	return b.mixPixels(name, b.mixChannels(name, in, shape.C), shape)
}

// sumTo is the transpose of Repeat.
func (b *Builder) sumTo(name string, in Value, shape Shape) Value {
	return b.mixChannels(name, b.mixPixels(name, in, shape), shape.C)
}

// mixChannels gives every output channel the sum of all inputs, unless there are
// as many of each.
func (b *Builder) mixChannels(name string, in Value, channels int) Value {
	from := b.Shape(in)
	if from.C == channels {
		return in
	}
	return b.Add(Step{
		Op: Conv, Name: name, In: []Value{in}, Window: Square(1, 1, 0),
		Weights: slices.Repeat([]float32{1}, from.C*channels), Bias: make([]float32, channels),
	}, Shape{H: from.H, W: from.W, C: channels})
}

// mixPixels does so for rows and for columns.
func (b *Builder) mixPixels(name string, in Value, to Shape) Value {
	from := b.Shape(in)
	if to.C = from.C; to == from {
		return in
	}
	taps := func(inputs, outputs int) [][]Tap {
		lists := make([][]Tap, outputs)
		for i := range max(inputs, outputs) {
			lists[i%outputs] = append(lists[i%outputs], Tap{int32(i % inputs), 1})
		}
		return lists
	}
	return b.Add(Step{Op: Resample, Name: name, In: []Value{in}, Rows: taps(from.H, to.H), Columns: taps(from.W, to.W)}, to)
}

func transposedTaps(lists [][]Tap, inputs int) [][]Tap {
	result := make([][]Tap, inputs)
	for to, taps := range lists {
		for _, tap := range taps {
			result[tap.From] = append(result[tap.From], Tap{int32(to), tap.Weight})
		}
	}
	return result
}

// Ungrouped is a GroupedConv as a Conv, with zeros between the groups.
func (s *Step) Ungrouped() *Step {
	plain, rows := *s, len(s.Bias)*s.Window.H*s.Window.W
	depth := len(s.Weights) / rows
	plain.Op, plain.Groups, plain.Weights = Conv, 0, make([]float32, len(s.Weights)*s.Groups)
	for row := range rows {
		copy(plain.Weights[(row*s.Groups+row/(rows/s.Groups))*depth:], s.Weights[row*depth:][:depth])
	}
	return &plain
}

// Transposed applies the transpose of a convolution, less its bias, to a value
// shaped like its output. The convolution's input has the shape out.
func (b *Builder) Transposed(convolution *Step, in Value, out Shape) Value {
	return b.Add(b.transpose(convolution, Step{Op: convolution.Op, Name: convolution.Name, In: []Value{in}}, out), out)
}

// transpose returns the last step of Transposed, which back begins.
func (b *Builder) transpose(s *Step, back Step, out Shape) Step {
	if s.Op == GroupedConv || s.Window.StrideH*s.Window.StrideW == 1 {
		return b.transposeBySpreading(s, back, out)
	}
	return b.transposeByPhases(s, back, out)
}

// transposeBySpreading is a convolution of stride 1 with the window reversed,
// over its input spread out by the strides.
func (b *Builder) transposeBySpreading(s *Step, back Step, out Shape) Step {
	in, w, groups := b.Shape(back.In[0]), s.Window, max(1, s.Groups)
	back.Window = Window{H: w.H, W: w.W, StrideH: 1, StrideW: 1, PadTop: w.H - 1 - w.PadTop, PadLeft: w.W - 1 - w.PadLeft}
	back.Groups, back.Bias = s.Groups, make([]float32, out.C)
	for group := range slices.Chunk(s.Weights, len(s.Weights)/groups) {
		back.Weights = append(back.Weights, transposed(group, in.C/groups, w.H*w.W, out.C/groups)...)
	}
	// A convolution has no negative padding, so such rows and columns are cut off.
	cutTop, cutLeft := max(0, -back.Window.PadTop), max(0, -back.Window.PadLeft)
	if w.StrideH == 1 && w.StrideW == 1 && cutTop == 0 && cutLeft == 0 {
		return back
	}
	back.Window.PadTop += cutTop
	back.Window.PadLeft += cutLeft
	spread := Shape{H: max(1, in.H*w.StrideH-cutTop), W: max(1, in.W*w.StrideW-cutLeft), C: in.C}
	thin := Step{Window: Window{StrideH: w.StrideH, StrideW: w.StrideW, PadTop: cutTop, PadLeft: cutLeft}}
	index := inverses(thin.SliceIndex(spread, in), spread.Size())[0]
	back.In = []Value{b.Add(Step{Op: Gather, Name: back.Name, In: back.In, Index: index}, spread)}
	return back
}

// transposeByPhases multiplies none of the zeros that spreading would. The padded
// output is cut into cells of one stride. A place in a cell, its phase, meets only
// every stride-th tap, so a small convolution gives all phases of a cell as
// channels, and a Gather deals them out.
func (b *Builder) transposeByPhases(s *Step, back Step, out Shape) Step {
	in, w := b.Shape(back.In[0]), s.Window
	// locate gives the cell and the phase of a pixel, or of a tap.
	locate := func(y, x int) (row, column, phase int) {
		return y / w.StrideH, x / w.StrideW, y%w.StrideH*w.StrideW + x%w.StrideW
	}
	top, left, _ := locate(w.H-1, w.W-1)
	lastRow, lastColumn, _ := locate(out.H-1+w.PadTop, out.W-1+w.PadLeft)
	cells := Shape{H: lastRow + 1, W: lastColumn + 1, C: w.StrideH * w.StrideW * out.C}
	small := Window{H: top + 1, W: left + 1, StrideH: 1, StrideW: 1, PadTop: top, PadLeft: left}
	back.Window, back.Weights, back.Bias = small, make([]float32, cells.C*small.H*small.W*in.C), make([]float32, cells.C)
	for i, weight := range s.Weights {
		from, tap, to := i/out.C/(w.H*w.W), i/out.C%(w.H*w.W), i%out.C
		row, column, phase := locate(tap/w.W, tap%w.W)
		reversedTap := (top-row)*small.W + left - column
		back.Weights[((phase*out.C+to)*small.H*small.W+reversedTap)*in.C+from] = weight
	}
	index := make([]int32, 0, out.Size())
	for pixel := range out.H * out.W {
		row, column, phase := locate(pixel/out.W+w.PadTop, pixel%out.W+w.PadLeft)
		for c := range out.C {
			index = append(index, int32((row*cells.W+column)*cells.C+phase*out.C+c))
		}
	}
	return Step{Op: Gather, Name: back.Name, In: []Value{b.Add(back, cells)}, Index: index}
}

// transposed turns [rows][taps][columns] into [columns][taps reversed][rows].
func transposed(weights []float32, rows, taps, columns int) []float32 {
	result := make([]float32, len(weights))
	for row := range rows {
		for tap := range taps {
			for column, weight := range weights[(row*taps+tap)*columns:][:columns] {
				result[(column*taps+taps-1-tap)*rows+row] = weight
			}
		}
	}
	return result
}
