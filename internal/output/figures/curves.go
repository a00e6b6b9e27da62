package figures

import (
	"cmp"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"colep/internal/certificate"
	"colep/internal/results"
)

const (
	curveWidth, curveHeight vg.Length = 230, 160
	plotsInRow                        = 3
	// mostOwnTicks is the most places along a curve that each get a tick.
	mostOwnTicks = 12
)

// axis is the horizontal one of a figure of curves.
type axis struct {
	label   string
	isDraws bool // and so logarithmic
}

// markers are polygons, which every format can draw. With the palette they make 24 pens.
var markers = []draw.GlyphDrawer{draw.BoxGlyph{}, draw.PyramidGlyph{}, draw.CrossGlyph{}}

// pen is how one series is drawn.
type pen struct {
	draw.LineStyle
	marker draw.GlyphStyle // of a method; it has no shape for other series
}

func newPen(number int, guarantee certificate.Guarantee) pen {
	shade := palette[number%len(palette)]
	p := pen{draw.LineStyle{Color: shade, Width: 1.2}, draw.GlyphStyle{Color: shade, Radius: 2.6}}
	if guarantee == "" {
		return p
	}
	if p.marker.Shape = markers[number%len(markers)]; guarantee != certificate.Certified {
		p.Dashes = []vg.Length{3, 2}
	}
	return p
}

// curves draws one panel: a plot for each group, on one scale, and a legend for them all.
func curves(entries []*entry, along axis) box {
	pens := map[string]pen{}
	var keys []box
	for i, own := range partition(entries, (*entry).label) {
		pens[own[0].label()] = newPen(i, own[0].guarantee)
		keys = append(keys, legendKey(shorten(own[0].label()), pens[own[0].label()].sample))
	}
	var rows []box
	for groups := range slices.Chunk(partition(entries, func(e *entry) string { return e.group }), plotsInRow) {
		var plots []box
		for _, group := range groups {
			plots = append(plots, lines{group, pens}.box(along, entries))
		}
		if rows == nil {
			plots = append(plots, stack(space(lineHeight), stack(keys...)))
		}
		rows = append(rows, beside(plots...), space(labelGap))
	}
	return stack(rows...)
}

// legendKey is a line of a legend. Its sample is drawn from left to right, at the height y.
func legendKey(label string, sample func(c draw.Canvas, left, right, y vg.Length)) box {
	const sampleWidth vg.Length = 20
	return box{sampleWidth + labelGap + plain.Width(label), lineHeight, func(c draw.Canvas) {
		y := c.Max.Y - lineHeight/2
		sample(c, c.Min.X, c.Min.X+sampleWidth, y)
		c.FillText(plain, vg.Point{X: c.Min.X + sampleWidth + labelGap, Y: y}, label)
	}}
}

func (p pen) sample(c draw.Canvas, left, right, y vg.Length) {
	c.StrokeLine2(p.LineStyle, left, y, right, y)
	c.DrawGlyphNoClip(p.marker, vg.Point{X: (left + right) / 2, Y: y})
}

// lines is a plot.Plotter for curves with whiskers.
type lines struct {
	entries []*entry
	pens    map[string]pen
}

// box leaves room for all the panel's entries.
func (l lines) box(along axis, all []*entry) box {
	p := plot.New()
	p.BackgroundColor = nil
	p.Add(l)
	styleAxes(p)
	first := l.entries[0]
	p.X.Label.Text, p.Y.Label.Text = along.label, first.quantity.label
	var places []float64
	for _, e := range all {
		mean, spread := e.estimate()
		p.Y.Min, p.Y.Max, places = min(p.Y.Min, mean-spread), max(p.Y.Max, mean+spread), append(places, e.x)
	}
	places = slices.Compact(slices.Sorted(slices.Values(places)))
	p.X.Min, p.X.Max = places[0], places[len(places)-1]
	if along.isDraws && p.X.Min < p.X.Max {
		p.X.Scale = plot.LogScale{}
	}
	if len(places) <= mostOwnTicks && !first.isShare {
		p.X.Tick.Marker = spacedTicks(places, p.X)
	}
	// One method with full sets would flatten all the others.
	const widestLinear = 3
	switch {
	case first.isShare:
		p.Y.Min, p.Y.Max, p.Y.Tick.Marker = 0, 1, shareTicks
	case p.Y.Min > 0 && p.Y.Max > widestLinear*p.Y.Min:
		p.Y.Scale = plot.LogScale{}
		p.Y.Tick.Marker, p.Y.Label.Text = spacedTicks(roundValues(p.Y.Min, p.Y.Max), p.Y), first.quantity.label+" (log scale)"
	}
	whole := box{width: max(curveWidth, strong.Width(shorten(first.group))), height: lineHeight + curveHeight}
	whole.draw = func(c draw.Canvas) {
		c.Max.X, c.Min.Y = c.Min.X+whole.width, c.Max.Y-whole.height
		c.FillText(aligned(strong, draw.XCenter), vg.Point{X: c.Center().X, Y: c.Max.Y - lineHeight/2}, shorten(first.group))
		p.Draw(draw.Crop(c, 0, 0, 0, -lineHeight))
	}
	return whole
}

// roundValues suit a logarithmic axis.
func roundValues(low, high float64) (values []float64) {
	for power := math.Floor(math.Log10(low)); power <= math.Log10(high); power++ {
		for _, tenths := range []float64{10, 15, 20, 30, 50, 70} {
			if value := tenths * math.Pow(10, power) / 10; value >= low && value <= high {
				values = append(values, value)
			}
		}
	}
	return values
}

// spacedTicks labels the ascending values that leave room for each other.
func spacedTicks(values []float64, on plot.Axis) (ticks plot.ConstantTicks) {
	const leastGap = 0.1 // of the axis
	for _, value := range values {
		if ticks == nil || on.Norm(value)-on.Norm(ticks[len(ticks)-1].Value) > leastGap {
			ticks = append(ticks, plot.Tick{Value: value, Label: results.Number(value)})
		}
	}
	return ticks
}

// Plot implements plot.Plotter.
func (l lines) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	faint := draw.LineStyle{Color: color.Gray{Y: 0xe4}, Width: 0.5}
	for _, tick := range p.Y.Tick.Marker.Ticks(p.Y.Min, p.Y.Max) {
		c.StrokeLine2(faint, c.Min.X, y(tick.Value), c.Max.X, y(tick.Value))
	}
	for _, series := range slices.Backward(partition(l.entries, (*entry).label)) { // the first lies on top
		slices.SortStableFunc(series, func(a, b *entry) int { return cmp.Compare(a.x, b.x) })
		own := l.pens[series[0].label()]
		var points []vg.Point
		for _, e := range series {
			mean, spread := e.estimate()
			points = append(points, vg.Point{X: x(e.x), Y: y(mean)})
			if spread > 0 && !e.minor {
				c.StrokeLine2(draw.LineStyle{Color: own.Color, Width: 0.6}, x(e.x), y(max(p.Y.Min, mean-spread)), x(e.x), y(min(p.Y.Max, mean+spread)))
			}
			c.DrawGlyphNoClip(own.marker, points[len(points)-1])
		}
		if len(points) > 1 {
			c.StrokeLines(own.LineStyle, points)
		}
	}
}
