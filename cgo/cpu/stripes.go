package cpu

import (
	"slices"

	"colep/internal/network/plan"
)

// A tensor holds a whole group of samples, so those of a large image overflow
// every cache. A chain of stages that look only at nearby rows therefore runs a
// stripe of rows at a time, and its inner tensors stay as small as the stripe.
// Rows that two stripes both need are computed twice.

const (
	// largeTensor is the most elements of a tensor that can stay in cache.
	largeTensor = 80 << 10
	// stripeTensor is about the most elements of a tensor within a stripe.
	stripeTensor = 32 << 10
	// mostRepeated is the largest share of a chain's work that may be done twice.
	mostRepeated = 0.1
	// longestChain keeps the search for chains quick in a deep network.
	longestChain = 16
)

// stripe gives for each value the rows that are needed of it.
type stripe map[plan.Value]interval

// rowsUnder are the rows of an operand that a step reads for some of its own.
func rowsUnder(p *plan.Plan, s *plan.Step, operand plan.Value, rows interval) interval {
	all := interval{0, p.Shapes[operand].H}
	if w := s.Window; operand == s.In[0] && (s.Op == plan.Conv || s.Op == plan.GroupedConv) {
		return all.intersect(interval{rows.from*w.StrideH - w.PadTop, (rows.to-1)*w.StrideH - w.PadTop + w.H})
	}
	if all.len() == 1 { // repeated, in a product
		return all
	}
	return rows
}

// fitsStripes reports whether a step can be run for any range of its rows.
func fitsStripes(p *plan.Plan, s *plan.Step) bool {
	switch layer := convolutionOf(p, s); {
	case s.Op == plan.Conv && !layer.suitsWinograd(), isDepthwise(s, layer.in, layer.out):
		sees := func(row int) bool { return rowsUnder(p, s, s.In[0], interval{row, row + 1}).len() > 0 }
		return s.Residual != s.In[0] && sees(0) && sees(layer.out.H-1)
	default:
		return s.Op == plan.Affine || s.Op == plan.LayerNorm || s.Op == plan.Multiply
	}
}

// stripesOf cuts a chain's output into so many stripes.
func stripesOf(p *plan.Plan, chain []stage, count int) []stripe {
	out, stripes := chain[len(chain)-1].main.Out, make([]stripe, count)
	for i := range stripes {
		needed := stripe{out: {i * p.Shapes[out].H / count, (i + 1) * p.Shapes[out].H / count}}
		for _, st := range slices.Backward(chain) {
			for _, s := range slices.Backward(st.steps()) {
				for _, operand := range s.Reads() {
					rows := rowsUnder(p, s, operand, needed[s.Out])
					if others, found := needed[operand]; found {
						rows = interval{min(rows.from, others.from), max(rows.to, others.to)}
					}
					needed[operand] = rows
				}
			}
		}
		stripes[i] = needed
	}
	return stripes
}

// worthwhileStripes returns nil if a chain is better run whole.
func worthwhileStripes(p *plan.Plan, chain []stage, lanes int) []stripe {
	largest := 0
	for _, inner := range chain[:len(chain)-1] {
		largest = max(largest, p.Shapes[inner.main.Out].Size())
	}
	count := min((largest+stripeTensor-1)/stripeTensor, p.Shapes[chain[len(chain)-1].main.Out].H)
	if largest <= largeTensor || count < 2 {
		return nil
	}
	stripes := stripesOf(p, chain, count)
	whole, striped, weights := 0.0, 0.0, 0
	for _, st := range chain {
		for _, s := range st.steps() {
			whole += float64(p.StepFLOPs(s))
			for _, needed := range stripes {
				striped += float64(p.StepFLOPs(s)) * float64(needed[s.Out].len()) / float64(p.Shapes[s.Out].H)
				weights += len(s.Weights) // each stripe has a copy
			}
		}
	}
	if striped > (1+mostRepeated)*whole || weights > largest*lanes/4 {
		return nil
	}
	return stripes
}

// firstChain gives the longest run of the first stages that is worth cutting into
// stripes, or else the first stage alone and no stripes.
func firstChain(p *plan.Plan, stages []stage, lastReads []int, lanes int) (chain []stage, stripes []stripe) {
	chain = stages[:1]
	readUntil := 0 // the last step that reads an inner tensor
	for i, st := range stages[:min(len(stages), longestChain)] {
		if lastReads[st.main.Out] < 0 || slices.ContainsFunc(st.steps(), func(s *plan.Step) bool { return !fitsStripes(p, s) }) {
			break
		}
		closed := readUntil <= st.last
		if found := worthwhileStripes(p, stages[:i+1], lanes); closed && found != nil {
			chain, stripes = stages[:i+1], found
		}
		if st.mean != plan.None || closed && p.Shapes[st.main.Out].Size() <= largeTensor {
			break
		}
		readUntil = max(readUntil, lastReads[st.main.Out])
	}
	return chain, stripes
}

// addStripe runs each stage on views of just the rows that it reads and writes.
func (b *builder) addStripe(p *plan.Plan, chain []stage, needed stripe, values []*buffer, paired []bool) {
	rowSize := func(v plan.Value) int { return p.Shapes[v].W * p.Shapes[v].C }
	firstRow := map[plan.Value]int{} // of the inner tensors' buffers
	for i, st := range chain {
		if out := st.main.Out; i < len(chain)-1 {
			values[out], firstRow[out] = b.newTensor(needed[out].len()*rowSize(out), paired[out]), needed[out].from
		}
		narrow, views := &plan.Plan{Shapes: slices.Clone(p.Shapes)}, make([]*buffer, len(values))
		use := func(v plan.Value, rows interval) {
			offset := vectorsFor((rows.from-firstRow[v])*rowSize(v), paired[v])
			narrow.Shapes[v].H, views[v] = rows.len(), &buffer{whole: values[v], offset: offset, paired: paired[v]}
		}
		if st.feeder != nil {
			st.feeder = new(*st.feeder)
		}
		for _, s := range st.steps() {
			rows := needed[s.Out]
			use(s.Out, rows)
			for _, operand := range s.Reads() {
				use(operand, rowsUnder(p, s, operand, rows))
			}
			s.Window.PadTop += rowsUnder(p, s, s.In[0], rows).from - rows.from*s.Window.StrideH
		}
		if st.mean != plan.None {
			views[st.mean] = values[st.mean]
		}
		b.addStage(narrow, st, views)
	}
}
