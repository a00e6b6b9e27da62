package dataset

import (
	"path/filepath"
	"testing"

	"colep/internal/input/experiment"
	"colep/internal/input/extent"
	"colep/internal/input/npz"
)

func TestWithoutAModelADoubtfulLayoutMustBeGiven(t *testing.T) {
	open := func(keys string, shape ...int) ([]*Set, error) {
		x := npz.NewEntry("x", counting(2*shape[0]*shape[1]*shape[2]), append([]int{2}, shape...)...)
		_, sets, err := loaded(t, "data: {path: d.npz, "+keys+"}", "d.npz", archived(x, twoLabels))
		return sets, err
	}
	for _, shape := range [][]int{{8, 8, 8}, {3, 20, 3}, {1, 5, 3}, {4, 5, 6}} {
		_, err := open("", shape...)
		wantError(t, err, "set data.layout")
		equal(t, must(open("layout: channels-first", shape...))[0].Shape(), extent.Shape{H: shape[1], W: shape[2], C: shape[0]})
		equal(t, must(open("layout: channels-last", shape...))[0].Shape(), extent.Shape{H: shape[0], W: shape[1], C: shape[2]})
	}
	equal(t, must(open("", 4, 20, 20))[0].Shape().C, 4)
	_, err := open("layout: channels-last", 3, 20, 20)
	wantError(t, err, "as its layout is channels-last")
}

func TestQueriesAndAttacksFollowTheData(t *testing.T) {
	x, cube := counting(2*27), extent.Shape{H: 3, W: 3, C: 3}
	_, sets, err := loaded(t, "data: {path: d.npz, layout: channels-first}", "d.npz", archived(npz.NewEntry("x", x, 2, 3, 3, 3), twoLabels))
	equal(t, err, nil)
	entry, prepared, pixels := sets[0].Entry(), allPixels(t, sets[0]), make([]float32, 27)
	for _, extents := range [][]int{{1, 3, 3, 3}, {3, 3, 3}} {
		equal(t, must(must(ArrayQueries(extents, x[:27], &entry, cube)).Read(0)).Pixels, prepared[:27])
		equal(t, must(must(ArrayQueries(extents, x[:27], &experiment.Data{Format: "npz"}, cube)).Read(0)).Pixels, x[:27])
	}
	for _, given := range [][]float32{x, prepared} { // as the model has them, and as colep export writes them
		file := archived(npz.NewEntry("x", given, 2, 3, 3, 3), npz.NewEntry("index", []int64{0, 1}))
		attacked := must(OpenAttacked(filepath.Join(tree(t, "a.npz", file), "a.npz"), sets[0]))
		equal(t, []any{attacked.Read(1, pixels), pixels, attacked.Close()}, []any{nil, prepared[27:], nil})
	}
	resizing := &experiment.Data{Format: "folders", Size: []int{2, 2}}
	for want, extents := range map[string][]int{"one image or 3 grey ones": {3, 3, 6}, "first or last": {1, 3, 6, 3}} {
		_, err := ArrayQueries(extents, x, resizing, extent.Shape{H: 2, W: 2, C: 3})
		wantError(t, err, want)
	}
}
