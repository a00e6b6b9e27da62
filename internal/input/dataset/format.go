package dataset

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"colep/internal/input/experiment"
)

// format is one layout of a data set on disk.
type format struct {
	name    string
	matches func(path string) bool
	// open may return a source beside an error, for the caller to close.
	open func(entry *experiment.Data, training bool) (*source, error)
	// size and resize are the preparation that the data set is usually given.
	size, resize int
	mention      *regexp.Regexp // a path that seems to mean this format
	expected     string
}

// formats are in the order of detection, the most general last.
var formats = []*format{
	{
		name: "npz", matches: isNPZ, open: openNPZ, mention: regexp.MustCompile(`\.npz$`),
		expected: "An .npz file holds the images as x and their labels as y: numpy.savez(path, x=images, y=labels)",
	},
	{
		name: experiment.LabelsFormat, matches: isNPY, open: openLabelsAlone, mention: regexp.MustCompile(`\.npy$`),
		expected: "An .npy file holds the labels of recorded images: numpy.save(path, labels)",
	},
	{
		name: "gtsrb", matches: isGTSRB, open: byPath(openGTSRB), size: 32, mention: regexp.MustCompile(`gtsrb`),
		expected: "GTSRB is published at https://benchmark.ini.rub.de/gtsrb_dataset.html. Unpack GTSRB_Final_Training_Images.zip, " +
			"GTSRB_Final_Test_Images.zip and GTSRB_Final_Test_GT.zip in one folder, which then holds GTSRB/Final_Training/Images, " +
			"GTSRB/Final_Test/Images and GT-final_test.csv. The layouts of torchvision and Kaggle work too",
	},
	{
		name: "cifar10", matches: isCIFAR, open: byPath(openCIFAR), mention: regexp.MustCompile(`cifar`),
		expected: "CIFAR-10 is published at https://www.cs.toronto.edu/~kriz/cifar.html. Unpack cifar-10-python.tar.gz or " +
			"cifar-10-binary.tar.gz, and give the folder cifar-10-batches-py or cifar-10-batches-bin",
	},
	{
		name: "awa2", matches: isAwA2, open: byPath(openAwA2), size: 224, resize: 256, mention: regexp.MustCompile(`awa2|animals.with`),
		expected: "Animals with Attributes 2 is published at https://cvml.ista.ac.at/AwA2/. Unpack AwA2-data.zip, " +
			"and give the folder Animals_with_Attributes2, which holds JPEGImages with a folder per class",
	},
	{
		name: "idx", matches: isIDX, open: byPath(openIDX), mention: regexp.MustCompile(`mnist|idx3`),
		expected: "IDX files come in pairs such as t10k-images-idx3-ubyte.gz and t10k-labels-idx1-ubyte.gz: give their folder, " +
			"or the file of images. Fashion-MNIST is published at https://github.com/zalandoresearch/fashion-mnist",
	},
	{
		name: "folders", matches: isFolder, open: byPath(openFolders), mention: regexp.MustCompile(``),
		expected: "Give an .npz file, IDX files, the folder of GTSRB, CIFAR-10 or AwA2, " +
			"or a folder that holds a folder of " + imageFormats + " files per class",
	},
}

// byPath serves the formats that hold bytes, and so have no range to choose.
func byPath(open func(path string, training bool) (*source, error)) func(*experiment.Data, bool) (*source, error) {
	return func(entry *experiment.Data, training bool) (*source, error) {
		if low, high := entry.Bounds(); low != 0 || high != 1 {
			return nil, fmt.Errorf("range is for .npz files: the pixels of %s are always in [0, 1]", entry.Path)
		}
		return open(entry.Path, training)
	}
}

// errMissing marks a data set, or a piece of one, that is not where it should be.
var errMissing = errors.New("not found")

func missing(what, path string) error { return fmt.Errorf("%s: %s %w", path, what, errMissing) }

var archiveName = regexp.MustCompile(`(?i)\.(zip|tar|tgz|tar\.gz)$`)

// openSource detects the entry's format, unless it is given, and opens it.
func openSource(entry *experiment.Data, training bool) (*source, error) {
	f := formatNamed(entry.Format)
	if info, err := os.Stat(entry.Path); errors.Is(err, fs.ErrNotExist) {
		return nil, explain(fmt.Errorf("%s does not exist", entry.Path), f, entry.Path)
	} else if err != nil {
		return nil, err
	} else if !info.IsDir() && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is neither a folder nor a regular file", entry.Path)
	}
	if archiveName.MatchString(entry.Path) && !isFolder(entry.Path) && entry.Format != "npz" {
		return nil, explain(fmt.Errorf("%s is an archive: unpack it", entry.Path), f, entry.Path)
	}
	for i := 0; f == nil && i < len(formats); i++ {
		if formats[i].matches(entry.Path) {
			f = formats[i]
		}
	}
	if f == nil {
		return nil, explain(fmt.Errorf("%s is in no known format", entry.Path), nil, entry.Path)
	}
	s, err := f.open(entry, training)
	if errors.Is(err, errMissing) {
		if f.name == "folders" && entry.Format == "" {
			f = nil // it was only the last resort
		}
		return s, explain(err, f, entry.Path)
	}
	if !entry.LabelsOnly() { // as an .npz file may have turned out to be
		entry.Format = f.name
	}
	fillDefaults(entry)
	return s, err
}

func formatNamed(name string) *format {
	for _, f := range formats {
		if f.name == name {
			return f
		}
	}
	return nil
}

// explain adds where the data set is published and how it is laid out.
func explain(err error, f *format, path string) error {
	tail := strings.ToLower(filepath.Join(filepath.Base(filepath.Dir(path)), filepath.Base(path)))
	for i := 0; f == nil; i++ {
		if formats[i].mention.MatchString(tail) {
			f = formats[i]
		}
	}
	return fmt.Errorf("%w. %s", err, f.expected)
}

// fillDefaults keeps the usual proportion of resize to size when only size is given.
func fillDefaults(entry *experiment.Data) {
	f := formatNamed(entry.Format)
	if f == nil || f.size == 0 {
		return
	}
	if entry.Size == nil {
		entry.Size = []int{f.size, f.size}
	}
	if entry.Resize == 0 {
		entry.Resize = max(entry.Size[0], entry.Size[1]) * f.resize / f.size
	}
}

func isNPZ(path string) bool { return strings.EqualFold(filepath.Ext(path), ".npz") }

func isNPY(path string) bool { return strings.EqualFold(filepath.Ext(path), ".npy") }

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// firstOf returns the first path that exists of root/folder/name, or "".
func firstOf(root string, folders []string, names ...string) string {
	for _, folder := range folders {
		for _, name := range names {
			path := filepath.Join(root, folder, name)
			if _, err := os.Stat(path); err == nil {
				return path
			}
		}
	}
	return ""
}

var here = []string{"."}

func pick[T any](condition bool, ifTrue, ifFalse T) T {
	if condition {
		return ifTrue
	}
	return ifFalse
}
