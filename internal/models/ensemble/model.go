package ensemble

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/sirupsen/logrus"

	"colep/internal/input/badinput"
	"colep/internal/input/dataset"
	"colep/internal/input/experiment"
	"colep/internal/input/npz"
	"colep/internal/models/readout"
	"colep/internal/network/onnx"
	"colep/internal/network/ort"
	"colep/internal/network/plan"
)

// Model is a loaded model.
type Model struct {
	readout.Record
	Name      string
	Plan      *plan.Plan // from the noisy image on, if all of that runs natively
	TrainedOn []uint64   // fingerprints of images

	at    badinput.Position
	image plan.Shape
	// What follows any front is a recording, or else network and then own, of which
	// one may be nil.
	recording *npz.Array
	network   *ort.Network
	own       *plan.Plan

	path    string                     // of a recording
	attacks map[string]*recordedAttack // beside it, once loaded
}

// extend appends steps to what the model computes.
func (m *Model) extend(tail *plan.Plan) (err error) {
	if m.own != nil {
		tail, err = m.own.Then(tail)
	}
	if m.own = tail; m.network == nil {
		m.Plan = tail
	}
	return err
}

// rehash makes a model's hash cover something more that shapes its logits.
func rehash(hash string, parts ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln([]byte(hash), parts...)))
}

// loader has what all the files of an experiment are opened with.
type loader struct {
	threads  int
	sigma    float64
	classes  []string
	front    *front
	recorded []readout.Record
}

func (l loader) model(entry experiment.Model, stored readout.Record, input plan.Shape) (model *Model, err error) {
	if entry.Recorded != "" {
		model, err = loadRecording(entry)
	} else {
		model, _, err = l.open(entry.File, entry.Normalize, input)
	}
	if err != nil {
		return nil, err
	}
	model.at = entry.At
	return model, l.read(model, entry, stored)
}

// open reads an ONNX file, and chooses its runner.
func (l loader) open(path string, normalize *experiment.Normalize, input plan.Shape) (_ *Model, _ *onnx.Model, err error) {
	file, reason := onnx.LoadWith(path, input, ort.Evaluate)
	if file == nil {
		return nil, nil, reason
	}
	model := &Model{Name: filepath.Base(path), Record: readout.Record{SHA256: file.SHA256, Runner: readout.Native}, image: file.Input.Image}
	native := file.Plan
	// A stored run keeps its runner only where the other would compute another function.
	began := l.runnerOf(file)
	if began == readout.Native && file.Disputed != nil {
		logrus.Warnf("%v; this run began on colep's own kernels, and stays there", reason)
		native = file.Disputed
	}
	if onRuntime := began != "" && began != readout.Native; onRuntime && file.Widened {
		native, reason = nil, &onnx.UnsupportedError{Reason: "this run began there, with the model's own float16 arithmetic"}
	} else if !onRuntime && file.Misread {
		if model.SHA256 = rehash(file.SHA256, "corrected"); began != "" {
			logrus.Warnf("the release that began this run misread a clip or a power in %s, so the run must be sampled again", model.Name)
		}
	}
	if model.TrainedOn, err = dataset.DecodeFingerprints(file.Metadata["colep.trained_on"]); err != nil {
		return nil, nil, fmt.Errorf("%s: the record of its training images is damaged: %w", model.Name, err)
	}
	if trained, err := strconv.ParseFloat(file.Metadata["colep.sigma"], 64); err == nil && l.sigma > 0 && trained > 0 && trained != l.sigma {
		logrus.Warnf("%s was trained with σ = %g but is run with σ = %g: the guarantee holds, but sets may be large", model.Name, trained, l.sigma)
	}
	if native == nil {
		return model, file, l.fallBack(model, file, normalize, reason)
	}
	model.setOutputs(native.Ports)
	if normalize != nil {
		if native, err = native.Normalized(normalize.Mean, normalize.Std); err != nil {
			return nil, nil, err
		}
	}
	return model, file, model.extend(native)
}

// runnerOf is the runner on which the stored run began a file, if it has that file.
func (l loader) runnerOf(file *onnx.Model) string {
	if i := slices.IndexFunc(l.recorded, func(r readout.Record) bool { return r.SHA256 == file.SHA256 }); i >= 0 {
		return l.recorded[i].Runner
	}
	return ""
}

func (l loader) fallBack(model *Model, file *onnx.Model, normalize *experiment.Normalize, reason error) (err error) {
	options := ort.Options{Threads: l.threads}
	if normalize != nil {
		options.Mean, options.Std = normalize.Mean, normalize.Std
	}
	// ONNX Runtime is also the judge of a graph that lowering takes for malformed.
	if model.network, err = ort.Open(file, options); err != nil && errors.As(reason, new(*onnx.UnsupportedError)) {
		return fmt.Errorf("%w; ONNX Runtime could run it, but: %w", reason, err)
	} else if err != nil {
		return reason
	}
	version, err := ort.Version()
	model.Runner = "onnxruntime " + version
	model.setOutputs(model.network.Ports())
	logrus.Infof("%s runs on the CPU through %s, because %v", model.Name, model.Runner, reason)
	return err
}

func (m *Model) setOutputs(ports []plan.Port) {
	for _, port := range ports {
		m.Outputs = append(m.Outputs, readout.Output{Name: port.Name, Width: port.Width, EndsIn: string(port.EndsIn)})
	}
}
