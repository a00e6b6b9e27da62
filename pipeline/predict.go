package pipeline

import "colep/internal/predict"

type (
	// Predictor gives label sets for new images, through Predict, PredictFile,
	// PredictReader, PredictEach and Serve. It is safe for concurrent use.
	Predictor = predict.Predictor
	// LoadOptions choose among a run's calibrations, and say where to run.
	LoadOptions = predict.LoadOptions
	// Prediction is the answer for one image.
	Prediction = predict.Prediction
	// Reason shows what the rules did to one class.
	Reason = predict.Reason
	// RuleEffect is one rule's part in a change of probability.
	RuleEffect = predict.RuleEffect
)

// Load prepares to predict from a finished run. It reads only the folder's
// calibration.json and the models that the method needs, and refuses models other
// than the run's.
func Load(dir string, options LoadOptions) (*Predictor, error) { return predict.Load(dir, options) }
