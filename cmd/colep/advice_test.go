package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"colep/internal/fixture"
)

func TestAdvisedCommandsWorkAsPrinted(t *testing.T) {
	experiment := fixture.Experiment(t)
	groups := "index,group\n"
	for i := range fixture.Images {
		groups += fmt.Sprintf("%d,g%d\n", i, i/10)
	}
	grouped := "groups: " + writeFile(t, "groups.csv", groups)
	for _, c := range []struct {
		out, split string
		tunable    bool
	}{
		{"./-a", "calibration: 80, tuning: 2", true},
		{"a", "calibration: 80, " + grouped, true},
		{"a", "calibration: 110, " + grouped, false},
	} {
		t.Chdir(t.TempDir())
		table, _ := colep(t, 0, "run", experiment, "--out", c.out, "--device", "cpu", "--set", "split={"+c.split+"}", "--set", "smoothing.draws=4",
			"--set", "conformal.methods=[colep-quorum]", "--set", "knowledge.circuits=[{rules: ['green => warm']}]")
		commands := regexp.MustCompile(`colep (tune .*) > (\S+) && colep run (.*)`).FindStringSubmatch(table)
		if (commands != nil) != c.tunable || !strings.Contains(table, "colep tune") {
			t.Errorf("%s gives %s", c.split, table)
		} else if c.tunable {
			tuned, _ := colep(t, 0, append(strings.Fields(commands[1]), "--steps=1", "--device=cpu")...)
			if err := os.WriteFile(filepath.Clean(commands[2]), []byte(tuned), 0o666); err != nil {
				t.Fatal(err)
			}
			colep(t, 0, append([]string{"sample", "--device=cpu"}, strings.Fields(commands[3])...)...)
		}
	}
}
