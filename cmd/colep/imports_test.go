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

func TestGroupsKeepToThemselves(t *testing.T) {
	const (
		models = "internal/models/ensemble internal/network/onnx internal/network/ort internal/models/crown"
		drawn  = "internal/output/figures internal/output/report internal/output/diagnosis"
	)
	rules := []struct {
		group, forbidden string
		indirectly       bool
	}{
		{"circuit smoothing kernels", "circuit smoothing conformal internal cgo pipeline", true},
		{"conformal", "circuit internal cgo pipeline", true},
		{"cgo", "internal/input/experiment internal/run internal/output pipeline " + models, true},
		{"internal", "pipeline cmd", true},
		{"internal/input", "internal/network internal/device internal/run internal/output cgo", true},
		{"internal/network", "internal/run internal/output", true},
		{"internal/device", "internal/input/experiment internal/run internal/output", true},
		{"internal/run", drawn, true},
		{"internal/certificate", "internal/output", true},
		{"internal/run/folder internal/run/needs internal/run/evaluate internal/output", "internal/run/attack internal/run/worker cgo " + models, true},
		{"internal/output", "internal/network internal/device", false},
	}
	imports := projectImports(t)
	within := func(name, folders string) bool {
		return slices.ContainsFunc(strings.Fields(folders), func(folder string) bool { return strings.HasPrefix(name+"/", folder+"/") })
	}
	for _, rule := range rules {
		members := 0
		for name, direct := range imports {
			if !within(name, rule.group) {
				continue
			}
			members++
			reached := slices.Clone(direct)
			for i := 0; i < len(reached); i++ {
				if within(reached[i], rule.forbidden) {
					t.Errorf("%s must not know %s", name, reached[i])
				}
				for _, next := range imports[reached[i]] {
					if rule.indirectly && !slices.Contains(reached, next) {
						reached = append(reached, next)
					}
				}
			}
		}
		if members == 0 {
			t.Errorf("no package is in %s", rule.group)
		}
	}
}
