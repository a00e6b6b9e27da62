package ensemble

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	pb "github.com/advancedclimatesystems/gonnx/onnx"

	"colep/cgo/cpu"
	"colep/internal/device"
	"colep/internal/device/reference"
	"colep/internal/input/experiment"
	"colep/internal/input/npz"
	"colep/internal/models/readout"
	"colep/internal/network/plan"
)

// followedBy appends nodes to a test model. Each reads the one before it, and a constant if it has one.
func followedBy(t *testing.T, folder string, nodes ...any) string {
	return edited(t, ok(experiment.Load(filepath.Join("testdata", folder, "e.yaml"), nil)).Models[0].File, func(g *pb.GraphProto) {
		for i, part := range nodes {
			name, last := fmt.Sprint("added ", i), g.Node[len(g.Node)-1]
			if op, isOp := part.(string); isOp {
				g.Node = append(g.Node, &pb.NodeProto{OpType: op, Input: []string{g.Output[0].Name}, Output: []string{name}})
				g.Output[0].Name = name
				continue
			}
			values := part.([]float32)
			g.Initializer = append(g.Initializer, &pb.TensorProto{Name: name, DataType: int32(pb.TensorProto_FLOAT), Dims: []int64{int64(len(values))}, FloatData: values})
			last.Input = append(last.Input, name)
		}
	})
}

func TestANetworksProbabilitiesAreFoundWhateverTheirRoad(t *testing.T) {
	for name, c := range map[string]struct {
		folder string
		nodes  []any
	}{
		"halved and doubled": {"softmax-twice", []any{"Mul", []float32{0.5}, "Mul", []float32{2}}},
		"a little too large": {"softmax-twice", []any{"Mul", []float32{1.000001}}},
		"one column":         {"one-logit-binary", []any{"Neg", "Neg"}},
	} {
		_, want := infer(t, c.folder)
		file := followedBy(t, c.folder, c.nodes...)
		t.Run(name, func(t *testing.T) {
			e, got := infer(t, c.folder, "models.0.file="+file)
			if d := reference.Distance(got, want); d > 1e-5 {
				t.Errorf("off by %g", d)
			}
			told, got := infer(t, c.folder, "models.0.file="+file, "models.0.activation=softmax")
			if reference.Distance(got, want) < 0.1 {
				t.Error("the activation that was given is not applied")
			}
			// A run that took them for logits goes on doing so.
			exp := ok(experiment.Load(filepath.Join("testdata", c.folder, "e.yaml"), []string{"models.0.file=" + file}))
			for _, stored := range []*Ensemble{e, told} {
				again := ok(Load(exp, e.Image, 1, stored.Records()...))
				if again.Models[0].SHA256 != stored.Models[0].SHA256 || again.Heads.List[0].Activation != stored.Heads.List[0].Activation {
					t.Errorf("%+v became %+v", stored.Records(), again.Records())
				}
			}
			if _, got = infer(t, c.folder, "models.0.file="+onRuntime(t, file)); reference.Distance(got, want) > 1e-5 {
				t.Errorf("on ONNX Runtime: got %v", got)
			}
		})
	}
}

func TestFaintLogitsAreNoProbabilities(t *testing.T) {
	e, _ := infer(t, "fp16-converter-order", "models.0.file="+followedBy(t, "fp16-converter-order", "Mul", []float32{0.001}, "Add", []float32{0.5}))
	if e.Heads.List[0].Activation != device.Softmax {
		t.Errorf("got %+v", e.Records())
	}
}

func TestANetworkMayMaskAClass(t *testing.T) {
	needRuntime(t)
	file := followedBy(t, "softmax-twice", "Log", "Add", []float32{0, float32(math.Inf(-1)), 0})
	if _, leaves := infer(t, "softmax-twice", "models.0.file="+file); leaves[1] != 0 || !(math.Abs(leaves[0]+leaves[2]-1) < 1e-9) {
		t.Errorf("got %v", leaves[:3])
	}
}

// replayed gives the mean leaves of one image, from a recording of two draws.
func replayed(t *testing.T, classes int, values []float32, set ...string) ([]float64, error) {
	dir := t.TempDir()
	file := ok(os.Create(filepath.Join(dir, "r.npy")))
	ok(0, npz.WriteHeader[float32](file, 1, 2, len(values)/2))
	ok(0, npz.WriteValues(file, values))
	ok(0, file.Close())
	ok(0, os.WriteFile(filepath.Join(dir, "e.yaml"), fmt.Appendf(nil, "classes: %d\nmodels: [{recorded: r.npy, outputs: classes}]", classes), 0o666))
	e, err := Load(ok(experiment.Load(filepath.Join(dir, "e.yaml"), set)), plan.Shape{H: 1, W: 1, C: 1}, 1)
	if err != nil {
		return nil, err
	}
	defer e.Close()
	job := e.Job(nil)
	sampler, statistics := ok(e.Sampler(ok(cpu.Open(device.Options{Threads: 1})), job)), job.NewStatistics(1)
	defer sampler.Close()
	if err := sampler.Sample(device.Noise{Sigma: 1}, []device.Image{{Pixels: []float32{0}}}, device.Draws{To: 2}, statistics); err != nil {
		return nil, err
	}
	var means []float64
	for _, sum := range statistics[0].Sums[:classes] {
		means = append(means, math.Ldexp(float64(sum), -40)/2)
	}
	return means, nil
}

func TestARecordingIsReadAsItsModelMeantIt(t *testing.T) {
	never, nan, ln3 := float32(math.Inf(-1)), float32(math.NaN()), float32(math.Log(3))
	for name, c := range map[string]struct {
		values []float32
		set    []string
		want   []float64
	}{
		"probabilities":        {[]float32{0.3, 0.7, 0.5, 0.5}, nil, []float64{0.4, 0.6}},
		"with rounding errors": {[]float32{-1e-7, 1 + readout.Rounding/2, 0.5, 0.5}, nil, []float64{0.25, 0.75}},
		"separate sigmoids":    {[]float32{0.05, 0.95, 0.25, 0.25}, nil, []float64{0.15, 0.6}},
		"similarities":         {[]float32{0.2, 0.2, 0.3, 0.3}, nil, []float64{0.5, 0.5}},
		"said to be logits":    {[]float32{0, 1, 1, 0}, []string{"models.0.activation=softmax", "models.0.temperature=2"}, []float64{0.5, 0.5}},
		"one column":           {[]float32{0.7, 0.9}, nil, []float64{0.2, 0.8}},
		"one column, as said":  {[]float32{0.7, 0.9}, []string{"models.0.activation=none"}, []float64{0.2, 0.8}},
		"one logit":            {[]float32{ln3, 0}, nil, []float64{0.375, 0.625}},
		"one masked logit":     {[]float32{never, 0}, nil, []float64{0.75, 0.25}},
		"a masked class":       {[]float32{never, -200, 0, 0}, nil, []float64{0.25, 0.75}},
		"masked sigmoids":      {[]float32{never, never, 0, ln3}, []string{"models.0.activation=sigmoid"}, []float64{0.25, 0.375}},

		"every class masked":   {values: []float32{never, never, 0, 0}},
		"a masked probability": {values: []float32{never, 1, 0, 1}, set: []string{"models.0.activation=none"}},
		"infinity":             {values: []float32{-never, 0, 0, 0}},
		"NaN":                  {values: []float32{nan, 0.5, 0.3, 0.7}},
		"a temperature":        {values: []float32{0.3, 0.7, 0.5, 0.5}, set: []string{"models.0.temperature=2"}},
	} {
		got, err := replayed(t, 2, c.values, c.set...)
		if (err == nil) != (c.want != nil) || err == nil && reference.Distance(got, c.want) > 1e-6 {
			t.Errorf("%s: got %v and %v, want %v", name, got, err, c.want)
		}
	}
}
