package results

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"
)

// WriteCSV writes the rows without their per-class figures.
func (r *Results) WriteCSV(w io.Writer) error {
	records := [][]string{{
		"method", "alpha", "radius", "input", "guarantee", "coverage", "set_size", "worst_case_coverage", "certified_coverage",
		"coverage_sd", "set_size_sd", "coverage_low", "coverage_high", "set_size_se", "calibration_images", "test_images",
		"reasoning", "certificate", "calibration", "score", "bounds", "warnings", "query_draws",
	}}
	for _, row := range r.Results {
		queryDraws := ""
		if row.QueryDraws > 0 {
			queryDraws = strconv.Itoa(row.QueryDraws)
		}
		records = append(records, []string{
			Text(row.Method), Number(row.Alpha), Number(row.Radius), row.Input, string(row.Guarantee),
			Number(row.Coverage), Number(row.SetSize), optional(row.WorstCaseCoverage), optional(row.CertifiedCoverage),
			optional(row.CoverageSD), optional(row.SetSizeSD), Number(row.CoverageLow), Number(row.CoverageHigh), Number(row.SetSizeSE),
			strconv.Itoa(row.CalibrationImages), strconv.Itoa(row.TestImages),
			row.Reasoning, row.Certificate, row.Calibration, row.Score, row.Bounds, Text(strings.Join(row.Warnings, "; ")), queryDraws,
		})
	}
	return csv.NewWriter(w).WriteAll(records)
}

// Number is the shortest text that reads back as the same float64.
func Number(value float64) string { return strconv.FormatFloat(value, 'g', -1, 64) }

// Text keeps a user's text from being run as a formula by a spreadsheet.
func Text(text string) string {
	if text != "" && strings.ContainsAny(text[:1], "=+-@\t\r") {
		return "'" + text
	}
	return text
}

func optional(value *float64) string {
	if value == nil {
		return ""
	}
	return Number(*value)
}
