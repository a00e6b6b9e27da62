package pipeline

import (
	"colep/internal/run/folder"
)

// Result is one method at one α and radius, on one kind of input, averaged over
// the run's splits.
type Result struct {
	Method string  `json:"method"`
	Alpha  float64 `json:"alpha"`
	Radius float64 `json:"radius"`
	// Input is "clean" or "attacked".
	Input string `json:"input"`
	// Guarantee is "certified", "asymptotic", "clean-only" or "none".
	Guarantee string  `json:"guarantee"`
	Coverage  float64 `json:"coverage"`
	SetSize   float64 `json:"set_size"`
	// WorstCaseCoverage and CertifiedCoverage are about the set that is calibrated
	// with no adversary in mind. They are nil where they do not apply.
	WorstCaseCoverage *float64 `json:"worst_case_coverage"`
	CertifiedCoverage *float64 `json:"certified_coverage"`
	Warnings          []string `json:"warnings"`
}

// ReadResults reads the rows of the finished run in dir. A sweep has such a
// folder for each member. It refuses results that are outdated, or mixed with others.
func ReadResults(dir string) ([]Result, error) {
	var file struct{ Results []Result }
	if err := folder.ReadOutput(dir, folder.ResultsFile, &file); err != nil {
		return nil, err
	}
	return file.Results, nil
}
