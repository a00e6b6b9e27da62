package receipt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"

	"colep/internal/atomicfile"
)

// Batch is files that are written out of sight, and then put in place together.
// Add and Discard are safe for concurrent use.
type Batch struct {
	ctx    context.Context
	dir    string
	family Family

	mutex     sync.Mutex
	names     []string // in the order of their renaming
	partials  map[string]string
	stamps    map[string]Stamp
	discarded bool
}

// Begin starts a batch in dir. Its writes fail once ctx ends. Defer Discard.
func (f Family) Begin(ctx context.Context, dir string) *Batch {
	return &Batch{ctx: ctx, dir: dir, family: f, partials: map[string]string{}, stamps: map[string]Stamp{}}
}

// Add streams a file to the disk. Files are put in place in the order of these calls.
func (b *Batch) Add(name string, fill func(io.Writer) error) error {
	return b.AddFile(name, func(file *os.File) error { return atomicfile.Buffered(stoppable{b.ctx, file}, fill) })
}

// AddFile is Add for a writer that must seek.
func (b *Batch) AddFile(name string, fill func(*os.File) error) error {
	file, err := b.create(name)
	if err == nil {
		if err = fill(file); err == nil {
			err = file.Sync()
		}
		err = errors.Join(err, file.Close())
	}
	var stamp Stamp
	if err == nil {
		stamp, err = readStamp(b.ctx, file.Name(), thoroughly)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", filepath.Join(b.dir, name), err)
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.stamps[name] = stamp
	return nil
}

func (b *Batch) create(name string) (*os.File, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if err := context.Cause(b.ctx); err != nil {
		return nil, err
	}
	if b.discarded {
		return nil, fs.ErrClosed
	}
	// What killed writers left may fill the disk. Later, this batch's own files could be old too.
	if folder := filepath.Dir(name); !slices.ContainsFunc(b.names, func(added string) bool { return filepath.Dir(added) == folder }) {
		atomicfile.RemoveAbandoned(filepath.Join(b.dir, folder))
	}
	file, err := atomicfile.CreatePartial(filepath.Join(b.dir, name))
	if err == nil {
		b.names, b.partials[name] = append(b.names, name), file.Name()
	}
	return file, err
}

// Stamp is that of an added file.
func (b *Batch) Stamp(name string) Stamp { return b.stamps[name] }

// Discard removes the files that were not put in place.
func (b *Batch) Discard() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.discarded = true
	for _, partial := range b.partials {
		_ = os.Remove(partial)
	}
}

// Commit puts the files in place, and removes the family's other files, which would pass
// for this batch's. If a file of the user's is in the way, it changes nothing. Otherwise it
// begins with the given steps.
func (b *Batch) Commit(origin Origin, first ...func() error) error {
	steps, err := b.plan(origin)
	if err != nil {
		return err
	}
	for _, step := range append(first, steps...) {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// plan lists the changes to the folder. A writer may be killed between any two.
func (b *Batch) plan(origin Origin) ([]func() error, error) {
	found, err := b.family.survey(b.ctx, b.dir, b.names, thoroughly, true)
	if err != nil {
		return nil, err
	}
	b.names = slices.DeleteFunc(b.names, func(name string) bool {
		if found.authors[name] != user || filepath.Dir(name) != b.family.optional {
			return false
		}
		logrus.Warnf("%s is not colep's: it stays, and colep's own is left out", filepath.Join(b.dir, name))
		delete(b.stamps, name)
		return true
	})
	if err := errors.Join(found.refuse(b.names), context.Cause(b.ctx)); err != nil {
		return nil, err
	}
	own := &receipt{Family: b.family.name, Origin: origin, Files: b.stamps}
	steps := []func() error{func() error { return found.adopt(Origin{}) }, func() error { return own.save(b.dir) }}
	var setAside []string
	// release frees a name. What only looks like colep's is kept too, as a guess must destroy nothing.
	release := func(name string) error {
		old, path := found.stamps[name], filepath.Join(b.dir, name)
		_, replaced := b.stamps[name]
		switch {
		case found.authors[name] != colep && old != b.stamps[name]:
			extension := filepath.Ext(name)
			aside := strings.TrimSuffix(filepath.Base(name), extension) + "-" + old.SHA256[:8] + extension
			setAside = append(setAside, aside)
			return keep(path, filepath.Join(b.dir, AsideFolder, aside))
		case replaced:
			return nil
		}
		return ignoreAbsence(os.Remove(path))
	}
	for _, name := range b.names {
		steps = append(steps, func() error { return release(name) }, func() error { return os.Rename(b.partials[name], filepath.Join(b.dir, name)) })
	}
	for _, name := range slices.Sorted(maps.Keys(found.stamps)) {
		if _, replaced := b.stamps[name]; !replaced && found.authors[name] != edited && found.authors[name] != user {
			steps = append(steps, func() error { return release(name) })
		}
	}
	return append(steps, func() error {
		const mostNamed = 5
		if len(setAside) > mostNamed {
			setAside = append(setAside[:mostNamed], fmt.Sprint("and ", len(setAside)-mostNamed, " more"))
		}
		if len(setAside) > 0 {
			logrus.Warnf("outputs that were or may have been edited are kept in %s: %s", filepath.Join(b.dir, AsideFolder), strings.Join(setAside, ", "))
		}
		found.earlier.removeOld()
		atomicfile.RemoveAbandoned(filepath.Join(b.dir, Folder))
		return nil
	}), nil
}

func keep(path, place string) error {
	if err := os.MkdirAll(filepath.Dir(place), 0o777); err != nil {
		return err
	}
	return ignoreAbsence(os.Rename(path, place))
}

// ignoreAbsence forgives a second writer for having been quicker.
func ignoreAbsence(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
