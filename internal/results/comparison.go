package results

import (
	"fmt"
	"path/filepath"
	"strings"

	"colep/internal/shell"
)

// Comparison is the change in mean set size that rules bring, on clean images.
type Comparison struct {
	Method  string  `json:"method"`
	Alpha   float64 `json:"alpha"`
	Radius  float64 `json:"radius"`
	Circuit string  `json:"circuit"` // blank for all the rules
	Without float64 `json:"without"`
	With    float64 `json:"with"`
	// Low and High are a paired 95% interval for With − Without.
	Low    float64 `json:"low"`
	High   float64 `json:"high"`
	Images int     `json:"images"`
}

// Helps reports whether the whole interval says that sets shrink.
func (c Comparison) Helps() bool { return c.High < 0 }

// Hurts reports whether it says that they grow.
func (c Comparison) Hurts() bool { return c.Low > 0 }

// Effect says it in a word or two.
func (c Comparison) Effect() string {
	switch {
	case c.Helps():
		return "help"
	case c.Hurts():
		return "hurt"
	}
	return "make no clear difference"
}

// Change is the difference with its interval.
func (c Comparison) Change() string {
	return strings.ReplaceAll(fmt.Sprintf("%+.3f (%+.3f to %+.3f)", c.With-c.Without, c.Low, c.High), "-", "−")
}

// RuleFindings say for each radius, at the main α, whether the rules help.
// Unless in full, they leave out the circuits that make no clear difference.
func (r *Results) RuleFindings(inFull bool) []string {
	if r.Diagnostics == nil {
		return nil
	}
	var findings []string
	alpha := MainAlpha(r.Results)
	for _, c := range r.Diagnostics.Comparisons {
		if c.Alpha != alpha || c.Circuit != "" && !inFull && !c.Helps() && !c.Hurts() {
			continue
		}
		if c.Circuit != "" { // it follows the comparison of all the rules
			findings[len(findings)-1] += fmt.Sprintf("\n  those of %s alone %s: %s", c.Circuit, c.Effect(), c.Change())
			continue
		}
		findings = append(findings, fmt.Sprintf("At radius %g the rules %s: they change the set size of %s by %s, with a 95%% interval.",
			c.Radius, c.Effect(), c.Method, c.Change()))
	}
	return findings
}

// AdviceFor is the Advice with commands for the run in a folder.
func (r *Results) AdviceFor(dir string) (advice []string) {
	// The commands add to the folder's name, which must be one, and not look like a flag.
	if dir = filepath.Clean(dir); strings.HasPrefix(dir, "-") || strings.HasSuffix(dir, ".") {
		dir, _ = filepath.Abs(dir)
	}
	for _, text := range r.Advice {
		advice = append(advice, strings.ReplaceAll(text, RunFolder, shell.Join(dir)))
	}
	return advice
}
