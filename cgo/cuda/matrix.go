//go:build gpu

package cuda

import "github.com/x448/float16"

// A tensor core multiplies by a matrix of 16 terms × 8 columns, of which each
// of a warp's 32 lanes holds four weights. A lane reads its share of two matrices
// at once, so weights lie as [pair of matrices][lane][matrix][4]. A weight's
// offset is the sum of columnOffset and termOffset.
const (
	warpLanes     = 32
	matrixTerms   = 16
	matrixColumns = 8
	laneWeights   = 8
)

// columnOffset locates a column of a matrix, which four neighbouring lanes share.
func columnOffset(matrix, column int) int {
	pair, second, firstLane := matrix/2, matrix%2, 4*column
	return (pair*warpLanes+firstLane)*laneWeights + second*laneWeights/2
}

// termOffset locates a term in its column. Of the four lanes, the first has the
// terms 0, 1, 8 and 9, the next 2, 3, 10 and 11, and so on.
func termOffset(term int) int {
	lane, upper, odd := term%8/2, term/8, term%2
	return lane*laneWeights + 2*upper + odd
}

// toHalf rounds to fp16, to nearest even.
func toHalf(x float32) (bits uint16, finite bool) {
	half := float16.Fromfloat32(x)
	return half.Bits(), half.IsFinite()
}
