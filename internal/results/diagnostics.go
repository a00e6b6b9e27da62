package results

import "slices"

// Diagnostics explain a run's rows. They are measured on its calibration and
// test images, and nothing is fitted on them. A figure that does not apply is nil.
type Diagnostics struct {
	Setting  Setting            `json:"setting"`
	Images   int                `json:"images"`
	Models   []Accuracy         `json:"models"`
	Attacks  []AttackedAccuracy `json:"attacks"`
	Rules    *Rules             `json:"rules"`
	Theorems []Theorems         `json:"theorems"`
	Gains    []Gains            `json:"gains"`
	// Comparisons are for the recommended method that reasons.
	Comparisons       []Comparison       `json:"comparisons,omitempty"`
	Concepts          []Concept          `json:"concepts,omitempty"`
	CertifiedAccuracy *CertifiedAccuracy `json:"certified_accuracy,omitempty"`
	// Notes say why a part is missing.
	Notes []string `json:"notes"`
}

// Setting tells apart runs whose figures must not be averaged.
type Setting struct {
	DataFormat string `json:"data_format"`
	Attack     string `json:"attack"`             // in words; blank without one
	Replayed   bool   `json:"replayed,omitempty"` // the attack is read from recordings
	// ClassAlpha replaces α for some classes, unless the calibration is marginal.
	ClassAlpha   map[string]float64 `json:"class_alpha,omitempty"`
	TuningImages int                `json:"tuning_images,omitempty"`
	// InputValues is how many numbers an input has, or 0 if the run never saw one.
	InputValues int `json:"input_values,omitempty"`

	// The rest are short hashes.
	Data      string `json:"data"`
	Models    string `json:"models"`
	Knowledge string `json:"knowledge"`
	Other     string `json:"other"` // the split, the classes' own α and the RAPS penalty
}

// ReplayCaveat goes wherever the results of a Replayed attack do.
const ReplayCaveat = "the attack is replayed, and was aimed at the original model's score: one aimed at this score may push its coverage lower"

// Accuracy is how often one model is right.
type Accuracy struct {
	Model string `json:"model"`
	// Task is "classes", judged by the top class, or "concepts", each judged as
	// a yes or no against what the rules imply for the image's class.
	Task      string   `json:"task"`
	Outputs   int      `json:"outputs"`
	Noiseless *float64 `json:"noiseless"`
	Smoothed  *float64 `json:"smoothed"` // of the mean over the noisy copies
}

// Concept is how well a model finds one concept, judged against what the rules
// imply for each image's class. With noise, the answer is that of the mean.
type Concept struct {
	Name      string   `json:"name"`
	Model     string   `json:"model"`
	Images    int      `json:"images"` // that have it
	Recall    *float64 `json:"recall"`
	Precision *float64 `json:"precision"`
}

// CertifiedAccuracy is Cohen's: the share of images whose smoothed top class is
// right and certified at the radii 0, Step, 2·Step and so on, up to the first at which none is.
type CertifiedAccuracy struct {
	Step       float64   `json:"step"`
	Accuracies []float64 `json:"accuracies"`
}

// AttackedAccuracy is how often the top class is right on one attack's images.
type AttackedAccuracy struct {
	Objective string   `json:"objective"`
	Methods   []string `json:"methods"` // those that it was aimed at
	Radius    float64  `json:"radius"`
	Images    int      `json:"images"`
	Noiseless *float64 `json:"noiseless"`
	Smoothed  *float64 `json:"smoothed"`
}

// Rules says how the rules of positive weight fare on the true classes and the
// smoothed concepts.
type Rules struct {
	Checked int `json:"checked"`
	// Unused rules have a premise that holds on no image.
	Unused int `json:"unused"`
	// Contradicted rules fail on more than half of the images on which their
	// premise holds, with 95% confidence each.
	Contradicted int          `json:"contradicted"`
	Worst        []BrokenRule `json:"worst"` // the first few of those
}

// BrokenRule is a contradicted rule.
type BrokenRule struct {
	Circuit string `json:"circuit"`
	Rule    string `json:"rule"`
	Applies int    `json:"applies"`
	Fails   int    `json:"fails"`
}

// Theorems are the paper's Theorems 4 and 5, with estimates in place of the
// unknown quantities.
type Theorems struct {
	Radius         *float64 `json:"radius"` // of the attack
	BenignImages   int      `json:"benign_images"`
	AttackedImages int      `json:"attacked_images"`
	Theorem4       Bound    `json:"theorem4"`
	// Coverage is what Theorem 4 concludes about, as measured.
	Coverage *OrdinaryCoverage `json:"coverage,omitempty"`
	Classes  []ClassTheorems   `json:"classes"`
}

// OrdinaryCoverage is that of sets calibrated with no attacker in mind, on the same attacked images.
type OrdinaryCoverage struct {
	Alpha    float64 `json:"alpha"`
	Main     float64 `json:"main"`
	Reasoned float64 `json:"reasoned"`
}

// ClassTheorems are one class's estimates, and its Theorem 5.
type ClassTheorems struct {
	Share    float64 `json:"share"`
	Benign   *Effect `json:"benign"`
	Attacked *Effect `json:"attacked"`
	Theorem5 Bound   `json:"theorem5"`
}

// Effect is what reasoning does to one class's probability on one kind of image.
type Effect struct {
	Accuracy         float64 `json:"accuracy"`          // the main model's, as a yes or no
	ReasonedAccuracy float64 `json:"reasoned_accuracy"` // the mixture's, which Theorem 5 concludes about
	Rise             float64 `json:"rise"`              // ε₁, on the class's own images
	Fall             float64 `json:"fall"`              // ε₀, on the others
}

// Bound is a theorem's lower bound on a probability.
type Bound struct {
	// Probability is the Formula, if there are no Problems.
	Probability *float64 `json:"probability"`
	Formula     *float64 `json:"formula"`
	Problems    []string `json:"problems"`
}

// Gains are the worst-case coverages behind the paper's Figure 5.
type Gains struct {
	Alpha       float64       `json:"alpha"`
	Radius      float64       `json:"radius"`
	Calibration string        `json:"calibration"`
	None        float64       `json:"none"` // without reasoning
	All         float64       `json:"all"`  // with the mixture of all circuits
	Circuits    []CircuitGain `json:"circuits"`
}

// CircuitGain is the worst-case coverage with one circuit alone.
type CircuitGain struct {
	Circuit           string  `json:"circuit"`
	WorstCaseCoverage float64 `json:"worst_case_coverage"`
}

// MainAlpha is the α to show where there is room for one: the paper's 0.1 if
// some row has it, and else the first row's.
func MainAlpha(rows []Row) float64 {
	const papers = 0.1
	if len(rows) == 0 || slices.ContainsFunc(rows, func(row Row) bool { return row.Alpha == papers }) {
		return papers
	}
	return rows[0].Alpha
}
