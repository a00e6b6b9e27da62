package needs

import (
	"slices"
	"sync"

	"colep/internal/run/folder"
)

// ImageSet is a list of images, cut into blocks, and what each block must hold.
// A run has one for the clean images and one for each attack.
type ImageSet struct {
	Name       string
	Images     []int
	Purpose    uint32
	Statistics []Statistic
	// Extras only explain the results. A block is finished without them.
	Extras []Statistic
	Attack *Attack // nil for clean images

	manifest   *folder.Manifest
	identities sync.Map
}

// Needs reports whether the named statistic is among the Statistics.
func (s *ImageSet) Needs(name string) bool {
	return slices.ContainsFunc(s.Statistics, func(needed Statistic) bool { return needed.Name == name })
}

// Blocks is the number of blocks.
func (s *ImageSet) Blocks() int { return (len(s.Images) + folder.BlockSize - 1) / folder.BlockSize }

// BlockImages are the image indices of a block.
func (s *ImageSet) BlockImages(block int) []int {
	return s.Images[block*folder.BlockSize : min(len(s.Images), (block+1)*folder.BlockSize)]
}

// Path is the file of a block of the run in dir.
func (s *ImageSet) Path(dir string, block int) string {
	return folder.BlockPath(dir, s.Name, block)
}
