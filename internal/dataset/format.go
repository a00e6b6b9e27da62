package dataset

import "colep/internal/experiment"

type format struct {
	name string
	open func(path string, training bool) (*source, error)
}

func findFormat(*experiment.Data, []string) (*format, error) { return &format{"npz", openNPZ}, nil }

func (f *format) fillDefaults(*experiment.Data) {}

func isImageFile(string) bool { return false }
