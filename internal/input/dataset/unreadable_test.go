package dataset

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"colep/internal/input/experiment"
	"colep/internal/input/extent"
)

func TestAllUnreadableImagesAreNamed(t *testing.T) {
	root := tree(t, "a/0.png", "", "a/1.png", dot(1), "a/2.png", "P5 2 1 255\nab", "a/3.png", "")
	set := opened(t, experiment.Data{Path: root}, "a")
	err := Explain(t.Context(), set.Read(0, make([]float32, 3)), set)
	wantError(t, err, "3 images cannot be read:\n  a/0.png, a/3.png: it is not a PNG")
	wantError(t, err, "\n  a/2.png: it is 1×2, not 1×1")
	_, err = Open(&experiment.Data{Path: tree(t, "a/0.png", "", "a/1.png", "")}, abc[:1])
	wantError(t, err, "a/0.png, a/1.png")
}

// Two of the files are valid JPEGs that Go's decoder lacks the means for.
func TestRareJPEGsAreNamedWithAdvice(t *testing.T) {
	set := opened(t, experiment.Data{Path: "testdata/undecodable", Size: []int{8, 8}}, "a")
	err := Explain(t.Context(), set.Read(1, make([]float32, 8*8*3)), set)
	for _, want := range []string{"a/odd.jpg", "a/progressive.jpg", "save it again"} {
		wantError(t, err, want)
	}
}

// Opening a pipe would wait for ever.
func TestPipesAreSkipped(t *testing.T) {
	root := tree(t, "a/1.png", dot(1))
	pipe := filepath.Join(root, "a/0.png")
	must(0, errors.Join(syscall.Mkfifo(pipe, 0o600), os.Symlink(pipe, filepath.Join(root, "a/2.png"))))
	set := opened(t, experiment.Data{Path: root}, "a")
	equal(t, []any{listing(set), set.Warnings()}, []any{"a/1.png=0", []string{root + ": leaving out what is not a regular file: a/0.png, a/2.png"}})
	_, err := Open(&experiment.Data{Path: pipe, Format: "idx"}, abc)
	wantError(t, err, "nor a regular file")
}

func TestABadQueryLeavesTheOthersReadable(t *testing.T) {
	root := tree(t, "a.png", dot(1), "b.png", "text", "c.heic", "ftypheic", "d.png", "", "notes.docx", "",
		strings.Repeat("deep/", maxFolderDepth+1)+"e.png", dot(1), "z/f.jfif", dot(2))
	must(0, os.Symlink("lost.png", filepath.Join(root, "link.png")))
	must(0, syscall.Mkfifo(filepath.Join(root, "pipe.png"), 0o600))
	queries := must(OpenQueries(root, &experiment.Data{}, extent.Shape{H: 1, W: 1, C: 1}))
	var good, bad []string
	for i := range queries.Len() {
		if _, err := queries.Read(i); err == nil {
			good = append(good, filepath.Base(queries.Name(i)))
		} else {
			wantError(t, err, queries.Name(i))
			bad = append(bad, filepath.Base(queries.Name(i)))
		}
	}
	equal(t, good, []string{"a.png", "f.jfif"})
	equal(t, bad, []string{"b.png", "c.heic", "d.png", "link.png", "pipe.png", "deep"})
}
