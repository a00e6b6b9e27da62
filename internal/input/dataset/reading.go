package dataset

import (
	"cmp"
	"slices"

	"colep/internal/input/experiment"
	"colep/internal/input/extent"
)

// Reading is what decides how images are read, beside their entry. The zero
// value is for a new run whose models are not at hand.
type Reading struct {
	// Models, unless nil, is asked where an array's channels could be first or last.
	Models func(extent.Shape) Fit

	// The others are for going on with a stored run, whose images must stay as they were.

	// FirstFormatsOnly says that it began before colep read BMP, TIFF and WebP.
	FirstFormatsOnly bool
	// Earlier says that it began before colep turned photographs and asked the models for a layout.
	Earlier bool
	// Limit is the one that it has, which stands even if it drops a class.
	Limit int
}

// BeganEarlier reports whether a stored entry is one for Reading.Earlier. Every later one has an orientation.
func BeganEarlier(stored *experiment.Data) bool {
	return stored.Orientation == "" && !stored.LabelsOnly()
}

// holdsImageFiles is true of the formats whose images may be photographs with EXIF tags.
func holdsImageFiles(entry *experiment.Data) bool {
	return entry != nil && slices.Contains([]string{"folders", "awa2"}, entry.Format)
}

// TurnsPhotographs is false of an entry that says so, and of a stored one whose own photographs were not turned.
func TurnsPhotographs(entry *experiment.Data) bool {
	return entry == nil || entry.Orientation == experiment.ByEXIF || entry.Orientation == "" && !holdsImageFiles(entry)
}

// settleOrientation makes the source's images upright, if the set is to have them so.
func (s *Set) settleOrientation() {
	if !s.reading.Earlier && s.HasPixels() {
		s.entry.Orientation = cmp.Or(s.entry.Orientation, experiment.ByEXIF)
	}
	turns := s.entry.Orientation == experiment.ByEXIF
	s.readAsStored = s.source.read
	s.source.read = func(image int) (*picture, error) {
		p, err := s.readAsStored(image)
		switch {
		case err != nil || !p.askew():
			return p, err
		case turns:
			p = p.upright()
		default:
			s.leftAskew.Store(true)
		}
		s.askew.Store(image, true)
		return p, nil
	}
}

// ReadOtherWay follows a Read. If the image's EXIF tag would turn it, it gives the pixels
// that the other choice of orientation does, as a model may have been trained on those.
func (s *Set) ReadOtherWay(i int, pixels []float32) (found bool) {
	if _, askew := s.askew.Load(int(s.chosen[i])); !askew {
		return false
	}
	p, err := s.readAsStored(int(s.chosen[i]))
	if err != nil {
		return false
	}
	if s.entry.Orientation != experiment.ByEXIF {
		p = p.upright()
	}
	p, err = p.prepare(&s.entry, s.shape)
	return err == nil && p.fill(pixels) == nil
}

// settleLayout gives the entry of images that are no array the models' layout, for
// the arrays of queries. Only where all their axes are equally long do those need it.
func (s *Set) settleLayout() {
	if cube := s.shape.H == s.shape.C && s.shape.W == s.shape.C; cube && s.entry.Layout == "" && s.reading.Models != nil && !s.reading.Earlier {
		s.entry.Layout = s.reading.Models(s.shape).Order
	}
}

// LeftAskew reports whether some image that has been read was not turned as its EXIF tag says.
func (s *Set) LeftAskew() bool { return s.leftAskew.Load() }
