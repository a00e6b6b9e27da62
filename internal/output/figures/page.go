package figures

import (
	"image/color"
	"strings"

	xfont "golang.org/x/image/font"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

const (
	margin     vg.Length = 12
	lineHeight vg.Length = 14
	gutter     vg.Length = 16
	leastWidth vg.Length = 380
	// longestLabel is in letters. The CSV and LaTeX files have names in full.
	longestLabel = 60
)

var (
	ink  = color.Gray{Y: 0x1a}
	grey = color.Gray{Y: 0x59}

	plain   = textStyle(9, xfont.WeightNormal, ink)
	strong  = textStyle(9, xfont.WeightBold, ink)
	small   = textStyle(8, xfont.WeightNormal, grey)
	heading = textStyle(11, xfont.WeightBold, ink)

	thinLine = draw.LineStyle{Color: ink, Width: 0.6}
)

func textStyle(size vg.Length, weight xfont.Weight, shade color.Color) text.Style {
	return text.Style{
		Font:  font.Font{Typeface: "Liberation", Variant: "Sans", Size: size, Weight: weight},
		Color: shade, Handler: plot.DefaultTextHandler, YAlign: draw.YCenter,
	}
}

func aligned(style text.Style, alignment text.XAlignment) text.Style {
	style.XAlign = alignment
	return style
}

// shorten keeps both ends of a long label, since its end says what it guarantees.
func shorten(label string) string {
	letters := []rune(oneLine(label))
	if len(letters) <= longestLabel {
		return string(letters)
	}
	return string(letters[:longestLabel/2]) + "…" + string(letters[len(letters)-longestLabel/2:])
}

// box is a part of a picture that knows its size. It draws from the canvas's top left corner.
type box struct {
	width, height vg.Length
	draw          func(draw.Canvas)
}

func (b box) paint(canvas vg.CanvasSizer) {
	c := draw.New(canvas)
	c.SetColor(color.White)
	c.Fill(c.Path())
	b.draw(c)
}

// stack puts boxes one below another.
func stack(boxes ...box) box {
	whole := box{draw: func(c draw.Canvas) {
		for _, b := range boxes {
			b.draw(c)
			c.Max.Y -= b.height
		}
	}}
	for _, b := range boxes {
		whole.width, whole.height = max(whole.width, b.width), whole.height+b.height
	}
	return whole
}

// beside puts boxes in a row.
func beside(boxes ...box) box {
	whole := box{width: -gutter, draw: func(c draw.Canvas) {
		for _, b := range boxes {
			b.draw(c)
			c.Min.X += b.width + gutter
		}
	}}
	for _, b := range boxes {
		whole.width, whole.height = whole.width+b.width+gutter, max(whole.height, b.height)
	}
	return whole
}

func space(height vg.Length) box { return box{height: height, draw: func(draw.Canvas) {}} }

// paragraph breaks text into lines of at most the given width.
func paragraph(words string, style text.Style, width vg.Length) box {
	var lines []string
	for _, word := range strings.Fields(oneLine(words)) {
		if last := len(lines) - 1; last >= 0 && style.Width(lines[last]+" "+shorten(word)) <= width {
			lines[last] += " " + shorten(word)
		} else {
			lines = append(lines, shorten(word))
		}
	}
	step := 1.35 * style.Font.Size
	return box{width, step * vg.Length(len(lines)), func(c draw.Canvas) {
		for i, line := range lines {
			c.FillText(style, vg.Point{X: c.Min.X, Y: c.Max.Y - step*(vg.Length(i)+0.5)}, line)
		}
	}}
}

// page is the whole picture: the title, a part for each panel, and the notes.
func (f *figure) page() box {
	panels := f.shown()
	bodies, width := make([]box, len(panels)), leastWidth
	for i, entries := range panels {
		switch f.layout {
		case barred:
			bodies[i] = charts(entries)
		case tabled:
			bodies[i] = table(grid(entries))
		case blocks:
			bodies[i] = table(blockGrid(entries))
		case curved:
			bodies[i] = curves(entries, f.along)
		}
		width = max(width, bodies[i].width)
	}
	parts := []box{paragraph(f.title, heading, width)}
	for i, entries := range panels {
		title, settings := caption(entries)
		parts = append(parts, space(8), paragraph(title, strong, width), paragraph(settings, small, width), space(5), bodies[i])
	}
	content := stack(append(parts, space(8), paragraph(strings.Join(f.notes, " "), small, width))...)
	return box{content.width + 2*margin, content.height + 2*margin, func(c draw.Canvas) {
		content.draw(draw.Crop(c, margin, -margin, margin, -margin))
	}}
}

// table draws a grid with rules above and below its header, and at its foot.
func table(rows [][]string) box {
	widths := make([]vg.Length, len(rows[0]))
	for i, row := range rows {
		for _, s := range spans(row, i == 0) {
			for column := s.first; column < s.first+s.count; column++ {
				widths[column] = max(widths[column], (strong.Width(shorten(s.text))+gutter)/vg.Length(s.count))
			}
		}
	}
	edges := []vg.Length{0}
	for i, width := range widths {
		edges = append(edges, edges[i]+width)
	}
	whole := box{width: edges[len(widths)], height: lineHeight * vg.Length(len(rows))}
	whole.draw = func(c draw.Canvas) {
		for i, row := range rows {
			style, y := plain, c.Max.Y-lineHeight*(vg.Length(i)+0.5)
			if i == 0 || len(row) == 1 {
				style = strong
			}
			c.FillText(style, vg.Point{X: c.Min.X, Y: y}, shorten(row[0]))
			for _, s := range spans(row, i == 0)[1:] {
				c.FillText(aligned(style, draw.XCenter), vg.Point{X: c.Min.X + (edges[s.first]+edges[s.first+s.count])/2, Y: y}, shorten(s.text))
			}
		}
		for _, above := range []int{0, headerRows, len(rows)} {
			y := c.Max.Y - lineHeight*vg.Length(above)
			c.StrokeLine2(thinLine, c.Min.X, y, c.Min.X+whole.width, y)
		}
	}
	return whole
}
