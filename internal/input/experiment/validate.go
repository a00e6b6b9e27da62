package experiment

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"colep/internal/input/badinput"
)

// Part is a section that only some commands need.
type Part int

// The parts that Require checks. Classes are always there.
const (
	NeedData Part = iota
	NeedModels
	NeedKnowledge
	NeedSplit
	NeedSmoothing
)

// Require reports the first part that is missing. NeedModels also asks that
// the models output every class and every leaf of the rules.
func (e *Experiment) Require(parts ...Part) error {
	for _, part := range parts {
		switch {
		case part == NeedData && e.Data == nil:
			return e.At("").Errorf("data is missing: add one such as data: {path: test.npz}")
		case part == NeedModels && len(e.Models) == 0:
			return e.At("").Errorf("models is missing: add one such as models: [{file: main.onnx, outputs: classes}]")
		case part == NeedModels:
			if err := e.checkOutputs(); err != nil {
				return err
			}
		case part == NeedKnowledge && e.Knowledge == nil:
			return e.At("").Errorf("knowledge is missing: add circuits of rules, or the path of a file that holds them")
		case part == NeedSplit && e.Split.Calibration == Calibration{}:
			return e.At("split").Errorf("split.calibration is missing: give the number of calibration images")
		case part == NeedSplit && e.Smoothing.Sigma == 0 && e.Attack != nil && len(e.Attack.Radii) == 0 && len(e.Members) == 0:
			return e.At("attack").Errorf("the attack has no radius: give attack.radii, conformal.radii or smoothing.sigma")
		case part == NeedSmoothing && e.Smoothing.AutoSigma:
			return e.At("smoothing.sigma").Errorf("this command runs no network, so it cannot choose σ: give it the experiment that colep tune prints")
		case part == NeedSmoothing && e.Smoothing.Sigma == 0:
			return e.At("smoothing").Errorf("smoothing.sigma is missing: give the noise that the models were trained with, or auto")
		}
	}
	return nil
}

func (e *Experiment) checkClasses() error {
	switch count := len(e.Classes); {
	case count == 1 && strings.ContainsAny(e.Classes[0], ",;"):
		return e.At("classes").Errorf("classes must be a list in brackets with commas, such as [cat, dog]")
	case count == 0:
		return e.At("classes").Errorf("classes is missing: list their names in the order of the labels, or give a text file of them or their count")
	case count > MaxClasses:
		return e.At("classes").Errorf("%d classes are past the limit of %d", count, MaxClasses)
	}
	for i, name := range e.Classes {
		at := e.At(fmt.Sprint("classes.", i))
		if err := checkName(name, at); err != nil {
			return err
		}
	}
	return distinct(e, "classes", e.Classes)
}

func checkName(name string, at badinput.Position) error {
	switch {
	case name == "":
		return at.Errorf("a name is empty")
	case len(name) > maxName:
		return at.Errorf("name %.20q… is past the limit of %d bytes", name, maxName)
	case name == Ignored || name == "classes":
		return at.Errorf("%q cannot be a name: it has a meaning in a model's outputs", name)
	case strings.ContainsFunc(name, unicode.IsControl):
		return at.Errorf("name %q holds a control character", name)
	}
	return nil
}

func distinct[T comparable](e *Experiment, key string, values []T) error {
	seen := map[T]bool{}
	for i, value := range values {
		if seen[value] {
			return e.At(fmt.Sprint(key, ".", i)).Errorf("%s lists %#v twice", key, value)
		}
		seen[value] = true
	}
	return nil
}

func (e *Experiment) resolveSettings() error {
	conformal := &e.Conformal
	if conformal.Radii == nil {
		conformal.Radii = e.defaultRadii()
	}
	if len(conformal.Alpha) == 0 {
		return e.At("conformal.alpha").Errorf("conformal.alpha is an empty list")
	}
	radii := conformal.Radii
	if e.Attack != nil {
		radii = slices.Compact(slices.Sorted(slices.Values(slices.Concat(radii, e.Attack.Radii))))
	}
	methods := len(conformal.Methods)
	if slices.ContainsFunc(conformal.Methods, func(m Method) bool { return m.Is(DefaultMethods) || m.Is(ComparedMethods) }) {
		methods += 7 // at most
	}
	if rows := len(conformal.Alpha) * len(radii) * methods; rows > maxRows {
		return e.At("conformal").Errorf("%d values of alpha and %d radii, for each method, are past the limit of %d result rows", len(conformal.Alpha), len(radii), maxRows)
	}
	if e.Smoothing.KeepDraws > e.Smoothing.Draws && e.Smoothing.Draws > 0 {
		return e.At("smoothing.keep_draws").Errorf("smoothing.keep_draws is %d, more than the %d draws", e.Smoothing.KeepDraws, e.Smoothing.Draws)
	}
	for _, class := range slices.Sorted(maps.Keys(conformal.ClassAlpha)) {
		if !slices.Contains(e.Classes, class) {
			return e.At("conformal.class_alpha."+class).Errorf("conformal.class_alpha: %q is not a class%s", class, Suggest(class, e.Classes))
		}
	}
	for _, method := range conformal.Methods {
		if method == (Method{At: method.At}) {
			return method.At.Errorf("a method needs a name or a certificate")
		}
	}
	e.TunedOn = strings.Join(strings.Fields(e.TunedOn), "")
	if raw, err := base64.StdEncoding.DecodeString(e.TunedOn); err != nil || len(raw)%8 != 0 {
		return e.At("tuned_on").Errorf("tuned_on is cut short or damaged: paste it as colep tune printed it")
	}
	return cmp.Or(distinct(e, "conformal.alpha", conformal.Alpha), distinct(e, "conformal.radii", conformal.Radii), e.resolveAttack())
}

// defaultRadii has no scale to go by without noise, unless an attack gives one.
func (e *Experiment) defaultRadii() []float64 {
	if e.Smoothing.Sigma == 0 && e.Attack != nil && e.Attack.Radii != nil {
		return slices.Clone(e.Attack.Radii)
	}
	return []float64{e.Smoothing.Sigma / 2}
}

func (e *Experiment) resolveAttack() error {
	if e.Attack == nil {
		return nil
	}
	if e.Attack.Radii == nil {
		for _, radius := range e.Conformal.Radii {
			if radius > 0 {
				e.Attack.Radii = append(e.Attack.Radii, radius)
			}
		}
	}
	return distinct(e, "attack.radii", e.Attack.Radii)
}
