// Package badinput is the error for a fault in what a user supplied, as opposed
// to a failure of the machine.
//
// A message names an option as the Go API does, such as Options.Resample. The
// command puts its flag in that place.
package badinput

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"unicode/utf8"
)

// Position is where a user wrote something. File may also be an option.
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

// Errorf returns an *Error whose message itself says where the fault is.
func Errorf(format string, args ...any) error { return Position{}.Errorf(format, args...) }

// Error is a fault in the user's input.
type Error struct {
	At  Position // blank if the message says where
	Err error
	// Remedy, if set, is a command line that mends the fault. Only the command prints it.
	Remedy []string
}

// Err matches every *Error.
var Err = errors.New("bad input")

// Is serves errors.Is.
func (e *Error) Is(target error) bool { return target == Err }

// Error shortens what the message quotes, such as a rule of a thousand names.
func (e *Error) Error() string {
	message := quotation.ReplaceAllStringFunc(e.Err.Error(), func(quoted string) string {
		if text, err := strconv.Unquote(quoted); err == nil && utf8.RuneCountInString(text) > maxQuoted {
			return fmt.Sprintf("%.*q…", maxQuoted, text)
		}
		return quoted
	})
	if e.At.File == "" {
		return message
	}
	return e.At.String() + ": " + message
}

const maxQuoted = 200 // characters, which any name fits in

// quotation is what %q writes, where a word may start.
var quotation = regexp.MustCompile(`\B"(?:[^"\\\n]|\\.)*"`)

func (e *Error) Unwrap() error { return e.Err }
