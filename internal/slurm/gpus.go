package slurm

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"colep/internal/input/experiment"
)

var (
	// resourceFlagNames take a list such as gpu:a100:1,lscratch:20.
	resourceFlagNames = []string{"--gres", "--tres-per-task"}
	// gpuCountFlags ask for GPUs. Others, such as --mem-per-gpu, only say what goes with one.
	gpuCountFlags = []string{"-G", "--gpus", "--gpus-per-node", "--gpus-per-socket", "--gpus-per-task"}
	// gpuResources are a whole GPU, and the two kinds of share in one.
	gpuResources = []string{"gpu", "mps", "shard"}

	resourcePattern = regexp.MustCompile(`^(?:gres[/:])?([^:=]*)`)
	zeroPattern     = regexp.MustCompile(`(^|[:=])0+$`)
)

func resourceName(resource string) string { return resourcePattern.FindStringSubmatch(resource)[1] }

func isGPU(resource string) bool { return slices.Contains(gpuResources, resourceName(resource)) }

// gpusPerTask is 0 if slurm.gpus asks for none.
func gpusPerTask(s experiment.Slurm) int {
	count, _ := strconv.Atoi(s.GPUs[strings.LastIndex(s.GPUs, ":")+1:])
	return count
}

func asksForGPUs(s experiment.Slurm) bool {
	return gpusPerTask(s) > 0 || slices.ContainsFunc(s.Flags, func(flag string) bool {
		name, value := splitFlag(flag)
		return slices.ContainsFunc(strings.Split(value, ","), func(part string) bool {
			return !zeroPattern.MatchString(part) && (slices.Contains(gpuCountFlags, name) || slices.Contains(resourceFlagNames, name) && isGPU(part))
		})
	})
}

// withoutGPUs also drops what needs a GPU, and keeps the other resources of a list.
func withoutGPUs(s experiment.Slurm) experiment.Slurm {
	var flags []string
	for _, flag := range s.Flags {
		switch name, value := splitFlag(flag); {
		case slices.Contains(resourceFlagNames, name):
			// Sites have resources of their own that go with a GPU, such as gpumem.
			rest := slices.DeleteFunc(strings.Split(value, ","), func(part string) bool { return isGPU(part) || strings.Contains(resourceName(part), "gpu") })
			if len(rest) > 0 {
				flags = append(flags, name+"="+strings.Join(rest, ","))
			}
		case name != "-G" && name != "--gres-flags" && !strings.Contains(name, "gpu"):
			flags = append(flags, flag)
		}
	}
	s.GPUs, s.Flags = "", flags
	return s
}

// joinGenericResources makes one --gres of all, as sbatch keeps only the last. A
// later flag overrides the resources that it names, and "none" overrides all.
func joinGenericResources(flags []string) []string {
	var others, resources []string
	for _, flag := range flags {
		name, value := splitFlag(flag)
		if name != "--gres" {
			others = append(others, flag)
			continue
		}
		given := strings.Split(value, ",")
		resources = append(slices.DeleteFunc(resources, func(earlier string) bool {
			return strings.EqualFold(value, "none") || strings.EqualFold(earlier, "none") ||
				slices.ContainsFunc(given, func(later string) bool { return resourceName(later) == resourceName(earlier) })
		}), given...)
	}
	if len(resources) == 0 {
		return others
	}
	return append(others, "--gres="+strings.Join(resources, ","))
}
