package results

import (
	"strings"
	"testing"

	"colep/internal/certificate"
)

func newResults(setSize float64, warnings ...string) *Results {
	clean := Row{
		Method: "quorum", Alpha: 0.1, Radius: 0.25, Input: Clean, Guarantee: certificate.Certified, Coverage: 0.95, SetSize: setSize,
		CertifiedCoverage: new(0.44), CalibrationImages: 100, TestImages: 300, Warnings: warnings,
	}
	attacked := clean
	attacked.Input, attacked.TestImages, attacked.CertifiedCoverage = Attacked, 50, nil
	return &Results{Run: Run{Name: "signs", Images: 500, Repeats: 1, Sigma: 0.5, Draws: 64}, Results: []Row{clean, attacked}}
}

// tableOf has single spaces between columns.
func tableOf(t *testing.T, members ...Member) string {
	t.Helper()
	var out strings.Builder
	if err := WriteTable(&out, members); err != nil {
		t.Fatal(err)
	}
	return strings.Join(strings.FieldsFunc(out.String(), func(r rune) bool { return r == ' ' }), " ")
}

func TestASweepIsOneTable(t *testing.T) {
	table := tableOf(t, Member{"small-seed-1", "", newResults(1, "shared")}, Member{"small-seed-2", "", newResults(2, "shared")}, Member{"big-seed-1", "", newResults(3, "shared", "own")})
	for want, times := range map[string]int{
		"method alpha": 1, "signs, small: 100 calibration and 300 test images (50 attacked)": 1,
		"\nsmall quorum 0.1 0.25 clean certified 0.950 ± 0.000 1.500 ± 0.707 ": 1, "\nbig quorum 0.1 0.25 clean certified 0.950 3.000 - 0.440\n": 1,
		"shared": 1, "\nbig-seed-1: warning: quorum: own": 1, "certified\n": 0,
	} {
		if got := strings.Count(table, want); got != times {
			t.Errorf("%q occurs %d times, not %d, in\n%s", want, got, times, table)
		}
	}
}

func TestRulesHelpOnlyWhenTheIntervalSaysSo(t *testing.T) {
	for want, interval := range map[string][2]float64{"help": {-0.2, -0.01}, "make no clear difference": {-0.2, 0.01}, "hurt": {0.01, 0.2}} {
		found := newResults(1)
		all := Comparison{Alpha: 0.1, Radius: 0.25, Without: 2, With: 2 + (interval[0]+interval[1])/2, Low: interval[0], High: interval[1]}
		found.Diagnostics = &Diagnostics{Comparisons: []Comparison{all, {Alpha: 0.1, Circuit: "shape", Low: 0.1, High: 0.2}, {Alpha: 0.2, Low: 1}}}
		found.Advice = []string{"colep tune " + RunFolder}
		table := tableOf(t, Member{Dir: "my run/", Results: found})
		if !strings.Contains(table, "At radius 0.25 the rules "+want+":") || !strings.Contains(table, "shape alone hurt") || !strings.Contains(table, "colep tune 'my run'") {
			t.Errorf("the rules should %s:\n%s", want, table)
		}
	}
}
