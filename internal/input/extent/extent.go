// Package extent is the shape that images and the tensors of networks share.
package extent

import "fmt"

// MaxSize is the most elements of one sample's tensor.
const MaxSize = 1 << 26

// Shape is the height, width and channels of one sample. A vector is 1×1×C.
type Shape struct{ H, W, C int }

// Size is the number of elements.
func (s Shape) Size() int { return s.H * s.W * s.C }

func (s Shape) String() string { return fmt.Sprintf("%d×%d×%d", s.H, s.W, s.C) }

// Valid reports whether the shape has between 1 and MaxSize elements.
func (s Shape) Valid() bool {
	return min(s.H, s.W, s.C) > 0 && float64(s.H)*float64(s.W)*float64(s.C) <= MaxSize
}
