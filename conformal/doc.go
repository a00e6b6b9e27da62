// Package conformal turns smoothed scores into label sets that hold the true
// label with probability 1 − α, also under an ℓ2 attack.
//
// A conformity is larger for a more plausible label. Every method finds its
// threshold from the Credits of clean images, and keeps a label whose test value
// is at least that threshold. A Certificate gives one calibration value for each
// image, whose credit is 0 or 1, so that its Threshold is a low quantile. Quorum,
// which gives the smallest sets from the fewest draws, has credits in between.
//
// Every guarantee assumes that clean calibration and test images are
// exchangeable, that no model was fitted on them, that each image has its own
// noise, and that the attacker does not know that noise.
package conformal
