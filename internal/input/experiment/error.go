package experiment

import (
	"errors"
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Position is where a user wrote something. File may also be a --set flag.
type Position struct {
	File string
	Line int // 0 if unknown
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Errorf returns an *Error at this position.
func (p Position) Errorf(format string, args ...any) error {
	return &Error{At: p, Err: fmt.Errorf(format, args...)}
}

// Error is a fault in the user's input, as opposed to a failure of the machine.
type Error struct {
	At  Position // blank if the message says where
	Err error
}

// ErrBadInput matches every *Error.
var ErrBadInput = errors.New("bad input")

// Is serves errors.Is.
func (e *Error) Is(target error) bool { return target == ErrBadInput }

func (e *Error) Error() string {
	if e.At.File == "" {
		return e.Err.Error()
	}
	return e.At.String() + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// At is the position of a key path such as "conformal.radii.1", or else of the
// nearest key around it that the file has.
func (e *Experiment) At(key string) Position {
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
