package ort

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"colep/internal/device"
	"colep/internal/device/reference"
	"colep/internal/network/onnx"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

const fixtures = "../onnx/testdata"

var _ device.Network = (*Network)(nil)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// load skips the test without the library, unless the library was asked for.
func load(t *testing.T, path string) *onnx.Model {
	t.Helper()
	if _, err := Version(); err != nil && os.Getenv(LibraryVariable) == "" {
		t.Skip(err)
	}
	model, err := onnx.Load(path, plan.Shape{})
	if unsupported := new(onnx.UnsupportedError); !errors.As(err, &unsupported) {
		check(t, err)
	}
	return model
}

func open(t *testing.T, model *onnx.Model, options Options) *Network {
	t.Helper()
	network, err := Open(model, options)
	check(t, err)
	t.Cleanup(func() { check(t, network.Close()) })
	return network
}

func forward(t *testing.T, network *Network, images []float32) []float32 {
	t.Helper()
	logits, err := network.Forward(images)
	check(t, err)
	return logits
}

func TestRunnersAgree(t *testing.T) {
	paths, err := filepath.Glob(fixtures + "/*.onnx")
	check(t, err)
	modern, err := filepath.Glob(fixtures + "/modern/*.onnx")
	check(t, err)
	paths = append(paths, modern...)
	if root := os.Getenv("COLEP_TEST_DATA"); root != "" {
		paths = append(paths, filepath.Join(root, "cifar10", "resnet20.onnx"))
	}
	options := Options{Mean: []float64{0.5, 0.4, 0.3}, Std: []float64{0.5}, Threads: 1}
	for _, path := range paths {
		model := load(t, path)
		if model.Plan == nil {
			if !strings.Contains(path, "centred") {
				t.Errorf("%s is not native", path)
			}
			continue
		}
		network := open(t, model, options)
		if !slices.Equal(network.Ports(), model.Plan.Ports) {
			t.Fatalf("%s: got the ports %v, want %v", path, network.Ports(), model.Plan.Ports)
		}
		p, err := model.Plan.Normalized(options.Mean, options.Std)
		check(t, err)
		images := plantest.Inputs(p, 4, 1)[0]
		got, want := reference.Widen(forward(t, network, images)), reference.Batch(p, images)
		for _, port := range p.Ports {
			for row := port.Offset; row < len(want) && port.EndsIn == plan.SoftmaxEnding; row += p.OutputSize() {
				for i := port.Width - 1; i >= 0; i-- { // a softmax keeps only the differences
					got[row+i], want[row+i] = got[row+i]-got[row], want[row+i]-want[row]
				}
			}
		}
		for row := 0; row < len(want); row += p.OutputSize() {
			for _, port := range p.Ports {
				if d := reference.Distance(got[row+port.Offset:][:port.Width], want[row+port.Offset:][:port.Width]); d > 2e-5 {
					t.Errorf("%s: output %s is off by %g", path, port.Name, d)
				}
			}
		}
	}
}

func TestViT(t *testing.T) {
	model := load(t, fixtures+"/dynamo_vit.onnx")
	var want map[string][]float64
	data, err := os.ReadFile(fixtures + "/torch.json")
	check(t, errors.Join(err, json.Unmarshal(data, &want)))
	const size, count = 12 * 10 * 3, 21
	images := make([]float32, count*size)
	for i := range images {
		images[i] = float32(i*37%101) / 100
	}
	network := open(t, model, Options{Threads: 1})
	all := forward(t, network, images)
	if d := reference.Distance(all[:5], want["dynamo_vit"]); d > 1e-5 {
		t.Errorf("off from PyTorch by %g", d)
	}
	for i := range count {
		if alone := forward(t, network, images[i*size:][:size]); !slices.Equal(alone, all[5*i:][:5]) {
			t.Errorf("sample %d gives %v alone, and %v in a batch", i, alone, all[5*i:][:5])
		}
	}
	if !slices.Equal(all, forward(t, open(t, model, Options{Threads: 3}), images)) {
		t.Error("the results depend on the number of threads")
	}
	if _, err := network.Forward(images[1:]); err == nil {
		t.Error("part of an image was accepted")
	}
}

func TestMixingIsRefused(t *testing.T) {
	if _, err := Open(load(t, fixtures+"/script_centred.onnx"), Options{}); !errors.Is(err, errMixes) {
		t.Errorf("got %v", err)
	}
}

func TestSaturatedProbabilitiesGiveFiniteLogits(t *testing.T) {
	for _, final := range []string{"Softmax", "Sigmoid"} {
		row := []float32{0, 1}
		check(t, toLogits(onnx.Output{Final: final}, row))
		if !(-200 < row[0] && row[0] < -100 && 0 <= row[1] && row[1] < 20) {
			t.Errorf("%s: got %v", final, row)
		}
	}
	if toLogits(onnx.Output{Final: "Softmax"}, []float32{0.5, 0.5, 1}) == nil {
		t.Error("two softmaxes passed for one")
	}
}

// A process loads the library once, so this test runs itself in a new one.
func TestMissingLibrarySaysHowToInstallIt(t *testing.T) {
	const missing = "no-such-library.so"
	if os.Getenv(LibraryVariable) != missing {
		command := exec.Command(os.Args[0], "-test.run="+t.Name())
		command.Env = append(os.Environ(), LibraryVariable+"="+missing)
		if output, err := command.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, output)
		}
	} else if _, err := Version(); err == nil || !strings.Contains(err.Error(), "pip install onnxruntime") {
		t.Errorf("got %v", err)
	}
}
