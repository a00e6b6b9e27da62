package runfolder

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/sirupsen/logrus"

	"colep/internal/atomicfile"
	"colep/internal/input/badinput"
)

// Consent stops before stale statistics are replaced, unless that was asked for
// or kept draws make it free.
func (f Findings) Consent(dir string, resample bool) error {
	stale := f.Where(func(finding Finding) bool { return len(finding.Stale) > 0 })
	if len(stale) == 0 {
		return nil
	}
	if len(stale.Where(func(finding Finding) bool { return finding.Costly })) == 0 {
		logrus.Warnf("%s: %s\n  making them anew from the kept draws", dir, f.DescribeStale())
		return nil
	}
	if resample {
		logrus.Warnf("%s: %s\n  replacing them", dir, f.DescribeStale())
		return nil
	}
	return badinput.Position{File: dir}.Errorf("%s\n  cost:    %s\nAdd --resample to replace them, or choose another --out.",
		f.DescribeStale(), stale.DescribeCost())
}

type pin struct {
	Format int    `json:"format"`
	Engine string `json:"engine"`
	Inputs string `json:"inputs"` // a hash of the images and the models
}

// Pin binds shards that start before any has saved a block. The first to come
// records its engine and inputs at path, and the others must match them.
func (m *Manifest) Pin(path string) error {
	own := pin{Format, m.Engine.String(), Digest(m.Images.SHA256, m.Models)}
	if err := atomicfile.CreateJSON(path, own); !errors.Is(err, fs.ErrExist) {
		return err
	}
	var first pin
	if err := ReadVersioned(path, &first); err != nil {
		return err
	}
	if first.Engine != own.Engine {
		return fmt.Errorf("this machine's engine is %s, but %s binds the run to %s: run every shard on nodes of one kind (sbatch's --constraint)",
			own.Engine, path, first.Engine)
	}
	if first.Inputs != own.Inputs {
		return fmt.Errorf("the images or models are not those that the first shard read, as %s records them", path)
	}
	return nil
}
