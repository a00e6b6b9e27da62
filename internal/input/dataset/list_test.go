package dataset

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"colep/internal/input/experiment"
)

// A file that is held whole allocates many times its size before its first row is judged.
func TestLongFilesAreNotHeldInMemory(t *testing.T) {
	const size = 8 << 20
	for name, content := range map[string]string{"rows": strings.Repeat("7,1,1\n", size/6), "one row": strings.Repeat("1,", size/2)} {
		e, sets, err := loaded(t, "data: {path: d.npz}\nsplit: {groups: long.csv}", "d.npz", labelled([]int64{0, 1, 2}),
			"long.csv", "0,1,1\n0,2,2\n"+strings.Repeat("x,y,z\n", 9)+content)
		equal(t, err, nil)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, groupsErr := Groups(e, sets...)
		_, listErr := Open(&experiment.Data{Path: e.Data.Path, List: e.Split.Groups}, abc)
		runtime.ReadMemStats(&after)
		wantError(t, groupsErr, filepath.Base(e.Split.Groups))
		wantError(t, listErr, filepath.Base(e.Split.Groups))
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 16*size {
			t.Errorf("%s: %d MiB were allocated", name, allocated>>20)
		}
	}
}
