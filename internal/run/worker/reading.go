package worker

import (
	"github.com/sirupsen/logrus"

	"colep/internal/input/dataset"
	"colep/internal/input/experiment"
	"colep/internal/models/ensemble"
)

// reading reads an entry's images as the models take them, or as a stored run began with them.
func (w *Inputs) reading(entry *experiment.Data) dataset.Reading {
	reading := dataset.Reading{Models: ensemble.Fit(w.Experiment)}
	if w.stored == nil {
		return reading
	}
	images := &w.stored.Images
	reading.FirstFormatsOnly, reading.Earlier, reading.Limit = !images.AllFormats, dataset.BeganEarlier(&images.Entry), images.Entry.Limit
	if own := w.stored.Experiment.Split.Calibration.Data; entry.Calibrates && own != nil {
		reading.Limit = own.Limit
	}
	return reading
}

// entryToStore says how new images are to be read, once all of the run's have been.
// An earlier run whose image files were all upright can turn new photographs.
func (w *Inputs) entryToStore() experiment.Data {
	entry := w.sets[0].Entry()
	switch {
	case dataset.TurnsPhotographs(&entry) || entry.Orientation != "":
	case w.survey.leftAskew:
		logrus.Warn("this run began before colep turned photographs as their EXIF tags say, and goes on without turning them; " +
			"to turn them, run the experiment into a new folder")
	default:
		entry.Orientation = experiment.ByEXIF
	}
	return entry
}
