package slurm

import (
	"embed"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"colep/internal/input/badinput"
	"colep/internal/shell"
)

// mostRestarts ends the requeuing of a task that never finishes.
const mostRestarts = 100

// The lines that a job writes to its log at each start and end.
const (
	startedMark = "== started on "
	endedMark   = "== ended with status "
)

const certifyLog = "certify.log"

//go:embed *.sbatch.tmpl
var templateFiles embed.FS

var templates = template.Must(template.New("").
	Funcs(template.FuncMap{"quote": shell.Join, "directives": directives}).ParseFS(templateFiles, "*.tmpl"))

// script is a batch script, with the flags that its #SBATCH lines hold.
type script struct {
	name, text string
	flags      []string
}

// scriptValues fill the templates.
type scriptValues struct {
	Program, WorkingDir, Device string
	Runs, Setup, Flags          []string
	Shards                      int
	Resample                    bool
}

func (scriptValues) Started() string   { return startedMark }
func (scriptValues) Ended() string     { return endedMark }
func (scriptValues) Pin() string       { return pinFile }
func (scriptValues) MostRestarts() int { return mostRestarts }

func (p *plan) sampleScript() (script, error) {
	array := ranges(p.tasks)
	if p.settings.Throttle > 0 {
		array += fmt.Sprint("%", p.settings.Throttle)
	}
	return p.render("sample", resourceFlags(p.settings),
		"--array="+array, fmt.Sprint("--signal=B:USR1@", warningSeconds), "--output="+taskLog("%a"))
}

func (p *plan) certifyScript(arrays []string) (script, error) {
	settings := withoutGPUs(p.settings)
	settings.Flags = append(settings.Flags, settings.CertifyFlags...)
	own := []string{"--output=" + certifyLog}
	if len(arrays) > 0 {
		own = append(own, "--dependency=afterany:"+strings.Join(arrays, ":"))
	}
	return p.render("certify", resourceFlags(settings), own...)
}

func taskLog(task string) string { return "task-" + task + ".log" }

func (p *plan) render(stage string, resources []string, own ...string) (script, error) {
	values := scriptValues{
		Program: p.program, WorkingDir: p.workingDir, Device: p.device, Setup: p.settings.Setup, Shards: p.shards, Resample: p.resample,
		Flags: slices.Concat([]string{"--job-name=colep-" + stage}, resources, own, []string{"--open-mode=append"}),
	}
	for _, run := range p.runs {
		values.Runs = append(values.Runs, run.dir)
	}
	var text strings.Builder
	name := stage + ".sbatch"
	err := templates.ExecuteTemplate(&text, name+".tmpl", values)
	return script{name, text.String(), values.Flags}, err
}

// directives quotes as sbatch reads, which is not as a shell does.
func directives(flags []string) string {
	var lines strings.Builder
	for _, flag := range flags {
		if strings.ContainsAny(flag, ` "'#\`) {
			flag = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(flag) + `"`
		}
		lines.WriteString("#SBATCH " + flag + "\n")
	}
	return lines.String()
}

// ranges writes rising numbers as sbatch's --array reads them, such as 0-3,7.
func ranges(numbers []int) string {
	var parts []string
	for from := 0; from < len(numbers); {
		to := from
		for to+1 < len(numbers) && numbers[to+1] == numbers[to]+1 {
			to++
		}
		part := strconv.Itoa(numbers[from])
		if to > from {
			part += "-" + strconv.Itoa(numbers[to])
		}
		parts, from = append(parts, part), to+1
	}
	return strings.Join(parts, ",")
}

// checkSetup finds a syntax error now, and not after the wait in the queue.
func checkSetup(lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	check := exec.Command("bash", "-n")
	check.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	if output, err := check.CombinedOutput(); err != nil {
		return badinput.Position{File: "slurm.setup"}.Errorf("bash cannot read these lines (%w): %s", err, strings.TrimSpace(string(output)))
	}
	return nil
}
