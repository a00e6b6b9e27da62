package pipeline

import (
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"colep/internal/fixture"
)

// probabilityGradient is the derivative of a label's probability by the pixels,
// for the main model of linearExperiment.
func probabilityGradient(pixels []float64, label int) []float64 {
	p := leavesOfLogits(linearLogits(pixels))[:fixtureClasses]
	byChannel := floats.ScaleTo(make([]float64, fixtureClasses), -p[label], p)
	byChannel[label] += p[label]
	return slices.Repeat(byChannel, len(pixels)/fixtureClasses)
}

// projectedDescent is the attack as documented; copies gives a step's inputs.
func projectedDescent(original []float64, label, steps int, radius float64, copies func(current []float64, step int) [][]float64) []float64 {
	current := slices.Clone(original)
	for step := range steps {
		gradient := make([]float64, len(original))
		for _, pixels := range copies(current, step) {
			floats.Add(gradient, probabilityGradient(pixels, label))
		}
		offset := floats.SubTo(make([]float64, len(original)), current, original)
		floats.AddScaled(offset, -2*radius/float64(steps)/floats.Norm(gradient, 2), gradient)
		floats.Scale(min(1, radius/floats.Norm(offset, 2)), offset)
		for i := range current {
			current[i] = max(0, min(1, original[i]+offset[i]))
		}
	}
	return current
}

// nearestImage finds the clean image that an attacked one came from.
func nearestImage(images [][]float64, attacked []float64) int {
	var distances []float64
	for _, image := range images {
		distances = append(distances, floats.Distance(image, attacked, 2))
	}
	return floats.MinIdx(distances)
}

func TestTheAttackNeverSeesTheNoiseThatJudgesIt(t *testing.T) {
	const radius, steps, stepDraws, draws, limit = 0.3, 3, 2, 6, 8
	dir := run(t, linearExperiment(t), "attack={steps: 3, draws: 2, limit: 8}", "conformal.radii=[0.3]", "smoothing.draws=6", "conformal.methods=[cp, smoothed-cp]")
	images, labels := fixtureImages()
	for _, attacked := range storedRows(t, dir, "attack-none-noiseless-0.3", "pixels.values") {
		index := nearestImage(images, attacked)
		itself := func(current []float64, _ int) [][]float64 { return [][]float64{current} }
		wantClose(t, "the attack without noise", 1e-5, attacked, projectedDescent(images[index], labels[index], steps, radius, itself)...)
	}

	const series = "attack-none-draws-0.3"
	sums := storedRows(t, dir, series, "leaves.sums")
	var indices []int
	for position, attacked := range storedRows(t, dir, series, "pixels.values") {
		index := nearestImage(images, attacked)
		indices = append(indices, index)
		newCopies := func(current []float64, step int) (copies [][]float64) {
			for draw := range stepDraws {
				copies = append(copies, noisyCopy(current, attackerStream, index, step*stepDraws+draw))
			}
			return copies
		}
		wantClose(t, "the attack on the attacker's own noise", 1e-5, attacked, projectedDescent(images[index], labels[index], steps, radius, newCopies)...)

		judged := make([]float64, fixtureLeaves)
		for draw := range draws {
			floats.Add(judged, leavesOfLogits(linearLogits(noisyCopy(attacked, attackedStream, index, draw))))
		}
		floats.Scale(0x1p-40, sums[position])
		wantClose(t, "the attacked image's leaves, on other noise", 1e-4, sums[position], judged...)
	}

	slices.Sort(indices)
	tested := slices.Sorted(maps.Keys(firstSplitSets(t, dir, "cp", "clean")))
	untested := slices.ContainsFunc(indices, func(index int) bool { return !slices.Contains(tested, index) })
	if len(indices) != limit || untested || slices.Equal(indices, tested[:limit]) {
		t.Errorf("attacked %v, which is no random subset of %v", indices, tested)
	}
	if listed := slices.Sorted(maps.Keys(firstSplitSets(t, dir, "smoothed-cp", "attacked"))); !slices.Equal(listed, indices) {
		t.Errorf("attacked %v, but sets.csv lists %v", indices, listed)
	}
}

func TestFurtherSplitsTestOnlyTheirOwnAttackedImages(t *testing.T) {
	const attacked, calibrating = 30, 110
	dir := run(t, fixture.Experiment(t), "attack={steps: 1}", "smoothing.draws=1", "split={calibration: 110, repeats: 4}", "conformal.methods=[cp]")
	row, images := rows(t, dir)[1], 0.0
	for _, class := range row.Classes {
		images += class.Images
	}
	// A further split calibrates on most of them, so the mean is about 12.
	if row.Input != "attacked" || row.TestImages != attacked || row.CalibrationImages != calibrating || !(images > attacked/4.0 && images < 2*attacked/3.0) {
		t.Errorf("a split tests %g attacked images on average: %+v", images, row)
	}
}

func TestThereIsOneAttackPerRadiusAndObjective(t *testing.T) {
	experiment := fixture.Experiment(t)
	for objective, want := range map[string][]string{
		"score": {"joint-draws", "mixture-leaves", "mixture-noiseless", "none-draws", "none-noiseless"},
		"paper": {"paper-mixture-draws", "paper-mixture-noiseless", "paper-none-draws", "paper-none-noiseless"},
	} {
		dir := sampled(t, experiment, "data.limit=4", "split.calibration=3", "smoothing.draws=1", "attack={steps: 1, draws: 1, radii: [0.1, 0.2], objective: "+objective+"}",
			"conformal.methods=[cp, rcp1, bincp, {name: aps, certificate: cas, score: aps}, colep, colep-paper, colep-joint, colep-crown]")
		var got, folders []string
		for _, path := range blockFiles(t, dir, "attack-*") {
			got = append(got, filepath.Base(filepath.Dir(path)))
		}
		for _, name := range want {
			folders = append(folders, "attack-"+name+"-0.1", "attack-"+name+"-0.2")
		}
		if !slices.Equal(got, folders) {
			t.Errorf("%s: the attacks are %v, want %v", objective, got, folders)
		}
	}
}
