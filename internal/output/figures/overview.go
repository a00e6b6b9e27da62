package figures

import (
	"slices"

	"colep/internal/certificate"
	"colep/internal/results"
)

// The tables and curves that a paper about certified sets needs, whichever paper it follows.

var certifiedAccuracy = quantity{key: "certified_accuracy", label: "certified accuracy", isShare: true, format: "%.3f"}

var overviewRecipes = []recipe{
	{figure: figure{name: "main_table", title: "Coverage and set size", layout: blocks}, fill: mainTable},
	{
		figure: figure{name: "size_by_radius", title: "Set size against the certified radius, on clean inputs", layout: curved, along: axis{label: "radius δ"}},
		fill:   sizeByRadius, lacking: because("there is only one radius"),
	},
	{
		figure: figure{name: "size_by_draws", title: "Set size against the draws that a query takes, on clean inputs", layout: curved, along: axis{"draws a query", true}},
		fill:   sizeByDraws, lacking: because("no method has the certificate quorum"),
	},
	{
		figure: figure{name: "certified_accuracy", title: "Certified accuracy of the top class", layout: curved, along: axis{label: "radius"}},
		fill:   cohenCurves, lacking: because("no image has a certified radius in these results"),
	},
}

// on is the quantity on one kind of input.
func (q quantity) on(input string) quantity {
	q.key, q.input = input+"_"+q.key, input
	return q
}

func mainTable(f *figure, p *panel) {
	alpha := p.mainAlpha()
	for _, input := range []string{results.Clean, results.Attacked} {
		p.eachRow(input, func(row results.Row, at place, seed uint64) {
			if row.Alpha == alpha {
				f.add(at.of(coverage.on(input)), seed, row.Coverage)
				f.add(at.of(fineSetSize.on(input)), seed, row.SetSize)
			}
			if row.QueryDraws > 0 {
				f.note("A query of %s takes %s.", row.Method, results.Counted(row.QueryDraws, "draw"))
			}
		})
	}
}

// sizeByRadius draws one curve across the σ's if each radius has its own, as in
// the COLEP paper, and else a plot for each σ.
func sizeByRadius(f *figure, p *panel) {
	alpha := p.mainAlpha()
	columnsAt := map[float64][]column{}
	p.eachRow(results.Clean, func(row results.Row, at place, _ uint64) {
		if !slices.Contains(columnsAt[row.Radius], at.column) {
			columnsAt[row.Radius] = append(columnsAt[row.Radius], at.column)
		}
	})
	if len(columnsAt) < 2 {
		return
	}
	oneEach, noises := true, map[string]bool{}
	for _, columns := range columnsAt {
		oneEach, noises[columns[0].noise()] = oneEach && len(columns) == 1, true
	}
	p.eachRow(results.Clean, func(row results.Row, at place, seed uint64) {
		if row.Alpha != alpha {
			return
		}
		if at.x, at.group = row.Radius, at.noise(); oneEach && len(noises) > 1 {
			at.group = ""
			f.note("Radius %g has %s.", row.Radius, at.noise())
		}
		f.add(at.of(fineSetSize), seed, row.SetSize)
	})
}

// sizeByDraws shows the other certified methods at the one number of draws that they take.
func sizeByDraws(f *figure, p *panel) {
	alpha := p.mainAlpha()
	if !slices.ContainsFunc(p.rows(), func(row results.Row) bool { return len(row.ByQueryDraws) > 1 }) {
		return
	}
	p.eachRow(results.Clean, func(row results.Row, at place, seed uint64) {
		points := row.ByQueryDraws
		if row.Alpha != alpha || row.Guarantee != certificate.Certified && points == nil {
			return
		}
		if draws := row.QueryNeed(p.runs[0].Run.Draws).Draws; draws > 0 {
			points = append(slices.Clone(points), results.QueryFigures{QueryDraws: draws, SetSize: row.SetSize})
		}
		for _, point := range points {
			at.x = float64(point.QueryDraws)
			f.add(at.of(fineSetSize), seed, point.SetSize)
		}
	})
	f.note("Calibration always reads all the draws. A single point is a method whose query takes a fixed number.")
}

// cohenCurves takes a seed's accuracy as 0 past the end of its list.
func cohenCurves(f *figure, p *panel) {
	const pointsPerTabulated = 8
	longest := map[column]int{}
	for _, run := range p.runs {
		if curve := run.diagnostics().CertifiedAccuracy; curve != nil {
			longest[p.column(run, 0)] = max(longest[p.column(run, 0)], len(curve.Accuracies))
		}
	}
	for _, run := range p.runs {
		curve := run.diagnostics().CertifiedAccuracy
		if curve == nil {
			continue
		}
		accuracies := make([]float64, longest[p.column(run, 0)])
		copy(accuracies, curve.Accuracies)
		for i, accuracy := range accuracies {
			c := p.column(run, float64(i)*curve.Step)
			f.add(place{panel: p, quantity: certifiedAccuracy, column: c, series: c.noise(), x: c.radius, minor: i%pointsPerTabulated != 0}, run.Run.Seed, accuracy)
		}
		f.note("The share of images on which the smoothed main model is right and certified at the radius (Cohen et al., 2019). " +
			"It uses no rules and no sets. The number of draws caps the radius.")
	}
}
