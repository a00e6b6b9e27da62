package dataset

import (
	"bytes"
	"errors"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"colep/internal/input/experiment"
	"colep/internal/input/extent"
	"colep/internal/input/npz"
)

func archived(entries ...npz.Entry) string {
	var content bytes.Buffer
	must(0, npz.Write(&content, entries...))
	return content.String()
}

func saved[T npz.Number](values []T, shape ...int) string {
	var content bytes.Buffer
	must(0, errors.Join(npz.WriteHeader[T](&content, shape...), npz.WriteValues(&content, values)))
	return content.String()
}

// loaded reads an experiment of the classes a, b and c beside some files, and opens its entries.
func loaded(t *testing.T, text string, files ...string) (*experiment.Experiment, []*Set, error) {
	t.Helper()
	e := must(experiment.Load(filepath.Join(tree(t, append(files, "e.yaml", "classes: [a, b, c]\n"+text)...), "e.yaml"), nil))
	var sets []*Set
	for _, entry := range []*experiment.Data{e.Data, e.Split.Calibration.Data} {
		if entry == nil {
			continue
		}
		set, err := Open(entry, e.Classes)
		if err != nil {
			return nil, nil, err
		}
		t.Cleanup(func() { equal(t, set.Close(), nil) })
		sets = append(sets, set)
	}
	return e, sets, nil
}

var twoLabels = npz.NewEntry("y", []int64{2, 0})

func TestTablesAndRanges(t *testing.T) {
	table := []float32{-2.1179, 0, 7, 300, 1, 2}
	floats := archived(npz.NewEntry("x", table, 2, 3), twoLabels)
	integers := archived(npz.NewEntry("x", []int64{-5, 9}, 2, 1), twoLabels)
	for _, c := range []struct {
		keys, file string
		want       []float32
		refusal    string
	}{
		{"range: none", floats, table, ""},
		{"range: [-2.1179, 300]", floats, table, ""},
		{"range: none, size: [1, 1]", archived(npz.NewEntry("x", []float32{-4, -2, 10, 30}, 2, 2), twoLabels), []float32{-3, 20}, ""},
		{"range: none", integers, []float32{-5, 9}, ""},
		{"range: [0, 255]", archived(npz.NewEntry("x", []uint8{3, 255}, 2, 1), twoLabels), []float32{3, 255}, ""},
		{"", floats, nil, "give data.range"},
		{"", integers, nil, "give data.range"},
		{"range: [-3, 299]", floats, nil, "holds 300, which is outside data.range"},
		{"range: none", archived(npz.NewEntry("x", []float64{1, math.NaN()}, 2, 1), twoLabels), nil, "finite"},
		{"range: none", archived(npz.NewEntry("x", []float64{1, 1e300}, 2, 1), twoLabels), nil, "finite"},
	} {
		_, sets, err := loaded(t, "data: {path: d.npz, "+c.keys+"}", "d.npz", c.file)
		if c.refusal != "" || err != nil {
			wantError(t, err, pick(c.refusal == "", "no error", c.refusal))
			continue
		}
		equal(t, allPixels(t, sets[0]), c.want)
	}
	_, _, err := loaded(t, "data: {path: ., range: none}", "a/1.png", dot(1))
	wantError(t, err, "range is for .npz files")

	signals := archived(npz.NewEntry("x", counting(2*2*16000), 2, 2, 16000), twoLabels)
	equal(t, opened(t, experiment.Data{Path: filepath.Join(tree(t, "s.npz", signals), "s.npz")}, abc...).Shape(), extent.Shape{H: 2, W: 16000, C: 1})
}

func TestRecordingsNeedOnlyLabels(t *testing.T) {
	files := []string{"y.npz", archived(twoLabels), "y.npy", saved([]int64{2, 0}, 2)}
	e, sets, err := loaded(t, "data: {path: y.npz, size: 8}\nsplit: {calibration: {path: y.npy}}\nmodels: {recorded: r.npy, outputs: classes}", files...)
	equal(t, err, nil)
	fingerprints := map[uint64]bool{}
	for _, set := range sets {
		entry, pixels := set.Entry(), allPixels(t, set)
		equal(t, []any{listing(set), set.HasPixels(), entry.LabelsOnly()}, []any{"0=2 1=0", false, true})
		fingerprints[Fingerprint(pixels[:2])], fingerprints[Fingerprint(pixels[2:])] = true, true
		_, err = DecodeQuery(strings.NewReader(dot(1)), &entry, set.Shape())
		wantError(t, err, "only labels")
	}
	equal(t, len(fingerprints), 4)
	_, err = Reading{}.Export(t.Context(), e, false, t.TempDir())
	wantError(t, err, "only labels")
	for entry, want := range map[string]string{"y.npz": `no array "x"`, "y.npy": "needs images and labels", "y.npz, format: labels": "every model is a recording"} {
		_, _, err := loaded(t, "data: {path: "+entry+"}\nmodels: [{recorded: r.npy, outputs: classes}, {file: m.onnx, outputs: red}]", files...)
		wantError(t, err, want)
	}
}

func TestAttackedImages(t *testing.T) {
	originals := opened(t, experiment.Data{Path: "testdata/last.npz"}, abc...)
	open := func(index []int64, x []float32, shape ...int) (*Attacked, error) {
		return OpenAttacked(filepath.Join(tree(t, "a.npz", archived(npz.NewEntry("x", x, shape...), npz.NewEntry("index", index))), "a.npz"), originals)
	}
	x, pixels := counting(2*60), make([]float32, 60)
	x[0] = 1.5
	attacked := must(open([]int64{2, 0}, x, 2, 3, 4, 5))
	defer attacked.Close()
	equal(t, []any{attacked.Len(), attacked.Index(0), attacked.Read(1, pixels)}, []any{2, 2, nil})
	equal(t, pixels, channelsLast(x[60:], 3))
	wantError(t, attacked.Read(0, pixels), "image 0: it holds 1.5")
	for want, index := range map[string][]int64{"1 twice": {1, 1}, "are 0 to 2": {0, 3}, "index has shape [1]": {0}} {
		_, err := open(index, x, 2, 4, 5, 3)
		wantError(t, err, want)
	}
	_, err := open([]int64{0, 1}, x, 2, 5, 4, 3)
	wantError(t, err, "holds images of 5×4×3")
}

func TestQueries(t *testing.T) {
	shape, x := extent.Shape{H: 1, W: 2, C: 3}, counting(12)
	root := tree(t, "batch.npy", saved(x, 2, 1, 2, 3), "one.npy", saved([]uint8{0, 3, 1, 4, 2, 5}, 3, 1, 2),
		"only.npz", archived(npz.NewEntry("arr_0", x, 2, 1, 2, 3)), "data.npz", archived(twoLabels, npz.NewEntry("x", x, 2, 1, 2, 3)),
		"new/1.ppm", "P6 2 1 255\n\x00\x01\x02\x03\x04\x05", "new/more/2.ppm", "P6 2 1 255\n\x06\x07\x08\x09\x0a\x0b", "new/notes.txt", "",
		"wide.npy", saved(x, 1, 1, 4, 3))
	all := func(q *Queries) (pixels []float32) {
		for i := range q.Len() {
			query := must(q.Read(i))
			equal(t, query.Stretch, 1.0)
			pixels = append(pixels, query.Pixels...)
		}
		equal(t, q.Close(), nil)
		return pixels
	}
	entry := &experiment.Data{}
	for name, values := range map[string]int{"batch.npy": 12, "one.npy": 6, "only.npz": 12, "data.npz": 12, "new": 12, "new/1.ppm": 6} {
		equal(t, all(must(OpenQueries(filepath.Join(root, name), entry, shape))), x[:values])
	}
	equal(t, all(must(ArrayQueries([]int{2, 1, 2, 3}, x, entry, shape))), x)
	_, err := ArrayQueries([]int{3, 1, 2, 3}, x, entry, shape)
	wantError(t, err, "do not fill")
	wide := must(OpenQueries(filepath.Join(root, "wide.npy"), entry, shape))
	defer wide.Close()
	_, err = wide.Read(0)
	wantError(t, err, "wide.npy[0]: it is 1×4, not 1×2")
	_, err = ReadQuery(filepath.Join(root, "new/1.ppm"), &experiment.Data{Range: &experiment.Range{Low: -1, High: 1}}, shape)
	wantError(t, err, "a range of its own")
}
