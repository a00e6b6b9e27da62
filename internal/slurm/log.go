package slurm

import (
	"cmp"
	"io"
	"os"
	"strings"
	"unicode"
)

// logTail is how much of a log's end is searched.
const logTail = 16 << 10

// killedStatus is 128 + SIGKILL.
const killedStatus = "137"

// outcome is what a log says of its job's last start.
type outcome struct {
	ended, succeeded bool
	reason           string
}

func readOutcome(path string) outcome {
	tail, err := readTail(path)
	if err != nil {
		return outcome{reason: "there is no log: it was cancelled before it started, or its node cannot write here"}
	}
	var result outcome
	var colepSaid, slurmSaid, lastLine string
	for line := range strings.Lines(tail[max(0, strings.LastIndex(tail, startedMark)):]) {
		line = strings.TrimSpace(strings.Map(printable, line))
		status, ended := strings.CutPrefix(line, endedMark)
		switch {
		case ended:
			result.ended, result.succeeded = true, status == "0"
			if status == killedStatus {
				lastLine = "colep was killed by SIGKILL, as happens when memory runs out"
			}
		case strings.HasPrefix(line, "colep: "):
			colepSaid = strings.TrimPrefix(line, "colep: ")
		case strings.Contains(line, "slurmstepd"), strings.Contains(line, "*** JOB"):
			slurmSaid = line
		case line != "" && !strings.HasPrefix(line, startedMark):
			lastLine = line
		}
	}
	if !result.ended {
		lastLine = ""
	}
	result.reason = cmp.Or(slurmSaid, colepSaid, lastLine, "it was killed, or its node failed")
	return result
}

func printable(r rune) rune {
	if unicode.IsControl(r) {
		return ' '
	}
	return r
}

func readTail(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	tail, err := io.ReadAll(io.NewSectionReader(file, max(0, info.Size()-logTail), logTail))
	return string(tail), err
}
