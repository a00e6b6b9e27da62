package figures

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"colep/internal/certificate"
	"colep/internal/results"
)

var (
	coverage  = quantity{key: "coverage", label: "coverage", isShare: true, format: "%.3f"}
	setSize   = quantity{key: "set_size", label: "set size", format: "%.2f"}
	worstCase = quantity{key: "worst_case_coverage", label: "label coverage, worst case", axes: "coverage in the worst case", measure: "label coverage", isShare: true, format: "%.3f"}
	certified = quantity{key: "certified_coverage", label: "label coverage, certified", axes: "certified coverage", measure: "label coverage", isShare: true, format: "%.3f"}
	asPrinted = quantity{
		key: "theorem3_as_printed", label: "Theorem 3 as printed (not label coverage)", axes: "coverage in the worst case", measure: "yes/no answers, Theorem 3 as printed", isShare: true, format: "%.3f",
	}
	gain = quantity{key: "gain", label: "gain in worst-case coverage", format: "%.4f"}
	// fineCoverage has as many digits as the published Table I.
	fineCoverage = quantity{key: "coverage", label: "coverage", isShare: true, format: "%.4f"}
	fineSetSize  = quantity{key: "set_size", label: "set size", format: "%.3f"}
)

// recipe makes one table or figure. Its title has no number, which is for the
// paper that prints it to give.
type recipe struct {
	figure
	// fill adds a panel's entries; if it has none, lacking says why.
	fill      func(f *figure, p *panel)
	lacking   func(p *panel) string
	compares  comparison
	published []publishedValue
	attack    string
}

var recipes = slices.Concat(overviewRecipes, []recipe{
	{
		figure: figure{name: "table1", title: "Coverage under attack", layout: tabled}, fill: table1, lacking: noAttack,
		compares: comparison{needed: []role{smoothingCP, colep}, optional: []role{standardCP}}, published: publishedTable1, attack: someAttack,
	},
	{
		figure: figure{name: "figure2", title: "How low an attack can push the coverage of a set calibrated with no attacker in mind"},
		fill:   figure2, lacking: because("no method has a smoothed score"), compares: comparison{needed: []role{rscp, colep}, optional: []role{noRules}},
	},
	{
		figure: figure{name: "figure3", title: "Coverage and set size under attack"}, fill: figure3, lacking: noAttack,
		compares: comparison{needed: []role{rscp, colep}, optional: []role{standardCP}}, published: publishedAutoAttack, attack: autoAttack,
	},
	{figure: figure{name: "figure5", title: "What each circuit adds, by the COLEP paper's measure"}, fill: figure5, lacking: noGains},
	{
		figure: figure{name: "table3", title: "Coverage and set size under attack, by nominal coverage", layout: tabled}, fill: table3, lacking: noAttack,
		published: publishedAutoAttack, attack: autoAttack,
	},
})

var noAttack = because("the experiment has no attack")

func because(reason string) func(*panel) string { return func(*panel) string { return reason } }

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
		r.compares.apply(f.entries[before:])
	}
	for _, entries := range f.shown() {
		f.addCaveats(entries)
	}
	if slices.ContainsFunc(f.entries, func(e *entry) bool { return len(e.bySeed) > 1 }) {
		f.note("Values are means ± the standard deviation over the seeds.")
	}
	f.addPublished(r.published, r.attack)
	return &f, skipped
}

// addCaveats notes what a reader must know of one panel's shown entries.
func (f *figure) addCaveats(entries []*entry) {
	p := entries[0].panel
	for _, series := range partition(entries, (*entry).name) {
		first := series[0]
		if first.lender.isBaseline {
			f.note("The run %s adds no noise.", first.lender.name)
		} else if first.role == standardCP && first.sigma != 0 {
			f.note("In %s, Standard CP runs the same models as the others, but adds no noise.", p.title)
		}
		var radii []string
		for _, e := range series {
			if e.keepsAll {
				radii = append(radii, results.Number(e.radius))
			}
		}
		if radii != nil {
			f.note("In %s, %s covers only by keeping every label at δ = %s.", p.title, first.name(), strings.Join(slices.Compact(radii), ", "))
		}
	}
	for _, run := range p.runs {
		if run.diagnostics().Setting.Replayed && showsAttack(entries) {
			f.note("In %s, %s.", cmp.Or(p.models[modelsOf(run)], p.title), results.ReplayCaveat)
		}
	}
}

// eachRow visits the panel's rows on one kind of input, with the place of each.
func (p *panel) eachRow(input string, visit func(row results.Row, at place, seed uint64)) {
	for _, run := range p.runs {
		for _, row := range run.Results.Results {
			if row.Input == input {
				c, lender := p.standing(run, row.Radius)
				visit(row, place{
					panel: p, column: c, lender: lender, alpha: row.Alpha, group: c.heading(), series: row.Method, role: roleOf(row.Definition), guarantee: row.Guarantee,
				}, run.Run.Seed)
			}
		}
	}
}

func (at place) of(q quantity) place {
	at.quantity = q
	return at
}

// mainRadius is the panel's own attacked radius that is nearest to the paper's.
func (p *panel) mainRadius() float64 {
	nearest := math.Inf(1)
	p.eachRow(results.Attacked, func(row results.Row, at place, _ uint64) {
		if at.lender == (lender{}) && cmp.Or(cmp.Compare(math.Abs(row.Radius-paperRadius), math.Abs(nearest-paperRadius)), cmp.Compare(nearest, row.Radius)) < 0 {
			nearest = row.Radius
		}
	})
	return nearest
}

func table1(f *figure, p *panel) {
	alpha := p.mainAlpha()
	p.eachRow(results.Attacked, func(row results.Row, at place, seed uint64) {
		if row.Alpha != alpha {
			return
		}
		const rounding = 1e-9
		if e := f.add(at.of(fineCoverage), seed, row.Coverage); row.SetSize > float64(len(p.runs[0].Run.Classes))-rounding {
			e.keepsAll = true
		}
	})
}

func figure3(f *figure, p *panel) {
	alpha, radius := p.mainAlpha(), p.mainRadius()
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
	rows, alpha := p.rows(), p.mainAlpha()
	shown := map[certificate.Method]results.Row{}
	for _, row := range rows {
		if row.WorstCaseCoverage != nil && (shown[row.Smoothed()].Method == "" || roleOf(row.Definition) == rscp) {
			shown[row.Smoothed()] = row
		}
	}
	for _, q := range []quantity{worstCase, certified, asPrinted} {
		p.eachRow(results.Clean, func(row results.Row, at place, seed uint64) {
			value := row.WorstCaseCoverage
			if q == certified {
				value = row.CertifiedCoverage
			}
			if row.Alpha != alpha || value == nil || (row.Calibration == certificate.Paper) != (q == asPrinted) {
				return
			}
			standIn := shown[row.Smoothed()]
			if at.series, at.role = standIn.Method, roleOf(standIn.Definition); q == worstCase && row.Calibration == certificate.PerClass {
				at.series += ", worst class"
			}
			if q != asPrinted {
				at.guarantee = "" // it is about the method's own sets, not the ordinary ones
			}
			f.add(at.of(q), seed, *value)
		})
	}
	f.note("Methods with the same smoothed score are shown once. " +
		"The worst case ignores sampling error. The certified figure pays for it, and holds with confidence 1 − γ for each split " +
		"if the test images are independent: frames of one object are not.")
	if !slices.ContainsFunc(rows, func(row results.Row) bool {
		return row.Calibration == certificate.Paper && row.WorstCaseCoverage != nil
	}) {
		f.note("Theorem 3 as printed is shown only for runs with the method colep-paper.")
		return
	}
	f.note("Theorem 3 as printed is the lowest share of right yes/no answers over the classes. " +
		"It does not bound label coverage, so compare it only with itself.")
	if !slices.ContainsFunc(rows, func(row results.Row) bool { return roleOf(row.Definition) == noRules }) {
		f.note("Its control, with no rules, needs a method with certificate: rscp and calibration: paper.")
	}
}

func figure5(f *figure, p *panel) {
	alpha := p.mainAlpha()
	for _, run := range p.runs {
		for _, gains := range run.diagnostics().Gains {
			if gains.Alpha != alpha {
				continue
			}
			c := p.column(run, gains.Radius)
			at := place{panel: p, quantity: gain, column: c, alpha: alpha, group: c.heading()}
			if gains.Calibration == certificate.PerClass {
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
	f.note("The worst-case label coverage of colep with these circuits, less that of the main model alone. " +
		"It is about the mixture and a set calibrated with no attacker in mind, and does not say whether the rules make certified sets smaller.")
}

func showsAttack(entries []*entry) bool { return entries[0].quantity.label == coverage.label }

// caption says which data and settings one panel's entries come from.
func caption(entries []*entry) (title, settings string) {
	first := entries[0]
	run := first.panel.runs[0]
	var parts []string
	if first.alpha > 0 && len(partition(entries, func(e *entry) float64 { return e.alpha })) == 1 && !strings.HasPrefix(first.group, nominal(first.alpha)) {
		parts = append(parts, nominal(first.alpha))
	}
	if first.group == nominal(first.alpha) {
		parts = append(parts, first.heading())
	}
	switch {
	case first.quantity == certifiedAccuracy:
		parts = append(parts, fmt.Sprintf("%d images", run.diagnostics().Images))
	case showsAttack(entries):
		parts = append(parts, results.Basis(run.Results.Results))
	default:
		parts = append(parts, results.Basis(run.Results.Results[:1]))
	}
	if run.Run.Draws > 0 {
		parts = append(parts, results.Counted(run.Run.Draws, "draw"))
	}
	parts = append(parts, run.Run.Allowances()...)
	fewest, most := math.MaxInt, 0
	for _, e := range entries {
		if e.published == "" {
			fewest, most = min(fewest, len(e.bySeed)), max(most, len(e.bySeed))
		}
	}
	seeds := results.Counted(most, "seed")
	if fewest != most {
		seeds = fmt.Sprintf("%d to %s", fewest, seeds)
	}
	parts = append(parts, seeds)
	if attack := run.diagnostics().Setting.Attack; attack != "" && showsAttack(entries) {
		parts = append(parts, attack)
	}
	return first.panel.title, strings.Join(parts, "; ")
}
