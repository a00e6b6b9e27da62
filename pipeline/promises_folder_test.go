package pipeline

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"colep/internal/fixture"
	"colep/internal/input/npz"
	"colep/internal/results"
)

func TestSplitsAreRandomAndLeaveOutTheTuningImages(t *testing.T) {
	experiment := fixture.Experiment(t)
	split := func(seed string) (used, tested []int) {
		dir := run(t, experiment, seed, "split={tuning: 20, calibration: 60}", "smoothing.draws=1", "conformal.methods=[cp]")
		for _, line := range tableRows(t, dir, "radii.tsv") {
			used = append(used, int(cellNumber(t, line["idx"])))
		}
		return slices.Compact(used), slices.Sorted(maps.Keys(firstSplitSets(t, dir, "cp", "clean")))
	}
	used, tested := split("seed=1")
	otherUsed, otherTested := split("seed=2")
	if len(used) != 120 || len(tested) != 60 || !slices.Equal(used, otherUsed) {
		t.Errorf("the same 20 images should be set aside, but the seeds use %v and %v", used, otherUsed)
	}
	if early, _ := slices.BinarySearch(tested, fixture.Images/2); early < 18 || early > 42 || slices.Equal(tested, otherTested) {
		t.Errorf("the seeds test %v and %v", tested, otherTested)
	}
}

func TestTheFolderSaysWhatItWasMadeFrom(t *testing.T) {
	experiment := fixture.Experiment(t)
	home := filepath.Dir(experiment)
	pixels, ownLabels := fixture.Data(2)
	fixture.WriteData(t, filepath.Join(home, "own.npz"), fixture.Shape, pixels, ownLabels)
	dir := run(t, experiment, "data.limit=10", "split={calibration: {path: "+filepath.Join(home, "own.npz")+", limit: 12}}", "smoothing={sigma: 0.25, draws: 4, keep_draws: 3}")
	var manifest struct {
		Models []struct{ SHA256 string }
		Images struct {
			SHA256       string
			Labels       []int64
			Names        []string
			Fingerprints []uint64
		}
	}
	decodeFile(t, &manifest, dir, "manifest.json")
	_, labels := fixture.Data(1)
	if images := manifest.Images; !slices.Equal(images.Labels, slices.Concat(labels[:10], ownLabels[:12])) || len(images.Names) != 22 || len(images.Fingerprints) != 22 {
		t.Errorf("the images are not those of data and then the calibration's: %+v", images)
	}
	kept := slices.Collect(slices.Chunk(slices.Concat(storedRows(t, dir, "clean", "draws.values")...), fixtureLeaves))
	for i, model := range []struct {
		file           string
		first, outputs int
	}{{"main.onnx", 0, 3}, {"concepts.onnx", 3, 2}} {
		if hash := fmt.Sprintf("%x", sha256.Sum256([]byte(read(t, home, model.file)))); manifest.Models[i].SHA256 != hash {
			t.Errorf("%s has the SHA-256 %s, not %s", model.file, hash, manifest.Models[i].SHA256)
		}
		path := filepath.Join(dir, "draws", fmt.Sprintf("model-%d.npy", i))
		array, err := npz.Open(path)
		must(t, err)
		exported := make([]float64, array.Len())
		must(t, npz.Read(array, 0, exported))
		must(t, array.Close())
		for row, logits := range slices.Collect(slices.Chunk(exported, model.outputs)) {
			wantClose(t, path, 0, logits, kept[row][model.first:][:model.outputs]...)
		}
		var origin struct {
			Images      string
			Sigma, Seed float64
		}
		decodeFile(t, &origin, path+".origin.json")
		if !slices.Equal(array.Shape, []int{22, 3, model.outputs}) || origin.Images != manifest.Images.SHA256 || origin.Sigma != fixtureSigma || origin.Seed != fixtureSeed {
			t.Errorf("%s has the shape %v and the origin %+v", path, array.Shape, origin)
		}
	}

	all, err := results.Read(filepath.Join(dir, "results.json"))
	must(t, err)
	if all.Run.Subset != "the first 10" || strings.Contains(read(t, dir, "results.json"), filepath.Dir(home)) {
		t.Errorf("results.json holds a path, or describes the images as %q", all.Run.Subset)
	}
	if !regexp.MustCompile(`^cpu/\w+/fp32/r\d+$`).MatchString(all.Run.Engine) {
		t.Errorf("the engine is %q", all.Run.Engine)
	}
	_, statistics := blockHeader(t, blockFiles(t, dir, "clean")[0])
	for name, statistic := range statistics {
		if depends := statistic["depends"].(map[string]any); name != "preview" && (depends["engine"] != all.Run.Engine || depends["models"] == nil) {
			t.Errorf("%s depends only on %v", name, depends)
		}
	}
	if figures, _ := os.ReadDir(filepath.Join(dir, "figures")); len(figures) == 0 || !strings.Contains(read(t, dir, "report.html"), "colep-joint") {
		t.Error("the report or its figures are missing")
	}
}

func TestShardsTakeEveryNthBlockThroughTheAttacks(t *testing.T) {
	experiment := fixture.Experiment(t)
	const attack = "attack-none-noiseless-0.1"
	for shard, want := range [][]string{
		{attack + "/block-000001.npz", "clean/block-000000.npz", "clean/block-000003.npz"},
		{"clean/block-000001.npz", "clean/block-000004.npz"},
		{attack + "/block-000000.npz", "clean/block-000002.npz"},
	} {
		dir := t.TempDir()
		set := []string{"attack={steps: 1}", "smoothing.draws=1", "conformal.methods=[cp]"}
		must(t, Sample(t.Context(), Options{Experiment: experiment, Out: dir, Set: set, Shard: shard, Shards: 3}))
		var got []string
		for _, path := range blockFiles(t, dir, "*") {
			got = append(got, filepath.Base(filepath.Dir(path))+"/"+filepath.Base(path))
		}
		if !slices.Equal(got, want) {
			t.Errorf("shard %d/3 wrote %v, want %v", shard, got, want)
		}
	}
}

func TestCertifyRefusesAnUnfinishedBlock(t *testing.T) {
	dir := sampled(t, fixture.Experiment(t), "smoothing.draws=4", "conformal.methods=[cp]")
	refused(t, Certify(t.Context(), Options{Out: dir, Set: []string{"smoothing.draws=5"}}), "is unfinished", "colep sample "+dir+" --set smoothing.draws=5")
}

func TestTooManyKeptDrawsAreRefused(t *testing.T) {
	const most = 4_194_304 / fixtureLeaves
	dir := sampled(t, fixture.Experiment(t), "data.limit=2", "split.calibration=1", "smoothing.draws=1", "conformal.methods=[cp]")
	for draws, cause := range map[int]string{most: "is unfinished", most + 1: fmt.Sprint("at most ", most)} {
		set := []string{fmt.Sprint("smoothing.draws=", draws), fmt.Sprint("smoothing.keep_draws=", draws)}
		refused(t, Certify(t.Context(), Options{Out: dir, Set: set}), cause)
	}
}

func TestEveryStartOfAFormulaIsEscaped(t *testing.T) {
	for name, want := range map[string]string{"=a": "'=a", "+a": "'+a", "-a": "'-a", "@a": "'@a", "a=+-@": "a=+-@"} {
		if got := results.Text(name); got != want {
			t.Errorf("%q is written as %q", name, got)
		}
	}
}
