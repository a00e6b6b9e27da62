package cpu

// #include "batch.h"
import "C"

import (
	"slices"

	"colep/internal/network/plan"
)

// stage is the consecutive steps of a plan that one kernel runs. A depthwise
// convolution takes in the convolution that feeds it and the mean that follows
// it; any other step is a stage by itself.
type stage struct {
	feeder *plan.Step
	main   plan.Step
	mean   plan.Value // of each channel of main's output, or None
	area   int        // the pixels of that mean
	last   int        // the index of its last step
}

func stagesOf(p *plan.Plan, lastReads []int) []stage {
	var stages []stage
	for i := 0; i < len(p.Steps); i++ {
		next := stage{mean: plan.None}
		if feedsDepthwise(p, i, lastReads) {
			next.feeder, i = &p.Steps[i], i+1
		}
		next.main = p.Steps[i]
		if out := p.Shapes[next.main.Out]; isMeanOfDepthwise(p, i+1) {
			next.mean, next.area, i = p.Steps[i+1].Out, out.H*out.W, i+1
		}
		next.last = i
		stages = append(stages, next)
	}
	return stages
}

// steps leaves out the mean.
func (s *stage) steps() []*plan.Step {
	if s.feeder == nil {
		return []*plan.Step{&s.main}
	}
	return []*plan.Step{s.feeder, &s.main}
}

func isPlainDepthwise(p *plan.Plan, index int) bool {
	if index == len(p.Steps) {
		return false
	}
	s := &p.Steps[index]
	return s.Residual == plan.None && isDepthwise(s, p.Shapes[s.In[0]], p.Shapes[s.Out])
}

// isMeanOfDepthwise reports whether a step takes the mean of each channel of the
// step before it, a depthwise convolution.
func isMeanOfDepthwise(p *plan.Plan, index int) bool {
	if index == 0 || index == len(p.Steps) || !isPlainDepthwise(p, index-1) {
		return false
	}
	value := p.Steps[index-1].Out
	s, in := &p.Steps[index], p.Shapes[value]
	return s.Op == plan.AveragePool && s.In[0] == value && p.Shapes[s.Out].Size() == in.C &&
		s.Window.H == in.H && s.Window.W == in.W && s.Window.PadTop == 0 && s.Window.PadLeft == 0
}

// feedsDepthwise reports whether a step is a convolution that the next one, a
// depthwise one, should run for itself. Short rows gain nothing from that.
func feedsDepthwise(p *plan.Plan, index int, lastReads []int) bool {
	const shortRow = 7
	s := &p.Steps[index]
	if s.Op != plan.Conv || s.Residual != plan.None || lastReads[s.Out] != index+1 || !isPlainDepthwise(p, index+1) {
		return false
	}
	layer := convolutionOf(p, s)
	straddles := func(panel interval) bool { return panel.from/C.BAND != (panel.to-1)/C.BAND }
	return layer.out.W > shortRow && !slices.ContainsFunc(panels(layer.out.C), straddles) && !layer.suitsWinograd()
}

func convolutionOf(p *plan.Plan, s *plan.Step) convolution {
	return convolution{in: p.Shapes[s.In[0]], out: p.Shapes[s.Out], window: s.Window, weights: s.Weights}
}

// addStage needs a buffer for the output, and one of zeros for the mean.
func (b *builder) addStage(p *plan.Plan, st stage, values []*buffer) {
	if st.feeder == nil && st.mean == plan.None {
		b.addStep(p, &st.main, values)
		return
	}
	s := step{from: values[st.steps()[0].In[0]], to: values[st.main.Out]}
	if st.feeder != nil {
		b.lowerFeeder(&s, *st.feeder, b.inPrecision(convolutionOf(p, st.feeder)))
	}
	if st.mean != plan.None {
		s.with, s.mean_factor = values[st.mean], C.float(1/float64(st.area))
	}
	b.addWeighted(s, st.main, p.Shapes[st.main.In[0]], p.Shapes[st.main.Out])
}
