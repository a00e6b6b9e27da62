package worker

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"colep/internal/fixture"
	"colep/internal/hardware"
	"colep/internal/input/experiment"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
)

func TestBlocksFilledTogetherEqualThoseFilledAlone(t *testing.T) {
	exp := must(experiment.Load(fixture.Experiment(t), []string{
		"smoothing={sigma: 0.25, draws: 40, keep_draws: 3}", "conformal.methods=[colep-joint, colep-crown]", "attack={steps: 2, draws: 1, limit: 40}",
	}))
	inputs := must(Open(exp, hardware.Choice{Device: hardware.CPU}))
	defer inputs.Close()
	run := must(inputs.Needs(t.Context()))
	worker := must(inputs.Worker(inputs.Devices[0], run))
	defer worker.Close()
	fill := func(tasks ...Task) (passes int) {
		if err := worker.Fill(t.Context(), tasks, func(more int) { passes += more }); err != nil {
			t.Fatal(err)
		}
		return passes
	}
	for _, set := range run.ImageSets {
		var alone, together []Task
		passes := 0
		for index := range set.Blocks() {
			at := needs.Block{Set: set, Index: index}
			alone, together = append(alone, must(inputs.Task(run, at, folder.NewBlock()))), append(together, must(inputs.Task(run, at, folder.NewBlock())))
			passes += fill(alone[index])
		}
		if worker.Fill(t.Context(), []Task{alone[0], together[1]}, func(int) {}) == nil {
			t.Error("a finished block was filled together with a new one")
		}
		if spanned := fill(together...); spanned != passes {
			t.Errorf("%s takes %d passes together, and %d alone", set.Name, spanned, passes)
		}
		for _, task := range together {
			delete(task.Block.Statistics, "score-joint-lac") // to be rebuilt, from the kept draws first
		}
		fill(together...)
		if !slices.EqualFunc(alone, together, func(a, b Task) bool { return reflect.DeepEqual(a.Block.Statistics, b.Block.Statistics) }) {
			t.Errorf("the blocks of %s differ", set.Name)
		}
		if quick, slow := worker.NextSpan(alone[:1], time.Millisecond), worker.NextSpan(alone, 3*time.Second); quick != mostSpanned || slow != 1 {
			t.Errorf("spans are of %d quick blocks, or %d slow ones", quick, slow)
		}
	}
}
