package experiment

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"colep/internal/input/table"
)

const animals = "classes: [killer+whale, 'cat, black and white']\nknowledge: {weight: 1, circuits: [{matrix: {file: m.csv}}]}"

func TestMatrixForms(t *testing.T) {
	const want = `killer+whale => swims @1; killer+whale => eats meat @1; "cat, black and white" => eats meat @1`
	for _, matrix := range []string{
		"class,swims,eats meat\nkiller+whale,1,1\n\"cat, black and white\",0,1\nox,0,0\n",
		"\ufeffAnimals;;\r\n;;\r\n;swims;eats meat\r\nCat, Black and White;FALSE;1,0\r\nKiller Whale;yes;TRUE\r\n",
		",swims,,class,remarks,eats meat\n0,1,,killer+whale,checked,1\n1,0,,\"cat, black and white\",,1\n",
		"\tswims\teats meat\nkiller_whale\tx\tx\ncat, black and white\t\tx\n",
		"class,swims,eats meat\nkiller+whale,✓,1\n\"cat, black and white\",,✔\ufe0f\n",
		"class;swims;eats meat\nkiller+whale;WAHR;WAHR\ncat, black and white;FALSCH;WAHR\n",
		"Attributes, version 2\nclass,swims,eats meat\nox,0,0\nkiller+whale,1,1\n\"cat, black and white\",0,1\n",
		"By Ann, Bo, Cy, and Di\n,swims,eats meat,notes\nox,,,not sure\nkiller+whale,1,1\n\"cat, black and white\",,1\n",
	} {
		equal(t, rulesOf(load(t, files(t, "e.yaml", animals, "m.csv", matrix))), want)
	}
	path := files(t, "e.yaml", animals, "a/classes.txt", "  1\tcat,+black+and+white\n  2\tkiller+whale\n",
		"a/predicates.txt", "1\tswims\n2\tflies\n3\teats meat\n", "a/"+awa2Matrix, "0 1 1\r\n1 0 1\r\n")
	equal(t, rulesOf(load(t, path, "knowledge.circuits.0.matrix={file: a, attributes: [swims, eats meat]}")), want)
}

func TestMatrixMistakes(t *testing.T) {
	const cat = "\"cat, black and white\",0,1\n"
	for matrix, want := range map[string]string{
		",a,b\nkiller+whale,1,0.7\n" + cat:                    `m.csv:2: "0.7" under "b" is neither 0 nor 1`,
		",a,b\nkiller+whale,,1\n" + cat:                       `m.csv:2: "" under "a"`,
		",a,b\nkiler+whale,1,1\n" + cat:                       `no row for class "killer+whale" (did you mean "kiler+whale"?)`,
		",a,b\nkiller+whale,●,1\n\"cat, black and white\",,1": `"●" under "a" is neither`,
		",a,b\nkiller+whale,✓,x\n" + cat:                      "x may mean yes or no",
		",killer+whale\na,1\n":                                "a row per class",
		",a,a\nkiller+whale,1,1\n" + cat:                      `more than one column for attribute "a"`,
		",a,b\nkiller+whale,1,1\n" + cat + cat:                "more than one row",
	} {
		_, err := Load(files(t, "e.yaml", animals, "m.csv", matrix), nil)
		wantError(t, err, want)
	}
}

func TestWhatAMatrixSkipsIsLogged(t *testing.T) {
	log := logtest.NewGlobal()
	load(t, files(t, "e.yaml", animals, "m.csv", "Draft\nclass,swims,furry\nox,0,\nkiller+whale,1,\n\"cat, black and white\",0,kyllä"))
	var logged string
	for _, entry := range log.AllEntries() {
		logged += entry.Message
	}
	for _, want := range []string{`m.csv:1: skipping "Draft"`, `column 3, "furry", as remarks`, `not classes: "ox"`} {
		if !strings.Contains(logged, want) {
			t.Errorf("%s is not in %s", want, logged)
		}
	}
}

func TestPublishedAwA2Matrix(t *testing.T) {
	folder := filepath.Join(os.Getenv("COLEP_TEST_DATA"), "awa2")
	if os.Getenv("COLEP_TEST_DATA") == "" {
		t.Skip("COLEP_TEST_DATA is not set")
	}
	classes, err := table.NumberedNames(filepath.Join(folder, "classes.txt"), maxFileSize, MaxClasses)
	equal(t, err, nil)
	raw, err := os.ReadFile(filepath.Join(folder, awa2Matrix))
	equal(t, err, nil)
	e := load(t, files(t, "e.yaml", "classes: ["+strings.Join(classes, ", ")+"]"), "knowledge.circuits=[{matrix: "+folder+"}]")
	equal(t, len(e.Leaves()), 50+85)
	equal(t, len(e.Rules().Circuits[0].Rules), strings.Count(string(raw), "1"))
	equal(t, e.Rules().Circuits[0].Rules[0].String(), "antelope => furry")
}

func TestReadProbabilities(t *testing.T) {
	e := load(t, files(t, "e.yaml", "classes: [a, b]\nmodels: [{file: m, outputs: [unused, round]}]\nknowledge: {circuits: [{rules: a => round}]}"))
	read := func(content string) (values []float64, err error) {
		p, err := e.OpenProbabilities(files(t, "p.csv", content))
		if err != nil {
			return nil, err
		}
		defer p.Close()
		for {
			row, err := p.Next(1)
			if values = append(values, row...); row == nil {
				return values, err
			}
		}
	}
	for _, content := range []string{
		"index,label,'a,b,round\n0,b,0.25,0.75,1\n1,a,1e-8,0,0.5\n",
		"Run 3;;\r\nROUND;B;A\r\n\r\n1;0,75;25%\r\n0,5;0;1E-08\r\n",
	} {
		values, err := read(content)
		equal(t, err, nil)
		equal(t, values, []float64{0.25, 0.75, 0, 1, 1e-8, 0, 0, 0.5})
	}
	for content, want := range map[string]string{
		"a,b,ruond\n0,0,0\n":     `p.csv:1: there is no column for "round" (did you mean "ruond"?)`,
		"a,b,round\n0,NaN,0\n":   `p.csv:2: "NaN" under "b" is not a probability`,
		"a,b,round\n0,1.01,0\n":  "not a probability",
		"a,b,round\n0,1\n":       `"" under "round"`,
		"a,b,round\n0,5,0,5,1\n": "decimal commas",
		"a,b,round,A\n0,0,0,0\n": `two columns for "a"`,
		"0.1,0.9,1\n":            "no header row",
		"a,b,round\n":            "no rows",
	} {
		_, err := read(content)
		wantError(t, err, want)
	}
}
