package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"colep/internal/input/badinput"
	"colep/internal/run/evaluate"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
)

// retainedBytes is how much of a run is not read a second time. That is all of a
// small one, on which reading weighs most.
var retainedBytes int64 = 64 << 20

// collect streams every block into a collector, and fails if any is unfit.
func collect(ctx context.Context, dir string, run *needs.Run, options Options) (*evaluate.Outcome, error) {
	collector, err := evaluate.NewCollector(run)
	if err != nil {
		return nil, err
	}
	places := run.Blocks()
	statuses := make(needs.Statuses, len(places))
	retained := make([]*folder.Block, len(places))
	var bytesRead atomic.Int64
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(options.choice().CPUThreads())
	for i, at := range places {
		group.Go(func() error {
			if reading.Err() != nil {
				return context.Cause(reading)
			}
			status, block, err := needs.ReadStatus(dir, at, folder.ReadBlock)
			if statuses[i] = status; err != nil || !status.Finished() {
				return err
			}
			if bytesRead.Add(block.Bytes()) <= retainedBytes {
				retained[at.Number] = block
			}
			return collector.Add(at, block)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if unfit := statuses.Where(func(f needs.Status) bool { return !f.Finished() }); len(unfit) > 0 {
		return nil, refusal(dir, statuses, unfit, options.Set)
	}
	again := func(at needs.Block, names []string) (*folder.Block, error) {
		if block := retained[at.Number]; block != nil {
			return block, nil
		}
		status, block, err := needs.ReadStatus(dir, at, folder.Reader(names...))
		if err == nil && !status.Finished() {
			err = fmt.Errorf("%s changed while it was being read", status.Path)
		}
		return block, err
	}
	return collector.Finish(ctx, again, options.choice().CPUThreads())
}

// refusal names the unfit blocks and their shards, and the command that mends them.
func refusal(dir string, all, unfit needs.Statuses, overrides []string) error {
	const mostNamed = 5
	shards := max(1, slices.MaxFunc(all, func(a, b needs.Status) int { return a.Shards - b.Shards }).Shards)
	command := []string{"colep", "sample", dir}
	for _, override := range overrides {
		command = append(command, "--set", override)
	}
	lines := []string{fmt.Sprintf("no results: %d of %d blocks cannot be used", len(unfit), len(all))}
	unfitShards := map[int]bool{}
	for i, status := range unfit {
		unfitShards[status.Number%shards] = true
		if i < mostNamed {
			lines = append(lines, fmt.Sprintf("  %s (shard %d/%d) is %s", status.Path, status.Number%shards, shards, describeFault(status)))
		}
	}
	if stale := unfit.Where(func(f needs.Status) bool { return len(f.Stale) > 0 }); len(stale) > 0 {
		lines = append(lines, all.DescribeStale(), "  cost:    "+stale.DescribeCost())
		if slices.ContainsFunc(stale, func(f needs.Status) bool { return f.Costly }) {
			command = append(command, "--resample")
		}
	}
	if len(unfitShards) == 1 && shards > 1 {
		command = append(command, "--shard", fmt.Sprintf("%d/%d", unfit[0].Number%shards, shards))
	} else if shards > 1 {
		lines = append(lines, fmt.Sprintf("Shards %v of %d are affected.", slices.Sorted(maps.Keys(unfitShards)), shards))
	}
	return &badinput.Error{At: badinput.Position{File: dir}, Err: errors.New(strings.Join(lines, "\n")), Remedy: command}
}

func describeFault(status needs.Status) string {
	switch {
	case status.Damage != nil:
		return status.Damage.Error()
	case len(status.Stale) > 0:
		return "from other settings"
	case status.Shards == 0:
		return "missing"
	}
	return "unfinished: it lacks " + strings.Join(status.Missing, ", ")
}
