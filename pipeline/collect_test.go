package pipeline

import (
	"testing"

	"colep/internal/fixture"
)

func TestBlocksThatAreReadTwiceGiveTheSameResults(t *testing.T) {
	experiment := fixture.Experiment(t)
	retained := run(t, experiment, smallAttack)
	defer func(was int64) { retainedBytes = was }(retainedBytes)
	retainedBytes = 0
	sameResults(t, "reading blocks again", run(t, experiment, smallAttack), retained)
}
