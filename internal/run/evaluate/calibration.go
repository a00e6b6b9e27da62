package evaluate

import (
	"math"
	"slices"

	"colep/internal/certificate"
	"colep/internal/results"
	"colep/internal/run/folder"
	"colep/internal/run/split"
)

// Calibration is calibration.json: all that predicting needs besides the models.
type Calibration struct {
	// The manifest is that of the calibration, without its lists of images.
	folder.Manifest
	// ModelPaths lead from the run folder to the models, so that both can move.
	ModelPaths []string     `json:"model_paths"`
	Thresholds []Thresholds `json:"thresholds"`
}

// Thresholds are one method's, from the first split.
type Thresholds struct {
	Method    certificate.Method    `json:"method"`
	Alpha     float64               `json:"alpha"`
	Radius    float64               `json:"radius"`
	Guarantee certificate.Guarantee `json:"guarantee"`
	// Classes has each class's threshold. Null keeps the class always.
	Classes []*float64 `json:"classes"`
	// Warnings are those of the method's rows, which every answer repeats.
	Warnings []string `json:"warnings,omitempty"`
}

// Values are the thresholds, with −∞ for null.
func (t Thresholds) Values() []float64 {
	values := slices.Repeat([]float64{math.Inf(-1)}, len(t.Classes))
	for class, value := range t.Classes {
		if value != nil {
			values[class] = *value
		}
	}
	return values
}

// Calibration lists the thresholds. The caller adds the model paths.
func (o *Outcome) Calibration() *Calibration {
	calibration := &Calibration{Manifest: *o.Run.Manifest}
	images := calibration.Images
	calibration.Images = folder.Images{Height: images.Height, Width: images.Width, Channels: images.Channels, Entry: images.Entry, SHA256: images.SHA256}
	calibration.Thresholds = o.thresholds
	return calibration
}

// deployed are the thresholds that predicting uses, given the cell's judged rows:
// the first split's, unless all the held-out images are to calibrate.
func (c *cell) deployed(rows []results.Row, first split.Parts) (_ Thresholds, err error) {
	t := c.rows[0]
	s, found := t.track.scorer, t.thresholds.inSplit(0)
	made := Thresholds{Method: s.Method, Alpha: t.alpha, Radius: s.Radius, Guarantee: rows[0].Guarantee}
	for _, row := range rows {
		made.Warnings = append(made.Warnings, slices.DeleteFunc(slices.Clone(row.Warnings), func(w string) bool { return slices.Contains(made.Warnings, w) })...)
	}
	if s.run.Experiment.Split.Calibration.All {
		if found, err = s.calibrate(t.track.rule(), first.HeldOut(), t.alpha); err != nil {
			return made, err
		}
		ofFewer := s.hopeless(first.Calibration, t.alpha)
		made.Warnings = slices.DeleteFunc(append(made.Warnings, s.hopeless(first.HeldOut(), t.alpha)), func(w string) bool { return w == "" })
		if i := slices.Index(made.Warnings, ofFewer); i >= 0 {
			made.Warnings = slices.Delete(made.Warnings, i, i+1)
		}
	}
	for class := range s.classes {
		made.Classes = append(made.Classes, figure(found.of(class)))
	}
	return made, nil
}
