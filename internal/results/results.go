// Package results is the format of results.json, and its other renderings.
// It holds no times, hosts or paths, so equal runs give equal bytes.
package results

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"

	"colep/internal/certificate"
)

// Format is the version of results.json that this program writes.
const Format = 1

// The inputs that a row can be measured on.
const (
	Clean    = "clean"
	Attacked = "attacked"
)

// RunFolder is the placeholder in Results.Advice.
const RunFolder = "{run}"

// Results are the figures of one run.
type Results struct {
	Format  int                   `json:"format"`
	Results []Row                 `json:"results"`
	Skipped []certificate.Skipped `json:"skipped"`
	// Warnings hold for the whole run. Those that bear on the guarantee are in every row too.
	Warnings []string `json:"warnings,omitempty"`
	// Advice says what to do next. In its commands, RunFolder stands for the run's folder.
	Advice []string `json:"advice,omitempty"`
	Run    Run      `json:"run"`

	Diagnostics *Diagnostics `json:"diagnostics"`
}

// Run records the settings that all rows share.
type Run struct {
	Name     string   `json:"name"`
	Classes  []string `json:"classes"`
	Images   int      `json:"images"`
	Subset   string   `json:"subset"` // how the images were chosen; empty for a whole data set
	Repeats  int      `json:"repeats"`
	Sigma    float64  `json:"sigma"`
	Draws    int      `json:"draws"`
	Eta      float64  `json:"eta"`
	Gamma    float64  `json:"gamma"`
	Seed     uint64   `json:"seed"`
	Engine   string   `json:"engine"`
	Poisoned int      `json:"poisoned,omitempty"`
	Tries    int      `json:"tries,omitempty"`
	// Recommended is the method that predicting takes by default. No figure of the run chose it.
	Recommended string `json:"recommended"`
}

// Allowances name what the certificates pay for besides the radius.
func (r Run) Allowances() (parts []string) {
	if r.Poisoned > 0 {
		parts = append(parts, fmt.Sprintf("up to %d poisoned", r.Poisoned))
	}
	if r.Tries > 1 {
		parts = append(parts, fmt.Sprintf("for %d tries", r.Tries))
	}
	return parts
}

// Row is one method at one α and radius on one kind of input, averaged over
// the repeated splits. A figure that does not apply is nil.
type Row struct {
	Method            string                `json:"method"`
	Alpha             float64               `json:"alpha"`
	Radius            float64               `json:"radius"`
	Input             string                `json:"input"`
	Guarantee         certificate.Guarantee `json:"guarantee"`
	Coverage          float64               `json:"coverage"`
	SetSize           float64               `json:"set_size"`
	WorstCaseCoverage *float64              `json:"worst_case_coverage"`
	CertifiedCoverage *float64              `json:"certified_coverage"`

	// The standard deviations are over the splits. The interval is the 95%
	// Clopper–Pearson one for as many test images as a split has.
	CoverageSD   *float64 `json:"coverage_sd"`
	SetSizeSD    *float64 `json:"set_size_sd"`
	CoverageLow  float64  `json:"coverage_low"`
	CoverageHigh float64  `json:"coverage_high"`
	SetSizeSE    float64  `json:"set_size_se"` // over one split's test images

	CalibrationImages int `json:"calibration_images"`
	TestImages        int `json:"test_images"` // in the first split
	// Under split.groups, the guarantee and the intervals count groups.
	CalibrationGroups int `json:"calibration_groups,omitempty"`
	TestGroups        int `json:"test_groups,omitempty"`

	Definition

	// ByQueryDraws has the same method with other numbers of draws a query, on clean rows.
	ByQueryDraws []QueryFigures `json:"by_query_draws,omitempty"`

	Classes  []ClassFigures `json:"classes"`
	Warnings []string       `json:"warnings"`
}

// Definition is the method that a row measures, with a blank name.
type Definition = certificate.Method

// QueryFigures are a row's figures for one number of draws a query.
type QueryFigures struct {
	QueryDraws int     `json:"query_draws"`
	Coverage   float64 `json:"coverage"`
	SetSize    float64 `json:"set_size"`
}

// Units are the numbers of exchangeable things that calibrate and are tested.
func (r Row) Units() (calibrating, tested int) {
	return cmp.Or(r.CalibrationGroups, r.CalibrationImages), cmp.Or(r.TestGroups, r.TestImages)
}

// FallsShort reports whether coverage is below 1 − α by more than the luck of
// the calibration and test images explains.
func (r Row) FallsShort() bool {
	const deviations = 3
	calibrating, tested := r.Units()
	variance := r.Alpha * (1 - r.Alpha) * (1/float64(calibrating) + 1/float64(tested))
	return r.CoverageHigh < 1-r.Alpha && r.Coverage < 1-r.Alpha-deviations*math.Sqrt(variance)
}

// ClassFigures are a row's figures on the test images of one class.
type ClassFigures struct {
	Alpha    *float64 `json:"alpha"`  // the class's own, unless the calibration is marginal
	Images   float64  `json:"images"` // in an average split
	Coverage *float64 `json:"coverage"`
	SetSize  *float64 `json:"set_size"`
}

// Read loads a results.json.
func Read(path string) (*Results, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var results Results
	if err := json.Unmarshal(text, &results); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if results.Format != Format {
		return nil, fmt.Errorf("%s has format %d, and this version of colep reads format %d", path, results.Format, Format)
	}
	return &results, nil
}
