package conformal

import "testing"

func TestBinCPRoundsItsCalibrationRankUp(t *testing.T) {
	// Of 11 draws, ⌈7.7⌉ = 8 reach 0.25, and only 7 reach more.
	near(t, "calibration", NewBinCP(0.5, 0.01, 11, 11).Calibrate(quarters(3, 1, 7, 0)), 0.25)
}
