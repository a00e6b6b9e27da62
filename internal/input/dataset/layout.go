package dataset

import (
	"cmp"
	"fmt"
	"slices"

	"colep/internal/input/experiment"
	"colep/internal/input/extent"
)

// layout is one way to read an array's axes.
type layout struct {
	count int
	shape extent.Shape
	order string // experiment.ChannelsFirst or ChannelsLast; blank without an axis of channels
}

func (l layout) usual() bool { return l.shape.C == 1 || l.shape.C == 3 }

// becomes reports whether preparation can give the images a shape's channels.
func (l layout) becomes(shape extent.Shape) bool {
	return l.shape.C == shape.C || l.usual() && layout{shape: shape}.usual()
}

// layouts are the ways to read an array. The first is the one that stored runs without
// a layout took: channels are last unless only the first axis looks like them. A
// table's row is an image one pixel high.
func layouts(extents []int) []layout {
	switch len(extents) {
	case 2:
		return []layout{{count: extents[0], shape: extent.Shape{H: 1, W: extents[1], C: 1}}}
	case 3:
		return []layout{{count: extents[0], shape: extent.Shape{H: extents[1], W: extents[2], C: 1}}}
	case 4:
		last := layout{extents[0], extent.Shape{H: extents[1], W: extents[2], C: extents[3]}, experiment.ChannelsLast}
		first := layout{extents[0], extent.Shape{H: extents[2], W: extents[3], C: extents[1]}, experiment.ChannelsFirst}
		if !last.usual() && (first.usual() || first.shape.C < last.shape.C && first.shape.C <= maxChannels) {
			return []layout{first, last}
		}
		return []layout{last, first}
	}
	return nil
}

// narrowed keeps the layouts that pass a test, unless none does.
func narrowed(candidates []layout, passes func(layout) bool) []layout {
	if kept := slices.DeleteFunc(slices.Clone(candidates), func(l layout) bool { return !passes(l) }); len(kept) > 0 {
		return kept
	}
	return candidates
}

func errAxes(extents []int) error {
	return fmt.Errorf("x has shape %v, and must be N×H×W×C, N×C×H×W, N×H×W or N×D", extents)
}

// Fit is how the models take images of some shape.
type Fit struct {
	Takes bool
	// Order is that of the axes which they are given, and Favoured the one that
	// they are built for. Both are experiment.ChannelsFirst or ChannelsLast.
	Order, Favoured string
}

// dataLayout reads a data set's array as the entry says, or else in the one way that
// the models take. Where they take both, it is in their own order.
func (r Reading) dataLayout(extents []int, entry *experiment.Data) (layout, error) {
	candidates := layouts(extents)
	if candidates == nil {
		return layout{}, errAxes(extents)
	}
	if entry.Layout != "" {
		candidates = narrowed(candidates, func(l layout) bool { return l.order == entry.Layout })
	}
	candidates = narrowed(candidates, func(l layout) bool { return checkSize(l.shape) == nil })
	if err := checkSize(candidates[0].shape); err != nil {
		return layout{}, fmt.Errorf("%w%s", err, pick(entry.Layout == "", "", ", as its layout is "+entry.Layout))
	}
	switch {
	case len(candidates) == 1, r.Earlier, entry.Recorded: // no model reads the images of a recording
		return candidates[0], nil
	case r.Models != nil:
		return r.modelsLayout(candidates, entry), nil
	}
	if usual := narrowed(candidates, layout.usual); len(usual) == 1 {
		return usual[0], nil
	}
	return layout{}, fmt.Errorf("x has shape %v, whose channels may be first or last, and there is no model to tell: set data.layout to %s or %s",
		extents, experiment.ChannelsFirst, experiment.ChannelsLast)
}

// modelsLayout leaves it to the loading of the models to complain if they take neither.
func (r Reading) modelsLayout(candidates []layout, entry *experiment.Data) layout {
	fits := map[layout]Fit{}
	for _, l := range candidates {
		if shape := preparedShape(entry, l.shape, l.shape.C); l.becomes(shape) {
			fits[l] = r.Models(shape)
		}
	}
	candidates = narrowed(candidates, func(l layout) bool { return fits[l].Takes })
	candidates = narrowed(candidates, func(l layout) bool { return fits[l].Takes && (fits[l].Order == l.order || l.shape.C == 1) })
	// Those that are left give the models the same numbers in the same order.
	candidates = narrowed(candidates, layout.usual)
	return narrowed(candidates, func(l layout) bool { return fits[l].Favoured == l.order })[0]
}

// queryLayout reads an array of new images in the way that gives the run's shape, or
// failing that its channels. Where two do, it is read as the run's own images were.
func queryLayout(extents []int, entry *experiment.Data, expected extent.Shape) (layout, error) {
	// A lone image may come without an axis that counts images.
	stacked, lone := layouts(extents), layouts(append([]int{1}, extents...))
	exact := func(l layout) bool { return l.shape == expected }
	var candidates []layout
	switch {
	case slices.ContainsFunc(stacked, exact):
		candidates = narrowed(stacked, exact)
	case slices.ContainsFunc(lone, exact):
		candidates = narrowed(lone, exact)
	case stacked == nil:
		return layout{}, errAxes(extents)
	case len(extents) == 3 && expected.C > 1 && slices.Contains([]int{extents[0], extents[2]}, expected.C):
		return layout{}, fmt.Errorf("x has shape %v, which may be one image or %d grey ones: give it four axes", extents, extents[0])
	default:
		candidates = narrowed(stacked, func(l layout) bool { return l.becomes(expected) })
	}
	order := cmp.Or(entry, &experiment.Data{}).Layout
	chosen := narrowed(candidates, func(l layout) bool { return l.order == order })[0]
	if order == "" && len(candidates) > 1 && chosen.becomes(expected) && !exact(chosen) && holdsImageFiles(entry) {
		return layout{}, fmt.Errorf("x has shape %v, whose channels may be first or last: give image files, or an array of the run's size", extents)
	}
	return chosen, checkSize(chosen.shape)
}
