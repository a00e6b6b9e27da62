package experiment

import (
	"fmt"
	"strings"

	"colep/internal/input/badinput"

	"github.com/agnivade/levenshtein"
)

// At is the position of a key path such as "conformal.radii.1", or else of the
// nearest key around it that the file has.
func (e *Experiment) At(key string) badinput.Position {
	for {
		if at, ok := e.positions[key]; ok || key == "" {
			return at
		}
		key = key[:max(0, strings.LastIndexByte(key, '.'))]
	}
}

// Suggest returns ` (did you mean "x"?)` for the known name nearest to name, or
// nothing if none is near.
func Suggest(name string, known []string) string {
	if len(name) > maxName {
		return ""
	}
	nearest, least := "", float64(max(3, len(name)/2+1))
	for _, candidate := range known {
		a, b := strings.ToLower(name), strings.ToLower(candidate)
		distance := float64(levenshtein.ComputeDistance(a, b))
		if min(len(a), len(b)) >= 3 && (strings.Contains(a, b) || strings.Contains(b, a)) {
			distance = min(distance, 2.5) // behind two swapped letters
		}
		if distance < least {
			nearest, least = candidate, distance
		}
	}
	if nearest == "" {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", nearest)
}

// suggestOrList falls back on listing the known names.
func suggestOrList(name string, known []string) string {
	if suggestion := Suggest(name, known); suggestion != "" {
		return suggestion
	}
	return " (known: " + strings.Join(known, ", ") + ")"
}
