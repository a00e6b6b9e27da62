package worker

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"testing"

	"colep/internal/device"
	"colep/internal/fixture"
	"colep/internal/hardware"
	"colep/internal/input/experiment"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// firstBlock gives a worker for an experiment, and the task of bringing a block
// to so many draws.
func firstBlock(t *testing.T, file string, block *folder.Block, draws int, overrides ...string) (*Worker, Task) {
	t.Helper()
	exp := must(experiment.Load(file, append(overrides, fmt.Sprint("smoothing.draws=", draws))))
	inputs := must(Open(exp, hardware.Choice{Device: hardware.CPU}))
	t.Cleanup(inputs.Close)
	run := must(inputs.Needs(t.Context()))
	worker, set := must(inputs.Worker(inputs.Devices[0], run)), run.ImageSets[0]
	t.Cleanup(func() { _ = worker.Close() })
	return worker, Task{
		Statistics: set.Statistics, Block: block, Images: must(inputs.Read(set.BlockImages(0))), Noise: run.Noise(set),
		Depends: func(needed needs.Statistic) map[string]string { return set.Depends(needed, 0) },
	}
}

// fill returns the forward passes that each image took.
func fill(t *testing.T, file string, block *folder.Block, draws int, overrides ...string) (passes int) {
	t.Helper()
	worker, task := firstBlock(t, file, block, draws, overrides...)
	if err := worker.Fill(t.Context(), []Task{task}, func(more int) { passes += more }); err != nil {
		t.Fatal(err)
	}
	return passes / len(task.Images)
}

func TestExtendingRunsEachDrawOnce(t *testing.T) {
	file, grown, earlier := fixture.Experiment(t), folder.NewBlock(), 0
	fill(t, file, grown, 40)
	for i, draws := range []int{40, 41, device.MaxListed, device.MaxListed + 1, 2100} {
		whole := folder.NewBlock()
		fill(t, file, whole, draws)
		if passes := fill(t, file, grown, draws); i > 0 && passes != draws-earlier {
			t.Errorf("going from %d to %d draws takes %d passes", earlier, draws, passes)
		}
		if !reflect.DeepEqual(grown.Statistics, whole.Statistics) {
			t.Errorf("extending to %d draws differs from sampling them at once", draws)
		}
		if score := whole.Statistics["score-none-lac"]; (score.Bins != nil) != (draws <= device.MaxListed) || score.On(device.GridFor(3, false))(0).Draws() != draws {
			t.Errorf("%d draws are stored as %d bins and %d counts", draws, len(score.Bins), len(score.Histograms))
		}
		earlier = draws
	}
}

func TestAStoppedBlockGoesOnToTheSameStatistics(t *testing.T) {
	file, whole, stopped := fixture.Experiment(t), folder.NewBlock(), folder.NewBlock()
	fill(t, file, whole, 100)
	worker, task := firstBlock(t, file, stopped, 100)
	stops := 0
	for ; !reflect.DeepEqual(stopped.Statistics, whole.Statistics); stops++ {
		ctx, stop := context.WithCancel(t.Context())
		err := worker.Fill(ctx, []Task{task}, func(int) { stop() })
		if stop(); !errors.Is(err, context.Canceled) {
			t.Fatalf("after %d stops the block differs, and Fill gives %v", stops, err)
		}
	}
	if stops < 4 {
		t.Errorf("the block was stopped only %d times", stops)
	}
}

func TestKeptDrawsRebuildAScoreWithoutTheModels(t *testing.T) {
	const keep = "smoothing.keep_draws=50"
	file, whole := fixture.Experiment(t), folder.NewBlock()
	fill(t, file, whole, 60, keep)
	rebuilt := whole.Clone()
	delete(rebuilt.Statistics, "score-none-lac")
	if passes := fill(t, file, rebuilt, 60, keep); passes != 10 || !reflect.DeepEqual(rebuilt.Statistics, whole.Statistics) {
		t.Errorf("rebuilding takes %d passes, or gives other statistics", passes)
	}
}
