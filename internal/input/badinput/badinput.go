// Package badinput is the error for a fault in what a user supplied, as opposed
// to a failure of the machine.
//
// A message names an option as the Go API does, such as Options.Resample. The
// command puts its flag in that place.
package badinput

import (
	"errors"
	"fmt"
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

func (e *Error) Error() string {
	if e.At.File == "" {
		return e.Err.Error()
	}
	return e.At.String() + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }
