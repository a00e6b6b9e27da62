package figures

import (
	"image"
	"image/color"
	"math"
	"slices"
	"strings"
	"time"

	"codeberg.org/go-fonts/liberation/liberationsansbold"
	"codeberg.org/go-fonts/liberation/liberationsansregular"
	"codeberg.org/go-pdf/fpdf"
	xfont "golang.org/x/image/font"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
)

// pdfCanvas is a vg.Canvas for straight lines and text. It stands in for gonum's
// own, which garbles all but ASCII, δ and σ included, and embeds whole fonts.
type pdfCanvas struct {
	document      *fpdf.Fpdf
	width, height vg.Length
}

func newPDFCanvas(width, height vg.Length) *pdfCanvas {
	document := fpdf.NewCustom(&fpdf.InitType{UnitStr: "pt", Size: fpdf.SizeType{Wd: width.Points(), Ht: height.Points()}})
	// Equal figures give equal bytes.
	document.SetCreationDate(time.Unix(0, 0).UTC())
	document.SetModificationDate(time.Unix(0, 0).UTC())
	document.SetCatalogSort(true)
	// fpdf writes to a font's bytes when it takes a subset.
	document.AddUTF8FontFromBytes("sans", "", slices.Clone(liberationsansregular.TTF))
	document.AddUTF8FontFromBytes("sans", "B", slices.Clone(liberationsansbold.TTF))
	document.AddPage()
	return &pdfCanvas{document, width, height}
}

func (c *pdfCanvas) Size() (width, height vg.Length) { return c.width, c.height }

// at converts to fpdf's coordinates, which start at the top.
func (c *pdfCanvas) at(p vg.Point) (x, y float64) { return p.X.Points(), (c.height - p.Y).Points() }

func (c *pdfCanvas) SetLineWidth(width vg.Length) { c.document.SetLineWidth(width.Points()) }

func (c *pdfCanvas) SetLineDash(pattern []vg.Length, offset vg.Length) {
	dashes := make([]float64, len(pattern))
	for i, length := range pattern {
		dashes[i] = length.Points()
	}
	c.document.SetDashPattern(dashes, offset.Points())
}

func (c *pdfCanvas) SetColor(shade color.Color) {
	rgb := color.RGBAModel.Convert(shade).(color.RGBA)
	r, g, b := int(rgb.R), int(rgb.G), int(rgb.B)
	c.document.SetDrawColor(r, g, b)
	c.document.SetFillColor(r, g, b)
	c.document.SetTextColor(r, g, b)
}

func (c *pdfCanvas) Rotate(radians float64) {
	sin, cos := math.Sincos(radians)
	c.document.Transform(fpdf.TransformMatrix{A: cos, B: sin, C: -sin, D: cos})
}

func (c *pdfCanvas) Translate(by vg.Point) {
	c.document.Transform(fpdf.TransformMatrix{A: 1, D: 1, E: by.X.Points(), F: by.Y.Points()})
}

func (c *pdfCanvas) Scale(x, y float64) { c.document.Transform(fpdf.TransformMatrix{A: x, D: y}) }

func (c *pdfCanvas) Push() { c.document.TransformBegin() }
func (c *pdfCanvas) Pop()  { c.document.TransformEnd() }

func (c *pdfCanvas) Stroke(path vg.Path) { c.trace(path, "D") }
func (c *pdfCanvas) Fill(path vg.Path)   { c.trace(path, "F") }

func (c *pdfCanvas) trace(path vg.Path, style string) {
	for _, step := range path {
		switch step.Type {
		case vg.MoveComp:
			c.document.MoveTo(c.at(step.Pos))
		case vg.LineComp:
			c.document.LineTo(c.at(step.Pos))
		case vg.CloseComp:
			c.document.ClosePath()
		default:
			c.document.SetErrorf("a figure has a curve, which the PDF canvas cannot draw")
		}
	}
	c.document.DrawPath(style)
}

func (c *pdfCanvas) FillString(face font.Face, p vg.Point, text string) {
	style := ""
	if face.Font.Weight == xfont.WeightBold {
		style = "B"
	}
	c.document.SetFont("sans", style, face.Font.Size.Points())
	x, y := c.at(p)
	c.document.Text(x, y, strings.Map(func(r rune) rune {
		if glyph, err := face.Face.GlyphIndex(nil, r); err != nil || glyph == 0 {
			return '□'
		}
		return r
	}, text))
}

func (c *pdfCanvas) DrawImage(vg.Rectangle, image.Image) {
	c.document.SetErrorf("a figure has an image, which the PDF canvas cannot draw")
}
