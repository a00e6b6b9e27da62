package figures

import (
	"cmp"
	"image/color"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/floats/scalar"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"colep/internal/certificate"
)

const (
	chartHeight vg.Length = 170
	labelGap    vg.Length = 6
	// groupGap is in bars.
	groupGap = 0.8
)

// palette is Okabe and Ito's, which colour-blind readers can tell apart. Bars stand
// in the legend's order, so nothing rests on colour.
var palette = []color.Color{
	color.RGBA{0x00, 0x72, 0xb2, 0xff}, color.RGBA{0xe6, 0x9f, 0x00, 0xff}, color.RGBA{0x00, 0x9e, 0x73, 0xff},
	color.RGBA{0xcc, 0x79, 0xa7, 0xff}, color.RGBA{0x56, 0xb4, 0xe9, 0xff}, color.RGBA{0xd5, 0x5e, 0x00, 0xff},
	color.RGBA{0xc9, 0xbd, 0x2e, 0xff}, color.RGBA{0x99, 0x99, 0x99, 0xff},
}

// roleColours give each of the paper's methods its colour in the palette, in every figure.
var roleColours = map[role]int{rscp: 0, noRules: 0, colep: 1, standardCP: 2, smoothingCP: 3}

// brush is how one series' bars are drawn: pale without a guarantee, and hollow if published.
type brush struct{ edge, fill color.Color }

func newBrush(number int, e *entry) brush {
	shade := palette[number%len(palette)]
	switch {
	case e.published != "":
		return brush{shade, color.White}
	case e.guarantee == certificate.NoGuarantee:
		r, g, b, _ := shade.RGBA()
		pale := func(channel uint32) uint8 { return uint8((2*(channel>>8) + 3*0xff) / 5) }
		return brush{shade, color.RGBA{pale(r), pale(g), pale(b), 0xff}}
	}
	return brush{shade, shade}
}

func (b brush) paint(c draw.Canvas, left, right, from, to vg.Length) {
	corners := []vg.Point{{X: left, Y: from}, {X: left, Y: to}, {X: right, Y: to}, {X: right, Y: from}, {X: left, Y: from}}
	c.FillPolygon(b.fill, corners)
	c.StrokeLines(draw.LineStyle{Color: b.edge, Width: 0.9}, corners)
}

// legend is the entry's line in a chart's legend.
func (e *entry) legend() string {
	if e.measure == "" {
		return shorten(e.label())
	}
	return e.measure + ": " + shorten(e.label())
}

// charts draws one panel: plots of grouped bars, side by side, and a legend for them all.
func charts(entries []*entry) box {
	series := partition(entries, func(e *entry) [2]string { return [...]string{e.measure, e.label()} })
	slices.SortStableFunc(series, func(a, b []*entry) int { return cmp.Compare(a[0].measure, b[0].measure) })
	brushes := map[*entry]brush{}
	var keys []box
	for i, own := range series {
		// A published value takes its role's colour only beside ours in that role.
		number, fixed := roleColours[own[0].role]
		if !fixed || series[0][0].role == noRole {
			number = i
		}
		b := newBrush(number, own[0])
		for _, e := range own {
			brushes[e] = b
		}
		keys = append(keys, legendKey(own[0].legend(), func(c draw.Canvas, left, right, y vg.Length) { b.paint(c, left, right, y-4, y+4) }))
	}
	var plots []box
	for _, own := range partition(slices.Concat(series...), func(e *entry) string { return cmp.Or(e.axes, e.quantity.label) }) {
		groups := partition(own, func(e *entry) string { return e.group })
		slices.SortStableFunc(groups, func(a, b []*entry) int { return a[0].compare(b[0].column) })
		plots = append(plots, bars{groups, brushes}.box())
	}
	return stack(beside(plots...), space(labelGap), stack(keys...))
}

// bars is a plot.Plotter for groups of upright bars, each with its value above it.
type bars struct {
	groups  [][]*entry
	brushes map[*entry]brush
}

func (b bars) box() box {
	const axisWidth vg.Length = 34
	first := b.groups[0][0]
	p := plot.New()
	p.BackgroundColor = nil
	p.Add(b)
	styleAxes(p)
	p.X.Padding, p.Y.Padding, p.X.Tick.Label.Font, p.X.Tick.Label.Color = 0, 0, plain.Font, plain.Color

	// The horizontal axis counts bars.
	var barWidth vg.Length
	var ticks plot.ConstantTicks
	var low, high, end float64
	for _, group := range b.groups {
		room := float64(len(group)) + groupGap
		ticks, end = append(ticks, plot.Tick{Value: end + room/2, Label: shorten(group[0].group)}), end+room
		barWidth = max(barWidth, (plain.Width(shorten(group[0].group))+labelGap)/vg.Length(room))
		for _, e := range group {
			mean, spread := e.estimate()
			low, high, barWidth = min(low, mean-spread), max(high, mean+spread), max(barWidth, small.Width(e.meanText())+3)
		}
	}
	p.X.Min, p.X.Max, p.X.Tick.Marker = 0, end, ticks
	const headroom = 0.1 // for the values
	switch {
	case first.isShare:
		p.Y.Min, p.Y.Max, p.Y.Tick.Marker = 0, 1+headroom, shareTicks
	case low == high:
		p.Y.Min, p.Y.Max = -0.01, 0.01
	default:
		p.Y.Min, p.Y.Max = 1.05*low, high+headroom*(high-low)
	}

	title, right := cmp.Or(first.axes, first.quantity.label), vg.Length(0)
	if first.isShare {
		right = small.Width(targetLabel) + labelGap
	}
	whole := box{width: max(axisWidth+barWidth*vg.Length(end)+right, strong.Width(title)), height: lineHeight + chartHeight}
	whole.draw = func(c draw.Canvas) {
		c.Max.X, c.Min.Y = c.Min.X+whole.width, c.Max.Y-whole.height
		c.FillText(aligned(strong, draw.XCenter), vg.Point{X: c.Center().X, Y: c.Max.Y - lineHeight/2}, title)
		p.Draw(draw.Crop(c, 0, -right, 0, -lineHeight))
	}
	return whole
}

func styleAxes(p *plot.Plot) {
	for _, a := range []*plot.Axis{&p.X, &p.Y} {
		a.LineStyle, a.Tick.LineStyle, a.Tick.Length, a.Padding = thinLine, thinLine, 3, 5
		a.Tick.Label.Font, a.Tick.Label.Color, a.Tick.Marker = small.Font, small.Color, plot.TickerFunc(majorTicks)
		a.Label.TextStyle.Font, a.Label.TextStyle.Color = plain.Font, plain.Color
	}
}

var shareTicks = spacedTicks([]float64{0, 0.2, 0.4, 0.6, 0.8, 1}, plot.Axis{Max: 1, Scale: plot.LinearScale{}})

// majorTicks are the few multiples of a round step that lie in a range.
func majorTicks(low, high float64) (ticks []plot.Tick) {
	const mostSteps = 6
	power := math.Floor(math.Log10((high - low) / mostSteps))
	step := math.Pow(10, power)
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor*mostSteps >= high-low {
			step *= factor
			break
		}
	}
	for i := range mostSteps + 1 {
		// Rounding takes off what multiplying by a decimal step adds.
		value := scalar.Round((math.Ceil(low/step)+float64(i))*step, 1-int(power))
		if !(value <= high) {
			break
		}
		ticks = append(ticks, plot.Tick{Value: value, Label: strings.Replace(strconv.FormatFloat(value, 'f', -1, 64), "-", "−", 1)})
	}
	return ticks
}

const targetLabel = "1 − α"

// Plot implements plot.Plotter.
func (b bars) Plot(c draw.Canvas, p *plot.Plot) {
	const halfBar, halfWhisker = 0.44, 0.15
	x, toY := p.Transforms(&c)
	y := func(value float64) vg.Length { return toY(max(p.Y.Min, min(p.Y.Max, value))) }
	middles, next := map[*entry]float64{}, groupGap/2+0.5
	for _, group := range b.groups {
		for _, e := range group {
			mean, _ := e.estimate()
			b.brushes[e].paint(c, x(next-halfBar), x(next+halfBar), y(0), y(mean))
			middles[e], next = next, next+1
		}
		next += groupGap
	}
	c.StrokeLine2(thinLine, c.Min.X, y(0), c.Max.X, y(0))
	if first := b.groups[0][0]; first.isShare {
		dashed := thinLine
		dashed.Dashes = []vg.Length{3, 2}
		c.StrokeLine2(dashed, c.Min.X, y(1-first.alpha), c.Max.X, y(1-first.alpha))
		c.FillText(small, vg.Point{X: c.Max.X + labelGap/2, Y: y(1 - first.alpha)}, targetLabel)
	}
	for _, e := range slices.Concat(b.groups...) {
		mean, spread := e.estimate()
		middle, above := middles[e], y(max(0, mean+spread))+1.5
		// The value hides the dashed line.
		brush{color.White, color.White}.paint(c, x(middle-halfBar), x(middle+halfBar), above, above+small.Font.Size)
		c.FillText(aligned(small, draw.XCenter), vg.Point{X: x(middle), Y: above + small.Font.Size/2}, e.meanText())
		if spread > 0 {
			c.StrokeLine2(thinLine, x(middle), y(mean-spread), x(middle), y(mean+spread))
			for _, end := range []float64{mean - spread, mean + spread} {
				c.StrokeLine2(thinLine, x(middle-halfWhisker), y(end), x(middle+halfWhisker), y(end))
			}
		}
	}
}
