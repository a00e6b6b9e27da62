package report

import (
	"bytes"
	"encoding/base64"
	"html"
	"image/color"
	"image/png"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"colep/internal/certificate"
	"colep/internal/results"
	"colep/internal/run/folder"
)

func newResults(text string) *results.Results {
	row := results.Row{
		Alpha: 0.1, Radius: 0.25, Input: results.Clean, Guarantee: certificate.Certified, Definition: results.Definition{Calibration: "marginal", Certificate: "bincp"},
		Coverage: 0.95, CoverageLow: 0.93, CoverageHigh: 0.97, CalibrationImages: 1000, TestImages: 1000,
		Classes: []results.ClassFigures{{Images: 1000, Coverage: new(0.95), SetSize: new(1.5)}, {}, {}},
	}
	plain, reasoned, paper := row, row, row
	plain.Method, plain.Reasoning, plain.SetSize = "bincp", "none", 2
	reasoned.Method, reasoned.Reasoning, reasoned.SetSize, reasoned.Warnings = text, "joint", 1.5, []string{text}
	reasoned.Certificate, reasoned.QueryDraws = "quorum", 32
	paper.Method, paper.Guarantee, paper.Calibration, paper.SetSize, paper.WorstCaseCoverage = "colep-paper", certificate.NoGuarantee, "paper", 1, new(0.88)
	return &results.Results{
		Results: []results.Row{plain, reasoned, paper},
		Advice:  []string{"Run " + results.RunFolder + " " + text},
		Skipped: []certificate.Skipped{{Method: text, Reason: text}},
		Run:     results.Run{Name: text, Recommended: text, Classes: []string{text, "b", "c"}, Repeats: 1, Gamma: 0.05},
		Diagnostics: &results.Diagnostics{
			Setting:     results.Setting{InputValues: 3072},
			Concepts:    []results.Concept{{Name: text, Model: text, Recall: new(0.625), Precision: new(0.375)}},
			Comparisons: []results.Comparison{{Method: text, Alpha: 0.1, Radius: 0.25, Without: 2, With: 1.5, Low: -0.6, High: -0.4}, {Alpha: 0.1, Circuit: text}},
			Models:      []results.Accuracy{{Model: text, Task: "classes", Smoothed: new(0.875)}},
			Attacks:     []results.AttackedAccuracy{{Methods: []string{text}}},
			Rules:       &results.Rules{Checked: 4, Contradicted: 1, Worst: []results.BrokenRule{{Circuit: text, Rule: text}}},
			Gains:       []results.Gains{{Alpha: 0.1, Circuits: []results.CircuitGain{{Circuit: text}}}},
			Theorems:    []results.Theorems{{Theorem4: results.Bound{Formula: new(-3.0), Problems: []string{"the figure is not above 0"}}, Classes: make([]results.ClassTheorems, 3)}},
		},
	}
}

func render(t *testing.T, found *results.Results, samples ...Sample) string {
	t.Helper()
	var page strings.Builder
	if err := Write(&page, found, samples); err != nil {
		t.Fatal(err)
	}
	// Package figures tests the pictures.
	return regexp.MustCompile(`base64,[^"]*`).ReplaceAllString(page.String(), "")
}

func TestUsersTextStaysText(t *testing.T) {
	const text, harmless = `"></title><script>é & 'x'</script>`, "HARMLESS"
	pageWith := func(text string) string {
		return render(t, newResults(text), Sample{Name: text, Label: text, Sets: []SampleSet{{Method: text, Covered: true, Labels: []string{text, text}}}})
	}
	if pageWith(text) != strings.ReplaceAll(pageWith(harmless), harmless, html.EscapeString(text)) {
		t.Error("the text changed more of the page than the places where it is shown, or was not escaped there")
	}
}

func TestPageSaysWhatHolds(t *testing.T) {
	page := render(t, newResults("colep-joint"))
	rest := html.UnescapeString(page)
	for _, want := range []string{
		"90% coverage is certified", "1.50 at radius 0.25 (colep-joint)", "A query takes 32 draws", "the rules help", "−0.500 (−0.600 to −0.400)",
		"Run RUN_FOLDER",
		certificate.NoGuarantee.Meaning(), "ℓ1 radius of 0.25", "ℓ∞ radius of 0.00451.", "0.930–0.970", "no guarantee", "0.880\u00a0†", "frames of a few objects", `alt="Coverage and set size"`, "87.5%", "62.5%", "37.5%", "The COLEP paper's measure",
		"Theorem 4 says nothing here: the figure is not above 0. Its formula gives −3.000.",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%q is missing or out of order", want)
		}
	}
	for _, unwanted := range []string{"<script", "<link", "http:", "https:", "ZgotmplZ", "%!", "0x"} {
		if strings.Contains(page, unwanted) {
			t.Errorf("the page holds %q", unwanted)
		}
	}
}

func TestTheoremsAreSetAgainstWhatWasMeasured(t *testing.T) {
	const limit = "with 4 classes the mean A is at least 0.500"
	found := newResults("colep-joint")
	if strings.Contains(render(t, found), "the mean A is at least") {
		t.Error("Theorem 4's premise is called impossible with three classes")
	}
	found.Run.Classes = append(found.Run.Classes, "d")
	for i := range found.Results {
		found.Results[i].Classes = make([]results.ClassFigures, 4)
	}
	effect := func(main, reasoned float64) *results.Effect {
		return &results.Effect{Accuracy: main, ReasonedAccuracy: reasoned}
	}
	found.Diagnostics.Theorems = []results.Theorems{{Radius: new(0.25), Coverage: &results.OrdinaryCoverage{Alpha: 0.1, Main: 0.75, Reasoned: 0.625}, Classes: []results.ClassTheorems{
		{Benign: effect(0.9, 0.8), Attacked: effect(0.6, 0.9), Theorem5: results.Bound{Probability: new(0.5)}},
		{Benign: effect(0.9, 0.95), Attacked: effect(0.7, 0.7)}, {Benign: effect(0.9, 0.9), Attacked: effect(0.8, 0.7)}, {},
	}}}
	page := render(t, found)
	for _, want := range []string{
		limit, "lowest attacked A is 0.600", "90% set covers 0.750 with the main model, and 0.625 with the mixture", "applies to 1 of 4", "on 3 classes", "for 2, and lower for 1",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("%q is missing", want)
		}
	}
}

func TestVerdicts(t *testing.T) {
	for _, test := range []struct {
		want   string
		good   bool
		change func(*results.Results)
	}{
		{"Nothing is certified", false, func(r *results.Results) { r.Results = r.Results[2:] }},
		{"only by sets that hold every label", false, func(r *results.Results) { r.Results[0].SetSize, r.Results[1].SetSize = 3, 3 }},
		{"bincp is certified for 90%, but covered 80.0%", false, func(r *results.Results) { r.Results[0].Coverage, r.Results[0].CoverageHigh = 0.8, 0.82 }},
		{"is colep-joint: 2.50 labels", true, func(r *results.Results) { r.Results[1].SetSize = 2.5 }},
		{"bincp kept fewer, 2.00", true, func(r *results.Results) { r.Results[1].SetSize = 2.5 }},
		{"is bincp: 2.00 labels", true, func(r *results.Results) { r.Run.Recommended = "bincp" }},
		{"every set of colep-joint holds all 3", false, func(r *results.Results) { r.Results[1].SetSize = 3 }},
		{"up to 5 calibration images", true, func(r *results.Results) { r.Run.Poisoned = 5 }},
		{"asks 10 times", true, func(r *results.Results) { r.Run.Tries = 10 }},
		{"is false.bincp, colep-joint: the reason", false, func(r *results.Results) {
			for i := range 2 {
				r.Results[i].Guarantee, r.Results[i].Warnings = certificate.NoGuarantee, []string{"the reason", "more"}
			}
		}},
		// With 50 calibration images, a valid method covers this little on many splits.
		{"coverage is certified under", true, func(r *results.Results) {
			r.Results[0].Coverage, r.Results[0].CoverageHigh, r.Results[0].CalibrationImages = 0.86, 0.88, 50
		}},
		{"their own α", true, func(r *results.Results) {
			r.Results[0].Coverage, r.Results[0].CoverageHigh, r.Results[0].Calibration = 0.8, 0.82, "per-class"
			r.Diagnostics.Setting.ClassAlpha = map[string]float64{"b": 0.5}
		}},
		{"Clearly below 90%: colep-paper (50.0%)", true, func(r *results.Results) {
			r.Results[2].Input, r.Results[2].Coverage, r.Results[2].CoverageHigh = results.Attacked, 0.5, 0.53
		}},
	} {
		found := newResults("colep-joint")
		test.change(found)
		v := newPage(found, nil).Verdict
		if text := v.Headline + strings.Join(v.Findings, " "); !strings.Contains(text, test.want) || v.Good != test.good {
			t.Errorf("want %q and good = %v, got %+v", test.want, test.good, v)
		}
	}
}

func TestClassInterval(t *testing.T) {
	all := classInterval(results.ClassFigures{Images: 10.5, Coverage: new(1.0)}, 0.1)
	none := classInterval(results.ClassFigures{Images: 10, Coverage: new(0.0)}, 0.1)
	if end := math.Pow(0.025, 0.1); !(math.Abs(all.Low-end) < 1e-9 && math.Abs(none.High-1+end) < 1e-9) || all.Short || !none.Short {
		t.Errorf("ten of ten give %+v, and none of ten %+v", all, none)
	}
}

func TestLongSetsKeepTheTrueLabel(t *testing.T) {
	got := sampleSet(results.Row{}, []int{0, 1, 2, 3, 4, 5, 6}, 6, strings.Split("abcdefgh", ""))
	if !got.Covered || got.Everything || got.More != 2 || !slices.Equal(got.Labels, []string{"g", "a", "b", "c", "d"}) {
		t.Errorf("got %+v", got)
	}
}

func TestPicture(t *testing.T) {
	for want, preview := range map[color.RGBA]folder.Statistic{
		{51, 51, 51, 255}:    {Shape: []int{1, 1, 2, 1}, Values: []float32{0, 0.2}},
		{153, 204, 255, 255}: {Shape: []int{1, 1, 2, 3}, Values: []float32{0, 0.2, 0.4, 0.6, 0.8, 1}},
		{102, 102, 102, 255}: {Shape: []int{1, 1, 3, 1}, Values: []float32{-4, 0, 6}},
	} {
		url := picture(&preview, preview.Values[0] < 0)
		data, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(string(url), "data:image/png;base64,"))
		decoded, err := png.Decode(bytes.NewReader(data))
		if err != nil {
			t.Fatal(err)
		}
		if got := decoded.At(1, 0); got != want {
			t.Errorf("of %v the second pixel is %v, want %v", preview.Values, got, want)
		}
	}
}
