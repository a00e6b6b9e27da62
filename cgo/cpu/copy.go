package cpu

// #include "batch.h"
import "C"

import "colep/internal/network/plan"

// spans describe any step that only moves elements.
type spans []C.struct_span

// zeros is the source of a span that writes zeros.
const zeros = -1

// with appends a span, as part of the last one where it continues that.
func (s spans) with(from, to, length int) spans {
	next := C.struct_span{from: C.int32_t(from), to: C.int32_t(to), length: C.int32_t(length)}
	if len(s) > 0 {
		last := &s[len(s)-1]
		continues := last.from >= 0 && last.from+last.length == next.from || last.from < 0 && from < 0
		if continues && last.to+last.length == next.to {
			last.length += next.length
			return s
		}
	}
	return append(s, next)
}

// reversed copies each element back to where it came from.
func (s spans) reversed() spans {
	for i := range s {
		s[i].from, s[i].to = s[i].to, s[i].from
	}
	return s
}

func (b *builder) addCopy(from, to *buffer, list spans) {
	s := step{from: from, to: to}
	s.op, s.spans, s.count = C.OP_COPY, store(&b.memory, list), C.int32_t(len(list))
	b.emit(s)
}

func gatherSpans(index []int32) spans {
	var list spans
	for to, from := range index {
		list = list.with(int(from), to, 1)
	}
	return list
}

func sliceSpans(source *plan.Step, in, out plan.Shape) spans {
	var list spans
	w := source.Window
	for to := range out.Size() {
		y := to/out.C/out.W*w.StrideH - w.PadTop
		x := to/out.C%out.W*w.StrideW - w.PadLeft
		c := to%out.C + source.ChannelOffset
		from := zeros
		if min(y, x, c) >= 0 && y < in.H && x < in.W && c < in.C {
			from = (y*in.W+x)*in.C + c
		}
		list = list.with(from, to, 1)
	}
	return list
}

// concatSpans fill `share` channels of every pixel, from channel `start`.
func concatSpans(out plan.Shape, start, share int) spans {
	var list spans
	for pixel := range out.H * out.W {
		list = list.with(pixel*share, pixel*out.C+start, share)
	}
	return list
}
