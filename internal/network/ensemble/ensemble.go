// Package ensemble loads an experiment's models, whatever runs each,
// and presents them to a device as one job.
package ensemble

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"

	"colep/internal/device"
	"colep/internal/input/badinput"
	"colep/internal/input/dataset"
	"colep/internal/input/experiment"
	"colep/internal/input/npz"
	"colep/internal/network/onnx"
	"colep/internal/network/ort"
	"colep/internal/network/plan"
	"colep/internal/network/readout"
)

// Model is a loaded model. Exactly one of its plan, network and recording is set.
type Model struct {
	readout.Record
	Name      string
	Plan      *plan.Plan // with its normalisation
	TrainedOn []uint64   // fingerprints of images

	at        badinput.Position
	image     plan.Shape
	network   *ort.Network
	recording *npz.Array
}

// Ensemble is the models of one experiment, for images of one shape.
type Ensemble struct {
	Image  plan.Shape
	Models []*Model
	Heads  readout.Heads

	external sync.Mutex // devices take turns on ONNX Runtime
}

// Load opens the experiment's models. One that a run has recorded keeps its runner,
// since the run's statistics rest on that runner's arithmetic.
func Load(exp *experiment.Experiment, image plan.Shape, threads int, recorded ...readout.Record) (*Ensemble, error) {
	e := &Ensemble{Image: image}
	for _, entry := range exp.Models {
		model, err := load(entry, image, threads, exp.Smoothing.Sigma, recorded)
		if err != nil {
			e.Close()
			return nil, blame(entry.At, err)
		}
		e.Models = append(e.Models, model)
	}
	var err error
	if e.Heads, err = readout.Resolve(exp, e.Records()); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// LoadAlone opens one ONNX file, and takes all its outputs as classes. A zero
// shape is read from the file.
func LoadAlone(path string, image plan.Shape, threads, copies int) (*Ensemble, error) {
	model, err := load(experiment.Model{File: path}, image, threads, 0, nil)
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

func load(entry experiment.Model, image plan.Shape, threads int, sigma float64, recorded []readout.Record) (*Model, error) {
	if entry.Recorded != "" {
		return loadRecording(entry)
	}
	var mean, std []float64
	if entry.Normalize != nil {
		mean, std = entry.Normalize.Mean, entry.Normalize.Std
	}
	file, err := onnx.Load(entry.File, image)
	_, unsupported := errors.AsType[*onnx.UnsupportedError](err)
	if err != nil && !unsupported {
		return nil, err
	}
	model := &Model{Name: filepath.Base(entry.File), Record: readout.Record{SHA256: file.SHA256, Runner: readout.Native}, at: entry.At, image: file.Input.Image}
	if !unsupported && slices.ContainsFunc(recorded, func(r readout.Record) bool { return r.SHA256 == file.SHA256 && r.Runner != readout.Native }) {
		unsupported, err = true, errors.New("the run began there; in a new folder it would run natively")
	}
	var ports []plan.Port
	if reason := err; unsupported {
		if model.network, err = ort.Open(file, ort.Options{Mean: mean, Std: std, Threads: threads}); err != nil {
			return nil, fmt.Errorf("%w; ONNX Runtime could run it, but: %w", reason, err)
		}
		version, err := ort.Version()
		if err != nil {
			return nil, err
		}
		model.Runner, ports = "onnxruntime "+version, model.network.Ports()
		logrus.Infof("%s runs on the CPU through %s, because %v", model.Name, model.Runner, reason)
	} else {
		model.Plan, ports = file.Plan, file.Plan.Ports
		if mean != nil {
			if model.Plan, err = file.Plan.Normalized(mean, std); err != nil {
				return nil, err
			}
		}
	}
	for _, port := range ports {
		model.Outputs = append(model.Outputs, readout.Output{Name: port.Name, Width: port.Width, EndsIn: string(port.EndsIn)})
	}
	if trained, err := strconv.ParseFloat(file.Metadata["colep.sigma"], 64); err == nil && sigma > 0 && trained > 0 && trained != sigma {
		logrus.Warnf("%s was trained with σ = %g but is run with σ = %g: the guarantee holds, but sets may be large", model.Name, trained, sigma)
	}
	if model.TrainedOn, err = dataset.DecodeFingerprints(file.Metadata["colep.trained_on"]); err != nil {
		return nil, fmt.Errorf("%s: the record of its training images is damaged: %w", model.Name, err)
	}
	return model, nil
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
	for _, model := range e.Models {
		if model.Runner == readout.Native {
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
			return model.at.Errorf("%s needs the native engine, but %s is %s", task, model.Name, describeRunner(model.Runner))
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
	return fmt.Errorf("%s gave NaN, an infinity or (under activation: none) a value outside [0, 1] on image %d, so nothing can be certified; "+
		"check its normalize setting, and on a GPU try precision: fp32", e.Models[output.Model].Name, output.Image)
}

// Close releases the sessions and files of the models.
func (e *Ensemble) Close() {
	for _, model := range e.Models {
		if model.network != nil {
			_ = model.network.Close()
		}
		if model.recording != nil {
			_ = model.recording.Close()
		}
		model.network, model.recording = nil, nil
	}
}
