package figures

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"colep/internal/output/results"
)

// Run is one results.json. Source names it in errors.
type Run struct {
	Source string
	*results.Results
}

func (r Run) diagnostics() *results.Diagnostics { return cmp.Or(r.Diagnostics, &results.Diagnostics{}) }

// traits describe all that the runs of one panel have in common, besides their name.
func (r Run) traits() []string {
	setting := r.diagnostics().Setting
	return []string{
		fmt.Sprintf("%d draws", r.Run.Draws),
		fmt.Sprintf("%d images", r.Run.Images),
		fmt.Sprintf("%d calibration images", r.Results.Results[0].CalibrationImages),
		fmt.Sprintf("%d classes", len(r.Run.Classes)),
		fmt.Sprintf("η = %g, γ = %g", r.Run.Eta, r.Run.Gamma),
		cmp.Or(setting.Attack, "no attack"),
		"data " + setting.Data,
		"knowledge " + setting.Knowledge,
		"settings " + setting.Other,
	}
}

// panel holds the runs of one data set that differ only in σ, models, radii and seed.
type panel struct {
	title string
	runs  []Run
}

// column is a radius at one σ. Runs are averaged only within a column.
type column struct {
	radius, sigma float64
	models        string // set where the same seed was run with several models
}

func (c column) heading() string {
	label := fmt.Sprintf("δ = %g, σ = %g", c.radius, c.sigma)
	if c.models != "" {
		label += ", models " + c.models
	}
	return label
}

func (c column) compare(other column) int {
	return cmp.Or(cmp.Compare(c.radius, other.radius), cmp.Compare(c.sigma, other.sigma), cmp.Compare(c.models, other.models))
}

// column tells models retrained for each seed, which are averaged, from models
// compared at one seed, which are not.
func (p *panel) column(run Run, radius float64) column {
	c := column{radius: radius, sigma: run.Run.Sigma}
	modelsOfSeed := map[uint64]string{}
	for _, other := range p.runs {
		if other.Run.Sigma != c.sigma {
			continue
		}
		models := other.diagnostics().Setting.Models
		if earlier, seen := modelsOfSeed[other.Run.Seed]; seen && earlier != models {
			c.models = run.diagnostics().Setting.Models
		}
		modelsOfSeed[other.Run.Seed] = models
	}
	return c
}

func (p *panel) rows() []results.Row {
	var rows []results.Row
	for _, run := range p.runs {
		rows = append(rows, run.Results.Results...)
	}
	return rows
}

// join sorts runs into panels. A run that is given twice counts once.
func join(runs []Run) ([]*panel, error) {
	var panels []*panel
	for _, run := range runs {
		if len(run.Results.Results) == 0 {
			return nil, fmt.Errorf("%s has no results", run.Source)
		}
		at := slices.IndexFunc(panels, func(p *panel) bool {
			return p.runs[0].Run.Name == run.Run.Name && slices.Equal(p.runs[0].traits(), run.traits())
		})
		if at < 0 {
			at, panels = len(panels), append(panels, &panel{})
		}
		if !slices.ContainsFunc(panels[at].runs, func(other Run) bool { return reflect.DeepEqual(other.Results, run.Results) }) {
			panels[at].runs = append(panels[at].runs, run)
		}
	}
	for _, p := range panels {
		p.title = title(p, panels)
		if err := p.check(); err != nil {
			return nil, err
		}
	}
	return panels, nil
}

// title is the panel's name, and the traits that set it apart from its namesakes.
func title(p *panel, all []*panel) string {
	first := p.runs[0]
	parts := []string{first.Run.Name}
	for i, trait := range first.traits() {
		if slices.ContainsFunc(all, func(other *panel) bool {
			return other.runs[0].Run.Name == first.Run.Name && other.runs[0].traits()[i] != trait
		}) {
			parts = append(parts, trait)
		}
	}
	return strings.Join(parts, "; ")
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
			if earlier, seen := methods[row.Method]; seen && definition(earlier.Row) != definition(row) {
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

func definition(row results.Row) [5]string {
	return [5]string{row.Reasoning, row.Certificate, row.Calibration, row.Score, row.Bounds}
}
