package pipeline

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAProgramReadsResultsAndPredictsFromAReader(t *testing.T) {
	dir := filepath.Join("testdata", "format-1", "run")
	got, err := ReadResults(dir)
	must(t, err)
	if want := rows(t, dir); len(got) != len(want) || got[3].Method != want[3].Method || got[3].SetSize != want[3].SetSize || got[3].Guarantee != string(want[3].Guarantee) {
		t.Errorf("read %+v", got)
	}
	if _, err := ReadResults(t.TempDir()); !errors.Is(err, ErrBadInput) {
		t.Errorf("an empty folder gave %v", err)
	}
	predictor := load(t, dir, LoadOptions{AllowOtherEngine: true})
	prediction, err := predictor.PredictReader(t.Context(), strings.NewReader("P6 5 5 255\n"+strings.Repeat("\x00\xff\x00", 25)))
	if must(t, err); !slices.Equal(prediction.Set, []string{"green"}) {
		t.Errorf("predicted %v", prediction.Set)
	}
	if _, err := predictor.PredictReader(t.Context(), strings.NewReader("no image")); !errors.Is(err, ErrBadInput) {
		t.Errorf("text gave %v", err)
	}
}
