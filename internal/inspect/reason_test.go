package inspect

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"colep/internal/fixture"
	"colep/internal/input/experiment"
)

func TestReasonStreamsToTheSameResult(t *testing.T) {
	exp, err := experiment.Load(fixture.Experiment(t), nil)
	if err != nil {
		t.Fatal(err)
	}
	saved := func(rows string) string {
		path := filepath.Join(t.TempDir(), "p.csv")
		if err := os.WriteFile(path, []byte("red,green,blue,warm,cold\n"+rows), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	reason := func(lower, upper string) (string, error) {
		var out strings.Builder
		err := Reason(exp, lower, upper, "mixture", "exact", &out)
		return out.String(), err
	}
	const high = "0.9,0.9,0.9,0.9,0.9\n"
	lower, upper := saved("0.1,0.2,0.7,0.3,0.4\n0.5,0.4,0.1,0.8,0.2\n0.3,0.3,0.4,0.5,0.5\n"), saved(strings.Repeat(high, 3))
	usual := reasonedValues
	defer func() { reasonedValues = usual }()
	for _, upper := range []string{"", upper} {
		reasonedValues = usual
		whole, err := reason(lower, upper)
		reasonedValues = 10
		if streamed, _ := reason(lower, upper); err != nil || streamed != whole || strings.Count(whole, "\n") != 4 {
			t.Errorf("two rows at a time give %q, and all at once %q, %v", streamed, whole, err)
		}
	}
	for _, rows := range []int{2, 5} {
		if _, err := reason(lower, saved(strings.Repeat(high, rows))); err == nil {
			t.Errorf("%d upper ends were taken for 3 lower ones", rows)
		}
	}
}
