package worker

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"colep/internal/device"
	"colep/internal/fixture"
	"colep/internal/input/dataset"
	"colep/internal/input/experiment"
	"colep/internal/input/extent"
	"colep/internal/run/folder"
)

// besideModel writes an experiment of two classes whose model takes a shape, channels first.
func besideModel(t testing.TB, shape extent.Shape) string {
	dir := t.TempDir()
	fixture.Model{Image: shape, Weights: slices.Repeat([][]float32{make([]float32, shape.Size())}, 2), Bias: []float32{0, 0}}.Write(t, filepath.Join(dir, "m.onnx"))
	must(0, os.WriteFile(filepath.Join(dir, "e.yaml"), []byte("classes: [a, b]\nsplit: {calibration: 1}\nmodels: {file: m.onnx, outputs: classes}\nconformal: {methods: cp}"), 0o600))
	return dir
}

func described(t *testing.T, dir string, stored *folder.Manifest, set ...string) *folder.Manifest {
	return must(Describe(t.Context(), must(experiment.Load(filepath.Join(dir, "e.yaml"), set)), device.Engine{}, 1, stored)).Manifest
}

// earlier is a manifest as the releases without layout and orientation wrote it.
func earlier(m *folder.Manifest) *folder.Manifest {
	stored := *m
	stored.Images.Entry.Layout, stored.Images.Entry.Orientation = "", ""
	return &stored
}

func TestAnArrayIsReadInTheModelsLayout(t *testing.T) {
	for _, shape := range []extent.Shape{{H: 8, W: 8, C: 8}, {H: 3, W: 3, C: 3}, {H: 20, W: 3, C: 3}, {H: 4, W: 4, C: 8}} {
		dir, x := besideModel(t, shape), make([]float32, 2*shape.Size())
		for i := range x {
			x[i] = float32(i) / float32(len(x))
		}
		fixture.WriteData(t, filepath.Join(dir, "x.npz"), extent.Shape{H: shape.C, W: shape.H, C: shape.W}, x, []int64{0, 1})
		now := described(t, dir, nil, "data.path=x.npz")
		if images := now.Images; images.Shape() != shape || images.Entry.Layout != experiment.ChannelsFirst {
			t.Errorf("for a model of %v, the images are %v, %s", shape, images.Shape(), images.Entry.Layout)
		}
		query := must(must(dataset.ArrayQueries([]int{2, shape.C, shape.H, shape.W}, x, &now.Images.Entry, shape)).Read(1))
		if dataset.Fingerprint(query.Pixels) != now.Images.Fingerprints[1] {
			t.Errorf("%v: a query is read otherwise than the data", shape)
		}
		stored := earlier(now)
		for range 2 {
			if stored = described(t, dir, stored, "data.path=x.npz"); stored.Images.Fingerprints[0] != dataset.Fingerprint(x[:shape.Size()]) {
				t.Errorf("%v: a stored run has lost its reading", shape)
			}
		}
	}
}

const sideways = "\xff\xe1\x00\x22Exif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00"

func writePhotographs(dir, tags string) {
	for i, class := range []string{"a", "a", "b"} {
		var plain bytes.Buffer
		must(0, jpeg.Encode(&plain, &image.Gray{Pix: []uint8{0, 250, uint8(90 * i), 0}, Stride: 2, Rect: image.Rect(0, 0, 2, 2)}, nil))
		must(0, os.MkdirAll(filepath.Join(dir, "photos", class), 0o700))
		must(0, os.WriteFile(filepath.Join(dir, "photos", class, fmt.Sprint(i, ".jpg")), slices.Insert(plain.Bytes(), 2, []byte(tags)...), 0o600))
	}
}

func TestATrainingPhotographIsKnownWhetherOrNotItWasTurned(t *testing.T) {
	shape := extent.Shape{H: 2, W: 2, C: 3}
	for trained, tested := range map[string]string{"stored": "exif", "exif": "stored"} {
		dir := besideModel(t, shape)
		writePhotographs(dir, sideways)
		seen := described(t, dir, nil, "data={path: photos, orientation: "+trained+"}").Images.Fingerprints[1:2]
		fixture.Model{
			Image: shape, Weights: slices.Repeat([][]float32{make([]float32, shape.Size())}, 2), Bias: []float32{0, 0},
			Metadata: map[string]string{"colep.trained_on": dataset.EncodeFingerprints(seen)},
		}.Write(t, filepath.Join(dir, "m.onnx"))
		exp := must(experiment.Load(filepath.Join(dir, "e.yaml"), []string{"data={path: photos, orientation: " + tested + "}"}))
		if _, err := Describe(t.Context(), exp, device.Engine{}, 1, nil); err == nil || !strings.Contains(err.Error(), "trained on 1 of") {
			t.Errorf("trained as %s: %v", trained, err)
		}
	}
}

func TestAStoredRunKeepsItsPhotographsAndItsLimit(t *testing.T) {
	dir := besideModel(t, extent.Shape{H: 2, W: 2, C: 3})
	writePhotographs(dir, "")
	untagged := described(t, dir, nil, "data.path=photos")
	if again := described(t, dir, earlier(untagged), "data.path=photos"); !dataset.TurnsPhotographs(&again.Images.Entry) {
		t.Error("a run of upright images does not come to turn its queries")
	}
	writePhotographs(dir, sideways)
	if described(t, dir, nil, "data.path=photos").Images.SHA256 == untagged.Images.SHA256 {
		t.Error("a new run does not turn its photographs")
	}
	stored := earlier(untagged)
	for range 2 {
		if stored = described(t, dir, stored, "data.path=photos"); stored.Images.SHA256 != untagged.Images.SHA256 || dataset.TurnsPhotographs(&stored.Images.Entry) {
			t.Error("a stored run turns photographs that it sampled unturned")
		}
	}

	limited := must(experiment.Load(filepath.Join(dir, "e.yaml"), []string{"data={path: photos, limit: 2}"}))
	if _, err := Describe(t.Context(), limited, device.Engine{}, 1, stored); err == nil || !strings.Contains(err.Error(), "sorted by class") {
		t.Errorf("a new limit that drops a class gave %v", err)
	}
	stored.Images.Entry.Limit = 2
	must(Describe(t.Context(), limited, device.Engine{}, 1, stored))
}
