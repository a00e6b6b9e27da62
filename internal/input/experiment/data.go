package experiment

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"

	"colep/internal/input/badinput"
)

// Data says which images to read, and how to prepare them.
type Data struct {
	Path        string   `json:"path" path:"true"`
	Format      string   `json:"format,omitempty" oneof:"npz idx gtsrb cifar10 awa2 folders labels"`
	Part        string   `json:"part,omitempty" oneof:"test training rest"`
	Size        []int    `json:"size,omitempty" range:"[1,4096]"`   // height and width
	Resize      int      `json:"resize,omitempty" range:"[1,8192]"` // the shorter side, before a centre crop to Size
	Channels    int      `json:"channels,omitempty" range:"[1,3]"`
	Layout      string   `json:"layout,omitempty" oneof:"channels-first channels-last"` // of an array with four axes
	Orientation string   `json:"orientation,omitempty" oneof:"exif stored"`
	Range       *Range   `json:"range,omitempty"`
	Keep        []string `json:"keep,omitempty"` // source labels, in class order
	List        string   `json:"list,omitempty" path:"true"`
	Sample      int      `json:"sample,omitempty" range:"[1,16777216]"`
	SampleSeed  uint64   `json:"sample_seed,omitempty"`
	Limit       int      `json:"limit,omitempty" range:"[0,16777216]"`

	At badinput.Position `json:"-"`
	// Calibrates is true of the entry under split.calibration.
	Calibrates bool `json:"-"`
	// Recorded says that every model is a recording, so that labels are enough.
	Recorded bool `json:"-"`
	// Reach is set for queries: how far in ℓ2 an attack may have taken one out of the range.
	Reach *float64 `json:"-"`

	// Columns names a table's columns. A query that names its own must have the same.
	Columns []string `json:"columns,omitempty"`
}

// Values of Data.Layout and Data.Orientation.
const (
	ChannelsFirst = "channels-first"
	ChannelsLast  = "channels-last"
	ByEXIF        = "exif"
)

// LabelsFormat is the format of data that has no pixels.
const LabelsFormat = "labels"

// LabelsOnly reports whether an opened entry has no pixels. Its shape then says
// nothing about the images that were recorded.
func (d *Data) LabelsOnly() bool { return d.Format == LabelsFormat }

// Bounds are the least and the greatest value of a prepared image: 0 and 1
// by default, and infinite under range: none.
func (d *Data) Bounds() (low, high float32) {
	if d == nil || d.Range == nil {
		return 0, 1
	}
	return float32(d.Range.Low), float32(d.Range.High)
}

// Range is the interval that an array's values lie in.
type Range struct{ Low, High float64 }

const noRange = "none"

var unbounded = Range{math.Inf(-1), math.Inf(1)}

// MarshalJSON writes the form that the experiment file has.
func (r Range) MarshalJSON() ([]byte, error) {
	if r == unbounded {
		return json.Marshal(noRange)
	}
	return json.Marshal([]float64{r.Low, r.High})
}

// UnmarshalJSON reverses MarshalJSON.
func (r *Range) UnmarshalJSON(stored []byte) error {
	tree, err := storedTree(stored)
	if err != nil {
		return err
	}
	return decodeRange(tree, r, "range")
}

func decodeRange(n *node, into *Range, key string) error {
	if strings.EqualFold(n.text, noRange) {
		*into = unbounded
		return nil
	}
	ends := n.list()
	if len(ends) != 2 {
		return n.Errorf("%s is [low, high], or none for values without bounds", key)
	}
	low, errLow := decodeNumber(ends[0], key, "[-1e30,1e30]")
	high, errHigh := decodeNumber(ends[1], key, "[-1e30,1e30]")
	if err := cmp.Or(errLow, errHigh); err != nil {
		return err
	}
	if float32(low) >= float32(high) {
		return n.Errorf("%s is [%g, %g], and its low end must be below its high end", key, low, high)
	}
	*into = Range{low, high}
	return nil
}

// markEntries tells the held-out entries what they are for.
func (e *Experiment) markEntries() {
	recorded := len(e.Models) > 0 && !slices.ContainsFunc(e.Models, func(m Model) bool { return m.Recorded == "" })
	if e.Data != nil {
		e.Data.Recorded = recorded
	}
	if own := e.Split.Calibration.Data; own != nil {
		own.Recorded, own.Calibrates = recorded, true
	}
}

func (e *Experiment) resolveData() error {
	training := cmp.Or(e.Training, &Training{})
	for _, entry := range []*Data{training.Data, training.Others} {
		if entry != nil {
			entry.Part = cmp.Or(entry.Part, "training")
		}
	}
	return cmp.Or(
		e.resolveEntry(e.Data, "data", e.Classes),
		e.resolveEntry(e.Split.Calibration.Data, "split.calibration", e.Classes),
		e.resolveEntry(training.Data, "training.data", e.Classes),
		e.resolveOthers(training.Others))
}

func (e *Experiment) resolveOthers(others *Data) error {
	if others == nil {
		return nil
	}
	if len(others.Keep) == 0 {
		return others.At.Errorf("training.others.keep is missing: list the labels of the classes that are not certified")
	}
	if err := e.resolveEntry(others, "training.others", others.Keep); err != nil || e.Data == nil || others.Path != e.Data.Path {
		return err
	}
	for _, label := range others.Keep {
		if slices.Contains(e.Data.Keep, label) || e.Data.Keep == nil && slices.Contains(e.Classes, label) {
			return e.At("training.others.keep").Errorf("training.others.keep has %s, which is a certified class", label)
		}
	}
	return nil
}

func (e *Experiment) resolveEntry(entry *Data, key string, classes []string) error {
	if entry == nil {
		return nil
	}
	if e.Data != nil && entry != e.Data {
		entry.inherit(e.Data)
	}
	if len(entry.Size) == 1 {
		entry.Size = []int{entry.Size[0], entry.Size[0]}
	}
	switch {
	case entry.Path == "":
		return entry.At.Errorf("%s.path is missing", key)
	case entry.Calibrates && e.Data != nil && !sameRange(entry.Range, e.Data.Range):
		return e.At(key+".range").Errorf("%s.range differs from data.range: give it once, under data", key)
	case entry.Channels == 2:
		return e.At(key+".channels").Errorf("%s.channels is 1 for grey or 3 for colour", key)
	case len(entry.Size) > 2:
		return e.At(key+".size").Errorf("%s.size is one number, or [height, width]", key)
	case entry.Resize > 0 && entry.Size != nil && entry.Resize < slices.Max(entry.Size):
		return e.At(key+".resize").Errorf("%s.resize is %d, too small to crop %d×%d from", key, entry.Resize, entry.Size[0], entry.Size[1])
	case entry.Keep != nil && len(entry.Keep) != len(classes):
		return e.At(key+".keep").Errorf("%s.keep has %d labels for %d classes: give one a class, in class order", key, len(entry.Keep), len(classes))
	case entry.Part == "rest" && entry.List == "" && entry.Sample == 0:
		return e.At(key+".part").Errorf("%s.part is rest, which needs a list or a sample to leave out", key)
	}
	return distinct(e, key+".keep", entry.Keep)
}

func sameRange(a, b *Range) bool { return a == b || a != nil && b != nil && *a == *b }

// inherit prepares further images as the experiment's own are prepared.
func (d *Data) inherit(main *Data) {
	if d.Size == nil {
		d.Size = main.Size
	}
	d.Resize, d.Channels = cmp.Or(d.Resize, main.Resize), cmp.Or(d.Channels, main.Channels)
	d.Layout, d.Orientation = cmp.Or(d.Layout, main.Layout), cmp.Or(d.Orientation, main.Orientation)
	d.Range = cmp.Or(d.Range, main.Range)
	if d.Path = cmp.Or(d.Path, main.Path); d.Path != main.Path {
		return
	}
	d.Format = cmp.Or(d.Format, main.Format)
	if d.Keep == nil {
		d.Keep = main.Keep
	}
}
