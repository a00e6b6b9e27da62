package figures

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"colep/internal/certificate"
	"colep/internal/results"
)

// Run is one results.json. Source is its folder, which names it.
type Run struct {
	Source string
	*results.Results

	isLent bool // to the panel of other runs
}

func (r Run) diagnostics() *results.Diagnostics { return cmp.Or(r.Diagnostics, &results.Diagnostics{}) }

// sigma is 0 for a run without draws, whatever its experiment says.
func (r Run) sigma() float64 {
	if r.Run.Draws == 0 {
		return 0
	}
	return r.Run.Sigma
}

// member is the run's name in its sweep, less its seed.
func (r Run) member() string { return results.WithoutSeed(filepath.Base(r.Source)) }

// ownName is never blank: a member of a sweep over seeds alone goes by the sweep's folder.
func (r Run) ownName() string {
	sweep, _ := filepath.Abs(filepath.Dir(r.Source))
	return cmp.Or(r.member(), filepath.Base(sweep))
}

// isBaseline reports whether noise has no part in the run's figures.
func (r Run) isBaseline() bool {
	return r.diagnostics().CertifiedAccuracy == nil && !slices.ContainsFunc(r.Results.Results, results.Row.Noisy)
}

// lends reports whether the run's rows belong among those of other runs: it is a
// baseline, or gives their attacked images another score.
func (r Run) lends() bool { return r.isBaseline() || r.diagnostics().Setting.Replayed }

// lentTo is the run's rows as they join another's panel, if the two differ only in what those do not read.
func (r Run) lentTo(host Run) (lent Run, fits bool) {
	found, setting := *r.Results, r.diagnostics().Setting
	if !slices.ContainsFunc(found.Results, func(row results.Row) bool { return row.Reasoning != certificate.None }) {
		setting.Knowledge = host.diagnostics().Setting.Knowledge
	}
	found.Diagnostics = &results.Diagnostics{Setting: setting}
	if lent = (Run{Source: r.Source, Results: &found, isLent: true}); !r.isBaseline() {
		return lent, lent.sharesPanel(host)
	}
	found.Run.Draws = host.Run.Draws
	fits = lent.sharesPanel(host)
	found.Run.Draws = 0
	return lent, fits
}

func (r Run) sharesPanel(other Run) bool {
	return r.Run.Name == other.Run.Name && slices.Equal(r.traits(), other.traits())
}

// hashedTraits is how many of the last traits mean nothing to a reader.
const hashedTraits = 3

// traits describe all that the runs of one panel have in common, besides their name.
func (r Run) traits() []string {
	setting := r.diagnostics().Setting
	return []string{
		results.Counted(r.Run.Draws, "draw"),
		fmt.Sprintf("%d images", r.Run.Images),
		fmt.Sprintf("%d calibration images", r.Results.Results[0].CalibrationImages),
		fmt.Sprintf("%d classes", len(r.Run.Classes)),
		fmt.Sprintf("η = %g, γ = %g", r.Run.Eta, r.Run.Gamma),
		fmt.Sprintf("%d poisoned", r.Run.Poisoned),
		fmt.Sprintf("tries: %d", max(1, r.Run.Tries)),
		cmp.Or(setting.Attack, "no attack"),
		"data " + setting.Data,
		"knowledge " + setting.Knowledge,
		"settings " + setting.Other,
	}
}

// panel holds the runs of one data set that differ only in σ, models, radii and seed,
// and after them any that were lent to it.
type panel struct {
	title  string
	runs   []Run
	models map[modelsKey]string
}

// column is a radius at one σ. Runs are averaged only within a column.
type column struct {
	radius, sigma float64
	models        string // their name, set where the same seed was run with several models
}

func (c column) heading() string {
	return strings.TrimSuffix(fmt.Sprintf("δ = %g, %s", c.radius, c.noise()), ", ")
}

// noise is the heading without the radius.
func (c column) noise() string {
	if c.sigma == 0 {
		return c.models
	}
	return strings.TrimSuffix(fmt.Sprintf("σ = %g, %s", c.sigma, c.models), ", ")
}

func (c column) compare(other column) int {
	return cmp.Or(cmp.Compare(c.radius, other.radius), cmp.Compare(c.sigma, other.sigma), cmp.Compare(c.models, other.models))
}

func (p *panel) column(run Run, radius float64) column {
	return column{radius, run.sigma(), p.models[modelsOf(run)]}
}

// lender is a run whose rows stand among others'.
type lender struct {
	name       string
	isBaseline bool
}

// standing is the column in which a run's rows stand. A lent one's go beside the panel's own
// at that radius and noise, if those have just one column.
func (p *panel) standing(run Run, radius float64) (column, lender) {
	if !run.isLent {
		return p.column(run, radius), lender{}
	}
	columns := map[column]bool{}
	for _, own := range p.runs {
		if !own.isLent && (run.sigma() == 0 || run.sigma() == own.sigma()) &&
			slices.ContainsFunc(own.Results.Results, func(row results.Row) bool { return row.Radius == radius }) {
			columns[p.column(own, radius)] = true
		}
	}
	from := lender{p.models[modelsOf(run)], run.sigma() == 0}
	if len(columns) == 1 {
		return slices.Collect(maps.Keys(columns))[0], from
	}
	return column{radius: radius, sigma: run.sigma()}, from
}

// modelsKey is a run's models, at its σ.
type modelsKey struct {
	sigma  float64
	hash   string
	isLent bool
}

func modelsOf(run Run) modelsKey {
	return modelsKey{run.sigma(), run.diagnostics().Setting.Models, run.isLent}
}

// nameModels tells models retrained for each seed, which are averaged, from models
// compared at one seed, which are not. Those are named after their runs or, if
// that does not tell them apart, by their hashes. Lent ones always have a name.
func (p *panel) nameModels() {
	p.models = map[modelsKey]string{}
	for _, run := range slices.Backward(p.runs) {
		if run.isLent {
			p.models[modelsOf(run)] = run.ownName()
		}
	}
	for _, naming := range []func(Run) string{Run.ownName, func(run Run) string { return "models " + modelsOf(run).hash }} {
		clashing := map[float64]bool{}
		for _, a := range p.runs {
			for _, b := range p.runs {
				if a.Run.Seed == b.Run.Seed && modelsOf(a) != modelsOf(b) && p.column(a, 0) == p.column(b, 0) {
					clashing[a.sigma()] = true
				}
			}
		}
		for _, run := range slices.Backward(p.runs) { // the first run's name stays
			if clashing[run.sigma()] {
				p.models[modelsOf(run)] = naming(run)
			}
		}
	}
}

func (p *panel) rows() []results.Row {
	var rows []results.Row
	for _, run := range p.runs {
		rows = append(rows, run.Results.Results...)
	}
	return rows
}

// mainAlpha is chosen among the panel's own rows, which lent ones must not displace.
func (p *panel) mainAlpha() float64 {
	own := panel{runs: slices.DeleteFunc(slices.Clone(p.runs), func(run Run) bool { return run.isLent })}
	return results.MainAlpha(own.rows())
}

// add counts a run that is given twice once.
func (p *panel) add(run Run) {
	if !slices.ContainsFunc(p.runs, func(other Run) bool { return reflect.DeepEqual(other.Results, run.Results) }) {
		p.runs = append(p.runs, run)
	}
}

// join sorts runs into panels. One that lends its rows does so to every panel that it fits.
func join(runs []Run) ([]*panel, error) {
	var panels []*panel
	settle := func(run Run) {
		at := slices.IndexFunc(panels, func(p *panel) bool { return p.runs[0].sharesPanel(run) })
		if at < 0 {
			at, panels = len(panels), append(panels, &panel{})
		}
		panels[at].add(run)
	}
	var lenders []Run
	for _, run := range runs {
		switch {
		case len(run.Results.Results) == 0:
			return nil, fmt.Errorf("%s has no results", run.Source)
		case run.lends():
			lenders = append(lenders, run)
		default:
			settle(run)
		}
	}
	hosts := slices.Clone(panels)
	for _, run := range lenders {
		taken := false
		for _, p := range hosts {
			if lent, fits := run.lentTo(p.runs[0]); fits {
				p.add(lent)
				taken = true
			}
		}
		if !taken {
			settle(run)
		}
	}
	for _, p := range panels {
		p.title = title(p, panels, true)
		if slices.ContainsFunc(panels, func(other *panel) bool { return other != p && title(other, panels, true) == p.title }) {
			p.title = title(p, panels, false)
		}
		p.nameModels()
		if err := p.check(); err != nil {
			return nil, err
		}
	}
	return panels, nil
}

// title is the panel's name, and the traits that set it apart from its namesakes.
// byMember puts the run's own name in place of hashes.
func title(p *panel, all []*panel, byMember bool) string {
	first := p.runs[0]
	parts := []string{first.Run.Name}
	for i, trait := range first.traits() {
		if slices.ContainsFunc(all, func(other *panel) bool {
			return other.runs[0].Run.Name == first.Run.Name && other.runs[0].traits()[i] != trait
		}) {
			if byMember && i >= len(first.traits())-hashedTraits {
				trait = cmp.Or(first.member(), trait)
			}
			parts = append(parts, trait)
		}
	}
	return strings.Join(slices.Compact(parts), "; ")
}

// check refuses what would be averaged wrongly: one name for two methods, or
// one seed with two outcomes.
func (p *panel) check() error {
	type measurement struct {
		column
		method, input string
		alpha         float64
		seed          uint64
	}
	type sighting struct {
		results.Row
		source string
	}
	methods, measurements := map[string]sighting{}, map[measurement]sighting{}
	const advice = "; give one of them another name, or leave it out"
	for _, run := range p.runs {
		for _, row := range run.Results.Results {
			if earlier, seen := methods[row.Method]; seen && earlier.Definition != row.Definition {
				return fmt.Errorf("%s and %s mean different methods by %q"+advice, earlier.source, run.Source, row.Method)
			}
			key := measurement{p.column(run, row.Radius), row.Method, row.Input, row.Alpha, run.Run.Seed}
			if earlier, seen := measurements[key]; seen && (earlier.Coverage != row.Coverage || earlier.SetSize != row.SetSize) {
				return fmt.Errorf("%s and %s differ on %s at %s, though both have seed %d, so they are not repeats to average"+advice,
					earlier.source, run.Source, row.Method, key.heading(), key.seed)
			}
			methods[row.Method], measurements[key] = sighting{row, run.Source}, sighting{row, run.Source}
		}
	}
	return nil
}
