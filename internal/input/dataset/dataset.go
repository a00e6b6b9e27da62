// Package dataset reads labelled images in place, in the layouts that they are
// published in. Only names and labels are held in memory, never the pixels.
//
// Training and certification both get their pixels here, so they see the same ones.
package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
	"colep/internal/input/extent"
	"colep/internal/input/npz"
)

// Set is the images that a data entry selects, in the order of their source.
// It may be read from many goroutines at once.
type Set struct {
	entry     experiment.Data
	reading   Reading
	source    *source
	shape     extent.Shape
	chosen    []int32 // positions in the source
	labels    []int32 // the class of each chosen image
	pastLimit []int32 // the classes of those that limit leaves out
	warnings  []string
	kept      *Kept

	readAsStored func(image int) (*picture, error)
	askew        sync.Map // has the source's images that were read, and whose tags would turn them
	leftAskew    atomic.Bool
}

// source is a whole data set, or one published part of it.
type source struct {
	labels []int32  // of each image
	names  []string // of each label, where the source names them
	// named says that labels have no order of their own, and so match classes by name.
	named bool
	// shape is zero where each image has its own.
	shape   extent.Shape
	floats  bool
	decodes bool // its images are files
	parts   bool // it is published with a training and a test part
	name    func(image int) string
	read    func(image int) (*picture, error)
	close   func() error
	// array holds the images of an .npz file. readArray sets shape, floats and read from it.
	array *npz.Array
	// groupings are the ways to group its images, by name.
	groupings map[string]grouping

	warnings []string
}

// Open is Reading.Open for a new run whose models are not at hand.
func Open(entry *experiment.Data, classes []string) (*Set, error) {
	return Reading{}.Open(entry, classes)
}

// Open selects the images of a data entry. An error that the user can mend is
// an *badinput.Error.
func (r Reading) Open(entry *experiment.Data, classes []string) (*Set, error) {
	return r.open(entry, classes, entry.Part == "training", func(*Set) error { return nil })
}

// OpenTraining selects the images to train on: training.data if it is given,
// else the data set's own training part, else what data does not hold out.
func (r Reading) OpenTraining(e *experiment.Experiment) (*Set, error) {
	if e.Training != nil && e.Training.Data != nil {
		return r.Open(e.Training.Data, e.Classes)
	}
	if err := e.Require(experiment.NeedData); err != nil {
		return nil, err
	}
	return r.open(e.Data, e.Classes, true, func(s *Set) error {
		entry := &s.entry
		switch entry.Limit = 0; {
		case s.source.parts && entry.Part != "training":
			entry.Part, entry.List, entry.Sample = "training", "", 0
		case entry.Part != "rest" && (entry.List != "" || entry.Sample > 0):
			entry.Part = "rest"
		default:
			return errors.New("no images are left to train on: give training.data, or hold images out with data.list or data.sample")
		}
		return nil
	})
}

// open lets adjust change the entry once the kind of source is known.
func (r Reading) open(entry *experiment.Data, classes []string, training bool, adjust func(*Set) error) (_ *Set, err error) {
	s := &Set{entry: *entry, reading: r}
	defer func() {
		if err != nil {
			err = blame(entry.At, errors.Join(err, s.Close()))
		}
	}()
	if s.source, err = openSource(&s.entry, training); err != nil {
		return nil, err
	}
	if s.source.array != nil {
		if err := s.source.readArray(&s.entry, r); err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Path, err)
		}
	}
	if r.FirstFormatsOnly {
		s.source.keepFirstFormats()
	}
	s.settleOrientation()
	s.warnings = s.source.warnings
	if len(s.source.labels) == 0 {
		return nil, fmt.Errorf("%s holds no images", entry.Path)
	}
	if err := adjust(s); err != nil {
		return nil, err
	}
	if err := s.choose(classes); err != nil {
		return nil, err
	}
	if err := s.findShape(); err != nil {
		return nil, err
	}
	s.settleLayout()
	return s, nil
}

// blame marks an error as the input's fault, unless the machine failed.
func blame(at badinput.Position, err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("%w (set TMPDIR to a folder with more room)", err)
	}
	if isMachineFault(err) {
		return err
	}
	return &badinput.Error{At: at, Err: err}
}

func isMachineFault(err error) bool {
	return errors.Is(err, syscall.EIO) || errors.Is(err, syscall.ESTALE)
}

// HasPixels is false for data with only labels. Shape and Read then give stand-ins,
// which tell the images apart and mean nothing else.
func (s *Set) HasPixels() bool { return !s.entry.LabelsOnly() }

// Len is the number of images.
func (s *Set) Len() int { return len(s.chosen) }

// Shape is the shape of every image, once prepared.
func (s *Set) Shape() extent.Shape { return s.shape }

// Label is the class of an image.
func (s *Set) Label(i int) int { return int(s.labels[i]) }

// Name is an image's path below the data set's folder, or its row in the source.
func (s *Set) Name(i int) string { return s.source.name(int(s.chosen[i])) }

// Warnings are things about the selection that the user should hear.
func (s *Set) Warnings() []string { return slices.Clone(s.warnings) }

// Entry is the data entry with its format detected and that format's defaults
// filled in. Store it to prepare new images in the same way later.
func (s *Set) Entry() experiment.Data { return s.entry }

// Read fills pixels, of Shape's size, with an image: channels last, within the entry's Bounds.
func (s *Set) Read(i int, pixels []float32) error {
	p, err := s.prepared(i)
	if err != nil {
		return err
	}
	return p.fill(pixels)
}

// prepared is prepare, with an error that is fit for the user.
func (s *Set) prepared(i int) (*picture, error) {
	p, err := s.prepare(i)
	if err != nil {
		return nil, blame(badinput.Position{}, s.imageError(i, err))
	}
	return p, nil
}

func (s *Set) prepare(i int) (*picture, error) {
	if s.keeps(i) {
		pixels, err := s.kept.get(i)
		return &picture{shape: s.shape, bytes: pixels}, err
	}
	original, err := s.source.read(int(s.chosen[i]))
	if err != nil {
		return nil, err
	}
	p, err := original.prepare(&s.entry, s.shape)
	if err == nil && original.shape.H*original.shape.W >= leastKept {
		s.kept.put(i, p.bytes)
	}
	return p, err
}

// Close releases the set's files.
func (s *Set) Close() error {
	if s.source == nil || s.source.close == nil {
		return nil
	}
	return s.source.close()
}

// findShape takes what the entry and the source leave open from the first
// image, which it also reads so that a fault shows at once.
func (s *Set) findShape() error {
	first, err := s.firstReadable()
	if err != nil {
		return err
	}
	s.shape = preparedShape(&s.entry, first.shape, cmp.Or(s.source.shape.C, 3))
	if s.shape.H*s.shape.W > maxPrepared {
		return fmt.Errorf("images of %d×%d are past the limit of %d pixels: set size", s.shape.H, s.shape.W, maxPrepared)
	}
	_, err = first.prepare(&s.entry, s.shape)
	return err
}

// preparedShape is what an entry makes of an image, whose source has so many channels.
func preparedShape(entry *experiment.Data, shape extent.Shape, channels int) extent.Shape {
	shape.C = cmp.Or(entry.Channels, channels)
	switch {
	case entry.Size != nil:
		shape.H, shape.W = entry.Size[0], entry.Size[1]
	case entry.Resize > 0:
		shape.H, shape.W = entry.Resize, entry.Resize
	}
	return shape
}
