package pipeline

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"colep/internal/fixture"
	"colep/internal/run/folder"
)

func TestARunGoesOnWithoutTheImageFormatsThatItBeganWithout(t *testing.T) {
	experiment, data := fixture.Experiment(t), t.TempDir()
	write := func(class, name string, level int) {
		must(t, os.MkdirAll(filepath.Join(data, class), 0o777))
		must(t, os.WriteFile(filepath.Join(data, class, name), []byte("P6 5 5 255\n"+strings.Repeat(string(rune(level)), 75)), 0o666))
	}
	for i, class := range []string{"red", "green", "blue", "red", "green", "blue"} {
		write(class, fmt.Sprint(i, ".ppm"), i)
	}
	dir := run(t, experiment, "data.path="+data, "split.calibration=3", "smoothing.draws=2", "conformal.methods=[cp]")
	write("green", "0.bmp", 99)
	more := Options{Experiment: dir, Set: []string{"smoothing.draws=4"}, Device: "cpu"}
	refused(t, Run(t.Context(), more), "changed: images")

	manifest, err := folder.ReadManifest(dir)
	must(t, err)
	manifest.Images.AllFormats = false
	must(t, manifest.Write(dir))
	must(t, Run(t.Context(), more))
	must(t, Run(t.Context(), more))
	if got := rows(t, dir)[0].TestImages; got != 3 {
		t.Errorf("%d images are tested", got)
	}
}
