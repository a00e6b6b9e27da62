package ensemble

import (
	"cmp"
	"path/filepath"

	"colep/internal/input/experiment"
	"colep/internal/models/readout"
	"colep/internal/network/plan"
)

// LoadSome opens only the chosen models of a stored run, whose records and heads
// are given. The others need no file. They keep their columns, which hold zeros.
func LoadSome(exp *experiment.Experiment, image plan.Shape, threads int, records []readout.Record, heads readout.Heads, chosen []int) (*Ensemble, error) {
	e := &Ensemble{Image: image}
	if len(chosen) > 0 {
		some := *exp
		some.Models = nil
		var theirs []readout.Record
		for _, i := range chosen {
			some.Models, theirs = append(some.Models, exp.Models[i]), append(theirs, records[i])
		}
		var err error
		if e, err = Load(&some, image, threads, theirs...); err != nil {
			return nil, err
		}
	}
	all := make([]*Model, len(records))
	for i, entry := range exp.Models {
		all[i] = &Model{Record: records[i], Name: filepath.Base(cmp.Or(entry.File, entry.Recorded))}
	}
	for position, i := range chosen {
		all[i] = e.Models[position]
	}
	e.Models, e.Heads = all, heads
	return e, nil
}
