package figures

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image/png"
	"io"
	"math"
	"path"

	"golang.org/x/sync/errgroup"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"

	"colep/internal/receipt"
)

// ErrUnjoinable marks runs that cannot share a figure.
var ErrUnjoinable = errors.New("these runs cannot be joined")

// Summary says what was drawn.
type Summary struct {
	Drawn   []string // file names, without their extensions
	Skipped []string // a figure, a data set and the reason
}

// Write joins the runs, and puts each figure that they allow into dir. It removes
// the others that it drew earlier, which would pass for these runs', unless it draws none.
func Write(ctx context.Context, dir string, runs []Run, threads int) (Summary, error) {
	batch := receipt.Figures.Begin(ctx, dir)
	defer batch.Discard()
	summary, err := Add(batch, ".", runs, threads)
	if err != nil || len(summary.Drawn) == 0 {
		return summary, err
	}
	return summary, batch.Commit(receipt.Origin{})
}

// Add is Write into a subfolder of a batch.
func Add(batch *receipt.Batch, subfolder string, runs []Run, threads int) (Summary, error) {
	var summary Summary
	panels, err := join(runs)
	if err != nil {
		return summary, fmt.Errorf("%w: %w", ErrUnjoinable, err)
	}
	var group errgroup.Group
	group.SetLimit(max(1, threads))
	for _, recipe := range recipes {
		f, skipped := recipe.make(panels)
		if summary.Skipped = append(summary.Skipped, skipped...); len(f.entries) == 0 {
			continue
		}
		summary.Drawn = append(summary.Drawn, f.name)
		for extension, write := range formats {
			group.Go(func() error {
				return batch.Add(path.Join(subfolder, f.name+extension), func(w io.Writer) error { return write(f, w) })
			})
		}
	}
	return summary, group.Wait()
}

var formats = map[string]func(*figure, io.Writer) error{
	".csv": (*figure).writeCSV,
	".tex": (*figure).writeLaTeX,
	".svg": (*figure).writeSVG,
	".pdf": (*figure).writePDF,
	".png": (*figure).writePNG,
}

func (f *figure) writeSVG(w io.Writer) error {
	page := f.page()
	canvas := vgsvg.New(page.width, page.height)
	page.paint(canvas)
	var out bytes.Buffer
	if _, err := canvas.WriteTo(&out); err != nil {
		return err
	}
	// Arial has Liberation Sans's widths, and is on the systems that lack it.
	const family = `style="font-family:Liberation Sans`
	_, err := w.Write(bytes.ReplaceAll(out.Bytes(), []byte(family), []byte(family+",Arial,sans-serif")))
	return err
}

func (f *figure) writePDF(w io.Writer) error {
	page := f.page()
	canvas := newPDFCanvas(page.width, page.height)
	page.paint(canvas)
	return canvas.document.Output(w)
}

func (f *figure) writePNG(w io.Writer) error {
	const dotsPerInch, mostPixels = 144, 30e6
	page := f.page()
	resolution := min(dotsPerInch, math.Sqrt(mostPixels/float64(page.width/vg.Inch*page.height/vg.Inch)))
	canvas := vgimg.NewWith(vgimg.UseWH(page.width, page.height), vgimg.UseDPI(max(1, int(resolution))))
	page.paint(canvas)
	return (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(w, canvas.Image())
}
