package smoothing_test

import (
	"fmt"

	"colep/smoothing"
)

// A score that averaged 0.93 over 1,000 draws at σ = 0.5 cannot be pushed far
// by an attack of radius 0.25.
func Example() {
	atTheImage := smoothing.MeanLower(0.93, 1000, 0.001)
	fmt.Printf("%.3f here, %.3f nearby\n", atTheImage, smoothing.Shift(atTheImage, -0.25/0.5))
	// Output: 0.896 here, 0.776 nearby
}
