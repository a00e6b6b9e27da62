package ensemble

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "github.com/advancedclimatesystems/gonnx/onnx"
	"google.golang.org/protobuf/proto"

	"colep/cgo/cpu"
	"colep/internal/device"
	"colep/internal/device/reference"
	"colep/internal/input/dataset"
	"colep/internal/input/experiment"
	"colep/internal/models/readout"
	"colep/internal/network/onnx"
	"colep/internal/network/ort"
	"colep/internal/network/plan"
)

func ok[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// needRuntime skips a test without the library, unless the library was asked for.
func needRuntime(t *testing.T) {
	if _, err := ort.Version(); err != nil && os.Getenv(ort.LibraryVariable) == "" {
		t.Skip(err)
	}
}

// edited writes a changed copy of a model.
func edited(t *testing.T, path string, edit func(*pb.GraphProto)) string {
	model, copied := &pb.ModelProto{}, filepath.Join(t.TempDir(), filepath.Base(path))
	ok(0, proto.Unmarshal(ok(os.ReadFile(path)), model))
	edit(model.Graph)
	ok(0, os.WriteFile(copied, ok(proto.Marshal(model)), 0o666))
	return copied
}

// onRuntime is a copy of a model that only ONNX Runtime can run.
func onRuntime(t *testing.T, path string) string {
	needRuntime(t)
	return edited(t, path, func(g *pb.GraphProto) {
		g.Node = slices.Insert(g.Node, 0, &pb.NodeProto{OpType: "Max", Input: []string{"given", "given"}, Output: []string{g.Input[0].Name}})
		g.Input[0].Name = "given"
	})
}

func logitsOf(e *Ensemble, noise device.Noise, images []device.Image, draws int) []float32 {
	sampler := ok(e.Sampler(ok(cpu.Open(device.Options{Threads: 1})), e.Job(nil)))
	defer sampler.Close()
	return ok(sampler.Logits(noise, images, device.Draws{To: draws}))
}

// infer gives the noiseless leaves of all the images of an experiment under testdata.
func infer(t *testing.T, folder string, set ...string) (*Ensemble, []float64) {
	t.Helper()
	exp := ok(experiment.Load(filepath.Join("testdata", folder, "e.yaml"), set))
	data := ok(dataset.Open(exp.Data, exp.Classes))
	defer data.Close()
	images := make([]device.Image, data.Len())
	for i := range images {
		images[i].Pixels = make([]float32, data.Shape().Size())
		ok(0, data.Read(i, images[i].Pixels))
	}
	e := ok(Load(exp, data.Shape(), 1))
	t.Cleanup(e.Close)
	return e, e.Heads.Forward(logitsOf(e, device.Noise{}, images, 1))
}

func TestProbabilitiesComeOutAsTheModelMeantThem(t *testing.T) {
	for _, c := range []struct {
		folder string
		set    []string
		first  []float64
	}{
		{"softmax-twice", nil, []float64{0.996, 0.001, 0.003}},
		{"softmax-twice", []string{"models.0.activation=none"}, []float64{0.996, 0.001, 0.003}},
		{"softmax-twice", []string{"models.0.file=testdata/softmax-twice/sigmoids.onnx", "models.0.activation=sigmoid"}, []float64{0.466, 0.295, 0.569}},
		{"one-logit-binary", nil, []float64{0.9976, 0.0024}},
		{"one-logit-binary", []string{"models.0.outputs=[ill, healthy]"}, []float64{0.0024, 0.9976}},
		{"fp16-converter-order", nil, []float64{0.9991, 0.0005, 0.0004}},
		{"sklearn-label-output", nil, []float64{0.877, 0.061, 0.062}},
	} {
		t.Run(c.folder, func(t *testing.T) {
			if c.folder == "sklearn-label-output" {
				needRuntime(t)
			}
			_, leaves := infer(t, c.folder, c.set...)
			if reference.Distance(leaves[:len(c.first)], c.first) > 6e-4 {
				t.Errorf("%v: got %v, want %v", c.set, leaves[:len(c.first)], c.first)
			}
		})
	}
}

// The model's one output is a sigmoid's in turn: taken off, kept, or left to the head.
func TestOneColumnServesTwoClasses(t *testing.T) {
	for _, c := range []struct {
		endsIn, activation string
		column             float64
	}{
		{"sigmoid", "softmax", math.Log(3)}, {"", "softmax", math.Log(3)}, {"", "sigmoid", math.Log(3)},
		{"", "none", 0.75}, {readout.Probabilities, "softmax", 0.75},
	} {
		model := &Model{Record: readout.Record{Outputs: []readout.Output{{Name: "other", Width: 2}, {Name: "ill", Width: 1, EndsIn: c.endsIn}}}}
		head := experiment.Head{Output: "ill", Outputs: []string{"a", "b"}, Activation: c.activation, Temperature: 1}
		exp := &experiment.Experiment{Models: []experiment.Model{{Heads: []experiment.Head{head}}}}
		model.SHA256 = "stored"
		stored := ok(readAs(model.Record, exp.Models[0], head.Outputs, nil))
		ok(0, loader{classes: head.Outputs}.read(model, exp.Models[0], stored))
		heads := ok(readout.Resolve(exp, []readout.Record{model.Record}))
		got := device.Activate(nil, heads.List[0], reference.Forward(model.Plan, []float64{5, 6, c.column}))
		if reference.Distance(got, []float64{0.25, 0.75}) > 1e-12 {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAnOutputOfProbabilitiesTakesNoTemperature(t *testing.T) {
	e, _ := infer(t, "softmax-twice")
	exp := ok(experiment.Load("testdata/softmax-twice/e.yaml", []string{"models.0.temperature=2"}))
	if _, err := Load(exp, e.Image, 1); err == nil || !strings.Contains(err.Error(), "export its logits") {
		t.Errorf("got %v", err)
	}
}

func TestBothRunnersGiveTheSameLeaves(t *testing.T) {
	for _, folder := range []string{"softmax-twice", "one-logit-binary"} {
		file := ok(experiment.Load(filepath.Join("testdata", folder, "e.yaml"), nil)).Models[0].File
		native, want := infer(t, folder)
		e, got := infer(t, folder, "models.0.file="+onRuntime(t, file))
		if runner := e.Models[0].Runner; native.Models[0].Runner != readout.Native || !strings.HasPrefix(runner, "onnxruntime") || e.Models[0].Plan != nil {
			t.Errorf("%s runs on %s", folder, runner)
		}
		if d := reference.Distance(got, want); d > 1e-5 {
			t.Errorf("%s: the runners differ by %g", folder, d)
		}
	}
}

func TestARunGoesOnOnlyWithTheFunctionThatItBeganWith(t *testing.T) {
	needRuntime(t)
	for name, c := range map[string]struct {
		folder, began    string
		nodes            []any
		native, sameHash bool
	}{
		"float32":       {"one-logit-binary", "onnxruntime 1.24.0", nil, true, true},
		"float16":       {"fp16-converter-order", "onnxruntime 1.24.0", nil, false, true},
		"misread":       {"one-logit-binary", readout.Native, []any{"Pow", []float32{2, 2}}, true, false},
		"never misread": {"one-logit-binary", "onnxruntime 1.24.0", []any{"Pow", []float32{2, 2}}, true, true},
	} {
		path := followedBy(t, c.folder, c.nodes...)
		file := ok(onnx.Load(path, plan.Shape{}))
		model, _, err := loader{recorded: []readout.Record{{SHA256: file.SHA256, Runner: c.began}}}.open(path, nil, plan.Shape{})
		if err != nil || (model.Plan != nil) != c.native || (model.SHA256 == file.SHA256) != c.sameHash {
			t.Errorf("%s: got %+v and %v", name, model, err)
		}
	}
}

func TestOnlyARunThatBeganNativelyKeepsADisputedPlan(t *testing.T) {
	path := edited(t, modernFile("wideresnet_script9"), func(g *pb.GraphProto) {
		for _, n := range g.Node {
			if n.OpType == "Conv" {
				n.Attribute = []*pb.AttributeProto{{Name: "auto_pad", S: []byte("SAME_UPPER")}, {Name: "strides", Ints: []int64{64, 64}}}
			}
		}
	})
	file, _ := onnx.Load(path, frontImage)
	for hash, want := range map[string]bool{file.SHA256: true, "another model's": false} {
		model, _, _ := loader{recorded: []readout.Record{{SHA256: hash, Runner: readout.Native}}}.open(path, nil, frontImage)
		if (model.Plan != nil) != want {
			t.Errorf("for the hash %s the plan is %v", hash, model.Plan)
		}
	}
}
