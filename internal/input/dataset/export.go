package dataset

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"colep/internal/input/experiment"
	"colep/internal/input/npz"
	"colep/internal/receipt"
)

// Exported says what Export wrote.
type Exported struct {
	Images   int
	Warnings []string
}

// Export writes an experiment's training or test images to a folder, exactly as
// they are prepared for certification: x.npy, y.npy, fingerprints.npy and
// images.txt. It writes experiment.json last, so a folder with one is complete.
func (r Reading) Export(ctx context.Context, e *experiment.Experiment, training bool, folder string) (*Exported, error) {
	description, err := e.Describe()
	if err != nil {
		return nil, err
	}
	set, err := r.openPart(e, training)
	if err != nil {
		return nil, err
	}
	defer func() { _ = set.Close() }()
	if !set.HasPixels() {
		return nil, set.entry.At.Errorf("%s has only labels, and no images to export", set.entry.Path)
	}
	if err := receipt.Export.Guard(folder, "x.npy", "y.npy", "fingerprints.npy", "images.txt", "experiment.json"); err != nil {
		return nil, err
	}
	x := &exporter{set: set, classes: len(e.Classes), heldOut: map[uint64]bool{}, warnings: set.Warnings()}
	if training && e.Training != nil && e.Training.Others != nil {
		if x.others, err = r.Open(e.Training.Others, e.Training.Others.Keep); err != nil {
			return nil, err
		}
		defer func() { _ = x.others.Close() }()
		if x.others.shape != set.shape || x.others.source.floats != set.source.floats {
			return nil, x.others.entry.At.Errorf("training.others has images of another size or number type than the training images")
		}
		x.warnings = append(x.warnings, x.others.Warnings()...)
	}
	if training {
		if err := x.findHeldOut(ctx, e); err != nil {
			return nil, err
		}
	}
	batch := receipt.Export.Begin(ctx, folder)
	defer batch.Discard()
	for _, file := range []struct {
		name  string
		write func(*os.File) error
	}{
		{"x.npy", func(f *os.File) error { return x.writeImages(ctx, f) }},
		{"y.npy", func(f *os.File) error { return writeVector(f, x.labels) }},
		{"fingerprints.npy", func(f *os.File) error { return writeVector(f, x.fingerprints) }},
		{"images.txt", func(f *os.File) error { _, err := f.WriteString(x.names.String()); return err }},
		{"experiment.json", func(f *os.File) error { return json.NewEncoder(f).Encode(description) }},
	} {
		if err := batch.AddFile(file.name, file.write); err != nil {
			return nil, err
		}
	}
	if err := batch.Commit(receipt.Origin{}); err != nil {
		return nil, err
	}
	return &Exported{Images: len(x.labels), Warnings: x.warnings}, nil
}

func (r Reading) openPart(e *experiment.Experiment, training bool) (*Set, error) {
	if training {
		return r.OpenTraining(e)
	}
	if err := e.Require(experiment.NeedData); err != nil {
		return nil, err
	}
	return r.Open(e.Data, e.Classes)
}

type exporter struct {
	set          *Set
	others       *Set // their labels follow those of the classes
	classes      int
	heldOut      map[uint64]bool
	labels       []int64
	fingerprints []uint64
	names        strings.Builder
	warnings     []string
}

// findHeldOut notes the calibration and test images. A copy of one among the
// training images would get the trained model refused.
func (x *exporter) findHeldOut(ctx context.Context, e *experiment.Experiment) error {
	for _, entry := range []*experiment.Data{e.Data, e.Split.Calibration.Data} {
		if entry == nil {
			continue
		}
		unlimited := *entry
		unlimited.Limit = 0 // a limit is often lifted after training
		if x.set.entry.Part == "training" && x.set.source.parts && cmp.Or(entry.Part, "test") == "test" {
			unlimited.Sample = 0 // and so is a sample of a test part
		}
		set, err := x.set.reading.Open(&unlimited, e.Classes)
		if err != nil {
			x.warnings = append(x.warnings, fmt.Sprintf("not checking for copies of held-out images: %v", err))
			continue
		}
		err = set.each(ctx, func(_ int, _ *picture, fingerprint uint64) error {
			x.heldOut[fingerprint] = true
			return nil
		})
		if err := errors.Join(err, set.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (x *exporter) writeImages(ctx context.Context, file *os.File) error {
	shape, out := x.set.Shape(), bufio.NewWriterSize(file, 1<<20)
	writeHeader := pick(x.set.source.floats, npz.WriteHeader[float32], npz.WriteHeader[uint8])
	if err := writeHeader(out, x.set.Len(), shape.H, shape.W, shape.C); err != nil {
		return err
	}
	err := x.writeSet(ctx, out, x.set, 0)
	if err == nil && x.others != nil {
		err = x.writeSet(ctx, out, x.others, x.classes)
	}
	if err := errors.Join(err, out.Flush()); err != nil {
		return err
	}
	// Padding makes the header equally long for any count.
	return writeHeader(io.NewOffsetWriter(file, 0), len(x.labels), shape.H, shape.W, shape.C)
}

func (x *exporter) writeSet(ctx context.Context, out io.Writer, set *Set, firstLabel int) error {
	copies := 0
	err := set.each(ctx, func(i int, p *picture, fingerprint uint64) error {
		if x.heldOut[fingerprint] {
			copies++
			return nil
		}
		x.labels, x.fingerprints = append(x.labels, int64(firstLabel+set.Label(i))), append(x.fingerprints, fingerprint)
		x.names.WriteString(strings.ReplaceAll(set.Name(i), "\n", " ") + "\n")
		return errors.Join(npz.WriteValues(out, p.bytes), npz.WriteValues(out, p.floats))
	})
	if copies == set.Len() {
		return set.entry.At.Errorf("every training image is also a calibration or test image")
	}
	if copies > 0 {
		x.warnings = append(x.warnings, fmt.Sprintf("leaving out %d training images that equal calibration or test images", copies))
	}
	return err
}

func writeVector[T npz.Number](w io.Writer, values []T) error {
	if err := npz.WriteHeader[T](w, len(values)); err != nil {
		return err
	}
	return npz.WriteValues(w, values)
}

// each prepares the images on all cores, a few at a time, and visits them in order.
func (s *Set) each(ctx context.Context, visit func(i int, p *picture, fingerprint uint64) error) error {
	cores := runtime.GOMAXPROCS(0)
	pictures, fingerprints := make([]*picture, 16*cores), make([]uint64, 16*cores)
	for first := 0; first < s.Len(); first += len(pictures) {
		var group errgroup.Group
		group.SetLimit(cores)
		count := min(len(pictures), s.Len()-first)
		for i := range count {
			group.Go(func() (err error) {
				if pictures[i], err = s.prepared(first + i); err != nil {
					return err
				}
				pixels := make([]float32, s.shape.Size())
				err = pictures[i].fill(pixels)
				fingerprints[i] = Fingerprint(pixels)
				return err
			})
		}
		if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
			return Explain(ctx, err, s)
		}
		for i := range count {
			if err := visit(first+i, pictures[i], fingerprints[i]); err != nil {
				return err
			}
		}
	}
	return nil
}
