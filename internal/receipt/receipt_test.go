package receipt

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"colep/internal/input/badinput"
)

type files = map[string]string

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, dir string, contents files) {
	t.Helper()
	for name, text := range contents {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
	}
}

// visible is the files that are not hidden.
func visible(t *testing.T, dir string) files {
	found := files{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(name, ".") && !strings.Contains(name, "/.") {
			text, err := os.ReadFile(filepath.Join(dir, name))
			found[name] = string(text)
			return err
		}
		return err
	}))
	return found
}

func holds(t *testing.T, dir string, want files) {
	t.Helper()
	if found := visible(t, dir); !maps.Equal(found, want) {
		t.Errorf("the folder holds %q, want %q", found, want)
	}
}

// takeAside removes the files that were set aside, and returns their contents.
func takeAside(t *testing.T, dir string) []string {
	aside := filepath.Join(dir, AsideFolder)
	defer os.RemoveAll(aside)
	return slices.Sorted(maps.Values(visible(t, aside)))
}

func stage(t *testing.T, family Family, dir string, contents files) *Batch {
	batch := family.Begin(t.Context(), dir)
	t.Cleanup(batch.Discard)
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		must(t, batch.Add(name, func(w io.Writer) error {
			_, err := io.WriteString(w, contents[name])
			return err
		}))
	}
	return batch
}

func commit(t *testing.T, family Family, dir string, contents files) error {
	return stage(t, family, dir, contents).Commit(Origin{})
}

func refused(t *testing.T, err error, names string) {
	t.Helper()
	if !errors.Is(err, badinput.Err) || !strings.Contains(err.Error(), "write: "+names+". ") {
		t.Errorf("want a refusal of %s, got %v", names, err)
	}
}

func TestAUsersFilesAreNeverTouched(t *testing.T) {
	dir := t.TempDir()
	mine := files{"table1.tex": `\begin{table}`, "figure3.pdf": "%PDF-1.5", "table3.csv": "a,b"}
	put(t, dir, mine)
	refused(t, commit(t, Figures, dir, files{"figure2.svg": "1", "table1.tex": "1", "figure3.pdf": "1"}), "figure3.pdf, table1.tex")
	holds(t, dir, mine)

	must(t, commit(t, Figures, dir, files{"figure2.svg": "1", "figure5.svg": "1", "figure5.tex": "1"}))
	mine["figure5.tex"] = "2"
	put(t, dir, mine)
	must(t, commit(t, Figures, dir, files{"figure2.svg": "3"}))
	mine["figure2.svg"] = "3"
	holds(t, dir, mine)

	must(t, errors.Join(os.Mkdir(filepath.Join(dir, "folder"), 0o777), os.Symlink("nowhere", filepath.Join(dir, "link"))))
	refused(t, Figures.Guard(dir, "link", "folder", "figure2.svg", "new"), "folder, link")
}

func TestAnEditOfALargeFileIsSeenBeforeItIsReplaced(t *testing.T) {
	dir, large := t.TempDir(), strings.Repeat("a", quickly)
	must(t, commit(t, Run, dir, files{"sets.csv": large + "a"}))
	put(t, dir, files{"sets.csv": large + "b"})
	must(t, commit(t, Run, dir, files{"sets.csv": "new"}))
	if kept := takeAside(t, dir); !slices.Equal(kept, []string{large + "b"}) {
		t.Errorf("%d files were set aside", len(kept))
	}
}

func TestFilesWithoutReceiptsAreKeptAside(t *testing.T) {
	const numbers, table = "data_set,series,source,guarantee,alpha\n", "\\begin{table}\n\\centering\\footnotesize\nedited by hand"
	dir := t.TempDir()
	put(t, dir, files{"table1.csv": numbers, "table1.tex": table, "table1.pdf": "the user's", "table3.tex": table})
	must(t, commit(t, Figures, dir, files{"table1.csv": "new"}))
	if kept := takeAside(t, dir); !slices.Equal(kept, []string{table, numbers}) {
		t.Errorf("kept %q", kept)
	}
	holds(t, dir, files{"table1.csv": "new", "table1.pdf": "the user's", "table3.tex": table})
}

func TestFamiliesShareAFolder(t *testing.T) {
	dir := t.TempDir()
	must(t, commit(t, Run, dir, files{"figures/a": "run"}))
	must(t, commit(t, Export, dir, files{"x.npy": "export"}))
	must(t, commit(t, Figures, filepath.Join(dir, "figures"), files{"a": "figures"}))
	must(t, commit(t, Run, dir, files{"figures/a": "run again"}))
	holds(t, dir, files{"figures/a": "run again", "x.npy": "export"})
}

func TestOnlyOldReceiptsAreRemoved(t *testing.T) {
	dir := t.TempDir()
	must(t, commit(t, Run, dir, files{"a": "1"}))
	all, err := readReceipts(dir)
	must(t, err)
	must(t, os.Chtimes(all[0].path, time.Time{}, time.Now().Add(-2*time.Hour)))
	must(t, commit(t, Run, dir, files{"a": "2"}))
	must(t, commit(t, Run, dir, files{"a": "3"}))
	if all, _ = readReceipts(dir); len(all) != 2 || len(all.vouchingFor("a", StampOf([]byte("1")))) > 0 {
		t.Errorf("%d receipts are left", len(all))
	}
}

func TestAStoppedBatchLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	ctx, stop := context.WithCancel(t.Context())
	batch, lines := Run.Begin(ctx, dir), 0
	err := batch.Add("sets.csv", func(w io.Writer) (err error) {
		for ; err == nil && lines < 1000; lines++ {
			if _, err = w.Write(make([]byte, 1<<16)); lines == 3 {
				// What was written is on the disk already, and not in memory.
				partials, _ := os.ReadDir(dir)
				if info, _ := partials[0].Info(); info.Size() < 3<<16 {
					t.Errorf("only %d bytes were streamed", info.Size())
				}
				stop()
			}
		}
		return err
	})
	batch.Discard()
	stop()
	if left, _ := os.ReadDir(dir); !errors.Is(err, context.Canceled) || lines > 6 || len(left) > 0 {
		t.Errorf("%v after %d lines, leaving %v", err, lines, left)
	}
}

// Two writers take their steps in a random order, and either may be killed.
func TestAMixedFolderIsNeverTakenForWhole(t *testing.T) {
	batches := map[string]files{
		"old": {"a": "old", "b": "same", "c": "old", "z": "old"},
		"one": {"a": "one", "b": "same", "z": "one"},
		"two": {"a": "two", "b": "two", "d": "two", "z": "one"},
	}
	random, verdicts := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	for range 100 {
		dir := t.TempDir()
		must(t, stage(t, Run, dir, batches["old"]).Commit(Origin{Manifest: "old"}))
		var writers [][]func() error
		for _, name := range []string{"one", "two"} {
			steps, err := stage(t, Run, dir, batches[name]).plan(Origin{Manifest: name})
			must(t, err)
			writers = append(writers, steps[:min(len(steps), 1+random.IntN(3*len(steps)))])
		}
		for len(writers) > 0 {
			next := random.IntN(len(writers))
			must(t, writers[next][0]())
			if writers[next] = writers[next][1:]; len(writers[next]) == 0 {
				writers = slices.Delete(writers, next, next+1)
			}
			found, whole := visible(t, dir), "mixed"
			for name, batch := range batches {
				// A missing file mixes nothing up: users delete what they do not need.
				if !slices.ContainsFunc(slices.Collect(maps.Keys(found)), func(file string) bool { return found[file] != batch[file] }) {
					whole = name
				}
			}
			origins, err := Run.Origins(dir, "z", StampOf([]byte(found["z"])))
			if verdicts[whole]++; whole == "mixed" && !errors.Is(err, ErrMixed) || whole != "mixed" && !slices.Equal(origins, []Origin{{Manifest: whole}}) {
				t.Fatalf("%q was taken for %v, %v", found, origins, err)
			}
		}
		must(t, commit(t, Run, dir, batches["one"]))
		holds(t, dir, batches["one"])
	}
	if len(verdicts) != len(batches)+1 {
		t.Errorf("the trials met only %v", verdicts)
	}
}
