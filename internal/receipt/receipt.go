// Package receipt writes files that belong together, and keeps a record of them.
//
// A Batch first saves a receipt, with the checksum of each of its files, and only
// then renames them into place. So whenever a writer is killed, and however many
// write at once, every file of colep's matches some receipt. Two things follow,
// with no locks and no clocks:
//
//   - A file that matches no receipt holds the user's work, and is never lost. One that
//     began as colep's is set aside when its name is needed; any other stays as it is.
//   - A folder is whole if one receipt accounts for all of colep's files in it.
package receipt

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"colep/internal/atomicfile"
)

// Folder holds the receipts, inside the folder that they are about.
const Folder = ".colep"

// AsideFolder lies beside it, and holds the files that had to make room.
const AsideFolder = "set-aside"

// Origin says what a batch was made from.
type Origin struct {
	// Manifest is the SHA-256 of the run's manifest.json.
	Manifest string `json:"manifest,omitempty"`
	// Sweep is shared by the runs that one command certified.
	Sweep string `json:"sweep,omitempty"`
}

type receipt struct {
	Family string `json:"family"`
	Origin Origin `json:"origin"`
	// Presumed files were found without a receipt, and look like colep's.
	Presumed bool             `json:"presumed,omitempty"`
	Files    map[string]Stamp `json:"files"`

	path string
}

// save names the receipt by its contents, so that writers never replace each other's.
func (r *receipt) save(dir string) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(text)
	r.path = filepath.Join(dir, Folder, fmt.Sprintf("%x.json", sum[:8]))
	return atomicfile.WriteJSON(r.path, r)
}

type receipts []*receipt

func readReceipts(dir string) (receipts, error) {
	folder := filepath.Join(dir, Folder)
	entries, err := atomicfile.Reread(folder, func() ([]os.DirEntry, error) { return os.ReadDir(folder) })
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all receipts
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".json" {
			continue
		}
		r := &receipt{path: filepath.Join(folder, entry.Name())}
		text, err := atomicfile.Read(r.path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		// A damaged receipt vouches for nothing.
		if json.Unmarshal(text, r) == nil {
			maps.DeleteFunc(r.Files, func(name string, _ Stamp) bool { return !filepath.IsLocal(name) })
			all = append(all, r)
		}
	}
	return all, nil
}

func (all receipts) where(keep func(*receipt) bool) receipts {
	return slices.DeleteFunc(slices.Clone(all), func(r *receipt) bool { return !keep(r) })
}

func (all receipts) of(family Family) receipts {
	return all.where(func(r *receipt) bool { return r.Family == family.name })
}

func (all receipts) naming(name string) receipts {
	return all.where(func(r *receipt) bool { _, named := r.Files[name]; return named })
}

func (all receipts) vouchingFor(name string, found Stamp) receipts {
	return all.naming(name).where(func(r *receipt) bool { return r.Files[name].matches(found) })
}

func (all receipts) names() []string {
	var names []string
	for _, r := range all {
		names = slices.AppendSeq(names, maps.Keys(r.Files))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// removeOld spares recent receipts, whose writers may still be renaming their files.
func (all receipts) removeOld() {
	for _, r := range all {
		if info, err := os.Stat(r.path); err == nil && time.Since(info.ModTime()) > atomicfile.AbandonedAfter {
			_ = os.Remove(r.path)
		}
	}
}

// ErrMixed marks a folder with files of several batches.
var ErrMixed = errors.New("the files are not from one command")

// Origins says what the family's files in dir were made from, given the stamp of
// the one that the caller has read. There are several if equal files were made in
// several ways, and none if no receipt vouches for that file. Files that the user
// has changed or deleted do not count.
func (f Family) Origins(dir, name string, read Stamp) ([]Origin, error) {
	all, err := readReceipts(dir)
	if err != nil {
		return nil, err
	}
	all = all.of(f)
	candidates := all.vouchingFor(name, read)
	if len(candidates) == 0 {
		return nil, nil
	}
	for _, other := range all.names() {
		found, err := stampFile(context.Background(), filepath.Join(dir, other), quickly)
		if err != nil {
			return nil, err
		}
		if other == name || len(all.vouchingFor(other, found)) == 0 {
			continue
		}
		if candidates = candidates.vouchingFor(other, found); len(candidates) == 0 {
			return nil, fmt.Errorf("%w: %s does not go with %s", ErrMixed, other, name)
		}
	}
	var origins []Origin
	for _, r := range candidates {
		origins = append(origins, r.Origin)
	}
	return origins, nil
}
