package dataset

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/sirupsen/logrus"

	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
	"colep/internal/input/extent"
	"colep/internal/input/npz"
)

// Query is a new image, prepared as a run's images were.
type Query struct {
	Pixels []float32
	// Stretch bounds the factor by which preparation, with its rounding, lengthens
	// an ℓ2 change to the decoded image. A certificate of radius r on Pixels holds
	// at r/Stretch on that image.
	Stretch float64
}

// Queries are the unlabelled images of one path. They are read on demand, from
// any number of goroutines.
type Queries struct {
	path   string
	files  []string      // nil for an array
	faults map[int]error // of files that are not to be opened
	stack  *stack
	entry  *experiment.Data
	shape  extent.Shape
	owned  []io.Closer // in the order of closing
}

// OpenQueries opens an .npy file, the x or only array of an .npz file, a folder
// with images at any depth, or an image file. entry and shape are a Set's.
func OpenQueries(path string, entry *experiment.Data, shape extent.Shape) (*Queries, error) {
	q := &Queries{path: path, entry: entry, shape: shape}
	if err := q.open(); err != nil {
		return nil, blame(badinput.Position{}, errors.Join(err, q.Close()))
	}
	return q, nil
}

// ArrayQueries is OpenQueries for an array in memory, in C order. Its name is x.
func ArrayQueries(extents []int, values []float32, entry *experiment.Data, shape extent.Shape) (*Queries, error) {
	if entry.LabelsOnly() {
		return nil, blame(badinput.Position{}, errNoPixels)
	}
	l, err := queryLayout(extents, entry, shape)
	if err != nil {
		return nil, blame(badinput.Position{}, err)
	}
	if len(values)%l.shape.Size() != 0 || len(values)/l.shape.Size() != l.count {
		return nil, badinput.Errorf("%d values do not fill shape %v", len(values), extents)
	}
	images := &stack{layout: l, entry: entry, floats: func(first int, into []float32) error {
		copy(into, values[first:])
		return nil
	}}
	return &Queries{path: "x", stack: images, entry: entry, shape: shape}, nil
}

var errNoPixels = errors.New("the run's data had only labels, so it takes recorded outputs, not images")

func (q *Queries) open() error {
	switch {
	case q.entry.LabelsOnly():
		return errNoPixels
	case isFolder(q.path):
		w := walk{root: q.path, faults: map[string]error{}}
		if err := w.visit(".", 0); err != nil {
			return err
		}
		for _, warning := range w.warnings() {
			logrus.Warn(warning)
		}
		q.faults = map[int]error{}
		for i, file := range w.images {
			if q.files = append(q.files, filepath.Join(q.path, file)); w.faults[file] != nil {
				q.faults[i] = w.faults[file]
			}
		}
	case isNPZ(q.path) || isNPY(q.path):
		array, err := q.openArray()
		if err != nil {
			return err
		}
		q.owned = slices.Insert(q.owned, 0, io.Closer(array))
		l, err := queryLayout(array.Shape, q.entry, q.shape)
		if err == nil {
			q.stack, err = newStack(array, q.entry, l)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", q.path, err)
		}
	default:
		q.files = []string{q.path}
	}
	if q.Len() == 0 {
		return fmt.Errorf("%s holds no images", q.path)
	}
	return nil
}

func (q *Queries) openArray() (*npz.Array, error) {
	if isNPY(q.path) {
		return npz.Open(q.path)
	}
	archive, err := npz.OpenArchive(q.path)
	if err != nil {
		return nil, err
	}
	q.owned = append(q.owned, archive)
	if names := archive.Names(); len(names) == 1 {
		return archive.Open(names[0])
	}
	return archive.Open("x")
}

// Len is the number of images.
func (q *Queries) Len() int {
	if q.stack != nil {
		return q.stack.count
	}
	return len(q.files)
}

// IsArray is false for image files.
func (q *Queries) IsArray() bool { return q.stack != nil }

// Name is an image's path, or its array's path and its row, as in x.npy[3].
func (q *Queries) Name(i int) string {
	if q.stack != nil {
		return fmt.Sprintf("%s[%d]", q.path, i)
	}
	return q.files[i]
}

// Read prepares an image. A file is always brought to the shape; an array only
// as the entry's size and resize say, since it may be a table. The error of a bad
// image names it, and leaves the others readable.
func (q *Queries) Read(i int) (query Query, err error) {
	if err = q.faults[i]; err != nil {
		return Query{}, blame(badinput.Position{File: q.Name(i)}, err)
	}
	if q.stack == nil {
		query, err = fileQuery(func() (*picture, error) { return decodeFile(q.files[i]) }, q.entry, q.shape)
	} else {
		query, err = prepareQuery(func() (*picture, error) { return q.stack.read(i) }, q.entry, q.shape)
	}
	if err != nil {
		return Query{}, blame(badinput.Position{File: q.Name(i)}, err)
	}
	return query, nil
}

// Close releases the files.
func (q *Queries) Close() (err error) {
	for _, file := range q.owned {
		err = errors.Join(err, file.Close())
	}
	return err
}

// ReadQuery decodes one image file and prepares it as the entry's images are.
// If the entry is nil or gives no size, the whole image is resized to the shape.
func ReadQuery(path string, entry *experiment.Data, shape extent.Shape) (Query, error) {
	return (&Queries{files: []string{path}, entry: entry, shape: shape}).Read(0)
}

// DecodeQuery is ReadQuery for a file's content.
func DecodeQuery(content io.Reader, entry *experiment.Data, shape extent.Shape) (Query, error) {
	query, err := fileQuery(func() (*picture, error) { return decodeStream(content) }, entry, shape)
	if err != nil {
		return Query{}, blame(badinput.Position{}, err)
	}
	return query, nil
}

func fileQuery(decode func() (*picture, error), entry *experiment.Data, shape extent.Shape) (Query, error) {
	if err := checkSize(shape); err != nil {
		return Query{}, err
	}
	if low, high := entry.Bounds(); low != 0 || high != 1 {
		return Query{}, errors.New("the run's data has a range of its own, which an image file does not: give an .npy file in the same units")
	}
	preparation := experiment.Data{Size: []int{shape.H, shape.W}}
	if entry != nil {
		preparation.Format, preparation.Resize = entry.Format, entry.Resize
	}
	if preparation.LabelsOnly() {
		return Query{}, errNoPixels
	}
	fillDefaults(&preparation)
	return prepareQuery(func() (*picture, error) {
		p, err := decode()
		if err == nil && TurnsPhotographs(entry) {
			return p.upright(), nil
		}
		if err == nil && p.askew() && entry.Orientation == "" {
			logrus.Warn("a photograph is not turned as its EXIF tag says, since this run's own were not: to turn it, run the experiment into a new folder")
		}
		return p, err
	}, &preparation, shape)
}

func prepareQuery(decode func() (*picture, error), entry *experiment.Data, shape extent.Shape) (Query, error) {
	original, err := decode()
	if err != nil {
		return Query{}, err
	}
	prepared, err := original.prepare(entry, shape)
	if err != nil {
		return Query{}, err
	}
	query := Query{Pixels: make([]float32, shape.Size())}
	if query.Stretch, err = original.stretch(entry, shape); err != nil {
		return Query{}, err
	}
	return query, prepared.fill(query.Pixels)
}
