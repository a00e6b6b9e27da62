package folder

import (
	"errors"
	"fmt"
	"io/fs"

	"colep/internal/atomicfile"
)

type shardRecord struct {
	Format int    `json:"format"`
	Engine string `json:"engine"`
	Inputs string `json:"inputs"` // a hash of the images and the models
}

// MatchFirstShard binds shards that start before any has saved a block. The first to come
// records its engine and inputs at path, and the others must match them.
func (m *Manifest) MatchFirstShard(path string) error {
	own := shardRecord{Format, m.Engine.String(), Digest(m.Images.SHA256, m.Models)}
	if err := atomicfile.CreateJSON(path, own); !errors.Is(err, fs.ErrExist) {
		return err
	}
	var first shardRecord
	if err := ReadVersioned(path, &first); err != nil {
		return err
	}
	if first.Engine != own.Engine {
		return fmt.Errorf("this machine's engine is %s, but %s binds the run to %s: run every shard on nodes of one kind, as a SLURM constraint ensures",
			own.Engine, path, first.Engine)
	}
	if first.Inputs != own.Inputs {
		return fmt.Errorf("the images or models are not those that the first shard read, as %s records them", path)
	}
	return nil
}

// GuardPin refuses a file of that name in dir that is no record of MatchFirstShard.
func GuardPin(dir, name string) error { return guardRecord(dir, name, "engine") }
