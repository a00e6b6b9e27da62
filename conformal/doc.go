// Package conformal turns smoothed scores into label sets that hold the true
// label with probability 1 − α, also under an ℓ2 attack.
//
// A conformity is larger for a more plausible label. Most methods have one
// form: a Certificate gives a calibration value for each clean image's true
// label; Threshold takes a low quantile of those; and a label is kept when its
// test value is at least that threshold. Quorum, which gives the smallest sets
// from the fewest draws, finds its threshold from Credits instead.
//
// Every guarantee assumes that clean calibration and test images are
// exchangeable, that no model was fitted on them, that each image has its own
// noise, and that the attacker does not know that noise.
package conformal
