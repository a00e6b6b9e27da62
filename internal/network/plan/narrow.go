package plan

import "slices"

// A crop is the pixels that a Slice keeps. The zero crop stands for all of them.
type crop struct {
	window Window
	h, w   int
}

// cropOf is the zero crop unless a Slice keeps whole pixels of its input, and adds none.
func (p *Plan) cropOf(s *Step) crop {
	in, out, w := p.Shapes[s.In[0]], p.Shapes[s.Out], s.Window
	if s.ChannelOffset != 0 || in.C != out.C || max(w.PadTop, w.PadLeft) > 0 ||
		(out.H-1)*w.StrideH-w.PadTop >= in.H || (out.W-1)*w.StrideW-w.PadLeft >= in.W {
		return crop{}
	}
	return crop{w, out.H, out.W}
}

// pointwise reports whether a step treats every pixel alike, and by itself.
func (p *Plan) pointwise(s *Step) bool {
	in, out := p.Shapes[s.In[0]], p.Shapes[s.Out]
	return s.Op == Affine || s.Op == LayerNorm || s.Op == Conv && s.Window == Square(1, 1, 0) && in.H == out.H && in.W == out.W
}

// Narrowed is a plan of the same function that crops as early as it can. A transformer
// that classifies by one token then runs its last layers on that token alone.
func (p *Plan) Narrowed() *Plan {
	wanted := map[Value]crop{p.Output: {}} // by all that read a value
	for _, s := range slices.Backward(p.Steps) {
		if !p.pointwise(&s) {
			wanted[s.Out] = crop{}
		}
		reads := wanted[s.Out]
		if s.Op == Slice {
			reads = p.cropOf(&s)
		}
		for _, read := range s.Reads() {
			if others, found := wanted[read]; found && others != reads {
				wanted[read] = crop{}
			} else {
				wanted[read] = reads
			}
		}
	}

	var b Builder
	renamed := make([]Value, len(p.Shapes))
	for _, input := range p.Inputs {
		renamed[input], wanted[input] = b.Input(p.Shapes[input]), crop{}
	}
	for _, s := range p.Steps {
		kept := wanted[s.Out]
		switch {
		case s.Op == Slice && wanted[s.In[0]] != crop{}:
			renamed[s.Out] = renamed[s.In[0]]
		case kept == crop{}:
			b.copyStep(p.Shapes[s.Out], s, renamed)
		default:
			cropped := slices.Clone(renamed)
			for _, read := range s.Reads() {
				if wanted[read] != kept {
					slice := Step{Op: Slice, Name: s.Name, In: []Value{renamed[read]}, Window: kept.window}
					cropped[read] = b.Add(slice, Shape{H: kept.h, W: kept.w, C: p.Shapes[read].C})
				}
			}
			b.copyStep(Shape{H: kept.h, W: kept.w, C: p.Shapes[s.Out].C}, s, cropped)
			renamed[s.Out] = cropped[s.Out]
		}
	}
	b.plan.Output, b.plan.Ports = renamed[p.Output], p.Ports
	return b.plan.Pruned()
}
