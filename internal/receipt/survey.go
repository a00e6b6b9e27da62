package receipt

import (
	"context"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"colep/internal/input/badinput"
)

// survey is what lies in a folder under the names that a batch may touch.
type survey struct {
	dir        string
	family     Family
	earlier    receipts         // the family's own, in dir
	stamps     map[string]Stamp // of the files that are there
	authors    map[string]author
	unrecorded map[string]Stamp // the presumed files that have no receipt yet
}

// author is who wrote a file.
type author int

const (
	colep    author = iota // a receipt vouches for it
	presumed               // it only looks like colep's
	edited                 // a receipt names it, with other contents
	user
)

// survey looks at the given names and the family's looks, and if asked to, at the
// files of its earlier batches.
func (f Family) survey(ctx context.Context, dir string, names []string, largest int64, withEarlier bool) (*survey, error) {
	s := &survey{dir: dir, family: f, stamps: map[string]Stamp{}, authors: map[string]author{}, unrecorded: map[string]Stamp{}}
	own, err := readReceipts(dir)
	if err != nil {
		return nil, err
	}
	s.earlier, names = own.of(f), slices.Clone(names)
	if withEarlier {
		names = append(names, s.earlier.names()...)
	}
	for _, l := range f.looks {
		if len(s.earlier.naming(l.name)) == 0 && l.fits(dir) {
			names = append(names, l.name)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if s.stamps[name], err = stampFile(ctx, filepath.Join(dir, name), largest); err != nil {
			return nil, err
		}
	}
	maps.DeleteFunc(s.stamps, func(_ string, stamp Stamp) bool { return stamp == absent })
	// Receipts are read after the files, to include that of a batch that has just begun.
	known, err := readNearby(dir, names)
	if err != nil {
		return nil, err
	}
	for name, stamp := range s.stamps {
		switch vouching := known.vouchingFor(name, stamp); {
		case slices.ContainsFunc(vouching, func(r *receipt) bool { return !r.Presumed }):
			s.authors[name] = colep
		case len(vouching) > 0:
			s.authors[name] = presumed
		case stamp != notAFile && len(known.naming(name)) > 0:
			s.authors[name] = edited
		case f.presumes(dir, name):
			s.authors[name], s.unrecorded[name] = presumed, stamp
		default:
			s.authors[name] = user
		}
	}
	return s, nil
}

// readNearby adds the receipts of the folder above, and of those that the names
// lead into, as figures may be drawn into a run's own folder of figures.
func readNearby(dir string, names []string) (receipts, error) {
	all, err := readReceipts(dir)
	if err != nil {
		return nil, err
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	others := map[string]bool{"..": true}
	for _, name := range names {
		others[path.Dir(name)] = true
	}
	delete(others, ".")
	for other := range others {
		found, _ := readReceipts(filepath.Join(absolute, other)) // what cannot be read vouches for nothing
		for _, r := range found {
			files := map[string]Stamp{}
			for name, stamp := range r.Files {
				name, _ = filepath.Rel(absolute, filepath.Join(absolute, other, name)) // both are absolute
				files[name] = stamp
			}
			all = append(all, &receipt{Presumed: r.Presumed, Files: files})
		}
	}
	return all, nil
}

// refuse names all the user's files among those to be written.
func (s *survey) refuse(names []string) error {
	inTheWay := slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool { return s.authors[name] != user })
	if len(inTheWay) == 0 {
		return nil
	}
	return InTheWay(s.dir, inTheWay...)
}

// InTheWay is the refusal to replace a user's files.
func InTheWay(dir string, names ...string) error {
	return badinput.Position{File: dir}.Errorf("colep will not replace what it did not write: %s. Move that away, or choose another folder",
		strings.Join(names, ", "))
}

func (s *survey) adopt(origin Origin) error {
	if len(s.unrecorded) == 0 {
		return nil
	}
	return (&receipt{Family: s.family.name, Origin: origin, Presumed: true, Files: s.unrecorded}).save(s.dir)
}

// Guard refuses now what a batch with these names would refuse after all its work.
func (f Family) Guard(dir string, names ...string) error {
	found, err := f.survey(context.Background(), dir, names, quickly, false)
	if err != nil {
		return err
	}
	return found.refuse(names)
}
