package dataset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"colep/internal/input/badinput"
)

// maxUnreadable is how many images an error names, and where the search for more ends.
const maxUnreadable = 200

// Explain turns the error of one image into one that names all the sets' images
// that cannot be read, so that they can be mended at once. It reads them all. An
// error that is not the input's fault is returned as it is.
func Explain(ctx context.Context, cause error, sets ...*Set) error {
	if !errors.Is(cause, badinput.Err) {
		return cause
	}
	var all error
	for _, s := range sets {
		if faults := s.findFaults(ctx); len(faults) > 0 {
			all = errors.Join(all, s.unreadable(faults))
		}
	}
	if all == nil || ctx.Err() != nil {
		return cause
	}
	return badinput.Errorf("%w", all)
}

func (s *Set) findFaults(ctx context.Context) map[int]error {
	var mutex sync.Mutex
	faults := map[int]error{}
	const step = 64 // images between looks at ctx
	for first := 0; first < s.Len() && len(faults) < maxUnreadable && ctx.Err() == nil; first += step {
		var group errgroup.Group
		group.SetLimit(runtime.GOMAXPROCS(0))
		for i := first; i < min(first+step, s.Len()); i++ {
			group.Go(func() error {
				if _, err := s.prepare(i); err != nil {
					mutex.Lock()
					defer mutex.Unlock()
					faults[i] = err
				}
				return nil
			})
		}
		_ = group.Wait() // faults are gathered, not returned
	}
	return faults
}

// unreadable lists images by their fault, in the order of the set.
func (s *Set) unreadable(faults map[int]error) error {
	images := slices.Sorted(maps.Keys(faults))
	if len(images) == 1 {
		return s.imageError(images[0], faults[images[0]])
	}
	count := fmt.Sprint(len(images))
	if len(images) >= maxUnreadable {
		images, count = images[:maxUnreadable], fmt.Sprint(maxUnreadable, " or more")
	}
	var reasons []string
	names := map[string][]string{}
	for _, i := range images {
		reason := faults[i].Error()
		if names[reason] == nil {
			reasons = append(reasons, reason)
		}
		names[reason] = append(names[reason], s.Name(i))
	}
	var lines strings.Builder
	for _, reason := range reasons {
		fmt.Fprintf(&lines, "\n  %s: %s", strings.Join(names[reason], ", "), reason)
	}
	return fmt.Errorf("%s: %s images cannot be read:%s", s.entry.Path, count, &lines)
}

func (s *Set) imageError(i int, err error) error {
	return fmt.Errorf("%s: image %s: %w", s.entry.Path, s.Name(i), err)
}

// firstReadable passes over faulty images, which Explain names later with all the others.
func (s *Set) firstReadable() (*picture, error) {
	faults := map[int]error{}
	for i := range min(s.Len(), maxUnreadable) {
		p, err := s.source.read(int(s.chosen[i]))
		if err == nil {
			return p, nil
		}
		if faults[i] = err; isMachineFault(err) {
			return nil, s.imageError(i, err)
		}
	}
	return nil, s.unreadable(faults)
}
