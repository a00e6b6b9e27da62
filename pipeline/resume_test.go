package pipeline

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"testing"

	"colep/internal/fixture"
	"colep/internal/run/folder"
)

const smallAttack = "attack={steps: 3, draws: 2, limit: 40}"

func TestResultsDependOnNothingButTheExperiment(t *testing.T) {
	experiment := fixture.Experiment(t)
	reference := run(t, experiment, smallAttack)
	for what, stages := range map[string][]Options{
		"one thread":          {{Threads: 1}},
		"threads and batch":   {{Threads: 5, Batch: 7}},
		"shards":              {{Shard: 2, Shards: 3}, {Shard: 0, Shards: 3}, {Shard: 1, Shards: 3}},
		"another N":           {{Shard: 1, Shards: 4}, {Shard: 0, Shards: 2}, {Shard: 1, Shards: 2}},
		"more draws":          {{Set: []string{"smoothing.draws=7"}}, {Set: []string{"smoothing.draws=77"}}, {}},
		"more methods":        {{Set: []string{"conformal.methods=[cp]", "smoothing.draws=50"}}, {}},
		"kept draws":          {{Set: []string{"smoothing.keep_draws=90", "conformal.methods=[cp]"}}, {}},
		"draws kept later":    {{}, {Set: []string{"smoothing.keep_draws=20"}}},
		"stale attack logits": {{Set: []string{"seed=2"}}, {Set: []string{"conformal.methods=[bincp, rscp+]"}, Resample: true}, {Resample: true}},
		"replaced statistic":  {{Set: []string{"knowledge.weight=3"}}, {Resample: true}},
	} {
		dir := t.TempDir()
		for _, options := range stages {
			options.Experiment, options.Out, options.Set = experiment, dir, append(options.Set, smallAttack)
			must(t, Sample(t.Context(), options))
		}
		must(t, Certify(t.Context(), Options{Out: dir}))
		sameResults(t, what, dir, reference)
	}
}

func TestTwoSamplersOnOneShardDoNoHarm(t *testing.T) {
	experiment, dir := fixture.Experiment(t), t.TempDir()
	var group sync.WaitGroup
	for range 2 {
		group.Go(func() {
			if err := Sample(t.Context(), Options{Experiment: experiment, Out: dir}); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	must(t, Certify(t.Context(), Options{Out: dir}))
	sameResults(t, "a second sampler", dir, run(t, experiment))
}

func TestStaleStatisticsAreRefusedAndKept(t *testing.T) {
	experiment := fixture.Experiment(t)
	home := filepath.Dir(experiment)
	base := []string{smallAttack, "conformal.methods=[colep-joint, {name: raps, certificate: cas, score: raps}]"}
	dir := run(t, experiment, base...)
	before, manifest := blocks(t, dir), read(t, dir, "manifest.json")

	pixels, labels := fixture.Data(1)
	pixels[len(pixels)-1] += 0.004
	fixture.WriteData(t, filepath.Join(home, "other.npz"), fixture.Shape, pixels, labels)
	model := fixture.Main()
	model.Bias[0] = 0.001
	model.Write(t, filepath.Join(home, "other.onnx"))

	for setting, cause := range map[string]string{
		"data.path=" + filepath.Join(home, "other.npz"):                 "images",
		"models.0.file=" + filepath.Join(home, "other.onnx"):            "models",
		"models.0.normalize={mean: 0.5, std: 1}":                        "normalize",
		"models.1.activation=softmax":                                   "activation",
		"models.1.temperature=2":                                        "temperature",
		"models.1.outputs=[cold, warm]":                                 "knowledge",
		"models.0.outputs=[green, red, blue]":                           "outputs",
		"smoothing.sigma=0.3":                                           "sigma (was 0.25, now 0.3)",
		"smoothing.draws=100":                                           "draws",
		"seed=2":                                                        "seed",
		"knowledge.closed_world=false":                                  "knowledge",
		"knowledge.circuits.0.rules=[green => warm]":                    "knowledge",
		"knowledge.circuits.0.rules=[{rule: red => warm, weight: 1.6}]": "knowledge",
		"conformal.raps.penalty=0.5":                                    "raps",
		"attack.steps=4":                                                "attack.steps",
	} {
		set := append(slices.Clone(base), setting)
		refused(t, Sample(t.Context(), Options{Experiment: experiment, Out: dir, Set: set}), cause, "kept:", "cost:", "Options.Resample")
		if err := Certify(t.Context(), Options{Out: dir, Set: []string{setting}}); cause == "images" || cause == "models" {
			refused(t, err, "need new samples")
		} else {
			refused(t, err, cause, "colep sample", "--resample")
		}
	}
	if blocks(t, dir) != before || read(t, dir, "manifest.json") != manifest {
		t.Error("a refused run changed the folder")
	}
}

func TestBlocksOfAnotherEngineOrGridAreRefused(t *testing.T) {
	for _, cause := range []string{"engine", "grid"} {
		dir := run(t, fixture.Experiment(t))
		path := filepath.Join(dir, "statistics", "clean", "block-000001.npz")
		block, err := folder.ReadBlock(path)
		must(t, err)
		block.Statistics["score-none-lac"].Depends[cause] = "cuda/mma/fp16/r1"
		must(t, block.Write(path))
		refused(t, Certify(t.Context(), Options{Out: dir}), cause+" (was cuda", "block-000001")
	}
}

func TestOtherLevelsRadiiAndSplitsReuseTheSamples(t *testing.T) {
	experiment := fixture.Experiment(t)
	dir := run(t, experiment)
	before := blocks(t, dir)
	set := []string{"conformal.alpha=[0.2, 0.15]", "conformal.radii=[0, 0.2]", "split={calibration: 50, tuning: 10}", "conformal.methods=[cas, colep, rscp]"}
	reference := run(t, experiment, set...)
	must(t, Certify(t.Context(), Options{Out: dir, Set: set}))
	sameResults(t, "certifying with other settings", dir, reference)
	must(t, Run(t.Context(), Options{Experiment: experiment, Out: dir, Set: set}))
	if blocks(t, dir) != before {
		t.Error("the blocks were sampled again")
	}
}

func TestCertifyNamesUnfitBlocksAndTheirCure(t *testing.T) {
	experiment := fixture.Experiment(t)
	reference, foreign := run(t, experiment), run(t, experiment, "seed=9")
	const name = "statistics/clean/block-000002.npz"
	for fault, spoil := range map[string]func(whole []byte) []byte{
		"is missing":             func([]byte) []byte { return nil },
		"is damaged":             func(whole []byte) []byte { return whole[:len(whole)/2] },
		"damaged":                func(whole []byte) []byte { whole[len(whole)/2] ^= 4; return whole },
		"is from other settings": func([]byte) []byte { return []byte(read(t, foreign, name)) },
		"from other settings":    func([]byte) []byte { return []byte(read(t, reference, "statistics/clean/block-000001.npz")) },
	} {
		dir := t.TempDir()
		for shard := range 4 {
			must(t, Sample(t.Context(), Options{Experiment: experiment, Out: dir, Shard: shard, Shards: 4}))
		}
		spoiled := spoil([]byte(read(t, dir, name)))
		must(t, os.Remove(filepath.Join(dir, name)))
		if spoiled != nil {
			must(t, os.WriteFile(filepath.Join(dir, name), spoiled, 0o666))
		}
		refused(t, Certify(t.Context(), Options{Out: dir}), fault, "block-000002.npz (shard 2/4)", "colep sample "+dir, "--shard 2/4")
		if _, err := os.Stat(filepath.Join(dir, "results.json")); err == nil {
			t.Errorf("a block that %s gave results", fault)
		}
		must(t, Sample(t.Context(), Options{Experiment: dir, Shard: 2, Shards: 4, Resample: true}))
		must(t, Certify(t.Context(), Options{Out: dir}))
		sameResults(t, "mending a block that "+fault, dir, reference)
	}
}

func TestKeptDrawsServeNewRulesAndOtherRuns(t *testing.T) {
	experiment := fixture.Experiment(t)
	methods := "conformal.methods=[rcp1, colep, colep-joint]"
	dir := run(t, experiment, methods, "smoothing.keep_draws=200")
	changed := []string{methods, "knowledge.weight=4", "models.0.temperature=2"}
	reference := run(t, experiment, changed...)
	must(t, Run(t.Context(), Options{Experiment: experiment, Out: dir, Set: append(changed, "smoothing.keep_draws=200")}))
	sameResults(t, "reducing kept draws", dir, reference)

	refused(t, Sample(t.Context(), Options{Experiment: run(t, experiment, "smoothing.keep_draws=16"), Set: []string{"smoothing.draws=16"}}), "more are stored", "Options.Resample")

	recorded := "models.1={recorded: " + filepath.Join(dir, "draws", "model-1.npy") + ", outputs: [warm, cold]}"
	if !reflect.DeepEqual(rows(t, run(t, experiment, append(changed, recorded)...)), rows(t, reference)) {
		t.Error("a recording of a model gave other results than the model")
	}
	for setting, cause := range map[string]string{
		"smoothing.draws=201":             "records 140 images × 200 draws",
		"smoothing.sigma=1":               "was recorded with σ = 0.25",
		"data.limit=100":                  "the experiment has 100 images",
		"conformal.methods=[colep-crown]": "recorded outputs cannot give",
		smallAttack:                       "own kernels",
	} {
		refused(t, Run(t.Context(), Options{Experiment: experiment, Out: t.TempDir(), Set: []string{methods, recorded, setting}}), cause)
	}
}

func TestASweepIsOneFolderOfRuns(t *testing.T) {
	experiment := fixture.Experiment(t)
	dir := run(t, experiment, "sweep=[{name: low, smoothing.sigma: 0.2}, {name: high, smoothing.sigma: 0.3}]")
	sameResults(t, "being in a sweep", filepath.Join(dir, "high"), run(t, experiment, "smoothing.sigma=0.3"))
	refused(t, Run(t.Context(), Options{Experiment: experiment, Out: dir}), "holds a sweep")
	must(t, os.RemoveAll(filepath.Join(dir, "high")))
	refused(t, Certify(t.Context(), Options{Out: dir}), "high", "nothing has been sampled")
}
