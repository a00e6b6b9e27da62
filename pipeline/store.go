package pipeline

import (
	"context"
	"fmt"
	"io"

	"github.com/sirupsen/logrus"

	"colep/internal/atomicfile"
	"colep/internal/run/folder"
	"colep/internal/run/needs"
)

// folderStore is the blocks of a run folder.
type folderStore struct {
	dir      string
	resample bool
	// beforeSaving is called before each write of a block.
	beforeSaving func() error
}

func (s *folderStore) load(_ context.Context, at needs.Block) (*folder.Block, error) {
	// Another process may have moved on, and only a whole read shows damage.
	status, block, err := needs.ReadStatus(s.dir, at, folder.ReadBlock)
	if err != nil || status.Finished() {
		return nil, err
	}
	if status.Damage != nil {
		logrus.Warnf("%s is %v; sampling it again", status.Path, status.Damage)
	}
	if status.Costly && !s.resample {
		return nil, needs.Statuses{status}.RefuseStale(s.dir, false)
	}
	for name := range status.Stale {
		delete(block.Statistics, name)
	}
	return block, nil
}

func (s *folderStore) save(at needs.Block, block *folder.Block, finished bool) error {
	if !finished {
		// Never set back a block that a second process on this shard has finished.
		if onDisk, _, err := needs.ReadStatus(s.dir, at, folder.ReadBlock); err == nil && onDisk.Finished() {
			return nil
		}
	}
	return s.write(at, block.Encode)
}

func (s *folderStore) write(at needs.Block, fill func(io.Writer) error) error {
	if err := s.beforeSaving(); err != nil {
		return err
	}
	if err := atomicfile.Write(at.Set.Path(s.dir, at.Index), fill); err != nil {
		return fmt.Errorf("%w; what was saved before is whole, and the same command resumes from it", err)
	}
	return nil
}
