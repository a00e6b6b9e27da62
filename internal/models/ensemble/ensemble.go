// Package ensemble loads an experiment's models, whatever runs each,
// and presents them to a device as one job.
package ensemble

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"

	"colep/internal/device"
	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
	"colep/internal/models/crown"
	"colep/internal/models/readout"
	"colep/internal/network/onnx"
	"colep/internal/network/plan"
)

// Ensemble is the models of one experiment, for images of one shape.
type Ensemble struct {
	Image  plan.Shape
	Models []*Model
	Heads  readout.Heads

	front *front
	whole *plan.Plan // a native front and all the native models behind it, as one

	external sync.Mutex // devices take turns on ONNX Runtime
}

// Load opens the experiment's models. The records are those of a stored run, if any,
// in the same order. A model that is the same keeps its record, even if it has come to run natively.
func Load(exp *experiment.Experiment, image plan.Shape, threads int, recorded ...readout.Record) (*Ensemble, error) {
	e := &Ensemble{Image: image}
	if err := e.load(exp, loader{threads: threads, sigma: exp.Smoothing.Sigma, classes: exp.Classes, recorded: recorded}); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

func (e *Ensemble) load(exp *experiment.Experiment, l loader) (err error) {
	input := e.Image
	if exp.Front != nil {
		if e.front, err = l.openFront(exp.Front, e.Image); err != nil {
			return blame(exp.Front.At, err)
		}
		input, l.front, l.sigma = e.front.output, e.front, 0 // behind a denoiser, a model does not meet the noise
	}
	stored := make([]readout.Record, len(exp.Models))
	copy(stored, l.recorded)
	for i, entry := range exp.Models {
		model, err := l.model(entry, stored[i], input)
		if err != nil && e.front != nil {
			err = fmt.Errorf("%w (its images are the output of the front, %s)", err, e.front.Name)
		}
		if err != nil {
			return blame(entry.At, err)
		}
		e.Models = append(e.Models, model)
	}
	if e.front != nil {
		if err := e.putBehindFront(); err != nil {
			return blame(exp.Front.At, err)
		}
	}
	e.Heads, err = readout.Resolve(exp, e.Records())
	return err
}

// LoadAlone opens one ONNX file, and takes all its outputs as classes. A zero
// shape is read from the file.
func LoadAlone(path string, image plan.Shape, threads, copies int) (*Ensemble, error) {
	model, err := loader{threads: threads}.model(experiment.Model{File: path}, readout.Record{}, image)
	if err != nil {
		return nil, blame(badinput.Position{}, err)
	}
	width := model.Width()
	e := &Ensemble{Image: model.image, Heads: readout.Heads{Classes: width, Leaves: copies * width, Columns: copies * width}}
	for i := range copies {
		head := device.Head{Activation: device.Softmax, Temperature: 1}
		for column := range width {
			head.Columns = append(head.Columns, i*width+column)
		}
		head.Leaves = head.Columns
		e.Models, e.Heads.List, e.Heads.Models = append(e.Models, model), append(e.Heads.List, head), append(e.Heads.Models, i)
	}
	return e, nil
}

// blame makes a failure to load a model the input's fault, unless it is colep's.
func blame(at badinput.Position, err error) error {
	if errors.Is(err, onnx.ErrInternal) {
		return err
	}
	return at.Errorf("%w", err)
}

// Records describe the models.
func (e *Ensemble) Records() []readout.Record {
	var records []readout.Record
	for _, model := range e.Models {
		records = append(records, model.Record)
	}
	return records
}

// LogRunners says which models the device's own kernels run. Those that ONNX
// Runtime runs were logged, with the reason, when they were loaded.
func (e *Ensemble) LogRunners() {
	var native []string
	if e.front != nil && e.front.Plan != nil {
		native = append(native, e.front.Name)
	}
	for _, model := range e.Models {
		if model.Plan != nil {
			native = append(native, model.Name)
		}
	}
	if len(native) > 0 {
		logrus.Infof("colep's own kernels run %s", strings.Join(native, ", "))
	}
}

// RequireNative refuses a task that must look inside the networks.
func (e *Ensemble) RequireNative(task string) error {
	for _, model := range e.Models {
		if model.Plan == nil {
			return model.at.Errorf("%s needs models that run on colep's own kernels, but %s is %s", task, model.Name, describeRunner(model.Runner))
		}
	}
	return nil
}

// RequireBoundable refuses models that crown-ibp cannot bound, and names the cause.
func (e *Ensemble) RequireBoundable() error {
	if err := e.RequireNative("crown-ibp"); err != nil {
		return err
	}
	for _, model := range e.Models {
		if err := crown.Check(model.Plan); err != nil {
			return model.at.Errorf("crown-ibp cannot be used with %s: %w; choose a certificate that uses smoothing", model.Name, err)
		}
	}
	return nil
}

func describeRunner(runner string) string {
	if runner == readout.Recorded {
		return "only a recording"
	}
	return "run through " + runner
}

// Explain gives a *device.OutputError the model's name. Other errors pass.
func (e *Ensemble) Explain(err error) error {
	output, ok := errors.AsType[*device.OutputError](err)
	if !ok {
		return err
	}
	name := e.Models[output.Model].Name
	if e.front != nil { // they may have run as one
		name = e.front.Name + " or a model behind it"
	}
	return fmt.Errorf("%s gave NaN, an infinity or a probability outside [0, 1] on image %d, so nothing can be certified; "+
		"check its normalize and activation settings, and on a GPU try precision: fp32", name, output.Image)
}

// Close releases the sessions and files of the models.
func (e *Ensemble) Close() {
	models := e.Models
	if e.front != nil {
		models = append(slices.Clip(models), e.front.Model)
	}
	for _, model := range models {
		if model.network != nil {
			_ = model.network.Close()
		}
		if model.recording != nil {
			_ = model.recording.Close()
		}
		for _, attack := range model.attacks {
			_ = attack.close()
		}
		model.network, model.recording, model.attacks = nil, nil, nil
	}
}
