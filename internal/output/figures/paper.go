package figures

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"colep/internal/output/results"
	"colep/internal/run/method"
)

var (
	coverage  = quantity{"coverage", "coverage", true, "%.3f"}
	setSize   = quantity{"set_size", "set size", false, "%.2f"}
	worstCase = quantity{"worst_case_coverage", "label coverage, worst case", true, "%.3f"}
	certified = quantity{"certified_coverage", "label coverage, certified", true, "%.3f"}
	asPrinted = quantity{"theorem3_as_printed", "Theorem 3 as printed (not label coverage)", true, "%.3f"}
	gain      = quantity{"gain", "gain in worst-case coverage", false, "%.4f"}
	// fineCoverage has as many digits as the published Table I.
	fineCoverage = quantity{"coverage", "coverage", true, "%.4f"}
)

// recipe makes one of the paper's tables and figures.
type recipe struct {
	figure
	// fill adds a panel's entries; if it has none, lacking says why.
	fill      func(f *figure, p *panel)
	lacking   func(p *panel) string
	published []publishedValue
	attack    string
}

var recipes = []recipe{
	{figure{name: "table1", title: "Table I. Coverage under attack", isTable: true}, table1, noAttack, publishedTable1, someAttack},
	{figure{name: "figure2", title: "Figure 2. How low an attack can push the coverage of an ordinary set"}, figure2, noSmoothing, nil, ""},
	{figure{name: "figure3", title: "Figure 3. Coverage and set size under attack"}, figure3, noAttack, publishedAutoAttack, autoAttack},
	{figure{name: "figure5", title: "Figure 5. What each circuit adds"}, figure5, noGains, nil, ""},
	{figure{name: "table3", title: "Table 3. Coverage and set size under attack, by nominal coverage", isTable: true}, table3, noAttack, publishedAutoAttack, autoAttack},
}

func noAttack(*panel) string    { return "the experiment has no attack" }
func noSmoothing(*panel) string { return "no method has a smoothed score" }

func noGains(p *panel) string {
	return cmp.Or(strings.Join(p.runs[0].diagnostics().Notes, "; "), "the results have no diagnostics; run colep certify again")
}

// make gives the figure, and the reason for each panel that it lacks.
func (r recipe) make(panels []*panel) (*figure, []string) {
	f := r.figure
	var skipped []string
	for _, p := range panels {
		before := len(f.entries)
		if r.fill(&f, p); len(f.entries) == before {
			skipped = append(skipped, fmt.Sprintf("%s for %s: %s", f.name, p.title, r.lacking(p)))
		}
	}
	if slices.ContainsFunc(f.entries, func(e *entry) bool { return len(e.bySeed) > 1 }) {
		f.note("Values are means ± the standard deviation over the seeds.")
	}
	f.addPublished(r.published, r.attack)
	return &f, skipped
}

// eachRow visits the panel's rows on one kind of input, with the place of each.
func (p *panel) eachRow(input string, visit func(row results.Row, at place, seed uint64)) {
	for _, run := range p.runs {
		for _, row := range run.Results.Results {
			if row.Input == input {
				c := p.column(run, row.Radius)
				visit(row, place{panel: p, column: c, alpha: row.Alpha, group: c.heading(), series: row.Method, guarantee: row.Guarantee}, run.Run.Seed)
			}
		}
	}
}

func (at place) of(q quantity) place {
	at.quantity = q
	return at
}

// mainRadius is the attacked radius nearest to the paper's.
func (p *panel) mainRadius() float64 {
	nearest := math.Inf(1)
	p.eachRow(results.Attacked, func(row results.Row, _ place, _ uint64) {
		if cmp.Or(cmp.Compare(math.Abs(row.Radius-paperRadius), math.Abs(nearest-paperRadius)), cmp.Compare(nearest, row.Radius)) < 0 {
			nearest = row.Radius
		}
	})
	return nearest
}

func table1(f *figure, p *panel) {
	alpha := results.MainAlpha(p.rows())
	p.eachRow(results.Attacked, func(row results.Row, at place, seed uint64) {
		if row.Alpha == alpha {
			f.add(at.of(fineCoverage), seed, row.Coverage)
		}
	})
}

func figure3(f *figure, p *panel) {
	alpha, radius := results.MainAlpha(p.rows()), p.mainRadius()
	p.eachRow(results.Attacked, func(row results.Row, at place, seed uint64) {
		if row.Alpha == alpha && row.Radius == radius {
			f.add(at.of(coverage), seed, row.Coverage)
			f.add(at.of(setSize), seed, row.SetSize)
		}
	})
}

func table3(f *figure, p *panel) {
	radius := p.mainRadius()
	columns := map[column]bool{}
	p.eachRow(results.Attacked, func(row results.Row, at place, _ uint64) {
		if row.Radius == radius {
			columns[at.column] = true
		}
	})
	p.eachRow(results.Attacked, func(row results.Row, at place, seed uint64) {
		if row.Radius != radius {
			return
		}
		if at.group = nominal(row.Alpha); len(columns) > 1 {
			at.group += ", " + at.heading()
		}
		f.add(at.of(coverage), seed, row.Coverage)
		f.add(at.of(setSize), seed, row.SetSize)
	})
}

func nominal(alpha float64) string { return fmt.Sprintf("1 − α = %.6g", 1-alpha) }

// figure2 shows one method for each smoothed score: the certificate plays no
// part in the ordinary set, so the others would repeat it.
func figure2(f *figure, p *panel) {
	rows := p.rows()
	alpha := results.MainAlpha(rows)
	score := func(row results.Row) [5]string {
		if method.Certificates[row.Certificate].Reads != method.LeafMeans {
			row.Certificate = ""
		}
		return definition(row)
	}
	shown := map[[5]string]string{}
	for _, row := range rows {
		if row.WorstCaseCoverage != nil && (shown[score(row)] == "" || row.Method == method.RSCP) {
			shown[score(row)] = row.Method
		}
	}
	for _, q := range []quantity{worstCase, certified, asPrinted} {
		p.eachRow(results.Clean, func(row results.Row, at place, seed uint64) {
			value := row.WorstCaseCoverage
			if q == certified {
				value = row.CertifiedCoverage
			}
			if row.Alpha != alpha || value == nil || (row.Calibration == method.Paper) != (q == asPrinted) {
				return
			}
			if at.series = shown[score(row)]; q == worstCase && row.Calibration == method.PerClass {
				at.series += ", worst class"
			}
			if q != asPrinted {
				at.guarantee = "" // it is about the method's own sets, not the ordinary ones
			}
			f.add(at.of(q), seed, *value)
		})
	}
	f.note("The set is calibrated with no adversary in mind; methods with the same smoothed score are shown once. " +
		"The worst case ignores sampling error. The certified figure pays for it, and holds with confidence 1 − γ for each split " +
		"if the test images are independent: frames of one object, as in GTSRB, are not.")
	if slices.ContainsFunc(rows, func(row results.Row) bool { return row.Calibration == method.Paper && row.WorstCaseCoverage != nil }) {
		f.note("Theorem 3 as printed is the lowest share of right yes/no answers over the classes. It does not bound label coverage.")
	} else {
		f.note("Theorem 3 as printed is shown only for runs with the method colep-paper.")
	}
}

func figure5(f *figure, p *panel) {
	alpha := results.MainAlpha(p.rows())
	for _, run := range p.runs {
		for _, gains := range run.diagnostics().Gains {
			if gains.Alpha != alpha {
				continue
			}
			c := p.column(run, gains.Radius)
			at := place{panel: p, quantity: gain, column: c, alpha: alpha, group: c.heading()}
			if gains.Calibration == method.PerClass {
				at.group += ", worst class"
			}
			for _, alone := range gains.Circuits {
				at.series = alone.Circuit + " alone"
				f.add(at, run.Run.Seed, alone.WorstCaseCoverage-gains.None)
			}
			at.series = "all circuits"
			f.add(at, run.Run.Seed, gains.All-gains.None)
		}
	}
	f.note("The worst-case label coverage of colep with these circuits, less that of the main model alone. Below 0, the knowledge hurts.")
}

// caption says which data and settings one panel's entries come from.
func caption(entries []*entry) (title, settings string) {
	first := entries[0]
	run := first.panel.runs[0]
	var parts []string
	if len(partition(entries, func(e *entry) float64 { return e.alpha })) == 1 && !strings.HasPrefix(first.group, nominal(first.alpha)) {
		parts = append(parts, nominal(first.alpha))
	}
	if !strings.Contains(first.group, first.heading()) {
		parts = append(parts, first.heading())
	}
	parts = append(parts, fmt.Sprintf("%d images", run.Run.Images), fmt.Sprintf("%d draws", run.Run.Draws))
	fewest, most := math.MaxInt, 0
	for _, e := range entries {
		if e.published == "" {
			fewest, most = min(fewest, len(e.bySeed)), max(most, len(e.bySeed))
		}
	}
	switch {
	case most == 1:
		parts = append(parts, "1 seed")
	case fewest == most:
		parts = append(parts, fmt.Sprintf("%d seeds", most))
	default:
		parts = append(parts, fmt.Sprintf("%d to %d seeds", fewest, most))
	}
	if attack := run.diagnostics().Setting.Attack; attack != "" && first.key == coverage.key {
		parts = append(parts, attack)
	}
	return first.panel.title, strings.Join(parts, "; ")
}
