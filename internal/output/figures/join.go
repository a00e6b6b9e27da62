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

// isBaseline reports whether noise has no part in the run's figures.
func (r Run) isBaseline() bool {
	return r.diagnostics().CertifiedAccuracy == nil && !slices.ContainsFunc(r.Results.Results, results.Row.Noisy)
}

// lentTo is a baseline as it joins another run's panel, if the two differ only in what it does not read.
func (r Run) lentTo(host Run) (lent Run, fits bool) {
	found, setting := *r.Results, r.diagnostics().Setting
	if !slices.ContainsFunc(found.Results, func(row results.Row) bool { return row.Reasoning != certificate.None }) {
		setting.Knowledge = host.diagnostics().Setting.Knowledge
	}
	found.Run.Draws, found.Diagnostics = host.Run.Draws, &results.Diagnostics{Setting: setting}
	lent = Run{r.Source, &found}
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
// and after them any baselines that were lent to it.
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

// isLent reports whether the run is a baseline among runs with noise.
func (p *panel) isLent(run Run) bool { return run.sigma() == 0 && p.runs[0].sigma() != 0 }

// standing is the column in which a run's rows stand. A lent one's go beside the panel's own
// at that radius, if those have just one column, and so need the lender's name.
func (p *panel) standing(run Run, radius float64) (_ column, lender string) {
	if !p.isLent(run) {
		return p.column(run, radius), ""
	}
	first := p.runs[slices.IndexFunc(p.runs, p.isLent)]
	lender = cmp.Or(p.models[modelsOf(run)], first.member())
	columns := map[column]bool{}
	for _, own := range p.runs {
		if !p.isLent(own) && slices.ContainsFunc(own.Results.Results, func(row results.Row) bool { return row.Radius == radius }) {
			columns[p.column(own, radius)] = true
		}
	}
	if len(columns) == 1 {
		return slices.Collect(maps.Keys(columns))[0], lender
	}
	return column{radius: radius}, lender
}

// modelsKey is a run's models, at its σ.
type modelsKey struct {
	sigma float64
	hash  string
}

func modelsOf(run Run) modelsKey { return modelsKey{run.sigma(), run.diagnostics().Setting.Models} }

// nameModels tells models retrained for each seed, which are averaged, from models
// compared at one seed, which are not. Those are named after their runs or, if
// that does not tell them apart, by their hashes.
func (p *panel) nameModels() {
	p.models = map[modelsKey]string{}
	for _, naming := range []func(Run) string{Run.member, func(run Run) string { return "models " + modelsOf(run).hash }} {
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

// add counts a run that is given twice once.
func (p *panel) add(run Run) {
	if !slices.ContainsFunc(p.runs, func(other Run) bool { return reflect.DeepEqual(other.Results, run.Results) }) {
		p.runs = append(p.runs, run)
	}
}

// join sorts runs into panels. A baseline is lent to every panel with noise that it fits.
func join(runs []Run) ([]*panel, error) {
	var panels []*panel
	settle := func(run Run) {
		at := slices.IndexFunc(panels, func(p *panel) bool { return p.runs[0].sharesPanel(run) })
		if at < 0 {
			at, panels = len(panels), append(panels, &panel{})
		}
		panels[at].add(run)
	}
	var baselines []Run
	for _, run := range runs {
		switch {
		case len(run.Results.Results) == 0:
			return nil, fmt.Errorf("%s has no results", run.Source)
		case run.isBaseline():
			baselines = append(baselines, run)
		default:
			settle(run)
		}
	}
	hosts := slices.Clone(panels)
	for _, run := range baselines {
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
