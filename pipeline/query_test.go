package pipeline

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/fixture"
	"colep/internal/hardware"
	"colep/internal/input/experiment"
	"colep/internal/input/extent"
	"colep/internal/input/npz"
	"colep/internal/run/worker"
)

func saveArray(t *testing.T, values []float32, shape ...int) string {
	t.Helper()
	var file bytes.Buffer
	must(t, npz.WriteHeader[float32](&file, shape...))
	must(t, npz.WriteValues(&file, values))
	path := filepath.Join(t.TempDir(), "x.npy")
	must(t, os.WriteFile(path, file.Bytes(), 0o666))
	return path
}

func predictEach(t *testing.T, predictor *Predictor, path string) (names []string, all []*Prediction, err error) {
	err = predictor.PredictEach(t.Context(), path, func(name string, prediction *Prediction) error {
		names, all = append(names, name), append(all, prediction)
		return nil
	})
	return names, all, err
}

func TestArraysAndFoldersAreAnsweredImageByImage(t *testing.T) {
	dir := run(t, fixture.Experiment(t), "conformal.methods=[cp, bincp]")
	pixels, _ := fixture.Data(2)
	array := saveArray(t, pixels, fixture.Images, 5, 5, 3)
	plain := load(t, dir, LoadOptions{Method: "cp"})
	names, all, err := predictEach(t, plain, array)
	if must(t, err); len(all) != fixture.Images || names[33] != array+"[33]" {
		t.Fatalf("the array gave %q", names)
	}
	for i, got := range all {
		want, err := plain.Predict(t.Context(), pixels[i*75:][:75])
		if must(t, err); !reflect.DeepEqual(got, want) {
			t.Errorf("image %d: %+v in a batch, and %+v alone", i, got, want)
		}
	}

	for _, seed := range []*uint64{nil, new(uint64(1))} {
		_, all, err = predictEach(t, load(t, dir, LoadOptions{Seed: seed}), saveArray(t, slices.Repeat([]float32{0.5}, 70*75), 70, 5, 5, 3))
		must(t, err)
		means := map[float64]bool{}
		for _, prediction := range all {
			means[prediction.Reasons[0].Before] = true
		}
		if len(means) != 70 {
			t.Errorf("70 copies of an image saw %d different noises", len(means))
		}
	}

	folder := t.TempDir()
	for name, picture := range map[string]image.Image{
		"a.png": image.NewRGBA(image.Rect(0, 0, 5, 5)), "b.png": image.NewGray(image.Rect(0, 0, 5, 5)), "c.png": image.NewRGBA(image.Rect(0, 0, 2, 2)),
	} {
		var file bytes.Buffer
		must(t, png.Encode(&file, picture))
		must(t, os.WriteFile(filepath.Join(folder, name), file.Bytes(), 0o666))
	}
	_, all, err = predictEach(t, load(t, dir, LoadOptions{}), folder)
	must(t, err)
	asItIs, grey, small := all[0], all[1], all[2]
	if asItIs.Radius != 0.1 || len(asItIs.Caveats) != 0 || math.Abs(grey.Radius-0.1/math.Sqrt(3)) > 1e-12 || !(small.Radius <= 0.1/2.5) || len(small.Caveats) != 1 {
		t.Errorf("the radii for the files are wrong: %+v, %+v, %+v", asItIs, grey, small)
	}
}

func TestAQueryTakesOnlyItsOwnDrawsAndModels(t *testing.T) {
	experiment := fixture.Experiment(t)
	dir := run(t, experiment, "conformal.methods=[bincp, colep-joint, {name: quorum, query_draws: 8}]")
	must(t, os.Remove(filepath.Join(filepath.Dir(experiment), "concepts.onnx")))
	_, err := Load(dir, LoadOptions{Method: "colep-joint"})
	refused(t, err, "concepts.onnx")

	predictor := load(t, dir, LoadOptions{})
	pixels, labels := fixture.Data(2)
	_, all, err := predictEach(t, predictor, saveArray(t, pixels, fixture.Images, 5, 5, 3))
	must(t, err)
	covered, kept := 0, 0
	for i, prediction := range all {
		if kept += len(prediction.Set); slices.Contains(prediction.Set, []string{"red", "green", "blue"}[labels[i]]) {
			covered++
		}
	}
	if all[0].Method != "quorum" || covered < 110 || kept > 2*fixture.Images {
		t.Errorf("%s covers %d images with %d labels", all[0].Method, covered, kept)
	}
	var greeting bytes.Buffer
	if must(t, predictor.Serve(t.Context(), strings.NewReader(""), &greeting)); !strings.Contains(greeting.String(), `"draws":8,`) {
		t.Errorf("a query takes other draws: %s", &greeting)
	}
}

func TestPredictRepeatsTheRunsVerdict(t *testing.T) {
	experiment := fixture.Experiment(t)
	pixels, labels := fixture.Data(2)
	for i := range labels {
		labels[i] = (labels[i] + int64(i%2)) % 3
	}
	unlike := filepath.Join(t.TempDir(), "unlike.npz")
	fixture.WriteData(t, unlike, fixture.Shape, pixels, labels)
	dir := run(t, experiment, "data.path="+unlike, "split={calibration: {path: "+filepath.Join(filepath.Dir(experiment), "images.npz")+"}}",
		"conformal.methods=[cp, bincp, quorum]")
	for _, seed := range []*uint64{nil, new(uint64(1))} {
		prediction, err := load(t, dir, LoadOptions{Seed: seed}).Predict(t.Context(), pixels[:75])
		if must(t, err); prediction.Method != "quorum" || prediction.Guarantee != "none" || !strings.Contains(strings.Join(prediction.Caveats, " "), "exchangeable") {
			t.Errorf("after a run on unlike images: %+v", prediction)
		}
	}

	must(t, Sample(t.Context(), Options{Experiment: dir, Set: []string{"smoothing.sigma=0.5"}, Resample: true}))
	_, err := Load(dir, LoadOptions{})
	refused(t, err, "not a finished run")
}

// queryLogits are the outputs of an experiment's models on the noise of seeded queries.
func queryLogits(t *testing.T, path string, pixels []float32, seed uint64, draws int) []float32 {
	exp, err := experiment.Load(path, nil)
	must(t, err)
	inputs, err := worker.Open(exp, hardware.Choice{Device: "cpu"})
	must(t, err)
	defer inputs.Close()
	sampler, err := inputs.Sampler()
	must(t, err)
	defer sampler.Close()
	var images []device.Image
	for image := range slices.Chunk(pixels, fixture.Shape.Size()) {
		images = append(images, device.Image{Index: uint32(len(images)), Pixels: image})
	}
	logits, err := sampler.Logits(device.Noise{Seed: seed, Purpose: certificate.PredictionNoise, Sigma: 0.25}, images, device.Draws{To: draws})
	must(t, err)
	return logits
}

func TestOneRecordedColumnOfProbabilitiesServesTwoClasses(t *testing.T) {
	const images, draws = 60, 32
	random := rand.New(rand.NewPCG(1, 1))
	labels, recording := make([]int64, images), make([]float32, images*draws)
	for i := range recording {
		labels[i/draws] = int64(i / draws % 2)
		recording[i] = 0.7*float32(labels[i/draws]) + 0.3*random.Float32()
	}
	experiment := experimentOn(t, "script_mlp")
	pixels := make([]float32, images*exportedImage.Size())
	for i := range pixels {
		pixels[i] = random.Float32()
	}
	fixture.WriteData(t, filepath.Join(filepath.Dir(experiment), "images.npz"), exportedImage, pixels, labels)
	set := []string{"classes=[no, yes]", "models=[{recorded: " + saveArray(t, recording, images, draws, 1) + ", outputs: classes}]",
		fmt.Sprint("smoothing.draws=", draws), "conformal={methods: [quorum], radii: [0.01], alpha: 0.1}"}
	dir := run(t, experiment, set...)
	_, got, err := predictEach(t, load(t, dir, LoadOptions{}), saveArray(t, recording[:2*draws], 2, draws, 1))
	if must(t, err); !slices.Equal(got[0].Set, []string{"no"}) || !slices.Equal(got[1].Set, []string{"yes"}) || math.Abs(got[1].Reasons[0].Before-0.85) > 0.05 {
		t.Errorf("got %+v and %+v", got[0], got[1])
	}
	refused(t, Run(t.Context(), Options{Experiment: experiment, Out: dir, Set: append(set, "models.0.activation=sigmoid")}), "models")
}

func TestRecordedLogitsGiveTheSetsOfTheNetworks(t *testing.T) {
	const draws = 40
	experiment, methods := fixture.Experiment(t), "conformal.methods=[colep-quorum, quorum, rcp1, colep, {name: aps, certificate: bincp, score: aps}]"
	common := []string{methods, fmt.Sprint("smoothing.draws=", draws)}
	native := run(t, experiment, append(common, fmt.Sprint("smoothing.keep_draws=", draws))...)
	concepts := "models.1={recorded: " + filepath.Join(native, "draws", "model-1.npy") + ", outputs: [warm, cold]}"
	main := "models.0={recorded: " + filepath.Join(native, "draws", "model-0.npy") + ", outputs: classes}"
	recorded := run(t, experiment, append(common, main, concepts)...)

	pixels, _ := fixture.Data(2)
	images, seed := saveArray(t, pixels, fixture.Images, 5, 5, 3), new(uint64(3))
	all := queryLogits(t, experiment, pixels, *seed, draws)
	for _, method := range []string{"colep-quorum", "quorum", "rcp1", "colep", "aps"} {
		networks := load(t, native, LoadOptions{Method: method, Seed: seed})
		_, want, err := predictEach(t, networks, images)
		must(t, err)
		columns := map[bool]int{true: 5, false: 3}[strings.HasPrefix(method, "colep")]
		var logits []float32
		for row := range slices.Chunk(all, 5) {
			logits = append(logits, row[:columns]...)
		}
		_, got, err := predictEach(t, load(t, recorded, LoadOptions{Method: method, Seed: seed}), saveArray(t, logits, fixture.Images, draws, columns))
		must(t, err)
		for i := range want {
			if !slices.Equal(got[i].Set, want[i].Set) || !strings.Contains(strings.Join(got[i].Caveats, ""), "trusts that these logits") {
				t.Fatalf("%s, image %d: %+v from logits, and %+v from the networks", method, i, got[i], want[i])
			}
		}
	}

	predictor := load(t, recorded, LoadOptions{Method: "quorum"})
	_, err := predictor.Predict(t.Context(), pixels[:75])
	refused(t, err, "only a recording")
	steady := slices.Repeat([]float32{1.5, 0, 0}, fixture.Images*draws)
	for cause, path := range map[string]string{
		"at least 32 draws × 3 outputs": saveArray(t, pixels[:31*3], 1, 31, 3),
		"images × draws × outputs":      images,
		"NaN":                           saveArray(t, append([]float32{float32(math.NaN())}, pixels[:95]...), 1, 32, 3),
		"no noise reached":              saveArray(t, steady, fixture.Images, draws, 3),
	} {
		_, _, err := predictEach(t, predictor, path)
		refused(t, err, cause)
	}
	err = Run(t.Context(), Options{Experiment: experiment, Out: t.TempDir(), Set: append(common, "models.0={recorded: "+saveArray(t, steady, fixture.Images, draws, 3)+", outputs: classes}")})
	refused(t, err, "no noise reached")

	otherNoise := run(t, experiment, append(common, fmt.Sprint("smoothing.keep_draws=", draws), "seed=2")...)
	apart := run(t, experiment, append(common, main, strings.Replace(concepts, native, otherNoise, 1))...)
	_, err = Load(apart, LoadOptions{Method: "colep-quorum"})
	refused(t, err, "different noisy copies")
	load(t, apart, LoadOptions{Method: "colep"}) // which smooths each leaf by itself

	mixed := run(t, experiment, append(common, concepts)...)
	_, err = Load(mixed, LoadOptions{Method: "colep"})
	refused(t, err, "model-1.npy is only a recording")
	_, err = load(t, mixed, LoadOptions{Method: "quorum"}).Predict(t.Context(), pixels[:75])
	must(t, err)
}

func TestServeOutlivesABadArrayButNotABrokenRequest(t *testing.T) {
	predictor := load(t, run(t, fixture.Experiment(t), "conformal.methods=[cp]", "smoothing.draws=1"), LoadOptions{})
	red, blue := slices.Repeat([]float32{0.9, 0.1, 0.1}, 25), slices.Repeat([]float32{0.1, 0.1, 0.9}, 25)
	var in, out bytes.Buffer
	ask := func(line string, values []float32) {
		in.WriteString(line + "\n")
		must(t, binary.Write(&in, binary.LittleEndian, values))
	}
	ask(`{"shape": [1, 4, 4, 3]}`, red[:48])
	ask(`{"shape": [1, 5, 5, 3]}`, slices.Repeat([]float32{2}, 75))
	ask(`{"shape": [2, 5, 5, 3], "explain": true}`, slices.Concat(red, blue))
	must(t, predictor.Serve(t.Context(), &in, &out))
	var hello struct {
		Takes  string
		Models []any
	}
	var replies [3]struct {
		Sets        [][]int
		Predictions []Prediction
		Error       string
	}
	lines := json.NewDecoder(&out)
	for _, into := range []any{&hello, &replies[0], &replies[1], &replies[2]} {
		must(t, lines.Decode(into))
	}
	if hello.Takes != "images" || len(hello.Models) != 1 || !strings.Contains(replies[0].Error, "5×5×3") || !strings.Contains(replies[1].Error, "[0, 1]") ||
		!reflect.DeepEqual(replies[2].Sets, [][]int{{0}, {2}}) || replies[2].Predictions[1].Set[0] != "blue" {
		t.Errorf("%+v, then %+v", hello, replies)
	}
	for request, cause := range map[string]string{
		"hello\n": "must start with", `{"shape": [1, 75]}` + "\n1234": "ends before", `{"shape": [4294967296, 4294967296]}` + "\n": "past the limit",
	} {
		refused(t, predictor.Serve(t.Context(), strings.NewReader(request), &out), cause)
	}
}

func TestAFrontMovesWithItsModels(t *testing.T) {
	experiment := fixture.Experiment(t)
	home, moved := filepath.Dir(experiment), filepath.Join(t.TempDir(), "moved")
	must(t, os.Mkdir(filepath.Join(home, "shared"), 0o777))
	fixture.Main().Write(t, filepath.Join(home, "shared", "front.onnx"))
	features := extent.Shape{H: 1, W: 1, C: 3}
	fixture.Model{Image: features, Weights: [][]float32{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}, Bias: make([]float32, 3)}.Write(t, filepath.Join(home, "main.onnx"))
	fixture.Model{Image: features, Weights: [][]float32{{2, -1, -1}, {-2, 1, 1}}, Bias: make([]float32, 2)}.Write(t, filepath.Join(home, "concepts.onnx"))
	must(t, Run(t.Context(), Options{Experiment: experiment, Out: filepath.Join(home, "run"), Set: []string{
		"front.file=" + filepath.Join(home, "shared", "front.onnx"), "conformal.methods=[quorum]", "smoothing.draws=32",
	}}))
	must(t, os.Rename(home, moved))
	prediction, err := load(t, filepath.Join(moved, "run"), LoadOptions{}).Predict(t.Context(), slices.Repeat([]float32{0.1, 0.9, 0.1}, 25))
	if must(t, err); !slices.Equal(prediction.Set, []string{"green"}) {
		t.Errorf("a green image gives %+v", prediction)
	}
}
