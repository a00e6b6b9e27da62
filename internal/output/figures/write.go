package figures

import (
	"bytes"
	"errors"
	"fmt"
	"image/png"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"

	"colep/internal/atomicfile"
)

// ErrUnjoinable marks runs that cannot share a figure.
var ErrUnjoinable = errors.New("these runs cannot be joined")

// Summary says what Write did.
type Summary struct {
	Drawn   []string // file names, without their extensions
	Skipped []string // a figure, a data set and the reason
}

// Write joins the runs, and puts each figure that they allow into dir. It
// removes older files of the others, which would pass for these runs'.
func Write(dir string, runs []Run, threads int) (Summary, error) {
	var summary Summary
	panels, err := join(runs)
	if err != nil {
		return summary, fmt.Errorf("%w: %w", ErrUnjoinable, err)
	}
	var group errgroup.Group
	group.SetLimit(max(1, threads))
	for _, recipe := range recipes {
		f, skipped := recipe.make(panels)
		if summary.Skipped = append(summary.Skipped, skipped...); len(f.entries) > 0 {
			summary.Drawn = append(summary.Drawn, f.name)
		}
		for extension, write := range formats {
			path := filepath.Join(dir, f.name+extension)
			group.Go(func() error {
				if len(f.entries) > 0 {
					return atomicfile.Write(path, func(w io.Writer) error { return write(f, w) })
				}
				if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
					return err
				}
				return nil
			})
		}
	}
	err = group.Wait()
	atomicfile.RemoveAbandoned(dir)
	return summary, err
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
