package dataset

import (
	"cmp"
	"errors"
	"fmt"

	"gonum.org/v1/gonum/floats"

	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
	"colep/internal/input/npz"
)

// Attacked is a file of images that another tool has attacked. It may be read
// from many goroutines at once.
type Attacked struct {
	path    string
	archive *npz.Archive
	array   *npz.Array
	images  *stack
	indices []int
}

// OpenAttacked opens an .npz file whose x holds attacked copies of a set's
// prepared images, and whose index says of which. Nothing is resized.
func OpenAttacked(path string, originals *Set) (*Attacked, error) {
	a := &Attacked{path: path}
	if err := a.open(originals); err != nil {
		return nil, blame(badinput.Position{}, fmt.Errorf("attack.images: %w", errors.Join(err, a.Close())))
	}
	return a, nil
}

func (a *Attacked) open(originals *Set) (err error) {
	if !originals.HasPixels() {
		return errors.New("data has only labels, so no distance from an original can be checked")
	}
	if a.archive, err = npz.OpenArchive(a.path); err != nil {
		return err
	}
	if a.array, err = a.archive.Open("x"); err != nil {
		return err
	}
	l, err := queryLayout(a.array.Shape, &originals.entry, originals.shape)
	if err == nil {
		a.images, err = newStack(a.array, &originals.entry, l)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", a.path, err)
	}
	if a.images.shape != originals.shape {
		return fmt.Errorf("%s holds images of %v, and data's are %v once prepared: attack those, which colep export writes", a.path, a.images.shape, originals.shape)
	}
	indices, shape, err := npz.Load[int64](a.archive, "index")
	switch {
	case err != nil:
		return err
	case a.images.count == 0:
		return fmt.Errorf("%s holds no images", a.path)
	case len(indices) != a.images.count:
		return fmt.Errorf("%s: x has %d images, and index has shape %v", a.path, a.images.count, shape)
	}
	seen := make([]bool, originals.Len())
	for _, index := range indices {
		if index < 0 || index >= int64(len(seen)) {
			return fmt.Errorf("%s: index holds %d, and data's images are 0 to %d", a.path, index, len(seen)-1)
		}
		if seen[index] {
			return fmt.Errorf("%s: index holds %d twice", a.path, index)
		}
		seen[index], a.indices = true, append(a.indices, int(index))
	}
	return a.takeNearerLayout(originals)
}

// takeNearerLayout settles an array whose channels could be first or last. It may come
// from colep export or from the model's side, and either way lies near its originals.
func (a *Attacked) takeNearerLayout(originals *Set) error {
	shape := originals.shape
	if shape.H != shape.C || shape.W != shape.C || a.images.order == "" {
		return nil
	}
	other := *a.images
	other.order = pick(other.order == experiment.ChannelsFirst, experiment.ChannelsLast, experiment.ChannelsFirst)
	candidates, squared := []*stack{a.images, &other}, make([]float64, 2)
	original, attacked := make([]float32, shape.Size()), make([]float32, shape.Size())
	for row, index := range a.indices {
		for c, images := range candidates {
			a.images = images
			if err := cmp.Or(originals.Read(index, original), a.Read(row, attacked)); err != nil {
				return err
			}
			for i := range original {
				change := float64(attacked[i]) - float64(original[i])
				squared[c] += change * change
			}
		}
	}
	a.images = candidates[floats.MinIdx(squared)]
	return nil
}

// Len is the number of images.
func (a *Attacked) Len() int { return len(a.indices) }

// Index is the position in the set of a row's original. No two rows share one.
func (a *Attacked) Index(row int) int { return a.indices[row] }

// Read fills pixels with a row's image, as Set.Read does.
func (a *Attacked) Read(row int, pixels []float32) error {
	p, err := a.images.read(row)
	if err != nil {
		return blame(badinput.Position{File: a.path}, fmt.Errorf("image %d: %w", row, err))
	}
	return p.fill(pixels)
}

// Close releases the file.
func (a *Attacked) Close() (err error) {
	if a.array != nil {
		err = a.array.Close()
	}
	if a.archive != nil {
		err = errors.Join(err, a.archive.Close())
	}
	return err
}
