package experiment

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestExtendingIsLikeOverriding(t *testing.T) {
	const rules = "circuits: {name: shape, rules: [stop => octagon]}"
	for text, overrides := range map[string][]string{
		"":                                   nil,
		"smoothing: {draws: 5}":              {"smoothing.draws=5"},
		"smoothing:\n  draws:\ndata: null":   {"smoothing={sigma: 0.25}", "data=null"},
		"training: {flip: null}":             {"training={epochs: 1}"},
		"knowledge: {weight: 2}":             {"knowledge.weight=2"},
		"split: {calibration: {limit: 9}}":   {"split.calibration={limit: 9}"},
		"models: {file: m.onnx, outputs: a}": {"models={file: m.onnx, outputs: a}"},
		"conformal: {methods: {name: cp}}":   {"conformal.methods=[cp]"},
	} {
		path := files(t, "e.yaml", "extends: base.yaml\n"+text, "rules.yaml", rules, "base.yaml", `name: signs
classes: [stop, yield]
data: {path: test.npz}
split: {calibration: 100}
models: {recorded: r.npy, outputs: classes}
knowledge: rules.yaml
training: {epochs: 1, flip: true}
smoothing: {sigma: 0.25, draws: 7}
conformal: {methods: {name: mine, certificate: bincp}}`)
		equal(t, stored(t, load(t, path)), stored(t, load(t, filepath.Join(filepath.Dir(path), "base.yaml"), overrides...)))
	}
}

func TestInheritedPathsStartFromTheirOwnFile(t *testing.T) {
	path := files(t, "mine/e.yaml", "extends: [../a/base.yaml, ../seeds.yaml]\ndata: {list: held.txt}",
		"seeds.yaml", "sweep: {seeds: [4]}\nsmoothing: {sigma: 1}", "a/names.txt", "x\ny", "a/base.yaml", `classes: names.txt
data: {path: test.npz}
models: [{file: m.onnx, outputs: classes, train: {weights: imagenet}}]
training: {weights: start.pt}
smoothing: {sigma: 0.5}
sweep: [{models_dir: big}]`)
	root := filepath.Dir(filepath.Dir(path))
	e := load(t, path).Members[0].Experiment
	if err := os.RemoveAll(root); err != nil {
		t.Fatal(err)
	}
	e = with(t, restored(t, e), "smoothing.draws=3")
	got := fmt.Sprintln(e.Name, e.Classes, e.Seed, e.Smoothing.Sigma, e.Data.Path, e.Data.List, e.Models[0].File, e.Training.Options, e.Models[0].Train)
	equal(t, strings.ReplaceAll(got, root, ""), "e [x y] 4 1 /a/test.npz /mine/held.txt /a/big/m.onnx map[weights:/a/start.pt] map[weights:imagenet]\n")
}

func TestMistakesInExtendedFilesAreNamed(t *testing.T) {
	for _, c := range []struct{ top, base, want string }{
		{"extends: base.yaml", "classes: 2\nsmoothing: {sgima: 1}", `base.yaml:2: unknown key "sgima"`},
		{"extends: base.yaml\natack: null", "classes: 2\nattack: {}", `e.yaml:2: unknown key "atack"`},
		{"extends: base.yaml", "classes: 2\nextends: ./e.yaml", "base.yaml:2: extends goes in a circle"},
		{"extends: base.yaml", "- 1", "base.yaml:1: an experiment is a YAML mapping"},
		{"\nextends: absent.yaml", "", "e.yaml:2: open "},
		{"extends: {file: base.yaml}", "", "takes the path"},
		{"extend: base.yaml", "", `did you mean "extends"`},
		{"classes: 2\nsweep: [{extends: base.yaml}]", "", "top level of a file"},
		{"extends: base.yaml\nsmoothing: {sigma: 2}", "classes: 2\nsweep: [{smoothing.sigma: 1}]", "e.yaml:2: the inherited sweep sets smoothing.sigma too"},
		{"extends: [" + strings.Repeat("base.yaml, ", 101) + "]", "classes: 2", "limit of 100 files"},
	} {
		_, err := Load(files(t, "e.yaml", c.top, "base.yaml", c.base), nil)
		wantError(t, err, c.want)
	}
}
