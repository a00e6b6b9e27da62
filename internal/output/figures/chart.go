package figures

import (
	"image/color"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

const (
	plotWidth  vg.Length = 140
	axisHeight vg.Length = 18
	labelGap   vg.Length = 6
)

// palette is Okabe and Ito's, which colour-blind readers can tell apart. Every
// bar is also labelled, so nothing rests on colour.
var palette = []color.Color{
	color.RGBA{0x00, 0x72, 0xb2, 0xff}, color.RGBA{0xe6, 0x9f, 0x00, 0xff}, color.RGBA{0x00, 0x9e, 0x73, 0xff},
	color.RGBA{0xcc, 0x79, 0xa7, 0xff}, color.RGBA{0x56, 0xb4, 0xe9, 0xff}, color.RGBA{0xd5, 0x5e, 0x00, 0xff},
	color.RGBA{0xc9, 0xbd, 0x2e, 0xff}, color.RGBA{0x99, 0x99, 0x99, 0xff},
}

// charts draws one panel: a bar chart for each quantity, side by side.
func charts(entries []*entry) box {
	colours := map[string]color.Color{}
	for i, own := range partition(entries, func(e *entry) string { return e.series }) {
		colours[own[0].series] = palette[i%len(palette)]
	}
	var boxes []box
	var previous []string
	for _, own := range partition(entries, func(e *entry) quantity { return e.quantity }) {
		b := bars{colours: colours}
		var labels []string
		for _, group := range partition(own, func(e *entry) string { return e.group }) {
			b.lines, labels = append(b.lines, nil), append(labels, shorten(group[0].group))
			for _, e := range group {
				b.lines, labels = append(b.lines, e), append(labels, shorten(e.label()))
			}
		}
		if !slices.Equal(labels, previous) {
			b.labels = labels
		}
		boxes, previous = append(boxes, b.box()), labels
	}
	return beside(boxes...)
}

// bars is a plot.Plotter for horizontal bars, with their names to the left of
// the plot and their values to its right.
type bars struct {
	lines   []*entry // nil for the heading of a group
	labels  []string // nil if the chart to the left has the same
	colours map[string]color.Color
}

func (b bars) box() box {
	first := b.lines[1]
	var left, right vg.Length
	for _, label := range b.labels {
		left = max(left, strong.Width(label)+labelGap)
	}
	low, high := 0.0, 0.0
	for _, e := range b.lines {
		if e != nil {
			mean, spread := e.estimate()
			low, high, right = min(low, mean-spread), max(high, mean+spread), max(right, plain.Width(e.text())+labelGap)
		}
	}

	p := plot.New()
	p.BackgroundColor = nil
	p.Add(b)
	p.HideY()
	p.Y.Color = color.White // a PDF shows even a line of no width
	p.X.Padding, p.Y.Padding = 0, 0
	p.X.LineStyle, p.X.Tick.LineStyle, p.X.Tick.Length = thinLine, thinLine, 3
	p.X.Tick.Label.Font, p.X.Tick.Label.Color = small.Font, small.Color
	switch {
	case first.isShare:
		p.X.Min, p.X.Max = 0, 1
	case low == high:
		p.X.Min, p.X.Max = -0.01, 0.01
	default:
		p.X.Min, p.X.Max = 1.05*low, 1.05*high
	}
	p.X.Tick.Marker = plot.TickerFunc(majorTicks)

	whole := box{width: left + plotWidth + right, height: lineHeight*vg.Length(len(b.lines)+1) + axisHeight}
	whole.width = max(whole.width, strong.Width(first.quantity.label))
	whole.draw = func(c draw.Canvas) {
		c.Max.X, c.Min.Y = c.Min.X+whole.width, c.Max.Y-whole.height
		start := min(c.Min.X+left, c.Max.X-strong.Width(first.quantity.label))
		c.FillText(strong, vg.Point{X: start, Y: c.Max.Y - lineHeight/2}, first.quantity.label)
		p.Draw(draw.Crop(c, left, -right, 0, -lineHeight))
	}
	return whole
}

// majorTicks are the labelled default ticks, without trailing zeros.
func majorTicks(low, high float64) []plot.Tick {
	ticks := slices.DeleteFunc(plot.DefaultTicks{}.Ticks(low, high), plot.Tick.IsMinor)
	for i, tick := range ticks {
		if value, err := strconv.ParseFloat(tick.Label, 64); err == nil {
			ticks[i].Label = strings.Replace(strconv.FormatFloat(value, 'f', -1, 64), "-", "−", 1)
		}
	}
	return ticks
}

// Plot implements plot.Plotter.
func (b bars) Plot(c draw.Canvas, p *plot.Plot) {
	const halfBar, halfWhisker = 0.34 * lineHeight, 0.15 * lineHeight
	x := func(value float64) vg.Length { return c.X(p.X.Norm(max(p.X.Min, min(p.X.Max, value)))) }
	for i, e := range b.lines {
		y, style := c.Max.Y-lineHeight*(vg.Length(i)+0.5), plain
		if e == nil {
			style = strong
		}
		if b.labels != nil {
			c.FillText(aligned(style, draw.XRight), vg.Point{X: c.Min.X - labelGap, Y: y}, b.labels[i])
		}
		if e == nil {
			continue
		}
		mean, spread := e.estimate()
		corners := []vg.Point{{X: x(0), Y: y - halfBar}, {X: x(mean), Y: y - halfBar}, {X: x(mean), Y: y + halfBar}, {X: x(0), Y: y + halfBar}}
		if e.published == "" {
			c.FillPolygon(b.colours[e.series], corners)
		} else {
			c.StrokeLines(thinLine, corners)
		}
		if spread > 0 {
			from, to := x(mean-spread), x(mean+spread)
			c.StrokeLine2(thinLine, from, y, to, y)
			c.StrokeLine2(thinLine, from, y-halfWhisker, from, y+halfWhisker)
			c.StrokeLine2(thinLine, to, y-halfWhisker, to, y+halfWhisker)
		}
		c.FillText(plain, vg.Point{X: c.Max.X + labelGap, Y: y}, e.text())
	}
	top := c.Max.Y - 0.7*lineHeight
	c.StrokeLine2(thinLine, x(0), c.Min.Y, x(0), top)
	if first := b.lines[1]; first.isShare {
		dashed := thinLine
		dashed.Dashes = []vg.Length{3, 2}
		c.StrokeLine2(dashed, x(1-first.alpha), c.Min.Y, x(1-first.alpha), top)
		c.FillText(aligned(small, draw.XCenter), vg.Point{X: x(1 - first.alpha), Y: top + 5}, "1 − α")
	}
}
