//go:build gpu

package cuda

// #include "arguments.h"
import "C"

import (
	"fmt"
	"math"

	"colep/internal/device"
)

// groupBytes bounds the images and statistics that are on the card at once.
const groupBytes = 32 << 20

// call is some draws of some images, and what to do with them.
type call struct {
	noise  device.Noise
	images []device.Image
	draws  device.Draws
	pixels int // of each image; 0 if they are not read

	program       *program
	input, output *transfer
	into          []device.Statistics // nil if the program yields none
}

func checkDraws(d device.Draws) error {
	if d.From < 0 || d.To < d.From || d.To > math.MaxUint32 || d.Len() > device.MaxDraws {
		return fmt.Errorf("the draws [%d, %d) are out of range: one call takes at most %d", d.From, d.To, device.MaxDraws)
	}
	return nil
}

func (c *call) check() error {
	for _, image := range c.images {
		if c.pixels > 0 && len(image.Pixels) != c.pixels {
			return fmt.Errorf("image %d has %d values, not %d", image.Index, len(image.Pixels), c.pixels)
		}
	}
	return checkDraws(c.draws)
}

// section is a range of bytes, the same on the card and in pinned memory.
type section struct{ start, end int }

func (s section) of(bytes []byte) []byte { return bytes[s.start:s.end] }

// sections returns a function that lays out one section after another.
func sections() func(size int) section {
	end := 0
	return func(size int) section {
		start := roundUp(end, alignment)
		end = start + size
		return section{start, end}
	}
}

// imageGroup is the images of a call that are on the card together. It is laid
// out so that one copy brings all that is before sums, and one returns all that
// is after images.
type imageGroup struct {
	gpu                       *gpu
	pixels, images, fault     section
	sums, squares, histograms section
	// listed is the number of draws if histograms holds each draw's bin, and else 0.
	listed int
}

func (g *imageGroup) address(s section) address { return g.gpu.images.start + address(s.start) }

func (g *imageGroup) bytes(s section) []byte { return s.of(g.gpu.pinned.bytes) }

func (c *call) layOut(g *gpu, count int) *imageGroup {
	next := sections()
	var one device.Statistics
	if c.into != nil {
		one = c.into[0]
	}
	histogramBytes, listed := 4*len(one.Histograms), 0
	if one.Listed.Len() > 0 {
		listed = c.draws.Len()
		histogramBytes = 2 * len(one.DrawBins) / one.Listed.Len() * listed
	}
	return &imageGroup{
		gpu: g, listed: listed, pixels: next(count * 4 * c.pixels), images: next(count * C.sizeof_Image), fault: next(8),
		sums: next(count * 8 * len(one.Sums)), squares: next(count * 8 * len(one.Squares)),
		histograms: next(count * histogramBytes),
	}
}

// sample runs a call, a group of images at a time.
func (g *gpu) sample(c call) error {
	if len(c.images) == 0 || c.draws.Len() == 0 {
		return nil
	}
	size := max(1, groupBytes/c.layOut(g, 1).histograms.end)
	for first := 0; first < len(c.images); first += size {
		if err := g.sampleGroup(&c, first, min(size, len(c.images)-first)); err != nil {
			return err
		}
	}
	return nil
}

func (g *gpu) sampleGroup(c *call, first, count int) error {
	group, images, draws := c.layOut(g, count), c.images[first:][:count], c.draws.Len()
	if err := group.send(images, c.pixels); err != nil {
		return err
	}
	p := c.pass(group, count)
	if t := c.input; t != nil {
		p.inputs = []transfer{{t.tensor, t.host[first*draws*t.tensor.Size():]}}
	}
	if t := c.output; t != nil {
		p.output = &transfer{t.tensor, t.host[first*draws*t.tensor.Size():]}
	}
	if err := g.run(p); err != nil || c.into == nil {
		return err
	}
	return group.receive(images, c.draws, c.into[first:][:count])
}

// pass runs the call's program on all draws of a group of so many images.
func (c *call) pass(group *imageGroup, count int) pass {
	draws := c.draws.Len()
	return pass{program: c.program, samples: count * draws, describe: func(on *batch) {
		on.noise, on.images = c.noise, group
		on.draws = C.Batch{
			images: group.address(group.images), first_image: C.uint32_t(on.first / draws), skip: C.uint32_t(on.first % draws),
			from: C.uint32_t(c.draws.From), draws: C.uint32_t(draws), samples: i32(on.samples),
		}
	}}
}

// imageCount is the number of images of which the batch holds a draw.
func (on batch) imageCount() int { return ceilDiv(int(on.draws.skip)+on.samples, int(on.draws.draws)) }

const noFault = math.MaxUint64

// send uploads the images and clears their statistics.
func (g *imageGroup) send(images []device.Image, pixels int) error {
	if err := g.gpu.withRoom(func() error { return g.gpu.images.reserve(g.histograms.end) }); err != nil {
		return fmt.Errorf("the images do not fit: %w", err)
	}
	if err := g.gpu.pinned.reserve(g.histograms.end); err != nil {
		return err
	}
	for i, image := range images {
		copy(valuesOf[float32](g.bytes(g.pixels))[i*pixels:][:pixels], image.Pixels)
		valuesOf[C.Image](g.bytes(g.images))[i] = C.Image{index: C.uint32_t(image.Index), uniform: C.float(image.Uniform)}
	}
	valuesOf[uint64](g.bytes(g.fault))[0] = noFault
	s := g.gpu.streams[0]
	if err := s.upload(g.address(g.pixels), g.bytes(section{0, g.fault.end})); err != nil {
		return err
	}
	if err := s.fill(g.address(g.fault)+8, g.histograms.end-g.fault.end, 0); err != nil {
		return err
	}
	return s.wait()
}

// receive reports a bad output, or adds the card's statistics to the caller's.
func (g *imageGroup) receive(images []device.Image, draws device.Draws, into []device.Statistics) error {
	s := g.gpu.streams[0]
	if err := s.download(g.bytes(section{g.fault.start, g.histograms.end}), g.address(g.fault)); err != nil {
		return err
	}
	if err := s.wait(); err != nil {
		return err
	}
	if fault := valuesOf[uint64](g.bytes(g.fault))[0]; fault != noFault {
		return &device.OutputError{Model: int(uint32(fault)), Image: images[fault>>32].Index}
	}
	for i := range into {
		addRow(into[i].Sums, g.bytes(g.sums), i)
		addRow(into[i].Squares, g.bytes(g.squares), i)
		if bins := g.bytes(g.histograms); g.listed > 0 {
			into[i].SetDrawBins(draws, valuesOf[uint16](bins[i*len(bins)/len(into):][:len(bins)/len(into)]))
		} else {
			addRow(into[i].Histograms, bins, i)
		}
	}
	return nil
}

func addRow[T uint32 | uint64](into []T, rows []byte, row int) {
	for i, value := range valuesOf[T](rows)[row*len(into):][:len(into)] {
		into[i] += value
	}
}

// collect runs a call, and returns a tensor of every draw.
func (l *loaded) collect(c call, p *program, t *tensor) ([]float32, error) {
	c.program, c.output = p, &transfer{t, make([]float32, len(c.images)*c.draws.Len()*t.Size())}
	if err := l.do(func() error { return l.gpu.sample(c) }); err != nil {
		return nil, err
	}
	return c.output.host, nil
}
