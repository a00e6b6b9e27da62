package needs

import (
	"slices"
	"testing"

	"colep/internal/run/folder"
)

const released = "../../../pipeline/testdata/format-1/run"

func releasedRun(t *testing.T, overrides ...string) *Run {
	t.Helper()
	manifest, err := folder.ReadManifest(released)
	if err == nil {
		manifest, err = manifest.With(overrides)
	}
	if err != nil {
		t.Fatal(err)
	}
	run, err := New(manifest)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func firstBlock(t *testing.T, run *Run) (Status, *folder.Block) {
	t.Helper()
	status, block, err := ReadStatus(released, run.Blocks()[0], folder.ReadHeader)
	if err != nil {
		t.Fatal(err)
	}
	return status, block
}

func TestAChangeSpoilsOnlyWhatDependsOnIt(t *testing.T) {
	for setting, want := range map[string]int{"conformal.alpha=0.3": 0, "knowledge.weight=2": 1, "seed=2": 7} {
		if status, _ := firstBlock(t, releasedRun(t, setting)); len(status.Stale) != want || status.Finished() != (want == 0) {
			t.Errorf("%s spoils %v", setting, status.Stale)
		}
	}
}

func TestExtrasNeverCostAPass(t *testing.T) {
	const extra = "score-joint-only-1-lac"
	fills := func(run *Run, block *folder.Block) bool {
		return slices.ContainsFunc(run.ImageSets[0].ToFill(block), func(s Statistic) bool { return s.Name == extra })
	}
	quorum := "conformal.methods=[colep-quorum]"
	if status, _ := firstBlock(t, releasedRun(t, quorum)); !status.Finished() {
		t.Errorf("the block lacks %v", status.Missing)
	}
	run := releasedRun(t, quorum, "smoothing.draws=300")
	_, block := firstBlock(t, run)
	if !fills(run, folder.NewBlock()) || fills(run, block) {
		t.Error("a new block must get the extras, and an old one must not be sampled again for them")
	}
	block.Statistics[extra] = &folder.Statistic{Done: 200, Depends: run.ImageSets[0].Depends(run.ImageSets[0].Extras[1], 0)}
	if run.ImageSets[0].dropStaleExtras(0, block); !fills(run, block) {
		t.Error("an extra that is in step does not go on")
	}
	if releasedRun(t, quorum, "smoothing.draws=300", "knowledge.weight=2").ImageSets[0].dropStaleExtras(0, block); block.Statistics[extra] != nil {
		t.Error("an extra of other rules was kept")
	}
}
