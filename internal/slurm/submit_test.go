package slurm

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"colep/internal/fixture"
	"colep/internal/run/folder"
	"colep/pipeline"
)

func TestOnlyWorkThatNothingDoesIsSubmittedAgain(t *testing.T) {
	c := newCluster(t)
	c.contains(c.submit(nil), "job array 1, tasks 0-3.", "certify job 2")
	c.contains(c.calls("submitted")[1], "--dependency=afterany:1 ")
	c.queue("1_0 RUNNING", "1_1 RUNNING", "1_2 PENDING", "1_3 PENDING", "2 PENDING")
	c.contains(c.submit(nil), "Nothing to submit", "jobs 1, 2")

	// Shard 0 is whole, 1 is damaged where its header does not show it, 2 failed, and 3 waits.
	c.sample(0, 1)
	path := c.path("statistics/clean/block-000001.npz")
	block, err := os.ReadFile(path)
	c.must(err)
	block[len(block)/3] ^= 1
	c.must(os.WriteFile(path, block, 0o666))
	c.queue("1_3 PENDING", "2 PENDING")
	c.contains(c.submit(nil), "job array 3, tasks 1-2.", "1 more in the queue")
	c.contains(c.calls("submitted")[3], "--dependency=afterany:1:3 ")
	if cancelled := c.calls("cancelled"); !slices.Equal(cancelled, []string{"2"}) {
		t.Errorf("cancelled %q, not the first certify job alone", cancelled)
	}

	c.queue()
	c.sample(1, 2, 3)
	c.contains(c.submit(nil), "0 shard(s)", "certify job 5")
	c.certify()
	c.contains(c.submit(nil), "is finished")
	c.contains(c.submit(set("conformal.alpha=0.2")), "0 shard(s)", "certify job 6")
	c.contains(c.submit(set("smoothing.draws=300")), "tasks 0-3.")
}

func TestQueuedWorkCannotBeChanged(t *testing.T) {
	c := newCluster(t)
	c.submit(nil)
	c.queue("1_3 PENDING", "2 PENDING")
	c.refused("scancel 1 2", set("conformal.alpha=0.2"))
	c.refused("jobs with 4 shards", func(o *Options) { o.Shards = 2 })
	c.contains(c.submit(set("slurm.partition=other")), "tasks 0-2.")

	c.must(os.WriteFile(c.options.Experiment, []byte("not: an experiment"), 0o666))
	c.sample(0, 1, 2, 3)
	c.certify()
}

func TestACopyOfAFolderHasNoJobs(t *testing.T) {
	c := newCluster(t)
	c.submit(nil)
	c.queue("1_0 RUNNING", "2 PENDING")
	twin := filepath.Join(t.TempDir(), "twin")
	c.must(os.CopyFS(twin, os.DirFS(c.options.Out)))
	c.contains(c.submit(func(o *Options) { o.Out = twin }), "tasks 0-3.")
	if cancelled := c.calls("cancelled"); len(cancelled) > 0 {
		t.Errorf("the original's job %q was cancelled", cancelled)
	}
}

func TestStaleStatisticsNeedConsent(t *testing.T) {
	c := newCluster(t)
	c.submit(nil)
	c.sample(0)
	c.refused("sigma (was 0.25, now 0.5)", set("smoothing.sigma=0.5"))
	c.command("colep-gpu", "")
	c.refused("engine (was cpu/", set("slurm.gpus=1"))
	c.submit(func(o *Options) { o.Set, o.Resample = []string{"smoothing.sigma=0.5"}, true })
	c.contains(c.read("slurm/0002/sample.sbatch"), "--device cpu --resample")
}

func (c *cluster) read(name string) string {
	c.Helper()
	text, err := os.ReadFile(c.path(name))
	c.must(err)
	return string(text)
}

func TestGPUJobsArePinnedWithoutADriver(t *testing.T) {
	c := newCluster(t)
	c.options.Set = []string{"slurm={gpus: 'a100:2', partition: gpu, time: '4:00:00', flags: [--mem 8G, --cpus-per-gpu=3]}"}
	c.refused("need colep-gpu", nil)
	c.command("colep-gpu", "exit 1")
	c.refused("bf16 is for the CPU", func(o *Options) { o.Set = append(o.Set, "precision=bf16") })
	c.submit(func(o *Options) { o.Slurm.Throttle, o.Slurm.CertifyFlags = 2, []string{"-p cpu"} })
	manifest, err := folder.ReadManifest(c.options.Out)
	c.must(err)
	if manifest.Experiment.Precision != "fp16" {
		t.Errorf("the frozen precision is %q", manifest.Experiment.Precision)
	}
	c.contains(c.read("slurm/0001/sample.sbatch"), "--device cuda", "#SBATCH --gres=gpu:a100:2\n")

	// The folder alone repeats the submission.
	c.submit(func(o *Options) { *o = Options{Experiment: o.Out, Program: o.Program} })
	calls := c.calls("submitted")
	c.contains(calls[0], "--requeue --partition=gpu --time=4:00:00 --mem=8G --cpus-per-gpu=3 --gres=gpu:a100:2 --array=0-3%2 ")
	c.contains(calls[1], "--cpus-per-task=4 --partition=gpu --time=4:00:00 --mem=8G -pcpu --output")
	if calls[2] != calls[0] {
		t.Errorf("submitted first with %q, and then with %q", calls[0], calls[2])
	}
}

func TestTheFirstShardBindsTheOthers(t *testing.T) {
	c := newCluster(t)
	c.submit(nil)
	manifest, err := folder.ReadManifest(c.options.Out)
	c.must(err)
	otherNode, otherModel := *manifest, *manifest
	otherNode.Engine.Instructions = "another"
	otherModel.Models = manifest.Models[:1]
	for cause, first := range map[string]folder.Manifest{"nodes of one kind": otherNode, "images or models": otherModel} {
		c.must(first.MatchFirstShard(c.path(pinFile)))
		err := pipeline.Sample(t.Context(), pipeline.Options{Experiment: c.options.Out, Device: "cpu", Pin: c.path(pinFile)})
		if _, statErr := os.Stat(c.path("statistics")); err == nil || statErr == nil {
			t.Fatalf("a shard sampled against its pin (%v)", err)
		}
		c.contains(err.Error(), cause)
		c.submit(nil) // with an empty queue, this frees the pin
	}
	c.sample(0)
}

func TestASweepIsOneArray(t *testing.T) {
	c := newCluster(t)
	c.options.Set, c.options.Shards = []string{"sweep.seeds=[1, 2]"}, 6
	// Five blocks leave each run's last shard empty.
	c.contains(c.submit(nil), "tasks 0-4,6-10.")
	c.must(pipeline.Sample(t.Context(), pipeline.Options{Experiment: c.path("seed-1")}))
	c.contains(c.submit(func(o *Options) { o.Experiment, o.Set = o.Out, nil }), "tasks 6-10.")
	c.refused("holds a sweep", set())
}

func TestNothingIsWrittenByADryRunOrARefusal(t *testing.T) {
	c := newCluster(t)
	output := c.submit(func(o *Options) { o.DryRun, o.Set = true, []string{"attack={limit: 10}"} })
	c.contains(output, "#SBATCH --array=0-3\n", "certify.sbatch <==", "attack blocks")
	c.contains(c.submit(func(o *Options) { o.DryRun = true }), " 28140\n") // 140 images, 200 draws and a noiseless pass

	fixture.Main().Write(t, filepath.Join(filepath.Dir(c.options.Experiment), "wide.onnx"))
	for cause, override := range map[string]string{
		"no such file":          "models.0.file=absent.onnx",
		"3":                     "models.1.file=wide.onnx",
		"calibration":           "split.calibration=500",
		"fp16 needs a GPU":      "precision=fp16",
		"HOURS:MINUTES:SECONDS": "slurm.time=4h",
		"as 120 seconds":        "slurm.time='2:00'",
		"such as a100:1":        "slurm.gpus=many",
		"one line":              `slurm.account="a\nb"`,
		"needs --array":         "slurm.flags=[--array=1]",
		"bash cannot read":      `slurm.setup=["echo 'a"]`,
		"one job array":         "sweep=[{slurm.partition: a}]",
	} {
		c.refused(cause, set(override))
	}
	c.refused("from 1 to", func(o *Options) { o.Shards = 0 })
	c.refused("SLURM chooses", func(o *Options) { o.Device = "cuda:1" })
	c.refused("cannot write logs", func(o *Options) { o.Out += "/100%a" })
	if _, err := os.Stat(c.options.Out); err == nil || len(c.calls("submitted")) > 0 {
		t.Error("the run folder was made, or a job submitted")
	}
}

func TestARefusedCertifyJobLosesNoArray(t *testing.T) {
	c := newCluster(t)
	c.command("sbatch", `case $* in *colep-certify*-pcpu*) echo 8 ;; *colep-certify*) echo QOSMinGRES >&2; exit 1 ;; *) echo '7;east' ;; esac`)
	c.refused("QOSMinGRES", nil)
	c.queue("7_0 RUNNING", "7_1 RUNNING", "7_2 RUNNING", "7_3 RUNNING")
	c.contains(c.submit(set("slurm.certify_flags=[-p cpu]")), "0 shard(s)", "certify job 8")

	c.command("squeue", "echo 'Unable to contact slurm controller' >&2; exit 1")
	c.refused("Unable to contact", nil)
}

func TestFlagsAreReadAsTyped(t *testing.T) {
	for typed, want := range map[string]string{
		"--mem=16G": "--mem=16G", "--mem 16G": "--mem=16G", "#SBATCH --mem=16G ": "--mem=16G", "--exclusive": "--exclusive",
		"-c 8": "-c8", "-c8": "-c8", "-H": "-H", `--comment="a --b"`: "--comment=a --b", "--constraint='a100|h100'": "--constraint=a100|h100",
		"mem=16G": "", "--mem=1G --qos=long": "", "--comment=a\nrm": "", "-o log": "", "--": "", "--mem_per_cpu=1G": "",
	} {
		got, err := normalizeFlags([]string{typed})
		if (err != nil) != (want == "") || strings.Join(got, " ") != want {
			t.Errorf("%q gave %q, %v; want %q", typed, got, err, want)
		}
	}
}

func TestGPUsAndOtherResourcesGoTogether(t *testing.T) {
	for _, test := range []struct{ settings, device, tasks, certify string }{
		{"gpus: 1, flags: [--gres=lscratch:20]", "cuda", "--gres=gpu:1,lscratch:20", "--gres=lscratch:20"},
		{"flags: ['--gres=gpu:a100:2,lscratch:20', --gres=gpumem:20g]", "cuda", "--gres=gpu:a100:2,lscratch:20,gpumem:20g", "--gres=lscratch:20"},
		{"gpus: 1, flags: [--gres=gpu:2, --gres=tmp:1], certify_flags: [--gres=none]", "cuda", "--gres=gpu:2,tmp:1", "--gres=none"},
		{"flags: [--gpus-per-node=1, --mem-per-gpu=8G]", "cuda", "--gpus-per-node=1 --mem-per-gpu=8G", ""},
		{"gpus: 1, flags: [--mem-per-gpu=8G]", "cuda", "--mem-per-gpu=8G --gres=gpu:1", ""},
		{"flags: [--mem-per-gpu=8G, --gpu-bind=closest]", "cpu", "", ""},
		{"flags: [--gpus=0, '--gres=gpu:0,tmp:1']", "cpu", "--gres=tmp:1", "--gres=tmp:1"},
	} {
		c := newCluster(t)
		c.command("colep-gpu", "")
		c.contains(c.submit(set("slurm={"+test.settings+"}")), "to sample on "+test.device)
		for i, want := range []string{test.tasks + " --array", test.certify + " --output"} {
			c.contains(c.calls("submitted")[i], strings.ReplaceAll(defaultCPUs+" "+want, "  ", " "))
		}
	}
}

func TestAMemoryFlagDoesNotStandInForTheGPU(t *testing.T) {
	c := newCluster(t)
	c.command("colep-gpu", "")
	c.submit(func(o *Options) { o.Device, o.Slurm.Flags = "cuda", []string{"--mem-per-gpu=8G"} })
	c.contains(c.calls("submitted")[0], "--gres=gpu:1")
}

func TestOnlyHarmlessDefaultsReachSbatch(t *testing.T) {
	c := newCluster(t)
	for _, name := range strings.Fields("WAIT ERROR GRES ARRAY_INX GPUS_PER_NODE MEM_PER_GPU ACCOUNT WAIT_ALL_NODES") {
		t.Setenv("SBATCH_"+name, "1")
	}
	c.command("sbatch", `env | grep ^SBATCH_ | sort | xargs >>"$FAKE/submitted"; echo 1`)
	c.submit(nil)
	if seen := slices.Compact(c.calls("submitted")); !slices.Equal(seen, []string{"SBATCH_ACCOUNT=1 SBATCH_WAIT_ALL_NODES=1"}) {
		t.Errorf("sbatch saw %q", seen)
	}
}

func TestSubmitKeepsAUsersFiles(t *testing.T) {
	for _, name := range []string{"manifest.json", "results.csv", pinFile} {
		c := newCluster(t)
		c.must(os.MkdirAll(c.options.Out, 0o777))
		c.must(os.WriteFile(c.path(name), []byte(`{"mine": 1}`), 0o666))
		c.refused("did not write: "+name, nil)
		c.contains(c.read(name), "mine")
	}
}

func TestAFolderKeepsItsKernels(t *testing.T) {
	c := newCluster(t)
	c.command("colep-gpu", "")
	c.options.Device = "cuda"
	for _, step := range []struct{ setting, want string }{{"seed=1", "resident"}, {"kernels=general", "general"}, {"seed=1", "general"}} {
		c.submit(set(step.setting))
		manifest, err := folder.ReadManifest(c.options.Out)
		if c.must(err); manifest.Engine.Instructions != step.want {
			t.Errorf("with %s the engine is %s", step.setting, manifest.Engine)
		}
	}
}

func TestARefusedJobLeavesThePredictorUp(t *testing.T) {
	c := newCluster(t)
	c.options.Set = []string{"smoothing.draws=4", "conformal.methods=[cp]", "knowledge=null"}
	c.submit(nil)
	c.sample(0, 1, 2, 3)
	c.certify()
	before := c.read(folder.ManifestFile) + c.read(pinFile)
	c.command("sbatch", "echo invalid partition >&2; exit 1")
	for _, change := range []string{"conformal.alpha=0.2", "conformal.methods=[cas, {name: aps, certificate: cas, score: aps}]"} {
		c.refused("invalid partition", set(append(c.options.Set, change)...))
		if _, err := folder.CheckOutputs(c.options.Out); err != nil || c.read(folder.ManifestFile)+c.read(pinFile) != before {
			t.Errorf("%s changed the folder: %v", change, err)
		}
	}
}

func TestAMovedProjectIsSubmittedWhereItIs(t *testing.T) {
	c := newCluster(t)
	original, moved := filepath.Dir(c.options.Experiment), filepath.Join(t.TempDir(), "moved")
	c.options.Out = filepath.Join(original, "run")
	c.submit(nil)
	c.must(os.Rename(original, moved))
	c.options.Out = filepath.Join(moved, "run")
	c.submit(func(o *Options) { o.Experiment = o.Out })
	c.contains(c.read("slurm/0002/sample.sbatch"), c.options.Out)
	c.sample(0)
}
