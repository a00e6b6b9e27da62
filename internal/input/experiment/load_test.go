package experiment

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"colep/internal/device"
	"colep/internal/input/badinput"
)

const signs = `classes: [stop, yield, no entry]
data: {path: test.npz, size: 32, keep: [14, 13, 17]}
split: {calibration: 100}
models:
  - {file: main.onnx, outputs: classes, normalize: {mean: [0.1, 0.2, 0.3], std: 0.5}}
  - file: traits.onnx
    heads:
      - {columns: 0-2, outputs: [round, _, octagon], activation: Softmax}
      - {output: colour, outputs: red, temperature: 2}
knowledge:
  circuits:
    - name: shape
      rules:
        - stop => octagon
        - {rule: no entry => round, weight: 3}
    - {name: colour, weight: 0.5, rules: ["stop, yield => red"]}
smoothing: {sigma: 0.25, draws: 1e3}
conformal:
  methods: [cp, {name: Mine, reasoning: Joint, certificate: bincp}]
`

// files writes name, content pairs to a new folder and returns the first's path.
func files(t testing.TB, pairs ...string) string {
	t.Helper()
	folder := t.TempDir()
	for i := 0; i < len(pairs); i += 2 {
		path := filepath.Join(folder, pairs[i])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(pairs[i+1]), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(folder, pairs[0])
}

func load(t testing.TB, path string, overrides ...string) *Experiment {
	t.Helper()
	e, err := Load(path, overrides)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func stored(t testing.TB, e *Experiment) string {
	t.Helper()
	text, err := json.Marshal(e)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func rulesOf(e *Experiment) string {
	var lines []string
	for _, c := range e.Rules().Circuits {
		for _, rule := range c.Rules {
			lines = append(lines, fmt.Sprintf("%s @%v", rule, rule.Weight))
		}
	}
	return strings.Join(lines, "; ")
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if _, ok := errors.AsType[*badinput.Error](err); !ok || !strings.Contains(err.Error(), want) {
		t.Errorf("got  %.300v (%T)\nwant %s", fmt.Sprint(err), err, want)
	}
}

func TestLoadResolves(t *testing.T) {
	path := files(t, "signs.yaml", signs)
	e := load(t, path, "attack={}")
	equal(t, e.Require(NeedData, NeedModels, NeedKnowledge, NeedSplit, NeedSmoothing), nil)
	equal(t, e.Name, "signs")
	equal(t, e.Data.Path, filepath.Join(filepath.Dir(path), "test.npz"))
	equal(t, e.Data.Size, []int{32, 32})
	equal(t, e.Split, Split{Calibration: Calibration{Count: 100}, Repeats: 1, Shuffle: true})
	equal(t, e.Leaves(), []string{"stop", "yield", "no entry", "round", "octagon", "red"})
	equal(t, e.Models[0].Normalize.Std, []float64{0.5, 0.5, 0.5})
	equal(t, e.Models[0].Heads, []Head{{Outputs: e.Classes, Activation: "softmax", Temperature: 1, At: badinput.Position{File: path, Line: 5}}})
	equal(t, e.Models[1].Heads, []Head{
		{Columns: Columns{0, 1, 2}, Outputs: []string{"round", "_", "octagon"}, GivenActivation: "softmax", Activation: "softmax", Temperature: 1, At: badinput.Position{File: path, Line: 8}},
		{Output: "colour", Outputs: []string{"red"}, Activation: "sigmoid", Temperature: 2, At: badinput.Position{File: path, Line: 9}},
	})
	equal(t, rulesOf(e), "stop => octagon @1.5; no entry => round @3; stop => red @0.5; yield => red @0.5")
	equal(t, e.Rules().ClosedWorld, true)
	equal(t, e.Smoothing, Smoothing{Sigma: 0.25, Draws: 1000})
	equal(t, e.Conformal.Methods[1], Method{Name: "Mine", Reasoning: "joint", Certificate: "bincp", At: badinput.Position{File: path, Line: 19}})
	equal(t, *e.Attack, Attack{Steps: 20, Draws: 16, Radii: []float64{0.125}, Objective: "score"})
}

func TestSavedFormsAgree(t *testing.T) {
	text := strings.ReplaceAll(signs, "yield", "cédez+le passage")
	path := files(t, "e.yaml", text)
	want := stored(t, load(t, path))
	for _, form := range []string{
		"\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"---\n" + text + "---\n",
		strings.Replace(text, "é", "e\u0301", 1),
		strings.Replace(text, "{sigma: 0.25, draws: 1e3}", "{<<: {sigma: '0.25', draws: 1}, draws: 1_000}", 1),
	} {
		if err := os.WriteFile(path, []byte(form), 0o600); err != nil {
			t.Fatal(err)
		}
		equal(t, stored(t, load(t, path)), want)
	}
}

// An override must mean the same for a file and for its stored form.
func TestOverrides(t *testing.T) {
	path := files(t, "e.yaml", signs)
	base := load(t, path)
	for override, want := range map[string]string{
		"seed=18446744073709551615":                        `"seed":18446744073709551615`,
		"conformal.alpha=[0.05,0.1]":                       `"alpha":[0.05,0.1]`,
		"conformal.radii=[0,0.5]":                          `"radii":[0,0.5]`,
		"conformal.radii=[0,1]":                            `"radii":[0,1]`,
		"conformal.radii=[0, 25]":                          `"radii":[0,25]`,
		"conformal.class_alpha.no entry=0.01":              `"class_alpha":{"no entry":0.01}`,
		"conformal.methods.0.score=aps":                    `{"name":"cp","score":"aps"}`,
		"conformal.methods[2]=rscp+":                       `"bincp"},{"name":"rscp+"}]`,
		"models.0.temperature=3":                           `"no entry"],"temperature":3`,
		"models.0.heads.0.activation=none":                 `"activation":"none"`,
		"models.0.train={epochs: 2, lr: 1e-3}":             `"train":{"epochs":2,"lr":0.001}`,
		"knowledge.circuits.0.rules.0.weight=0":            `{"rule":"stop =\u003e octagon","weight":0}`,
		"split.calibration={path: /cal.npz}":               `"calibration":{"path":"/cal.npz","size":[32,32]}`,
		"training={data: {limit: 5}, day: 2024-01-01}":     `"part":"training","size":[32,32],"keep":["14","13","17"],"limit":5},"day":"2024-01-01"`,
		"slurm={gpus: 1, time: 04:00:00, setup: 'a && b'}": `"gpus":"1","time":"04:00:00"`,
		"knowledge=null":                                   `}]}],"smoothing"`,
	} {
		got := stored(t, load(t, path, override))
		if !strings.Contains(got, want) {
			t.Errorf("%s gives %s, without %s", override, got, want)
		}
		changed, err := base.With([]string{override})
		if err != nil {
			t.Fatal(err)
		}
		equal(t, stored(t, changed), got)
		var back Experiment
		equal(t, json.Unmarshal([]byte(got), &back), nil)
		equal(t, stored(t, &back), got)
	}
}

func TestStoredFormNeedsNoFiles(t *testing.T) {
	path := files(t, "e.yaml", "classes: [a, b]\nknowledge: k/rules.yaml",
		"k/rules.yaml", "circuits: [{matrix: m.csv}, {weight: 1, rules: [a => z]}]", "k/m.csv", ",x,y\nb,0,1\na,1,1\n")
	const want = "a => x @4; a => y @4; b => y @4; a => z @1"
	equal(t, rulesOf(load(t, path, "knowledge.weight=4")), want)
	e := load(t, path)
	equal(t, os.RemoveAll(filepath.Dir(path)), nil)
	changed, err := e.With([]string{"knowledge.weight=4"})
	equal(t, err, nil)
	equal(t, rulesOf(changed), want)
	equal(t, changed.Leaves(), []string{"a", "b", "x", "y", "z"})
}

func TestOverriddenPathsStartFromTheFileOrTheWorkingFolder(t *testing.T) {
	path, elsewhere := files(t, "e.yaml", signs, "both.npz", ""), filepath.Dir(files(t, "both.npz", "", "mine.npz", ""))
	t.Chdir(elsewhere)
	for name, folder := range map[string]string{"both.npz": filepath.Dir(path), "neither.npz": filepath.Dir(path), "mine.npz": elsewhere} {
		equal(t, load(t, path, "data.path="+name).Data.Path, filepath.Join(folder, name))
	}
}

var mistakes = []struct{ old, new, want string }{
	{"=> octagon", "=> octogon", `e.yaml:14: rule "stop => octogon": no model outputs "octogon" (did you mean "octagon"?)`},
	{"stop => octagon", "stop octagon", `e.yaml:14: rule "stop octagon": it has no "=>"`},
	{"stop => octagon", "!stop => octagon", `e.yaml:14: YAML reads !stop as a tag`},
	{"sigma:", "sgima:", `e.yaml:17: unknown key "sgima" in smoothing (did you mean "sigma"?)`},
	{"conformal:", "Conformal:", `e.yaml:18: unknown key "Conformal" (did you mean "conformal"?)`},
	{"outputs: classes", "outptus: classes", `(did you mean "outputs"?)`},
	{"conformal:", "radii: [1]\nconformal:", "it belongs under conformal"},
	{"conformal:", "split: {}\nconformal:", `e.yaml:18: key "split" is given twice (first on line 3)`},
	{"sigma: 0.25", "sigma: 0,25", "e.yaml:17: smoothing.sigma is 0"},
	{"sigma: 0.25", "sigma:0.25", "put a space after the colon"},
	{"sigma: 0.25", "sigma: .nan", "must be a number"},
	{"sigma: 0.25, ", "", "e.yaml:17: smoothing.sigma is missing"},
	{"1e3", "10,000", "thousands without a comma"},
	{"1e3", "10.000", "whole number"},
	{"1e3", fmt.Sprint(device.MaxDraws + 1), fmt.Sprintf("must be in [1, %d]", device.MaxDraws)},
	{"1e3", "10, keep_draws: 11", "more than the 10 draws"},
	{"  methods", "  radii: [0,25]\n  methods", "0,25 is ambiguous"},
	{"  methods", "  radii: [1, 1.0]\n  methods", "lists 1 twice"},
	{"  methods", "  alpha: 0,1\n  methods", "write decimals with a point"},
	{"  methods", "  alpha: 1\n  methods", "e.yaml:19: conformal.alpha.0 is 1, and must be in (0, 1)"},
	{"  methods", "  class_alpha: {Stop: 0.1}\n  methods", `"Stop" is not a class (did you mean "stop"?)`},
	{"  methods", "\tmethods", "not tabs"},
	{"classes: ", "classes:\u00a0", "non-breaking"},
	{"Softmax", "sofmax", `cannot be "sofmax" (did you mean "softmax"?)`},
	{"outputs: red", "outputs: round", `e.yaml:9: "round" is output twice`},
	{"outputs: red", "outputs: red, activation: softmax", "always 1"},
	{"outputs: classes", "outputs: [stop, yield, no_entry]", `no model outputs class "no entry" (did you mean "no_entry"?)`},
	{"0-2", "[0, 2]", "2 columns and 3 outputs"},
	{"0-2", "0-999999", "past the limit"},
	{"    heads:", "    temperature: 2\n    heads:", "in each head"},
	{"file: main.onnx", "recorded: main.npy", "normalize cannot apply"},
	{"std: 0.5", "std: [1, 1]", "for each channel"},
	{"weight: 0.5", "share: 0.5", "give one to all or to none"},
	{"weight: 3", "weight: 51", "must be in [-50, 50]"},
	{"name: colour", "name: shape", `lists "shape" twice`},
	{"14, 13, 17", "14, 13", "2 labels for 3 classes"},
	{"split:", "tuned_on: AAAA\nsplit:", "cut short"},
	{"split:", "---\nsplit:", "second YAML document"},
	{"split:", "a: &a [*a]\nsplit:", "expands past the limit"},
}

func TestMistakesAreNamed(t *testing.T) {
	for _, m := range mistakes {
		e, err := Load(files(t, "e.yaml", strings.Replace(signs, m.old, m.new, 1)), nil)
		if err == nil {
			err = e.Require(NeedModels, NeedSmoothing)
		}
		wantError(t, err, m.want)
	}
	for override, want := range map[string]string{
		"smoothing.drwas=1":      `Options.Set smoothing.drwas: unknown key "drwas" in smoothing (did you mean "draws"?)`,
		"smoothing.draws":        "key.path=value",
		"models.7.file=a":        "a list of 2 items",
		"models.1.temperature=2": "in each head",
		"seed.x=1":               "single value",
		"knowledge=absent.yaml":  "no such file",
	} {
		_, err := Load(files(t, "e.yaml", signs), []string{override})
		wantError(t, err, want)
	}
}

func TestPartsAreRequiredOnDemand(t *testing.T) {
	e := load(t, files(t, "e.yaml", "classes: [yes, no, 1]"))
	equal(t, e.Classes, []string{"yes", "no", "1"})
	for part, want := range []string{"data is", "models is", "knowledge is", "split.calibration is", "smoothing.sigma is"} {
		wantError(t, e.Require(Part(part)), want+" missing")
	}
}

func TestLimits(t *testing.T) {
	names := func(prefix string, count int) string {
		list := make([]string, count)
		for i := range list {
			list[i] = fmt.Sprint(prefix, i)
		}
		return strings.Join(list, ", ")
	}
	aliases := "a0: &a0 " + strings.Repeat("x", 1000) + "\n"
	for i := range 9 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Join(slices.Repeat([]string{fmt.Sprint("*a", i)}, 9), ","))
	}
	for want, text := range map[string]string{
		"expands past the limit":  aliases,
		"classes are past":        "classes: [" + names("c", MaxClasses+1) + "]",
		"200000 single rules":     "classes: [a]\nknowledge: {circuits: [{rules: ['" + names("a", 500) + " => " + names("b", 401) + "']}]}",
		"past the limit of 8 MiB": strings.Repeat("#", maxFileSize+1),
	} {
		_, err := Load(files(t, "e.yaml", text), nil)
		wantError(t, err, want)
	}
}

// FuzzLoad checks that every fault is an *badinput.Error, and that whatever loads
// survives being stored.
func FuzzLoad(f *testing.F) {
	f.Add(signs, "models.0.temperature=2")
	f.Add(signs, `name="a\x7f\N\uffffb"`)
	f.Add(signs+sweep, "sweep.seeds.0=7")
	for _, m := range mistakes {
		f.Add(strings.Replace(signs, m.old, m.new, 1), "seed=1")
	}
	f.Fuzz(func(t *testing.T, text, override string) {
		tree, err := parseTree(text, origin{Position: badinput.Position{File: "e.yaml"}, directory: "/"})
		var e *Experiment
		if err == nil {
			// Keep the fuzzer from opening files of its own choosing.
			if strings.Contains(text+override, "matrix") || strings.Contains(override, "knowledge") || tree.get("knowledge") != nil && tree.get("knowledge").text != "" {
				return
			}
			e, err = build(tree, []string{override}, nil)
		}
		if err != nil {
			wantError(t, err, "")
			return
		}
		again, err := e.With(nil)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, stored(t, again), stored(t, e))
	})
}
