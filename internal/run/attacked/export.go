// Package attacked hands a run's attacked images to other tools.
package attacked

import (
	"context"
	"errors"
	"io"
	"slices"

	"colep/internal/input/badinput"
	"colep/internal/input/npz"
	"colep/internal/receipt"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
)

// File is one attack's images, in the form that attack.images reads.
type File struct {
	Name   string
	Images int
}

// Export writes a file into out for each attack of the run in dir.
func Export(ctx context.Context, dir string, overrides []string, out string) ([]File, error) {
	manifest, err := folder.ReadManifest(dir)
	if err != nil {
		return nil, err
	}
	if manifest, err = manifest.With(overrides); err != nil {
		return nil, err
	}
	run, err := needs.New(manifest)
	if err != nil {
		return nil, err
	}
	sets := slices.DeleteFunc(slices.Clone(run.ImageSets), func(set *needs.ImageSet) bool { return !set.Needs(needs.PixelsName) })
	if len(sets) == 0 {
		return nil, badinput.Position{File: dir}.Errorf("this run attacked no images itself; the experiment's attack section makes it do so")
	}
	// No file is put in place until all are known to be whole, and to have room.
	var files []File
	var batches []*receipt.Batch
	for _, set := range sets {
		file := File{Name: set.Name + ".npz", Images: len(set.Images)}
		if err := receipt.Single(file.Name).Guard(out, file.Name); err != nil {
			return nil, err
		}
		batch := receipt.Single(file.Name).Begin(ctx, out)
		defer batch.Discard()
		if err := batch.Add(file.Name, set.Archive("x", func(w io.Writer) error { return write(w, dir, &run.Images, set) })); err != nil {
			return nil, err
		}
		files, batches = append(files, file), append(batches, batch)
	}
	for i, batch := range batches {
		if err := batch.Commit(receipt.Origin{}); err != nil {
			return files[:i], err
		}
	}
	return files, nil
}

// write holds one block in memory at a time.
func write(w io.Writer, dir string, images *folder.Images, set *needs.ImageSet) error {
	if err := npz.WriteHeader[float32](w, len(set.Images), images.Height, images.Width, images.Channels); err != nil {
		return err
	}
	for i := range set.Blocks() {
		status, block, err := needs.ReadStatus(dir, needs.Block{Set: set, Index: i}, folder.Reader(needs.PixelsName))
		if err != nil {
			return err
		}
		if !status.Finished() {
			return &badinput.Error{
				At: badinput.Position{File: status.Path}, Err: errors.New("this block of attacked images is missing, unfinished or from other settings"),
				Remedy: []string{"colep", "sample", dir},
			}
		}
		if err := npz.WriteValues(w, block.Statistics[needs.PixelsName].Values); err != nil {
			return err
		}
	}
	return nil
}
