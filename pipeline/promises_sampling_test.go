package pipeline

import (
	"fmt"
	"image"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"colep/conformal"
	"colep/internal/fixture"
	"colep/internal/input/npz"
	"colep/smoothing"
)

// histogramEdges are 0, and then logits from −27 to 13 that are closest at 1/K.
func histogramEdges() []float64 {
	edges, centre := []float64{0}, -math.Log(fixtureClasses-1)
	for _, t := range floats.Span(make([]float64, 2047), math.Asinh(16*(-27-centre)), math.Asinh(16*(13-centre))) {
		logit := centre + math.Sinh(t)/16
		edges = append(edges, float64(float32(1/(1+math.Exp(-logit)))))
	}
	return edges
}

func TestBlocksHoldTheDocumentedStatistics(t *testing.T) {
	const draws, selectionDraws, blockImages = 40, 32, 32
	dir := sampled(t, linearExperiment(t), "data.limit=36", "split.calibration=20", "smoothing={sigma: 0.25, draws: 40, keep_draws: 40}",
		"conformal.raps={penalty: 0.3, free_ranks: 2}", "conformal.methods=[{name: aps, certificate: cas, score: aps}, {name: raps, certificate: cas, score: raps}]")
	images, _ := fixtureImages()
	for block, preview := range storedRows(t, dir, "clean", "preview.values") {
		wantClose(t, "the preview", 0, preview, images[block*blockImages]...)
	}
	noiseless, kept := storedRows(t, dir, "clean", "noiseless.values"), storedRows(t, dir, "clean", "draws.values")
	histograms, edges := storedRows(t, dir, "clean", "score-none-lac.histograms"), histogramEdges()
	sums := map[string][][]float64{}
	for index := range 36 {
		wantClose(t, "the noiseless logits", 1e-4, noiseless[index], linearLogits(images[index])...)
		totals, counts := map[string][]float64{}, make([]float64, fixtureClasses*len(edges))
		add := func(array string, values []float64) {
			if totals[array] == nil {
				totals[array] = make([]float64, len(values))
			}
			floats.Add(totals[array], values)
		}
		for draw, logits := range slices.Collect(slices.Chunk(kept[index], fixtureLeaves)) {
			// Both models see one copy, which is this image's own and is not clipped.
			wantClose(t, "a draw's logits", 1e-4, logits, linearLogits(noisyCopy(images[index], cleanStream, index, draw))...)
			leaves, vote := leavesOfLogits(logits), make([]float64, fixtureClasses)
			classes := leaves[:fixtureClasses]
			for name, values := range map[string][]float64{
				"leaves": leaves, "score-none-lac": classes,
				"score-none-aps":  conformal.APS{}.Scores(classes, imageUniform(index)),
				"score-none-raps": conformal.APS{Penalty: 0.3, FreeRanks: 2}.Scores(classes, imageUniform(index)),
			} {
				add(name+".sums", values)
				add(name+".squares", floats.MulTo(make([]float64, len(values)), values, values))
			}
			vote[floats.MaxIdx(classes)] = 1
			if add("votes.sums", vote); draw < selectionDraws {
				add("selection.sums", vote)
			}
			for class, p := range classes {
				above, _ := slices.BinarySearch(edges, p)
				counts[class*len(edges)+above-1]++
			}
		}
		for array, total := range totals {
			if sums[array] == nil {
				sums[array] = storedRows(t, dir, "clean", array)
			}
			floats.Scale(0x1p-40, sums[array][index])
			wantClose(t, array, draws*1e-6, sums[array][index], total...)
		}
		// Rounding in float32 may carry a value that lies at an edge across it.
		if moved := floats.Distance(histograms[index], counts, 1) / 2; moved > 2 {
			t.Fatalf("image %d has %g scores in other bins than the one below them", index, moved)
		}
	}
}

func TestCohensBoundCountsNoDrawThatChoseTheClass(t *testing.T) {
	const draws, selectionDraws = 100, 32
	dir := run(t, linearExperiment(t), "smoothing={sigma: 0.5, draws: 100, keep_draws: 100}", "conformal.methods=[cp]")
	kept, lines := storedRows(t, dir, "clean", "draws.values"), tableRows(t, dir, "radii.tsv")
	_, labels := fixtureImages()
	abstentions := 0
	for index, line := range lines {
		choosing, counted := make([]float64, fixtureClasses), make([]int, fixtureClasses)
		for draw, logits := range slices.Collect(slices.Chunk(kept[index], fixtureLeaves)) {
			if vote := floats.MaxIdx(logits[:fixtureClasses]); draw < selectionDraws {
				choosing[vote]++
			} else {
				counted[vote]++
			}
		}
		class, correct := floats.MaxIdx(choosing), 0.0
		share := smoothing.BinomialLower(counted[class], draws-selectionDraws, 0.001)
		radius := 0.5 * math.Sqrt2 * math.Erfinv(2*share-1)
		if share <= 0.5 {
			class, radius = -1, 0
			abstentions++
		}
		if class == labels[index] {
			correct = 1
		}
		var got []float64
		for _, column := range []string{"idx", "label", "predict", "radius", "correct"} {
			got = append(got, cellNumber(t, line[column]))
		}
		wantClose(t, "a line of radii.tsv", 1e-9, got, float64(index), float64(labels[index]), float64(class), radius, correct)
	}
	if len(lines) != fixture.Images || abstentions == 0 || abstentions == len(lines) {
		t.Errorf("%d abstentions in %d lines", abstentions, len(lines))
	}
}

func TestCohensClassIsChosenByTheFirstDrawsAlone(t *testing.T) {
	dir := sampled(t, fixture.Experiment(t), "data.limit=2", "split.calibration=1", "smoothing.draws=100", "conformal.methods=[cp]")
	// The first 32 draws vote for red. The other 68 vote for green on image 0, and for red on image 1.
	const vote = smoothing.Unit
	block := blockFiles(t, dir, "clean")[0]
	replaceArray(t, block, npz.NewEntry("selection.sums", []uint64{32 * vote, 0, 0, 32 * vote, 0, 0}, 2, fixtureClasses))
	replaceArray(t, block, npz.NewEntry("votes.sums", []uint64{32 * vote, 68 * vote, 0, 100 * vote, 0, 0}, 2, fixtureClasses))
	must(t, Certify(t.Context(), Options{Out: dir}))
	if lines := tableRows(t, dir, "radii.tsv"); lines[0]["predict"] != "-1" || lines[1]["predict"] != "0" {
		t.Errorf("want an abstention and then red, got %v", lines)
	}
}

func TestAnImageThatChangesDuringARunStopsIt(t *testing.T) {
	home := t.TempDir()
	paint := func(class string, number int, shade uint8) {
		picture := image.NewNRGBA(image.Rect(0, 0, fixture.Shape.W, fixture.Shape.H))
		picture.Pix = slices.Repeat([]uint8{shade, uint8(number), 90, 255}, fixture.Shape.W*fixture.Shape.H)
		must(t, os.MkdirAll(filepath.Join(home, class), 0o777))
		file, err := os.Create(filepath.Join(home, class, fmt.Sprintf("%d.png", number)))
		must(t, err)
		must(t, png.Encode(file, picture))
		must(t, file.Close())
	}
	for number := range 9 {
		paint(fixtureClassNames[number%fixtureClasses], number, 100)
	}
	changed := false
	listenToLog(t, func(message string) {
		if strings.HasPrefix(message, "reading: 9 images") {
			paint("green", 4, 101)
			changed = true
		}
	})
	err := Sample(t.Context(), Options{Experiment: fixture.Experiment(t), Out: t.TempDir(), Set: []string{"data.path=" + home, "split.calibration=5"}})
	if !changed {
		t.Fatalf("the log never said that the images had been read: %v", err)
	}
	refused(t, err, "4.png", "changed on disk")
}

func TestOnlyScoresOnEveryDrawPayForSeparateNoise(t *testing.T) {
	experiment := fixture.Experiment(t)
	common := []string{"data.limit=60", "split={calibration: 40}", "smoothing.draws=50"}
	recording := filepath.Join(run(t, experiment, append(common, "seed=2", "smoothing.keep_draws=50", "conformal.methods=[cp]")...), "draws", "model-1.npy")
	set := append(common, "models.1={recorded: "+recording+", outputs: [warm, cold]}", `conformal.methods=[colep, smoothed-cp, rscp,
		{name: joint-mean, reasoning: joint, certificate: smoothed}, {name: joint-shifted, reasoning: joint, certificate: rscp}]`)
	const rho = 0.1 / fixtureSigma
	separate := storedThresholds(t, run(t, experiment, set...))
	wantClose(t, "two sources of noise", 1e-9, separate["joint-shifted"][:1], smoothing.Shift(separate["joint-mean"][0], -math.Sqrt2*rho))
	wantClose(t, "the main model alone", 1e-9, separate["rscp"][:1], smoothing.Shift(separate["smoothed-cp"][0], -rho))

	var origin map[string]any
	decodeFile(t, &origin, recording+".origin.json")
	origin["seed"] = fixtureSeed
	must(t, os.WriteFile(recording+".origin.json", encoded(t, origin), 0o666))
	shared := storedThresholds(t, run(t, experiment, set...))
	wantClose(t, "a recording of the run's own noise", 1e-9, shared["joint-shifted"][:1], smoothing.Shift(shared["joint-mean"][0], -rho))
	wantClose(t, "the leaves certificate", 0, separate["colep"], shared["colep"]...)

	pixels, labels := fixture.Data(2)
	fixture.WriteData(t, filepath.Join(filepath.Dir(experiment), "images.npz"), fixture.Shape, pixels, labels)
	refused(t, Sample(t.Context(), Options{Experiment: experiment, Out: t.TempDir(), Set: set}), "recorded on other images")
}
