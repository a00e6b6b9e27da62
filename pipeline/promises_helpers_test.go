package pipeline

// The promises_*_test.go files hold docs/method.md and docs/run-folder.md to
// their word. They read a run folder as another program would, and work out
// what it should hold without the packages that wrote it.

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"gonum.org/v1/gonum/floats"

	"colep/internal/device"
	"colep/internal/device/reference"
	"colep/internal/fixture"
	"colep/internal/input/npz"
)

// The fixture's settings.
const (
	fixtureSigma   = 0.25
	fixtureSeed    = 1
	fixtureClasses = 3
	fixtureLeaves  = 5
)

var fixtureClassNames = []string{"red", "green", "blue"}

// Format 1 fixes these streams of noise, as its folders must go on resuming.
const (
	cleanStream uint32 = iota
	attackerStream
	attackedStream
)

// linearExperiment is the fixture with the models that linearLogits computes.
func linearExperiment(t *testing.T) string {
	experiment, model := fixture.Experiment(t), fixture.Main()
	model.Filter = nil
	model.Write(t, filepath.Join(filepath.Dir(experiment), "main.onnx"))
	return experiment
}

// linearLogits are the three channels' sums, and then the concepts warm and cold.
func linearLogits(pixels []float64) []float64 {
	sums := make([]float64, fixtureClasses)
	for pixel := range slices.Chunk(pixels, fixtureClasses) {
		floats.Add(sums, pixel)
	}
	warm := 2*sums[0] - sums[1] - sums[2]
	return append(sums, warm, -warm)
}

func leavesOfLogits(logits []float64) (leaves []float64) {
	for _, logit := range logits[:fixtureClasses] {
		leaves = append(leaves, math.Exp(logit-floats.LogSumExp(logits[:fixtureClasses])))
	}
	for _, logit := range logits[fixtureClasses:] {
		leaves = append(leaves, 1/(1+math.Exp(-logit)))
	}
	return leaves
}

func fixtureImages() (images [][]float64, labels []int) {
	pixels, wideLabels := fixture.Data(1)
	for _, label := range wideLabels {
		labels = append(labels, int(label))
	}
	return slices.Collect(slices.Chunk(reference.Widen(pixels), fixture.Shape.Size())), labels
}

func noisyCopy(pixels []float64, stream uint32, index, draw int) []float64 {
	blank := device.Image{Index: uint32(index), Pixels: make([]float32, len(pixels))}
	noisy := reference.Noisy(device.Noise{Seed: fixtureSeed, Purpose: stream, Sigma: fixtureSigma}, blank, draw)
	floats.Add(noisy, pixels)
	return noisy
}

// imageUniform is an image's u, which format 1 fixes as well.
func imageUniform(index int) float64 {
	hash := sha256.Sum256(fmt.Appendf(nil, "%d uniform %d", fixtureSeed, index))
	return float64(binary.LittleEndian.Uint64(hash[:])>>40) / (1 << 24)
}

// sampled samples an experiment into a new folder, without certifying.
func sampled(t *testing.T, experiment string, set ...string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, Sample(t.Context(), Options{Experiment: experiment, Out: dir, Set: set, Device: "cpu"}))
	return dir
}

func blockFiles(t *testing.T, dir, series string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "statistics", series, "block-*.npz"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("%s has no blocks of %s: %v", dir, series, err)
	}
	return paths
}

func blockArray[T npz.Number](t *testing.T, path, name string) ([]T, []int) {
	t.Helper()
	archive, err := npz.OpenArchive(path)
	must(t, err)
	defer archive.Close()
	values, shape, err := npz.Load[T](archive, name)
	must(t, err)
	return values, shape
}

// storedRows joins an array of all the blocks of a series, with a row per image.
func storedRows(t *testing.T, dir, series, name string) (byImage [][]float64) {
	t.Helper()
	for _, path := range blockFiles(t, dir, series) {
		values, shape := countedArray(t, path, name)
		byImage = slices.AppendSeq(byImage, slices.Chunk(values, len(values)/shape[0]))
	}
	return byImage
}

// blockHeader returns a block's header, and its entry for each statistic.
func blockHeader(t *testing.T, path string) (header map[string]any, statistics map[string]map[string]any) {
	t.Helper()
	text, _ := blockArray[uint8](t, path, "header")
	must(t, json.Unmarshal(text, &header))
	statistics = map[string]map[string]any{}
	for name, statistic := range header["statistics"].(map[string]any) {
		statistics[name] = statistic.(map[string]any)
	}
	return header, statistics
}

func replaceArray(t *testing.T, path string, entry npz.Entry) {
	t.Helper()
	var single, whole bytes.Buffer
	must(t, npz.Write(&single, entry))
	members := func(archive string) []*zip.File {
		reader, err := zip.NewReader(strings.NewReader(archive), int64(len(archive)))
		must(t, err)
		return reader.File
	}
	replacement, writer := members(single.String())[0], zip.NewWriter(&whole)
	for _, member := range members(read(t, path)) {
		if member.Name == replacement.Name {
			member = replacement
		}
		must(t, writer.Copy(member))
	}
	must(t, writer.Close())
	must(t, os.WriteFile(path, whole.Bytes(), 0o666))
}

func decodeFile(t *testing.T, into any, path ...string) {
	t.Helper()
	must(t, json.Unmarshal([]byte(read(t, path...)), into))
}

// tableRows reads a .csv or .tsv file, with each cell under its column's name.
func tableRows(t *testing.T, dir, name string) (named []map[string]string) {
	t.Helper()
	reader := csv.NewReader(strings.NewReader(read(t, dir, name)))
	if filepath.Ext(name) == ".tsv" {
		reader.Comma = '\t'
	}
	records, err := reader.ReadAll()
	must(t, err)
	for _, record := range records[1:] {
		cells := map[string]string{}
		for column, cell := range record {
			cells[records[0][column]] = cell
		}
		named = append(named, cells)
	}
	return named
}

func cellNumber(t *testing.T, cell string) float64 {
	t.Helper()
	number, err := strconv.ParseFloat(cell, 64)
	must(t, err)
	return number
}

// firstSplitSets are a method's sets in sets.csv, by image index.
func firstSplitSets(t *testing.T, dir, method, input string) map[int][]int {
	t.Helper()
	sets := map[int][]int{}
	for _, row := range tableRows(t, dir, "sets.csv") {
		if row["method"] == method && row["input"] == input {
			set := []int{}
			for name := range strings.FieldsFuncSeq(row["set"], func(r rune) bool { return r == '|' }) {
				set = append(set, slices.Index(fixtureClassNames, name))
			}
			sets[int(cellNumber(t, row["index"]))] = set
		}
	}
	return sets
}

// storedThresholds are each method's in calibration.json, for a run with one α and radius.
func storedThresholds(t *testing.T, dir string) map[string][]float64 {
	t.Helper()
	var calibration struct {
		Thresholds []struct {
			Method  struct{ Name string }
			Classes []float64
		}
	}
	decodeFile(t, &calibration, dir, "calibration.json")
	byMethod := map[string][]float64{}
	for _, entry := range calibration.Thresholds {
		byMethod[entry.Method.Name] = entry.Classes
	}
	return byMethod
}

func wantClose(t *testing.T, what string, tolerance float64, got []float64, want ...float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= tolerance }) {
		t.Fatalf("%s: got %.9g, want %.9g", what, got, want)
	}
}

type logListener func(message string)

func (logListener) Levels() []logrus.Level { return logrus.AllLevels }

func (listen logListener) Fire(entry *logrus.Entry) error {
	listen(entry.Message)
	return nil
}

// listenToLog calls listen with each message, before the code that logs it goes on.
func listenToLog(t *testing.T, listen logListener) {
	logger := logrus.StandardLogger()
	level, output, hooks := logger.GetLevel(), logger.Out, logger.ReplaceHooks(logrus.LevelHooks{})
	logger.SetLevel(logrus.InfoLevel)
	logger.SetOutput(io.Discard)
	logger.AddHook(listen)
	t.Cleanup(func() {
		logger.SetLevel(level)
		logger.SetOutput(output)
		logger.ReplaceHooks(hooks)
	})
}

func encoded(t *testing.T, value any) []byte {
	t.Helper()
	text, err := json.Marshal(value)
	must(t, err)
	return text
}
