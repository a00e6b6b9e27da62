package main

import (
	"go/build"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// projectImports maps each package's folder to the project's packages that it imports.
func projectImports(t *testing.T) map[string][]string {
	const root = "../.."
	context, imports := build.Default, map[string][]string{}
	context.BuildTags = []string{"gpu"}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if path != root && (entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".")) {
			return fs.SkipDir
		}
		if found, err := context.ImportDir(path, 0); err == nil {
			name := strings.TrimPrefix(filepath.ToSlash(path), root+"/")
			imports[name] = nil
			for _, imported := range found.Imports {
				if own, ok := strings.CutPrefix(imported, "colep/"); ok {
					imports[name] = append(imports[name], own)
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return imports
}

// arrows lists, for each group, the groups that it imports. They all lie above it,
// so imports run one way.
var arrows = [][2]string{
	{"circuit", ""},
	{"smoothing", ""},
	{"conformal", "smoothing"},
	{"kernels", ""},
	{"atomicfile", ""},
	{"progress", ""},
	{"shell", ""},
	{"input/badinput", ""},
	{"receipt", "atomicfile input/badinput"},
	{"input", "circuit input/badinput receipt"},
	{"network", "input"},
	{"device", "circuit smoothing network"},
	{"cgo", "circuit kernels network device"},
	{"hardware", "input/badinput device cgo"},
	{"models", "input/badinput input network device cgo"},
	{"certificate", "circuit smoothing conformal input device models"},
	{"results", "shell certificate"},
	{"run/folder", "smoothing atomicfile input/badinput receipt input device models"},
	{"predict", "atomicfile input/badinput input network device hardware models certificate run/folder"},
	{"run", "circuit smoothing conformal atomicfile progress input/badinput receipt input network device cgo hardware models certificate results run/folder"},
	{"tune", "circuit progress input/badinput input device hardware models certificate run/folder run"},
	{"output", "circuit smoothing conformal receipt input certificate results run/folder run"},
	{"inspect", "progress input/badinput input network device hardware models certificate results run/folder run"},
	{"slurm", "atomicfile progress shell input/badinput input device hardware run/folder run"},
	{"demo", "atomicfile receipt"},
	{"fixture", "input network"},
	{"pipeline", "atomicfile progress shell input/badinput receipt input device hardware results run/folder predict run tune output"},
	{"cmd", "shell input/badinput input network device hardware models certificate results run/folder predict run tune output inspect slurm demo pipeline"},
	{"configs", ""},
}

func within(name, folders string) bool {
	name = strings.TrimPrefix(name, "internal/")
	return slices.ContainsFunc(strings.Fields(folders), func(folder string) bool { return strings.HasPrefix(name+"/", folder+"/") })
}

func groupOf(name string) int {
	return slices.IndexFunc(arrows, func(arrow [2]string) bool { return within(name, arrow[0]) })
}

func TestImportsFollowTheArrows(t *testing.T) {
	for name, imported := range projectImports(t) {
		own := groupOf(name)
		if own < 0 {
			t.Fatalf("%s is in no group", name)
		}
		for _, other := range imported {
			if group := groupOf(other); group != own && (group < 0 || group > own || !slices.Contains(strings.Fields(arrows[own][1]), arrows[group][0])) {
				t.Errorf("%s must not import %s", name, other)
			}
		}
	}
}

// These are finer than the arrows, and hold through other packages too.
func TestGroupsKeepToThemselves(t *testing.T) {
	const networks = "cgo models/ensemble models/crown network/onnx network/ort run/attack run/worker"
	imports := projectImports(t)
	for group, forbidden := range map[string]string{
		"network device cgo": "input/experiment input/dataset",
		"certificate results run/folder run/needs run/evaluate output": networks,
	} {
		for name, direct := range imports {
			reached := slices.Clone(direct)
			for i := 0; i < len(reached) && within(name, group); i++ {
				if within(reached[i], forbidden) {
					t.Errorf("%s must not know %s", name, reached[i])
				}
				reached = append(reached, slices.DeleteFunc(slices.Clone(imports[reached[i]]), func(next string) bool { return slices.Contains(reached, next) })...)
			}
		}
	}
}
