package pipeline

import (
	"context"
	"testing"
	"time"

	"colep/internal/fixture"
	"colep/internal/run/folder"
)

// Only what is saved unasked survives a kill.
func TestAnUnfinishedBlockIsSavedWithoutASignal(t *testing.T) {
	const draws = 1 << 23 // so many that the first block cannot finish meanwhile
	defer func(was time.Duration) { saveInterval = was }(saveInterval)
	saveInterval = 0
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	options := Options{Experiment: fixture.Experiment(t), Out: t.TempDir(), Set: []string{"smoothing.draws=8388608"}, Device: "cpu"}
	ended := make(chan error, 1)
	go func() { ended <- Sample(ctx, options) }()
	done := 0
	for done == 0 && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
		if block, err := folder.ReadHeader(folder.BlockPath(options.Out, "clean", 0)); err == nil && ctx.Err() == nil && block.Statistics["leaves"] != nil {
			done = block.Statistics["leaves"].Done
		}
	}
	stop()
	if err := <-ended; done == 0 || done == draws {
		t.Errorf("the first save held %d draws: %v", done, err)
	}
}
