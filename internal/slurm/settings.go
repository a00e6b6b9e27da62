package slurm

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
)

const (
	// warningSeconds is how long before the time limit a task is told to save.
	// SLURM may send the signal up to a minute sooner still.
	warningSeconds = 60
	leastSeconds   = 180
	defaultCPUs    = "--cpus-per-task=4"
)

var (
	timePattern = regexp.MustCompile(`^(?:(\d{1,5})-)?(\d{1,7})(?::(\d{1,2}))?(?::(\d{1,2}))?$`)
	gpusPattern = regexp.MustCompile(`^(?:[\w.-]+:)?(\d{1,3})$`)
	flagPattern = regexp.MustCompile(`^(?:(--[a-z][a-z0-9-]*)(?:[= ] *|$)|(-[A-Za-z]) *)(.*)$`)

	// reservedFlags would break what submit and status rely on.
	reservedFlags = []string{
		"--array", "-a", "--output", "-o", "--error", "-e", "--chdir", "-D", "--open-mode", "--signal",
		"--wrap", "--wait", "-W", "--quiet", "-Q", "--test-only", "--parsable",
	}
	cpuFlags = []string{"--cpus-per-task", "-c", "--cpus-per-gpu"}
)

// overlay puts the settings of the command line over those of the file. Lists add up.
func overlay(base, given experiment.Slurm) experiment.Slurm {
	return experiment.Slurm{
		Partition: cmp.Or(given.Partition, base.Partition), Account: cmp.Or(given.Account, base.Account),
		GPUs: cmp.Or(given.GPUs, base.GPUs), Time: cmp.Or(given.Time, base.Time), Throttle: cmp.Or(given.Throttle, base.Throttle),
		Setup: slices.Concat(base.Setup, given.Setup), Flags: slices.Concat(base.Flags, given.Flags),
		CertifyFlags: slices.Concat(base.CertifyFlags, given.CertifyFlags),
	}
}

// checkSettings returns the settings with each flag as one word.
func checkSettings(s experiment.Slurm) (experiment.Slurm, error) {
	at := func(key string) badinput.Position { return badinput.Position{File: "slurm." + key} }
	for key, text := range map[string]string{"partition": s.Partition, "account": s.Account} {
		if strings.ContainsFunc(text, unicode.IsControl) {
			return s, at(key).Errorf("%q must be one line of text", text)
		}
	}
	if s.GPUs != "" && !gpusPattern.MatchString(s.GPUs) {
		return s, at("gpus").Errorf("%q is not a count, or a type and a count such as a100:1", s.GPUs)
	}
	if s.Throttle < 0 {
		return s, at("throttle").Errorf("%d is below 0", s.Throttle)
	}
	if err := checkTime(s.Time); err != nil {
		return s, at("time").Errorf("%w", err)
	}
	var err error
	if s.Flags, err = normalizeFlags(s.Flags); err != nil {
		return s, at("flags").Errorf("%w", err)
	}
	if s.CertifyFlags, err = normalizeFlags(s.CertifyFlags); err != nil {
		return s, at("certify_flags").Errorf("%w", err)
	}
	return s, nil
}

func checkTime(text string) error {
	if text == "" || strings.EqualFold(text, "unlimited") || strings.EqualFold(text, "infinite") {
		return nil
	}
	parts := timePattern.FindStringSubmatch(text)
	if parts == nil {
		return fmt.Errorf("%q is not MINUTES, HOURS:MINUTES:SECONDS or DAYS-HOURS", text)
	}
	units := []int{86400, 3600, 60, 1}
	if parts[1] == "" && parts[4] == "" {
		units = []int{0, 60, 1, 0}
	}
	seconds := 0
	for i, unit := range units {
		count, _ := strconv.Atoi(parts[i+1])
		seconds += count * unit
	}
	if seconds > 0 && seconds < leastSeconds {
		return fmt.Errorf("SLURM reads %q as %d seconds, and a task needs %d to sample and save; write HOURS:MINUTES:SECONDS", text, seconds, leastSeconds)
	}
	return nil
}

// normalizeFlags reads flags as they stand in a shell or after #SBATCH, such as
// --mem 16G or --comment="a b".
func normalizeFlags(flags []string) ([]string, error) {
	var words []string
	for _, flag := range flags {
		name, value := splitFlag(strings.TrimSpace(strings.TrimPrefix(flag, "#SBATCH")))
		quoted := len(value) >= 2 && strings.ContainsAny(value[:1], `"'`) && value[0] == value[len(value)-1]
		switch {
		case name == "" || strings.ContainsFunc(value, unicode.IsControl):
			return nil, fmt.Errorf("%q is not a flag of sbatch, such as --mem=16G", flag)
		case slices.Contains(reservedFlags, name):
			return nil, fmt.Errorf("colep needs %s for itself", name)
		case quoted:
			value = value[1 : len(value)-1]
		case strings.Contains(value, " --"):
			return nil, fmt.Errorf("%q holds several flags: give each on its own", flag)
		}
		if value != "" && strings.HasPrefix(name, "--") {
			name += "="
		}
		words = append(words, name+value)
	}
	return words, nil
}

func splitFlag(flag string) (name, value string) {
	if parts := flagPattern.FindStringSubmatch(flag); parts != nil {
		return parts[1] + parts[2], parts[3]
	}
	return "", ""
}

// resourceFlags are what a job asks of the cluster. Of two flags, sbatch takes the later.
func resourceFlags(s experiment.Slurm) []string {
	flags := []string{"--nodes=1", "--ntasks=1", "--requeue"}
	if !slices.ContainsFunc(s.Flags, func(flag string) bool {
		name, _ := splitFlag(flag)
		return slices.Contains(cpuFlags, name)
	}) {
		flags = append(flags, defaultCPUs)
	}
	for _, flag := range [][2]string{{"--partition=", s.Partition}, {"--account=", s.Account}, {"--time=", s.Time}} {
		if flag[1] != "" {
			flags = append(flags, flag[0]+flag[1])
		}
	}
	if s.GPUs != "" {
		flags = append(flags, "--gres=gpu:"+s.GPUs)
	}
	return joinGenericResources(append(flags, s.Flags...))
}
