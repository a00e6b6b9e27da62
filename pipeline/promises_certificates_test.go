package pipeline

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"colep/conformal"
	"colep/internal/certificate"
	"colep/smoothing"
)

// None of these is a default, so a setting that is not passed on shows.
const (
	workedAlpha, workedEta, workedGamma = 0.3, 0.04, 0.1
	workedRadius, workedDraws           = 0.05, 200
	workedRho                           = workedRadius / fixtureSigma
)

// workedRun is a run with one split, and the statistics of the plain score.
type workedRun struct {
	dir               string
	labels            []int
	calibration, test []int
	evidence          [][]conformal.Evidence // [image][class]
}

// labelValue is a value of one label of one image.
type labelValue func(index, class int) float64

func newWorkedRun(t *testing.T, methods []string) workedRun {
	dir := run(t, linearExperiment(t), "split={calibration: 90}", "conformal.methods=["+strings.Join(methods, ", ")+"]",
		fmt.Sprint("conformal.alpha=", workedAlpha), fmt.Sprint("conformal.eta=", workedEta), fmt.Sprint("conformal.gamma=", workedGamma),
		fmt.Sprint("conformal.radii=", workedRadius), fmt.Sprint("smoothing.draws=", workedDraws))
	images, labels := fixtureImages()
	w := workedRun{dir: dir, labels: labels, evidence: make([][]conformal.Evidence, len(images))}
	array := func(name string) [][]float64 { return storedRows(t, dir, "clean", name) }
	noiseless, firstDraws, edges := array("noiseless.values"), array("draws.values"), histogramEdges()
	sums, squares, histograms := array("score-none-lac.sums"), array("score-none-lac.squares"), array("score-none-lac.histograms")
	tested := firstSplitSets(t, dir, rows(t, dir)[0].Method, "clean")
	for index := range images {
		if tested[index] == nil {
			w.calibration = append(w.calibration, index)
		} else {
			w.test = append(w.test, index)
		}
		for class := range fixtureClasses {
			histogram := smoothing.Histogram{Edges: edges}
			for _, count := range histograms[index][class*len(edges):][:len(edges)] {
				histogram.Counts = append(histogram.Counts, uint32(count))
			}
			w.evidence[index] = append(w.evidence[index], conformal.Evidence{
				Noiseless: leavesOfLogits(noiseless[index])[class], FirstDraw: leavesOfLogits(firstDraws[index])[class], Histogram: histogram,
				Moments: smoothing.Moments{Draws: workedDraws, Sum: uint64(sums[index][class]), Squares: uint64(squares[index][class])},
			})
		}
	}
	return w
}

func (w workedRun) of(value func(conformal.Evidence) float64) labelValue {
	return func(index, class int) float64 { return value(w.evidence[index][class]) }
}

func (w workedRun) mean(index, class int) float64 { return w.evidence[index][class].Moments.Mean() }

func (w workedRun) shiftedMean(index, class int) float64 {
	return smoothing.Shift(w.mean(index, class), -workedRho)
}

// trueLabels lists the value of each image's own label.
func (w workedRun) trueLabels(images []int, value labelValue) (values []float64) {
	for _, index := range images {
		values = append(values, value(index, w.labels[index]))
	}
	return values
}

// quantile is Q(level). No level here makes level·(n + 1) nearly whole.
func quantile(values []float64, level float64) float64 {
	return slices.Sorted(slices.Values(values))[int(level*float64(len(values)+1))-1]
}

func shareReaching(values []float64, threshold float64) float64 {
	reaching := slices.DeleteFunc(slices.Clone(values), func(value float64) bool { return value < threshold })
	return float64(len(reaching)) / float64(len(values))
}

// check compares a method's thresholds and sets with those that are wanted.
func (w workedRun) check(t *testing.T, method string, thresholds []float64, test labelValue) {
	t.Helper()
	wantClose(t, method+"'s thresholds", 1e-6, storedThresholds(t, w.dir)[method], thresholds...)
	for index, set := range firstSplitSets(t, w.dir, method, "clean") {
		for class, threshold := range thresholds {
			if value := test(index, class); slices.Contains(set, class) != (value >= threshold) {
				t.Fatalf("%s gives image %d the set %v, but class %d has %g against %g", method, index, set, class, value, threshold)
			}
		}
	}
}

// The package conformal checks each certificate's formulas against SciPy. This
// checks that a run gives each its own statistic, radius, η and level.
func TestEveryCertificateFollowsTheTable(t *testing.T) {
	var methods []string
	for _, name := range []string{"none", "smoothed", "rscp", "rscp+", "leaves", "cas", "bincp", "rcp1", "crown-ibp"} {
		methods = append(methods, fmt.Sprintf("{name: %s, certificate: %[1]s}", name))
	}
	w := newWorkedRun(t, methods)
	noiseless := w.of(func(e conformal.Evidence) float64 { return e.Noiseless })
	firstDraw := w.of(func(e conformal.Evidence) float64 { return e.FirstDraw })
	lowest := func(index, class int) float64 {
		return smoothing.Shift(smoothing.MeanLower(w.mean(index, class), workedDraws, workedEta/2), -workedRho)
	}
	highest := func(index, class int) float64 {
		return smoothing.MeanUpper(w.mean(index, class), workedDraws, workedEta/2)
	}
	intervals := storedRows(t, w.dir, "clean", "intervals-0.05.intervals")
	propagated := func(index, class int) float64 { return intervals[index][class] }
	plus, cas := conformal.RSCPPlus{Rho: workedRho}, conformal.CAS{Rho: workedRho, Eta: workedEta}
	bin := conformal.NewBinCP(workedRho, workedEta, workedDraws, workedDraws)
	table := map[string]struct {
		calibration labelValue
		level       float64
		test        labelValue
		guarantee   certificate.Guarantee
		theorem3    bool
	}{
		"none":      {noiseless, workedAlpha, noiseless, "clean-only", false},
		"smoothed":  {w.mean, workedAlpha, w.mean, "clean-only", true},
		"rscp":      {w.shiftedMean, workedAlpha, w.mean, "asymptotic", true},
		"rscp+":     {w.of(plus.Calibrate), workedAlpha - 0.002, w.of(plus.Test), "certified", true},
		"leaves":    {lowest, workedAlpha - workedEta, highest, "certified", true},
		"cas":       {w.of(cas.Calibrate), workedAlpha - workedEta, highest, "certified", true},
		"bincp":     {w.of(bin.Calibrate), workedAlpha - workedEta, w.of(bin.Test), "certified", true},
		"rcp1":      {firstDraw, smoothing.Shift(workedAlpha, -workedRho), firstDraw, "certified", false},
		"crown-ibp": {propagated, workedAlpha, noiseless, "certified", false},
	}

	ordinary := quantile(w.trueLabels(w.calibration, w.mean), workedAlpha)
	worstCase := shareReaching(w.trueLabels(w.calibration, w.shiftedMean), ordinary)
	attacked := func(index, class int) float64 {
		return smoothing.LowestMean(lowest(index, class), workedDraws, workedEta/2)
	}
	survivors := math.Round(shareReaching(w.trueLabels(w.test, attacked), ordinary) * float64(len(w.test)))
	certified := smoothing.BinomialLower(int(survivors), len(w.test), workedGamma) - workedEta

	for _, row := range rows(t, w.dir) {
		want := table[row.Method]
		threshold := quantile(w.trueLabels(w.calibration, want.calibration), want.level)
		w.check(t, row.Method, slices.Repeat([]float64{threshold}, fixtureClasses), want.test)
		if row.Guarantee != want.guarantee || (row.WorstCaseCoverage != nil) != want.theorem3 || (row.CertifiedCoverage != nil) != want.theorem3 {
			t.Fatalf("the guarantee or Theorem 3 is amiss in %+v", row)
		}
		if want.theorem3 {
			wantClose(t, row.Method+"'s Theorem 3", 1e-9, []float64{*row.WorstCaseCoverage, *row.CertifiedCoverage}, worstCase, certified)
		}
		delete(table, row.Method)
	}
	if len(table) > 0 {
		t.Errorf("%d certificates have no row", len(table))
	}
}

func TestPerClassAndPaperCalibrationsFollowTheTable(t *testing.T) {
	w := newWorkedRun(t, []string{"{name: classes, certificate: rscp, calibration: per-class}", "{name: paper, certificate: leaves, calibration: paper}"})
	yes := func(index, class int) float64 { return w.mean(index, class) * (1 - imageUniform(index)) }
	rightAnswers := func(class int, rho float64) (values []float64) {
		for _, index := range w.calibration {
			p := w.mean(index, class)
			if class != w.labels[index] {
				p = 1 - p
			}
			values = append(values, smoothing.Shift(p, -rho)*(1-imageUniform(index)))
		}
		return values
	}
	var perClass, paper, perClassShares, paperShares []float64
	for class := range fixtureClasses {
		own := slices.DeleteFunc(slices.Clone(w.calibration), func(index int) bool { return w.labels[index] != class })
		shifted := w.trueLabels(own, w.shiftedMean)
		perClass = append(perClass, quantile(shifted, workedAlpha+1e-9))
		perClassShares = append(perClassShares, shareReaching(shifted, quantile(w.trueLabels(own, w.mean), workedAlpha+1e-9)))
		shifted = rightAnswers(class, workedRho)
		paper = append(paper, quantile(shifted, workedAlpha))
		paperShares = append(paperShares, shareReaching(shifted, quantile(rightAnswers(class, 0), workedAlpha)))
	}
	w.check(t, "classes", perClass, w.mean)
	w.check(t, "paper", paper, yes)
	both := rows(t, w.dir)
	wantClose(t, "the worst class's share", 1e-9, []float64{*both[0].WorstCaseCoverage, *both[1].WorstCaseCoverage}, slices.Min(perClassShares), slices.Min(paperShares))

	marks := []string{string(both[1].Guarantee)}
	for _, line := range slices.Concat(tableRows(t, w.dir, "results.csv"), tableRows(t, w.dir, "sets.csv")) {
		if line["method"] == "paper" {
			marks = append(marks, line["guarantee"])
		}
	}
	prediction, err := load(t, w.dir, LoadOptions{Method: "paper"}).Predict(t.Context(), make([]float32, 75))
	must(t, err)
	if marks = slices.Compact(append(marks, prediction.Guarantee)); !slices.Equal(marks, []string{"none"}) {
		t.Errorf("the paper's calibration is marked %v", marks)
	}
}

func TestARowsFiguresFollowFromItsSets(t *testing.T) {
	experiment := linearExperiment(t)
	dir := run(t, experiment, "split={calibration: 80}", "conformal.methods=[rcp1]", "conformal.alpha=0.3", "smoothing.draws=1", "conformal.radii=0.25")
	_, labels := fixtureImages()
	var covered, sizes []float64
	classCovered, classSizes := make([][]float64, fixtureClasses), make([][]float64, fixtureClasses)
	for index, set := range firstSplitSets(t, dir, "rcp1", "clean") {
		label, hit := labels[index], 0.0
		if slices.Contains(set, label) {
			hit = 1
		}
		covered, sizes = append(covered, hit), append(sizes, float64(len(set)))
		classCovered[label], classSizes[label] = append(classCovered[label], hit), append(classSizes[label], float64(len(set)))
	}
	const tested = 60
	first := rows(t, dir)[0]
	hits := int(math.Round(stat.Mean(covered, nil) * tested))
	want := []float64{
		stat.Mean(covered, nil), stat.Mean(sizes, nil), smoothing.BinomialLower(hits, tested, 0.025), smoothing.BinomialUpper(hits, tested, 0.025),
		stat.PopStdDev(sizes, nil) / math.Sqrt(tested), 80, tested,
	}
	wantClose(t, "results.json", 1e-9, []float64{
		first.Coverage, first.SetSize, first.CoverageLow, first.CoverageHigh, first.SetSizeSE, float64(first.CalibrationImages), float64(first.TestImages),
	}, want...)
	var cells []float64
	for _, column := range []string{"coverage", "set_size", "coverage_low", "coverage_high", "set_size_se", "calibration_images", "test_images"} {
		cells = append(cells, cellNumber(t, tableRows(t, dir, "results.csv")[0][column]))
	}
	wantClose(t, "results.csv", 1e-9, cells, want...)
	for class, figures := range first.Classes {
		wantClose(t, "a class's figures", 1e-9, []float64{figures.Images, *figures.Coverage, *figures.SetSize},
			float64(len(classSizes[class])), stat.Mean(classCovered[class], nil), stat.Mean(classSizes[class], nil))
	}
	if first.CoverageSD != nil || first.SetSizeSD != nil || first.Classes[0].Alpha != nil {
		t.Errorf("figures that do not apply are not null: %+v", first)
	}

	sets, thresholds := read(t, dir, "sets.csv"), storedThresholds(t, dir)["rcp1"]
	must(t, Certify(t.Context(), Options{Out: dir, Set: []string{"split.repeats=2"}}))
	if read(t, dir, "sets.csv") != sets || !slices.Equal(storedThresholds(t, dir)["rcp1"], thresholds) {
		t.Error("the sets and thresholds are not those of the first split")
	}
	// Two values lie equally far from their mean.
	both := rows(t, dir)[0]
	wantClose(t, "the spread of two splits", 1e-9, []float64{*both.CoverageSD, *both.SetSizeSD},
		math.Sqrt2*math.Abs(both.Coverage-first.Coverage), math.Sqrt2*math.Abs(both.SetSize-first.SetSize))
	if *both.SetSizeSD == 0 {
		t.Error("the second split repeats the first")
	}
}
