package dataset

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"colep/internal/input/table"
)

const (
	maxFolderDepth = 8 // which also ends a loop of links
	maxFolderLabel = 100_000
)

// imageFormats are those that decodeStream reads.
const imageFormats = "PNG, JPEG, PPM, BMP, TIFF or WebP"

// firstEndings are those of the images that the first release read.
var firstEndings = []string{".png", ".jpg", ".jpeg", ".ppm", ".pgm", ".pnm"}

// otherPictures end the names of files that a user expects an answer for, though most cannot be read.
var otherPictures = strings.Fields(".jfif .jpe .gif .heic .heif .avif .jxl .jp2 .dng .cr2 .nef .arw .dcm .svg .psd")

func isImageFile(name string) bool {
	return endsIn(name, firstEndings...) || endsIn(name, ".bmp", ".tif", ".tiff", ".webp")
}

func endsIn(name string, endings ...string) bool {
	return slices.Contains(endings, strings.ToLower(path.Ext(name)))
}

// keepFirstFormats leaves out the files that the first release passed over.
func (s *source) keepFirstFormats() {
	var kept []int
	var labels []int32
	var left []string
	for image, label := range s.labels {
		if name := s.name(image); isImageFile(name) && !endsIn(name, firstEndings...) {
			left = append(left, name)
		} else {
			kept, labels = append(kept, image), append(labels, label)
		}
	}
	if left == nil {
		return
	}
	name, read := s.name, s.read
	s.name = func(image int) string { return name(kept[image]) }
	s.read = func(image int) (*picture, error) { return read(kept[image]) }
	s.labels, s.groupings = labels, nil
	s.warnings = append(s.warnings, "this run began without BMP, TIFF and WebP files, and goes on without them: "+table.Some(left))
}

// isClutter is true of files that nobody takes for images.
func isClutter(name string) bool {
	return endsIn(name, ".txt", ".csv", ".md", ".json", ".xml", ".yaml", ".db", ".ini")
}

// fileSource reads images from files, which are named by their path below root.
func fileSource(root string, files []string, labels []int32) *source {
	return &source{
		labels:  labels,
		decodes: true,
		name:    func(image int) string { return files[image] },
		read:    func(image int) (*picture, error) { return decodeFile(filepath.Join(root, files[image])) },
	}
}

// openFolders reads a folder per class, or a train and a test folder of those.
func openFolders(root string, training bool) (*source, error) {
	trainingPart := firstOf(root, here, "train", "training", "Train", "Training")
	testPart := firstOf(root, here, "test", "testing", "Test", "Testing", "val", "valid", "validation")
	if trainingPart == "" || testPart == "" {
		return classFolders(root, root)
	}
	s, err := classFolders(root, pick(training, trainingPart, testPart))
	if err == nil {
		s.parts = true
	}
	return s, err
}

func awa2Images(root string) string {
	if filepath.Base(root) == "JPEGImages" {
		return root
	}
	return firstOf(root, []string{".", "Animals_with_Attributes2", "AwA2-data/Animals_with_Attributes2"}, "JPEGImages")
}

func isAwA2(root string) bool { return awa2Images(root) != "" }

func openAwA2(root string, _ bool) (*source, error) {
	images := awa2Images(root)
	if images == "" {
		return nil, missing("JPEGImages", root)
	}
	return classFolders(root, images)
}

// classFolders reads the folders in parent, in order of name. If all their
// names are numbers, those are the labels.
func classFolders(root, parent string) (*source, error) {
	top, err := readFolder(parent)
	if err != nil {
		return nil, err
	}
	prefix, err := filepath.Rel(root, parent)
	if err != nil {
		return nil, err
	}
	numbers, numbered := folderNumbers(top.folders)
	var names []string
	var labels []int32
	w := walk{root: root}
	for i, folder := range top.folders {
		if err := w.visit(filepath.Join(prefix, folder), 0); err != nil {
			return nil, err
		}
		label := pick(numbered, numbers[i], i)
		names = append(names, make([]string, max(0, label+1-len(names)))...)
		names[label] = folder
		labels = append(labels, slices.Repeat([]int32{int32(label)}, len(w.images)-len(labels))...)
	}
	if len(w.images) == 0 {
		return nil, missing("folders of "+imageFormats+" images", parent)
	}
	for _, file := range slices.DeleteFunc(top.files, func(name string) bool { return !isImageFile(name) }) {
		w.loose = append(w.loose, filepath.Join(prefix, file))
	}
	s := fileSource(root, w.images, labels)
	s.names, s.named = names, !numbered
	s.warnings = w.warnings()
	return s, nil
}

func folderNumbers(folders []string) (numbers []int, numbered bool) {
	numbers, numbered = make([]int, len(folders)), true
	for i, folder := range folders {
		number, err := strconv.Atoi(folder)
		numbers[i], numbered = number, numbered && err == nil && isNumber(folder) && number <= maxFolderLabel
	}
	return numbers, numbered
}

// walk gathers the paths of images below root, and of what it leaves out.
type walk struct {
	root                           string
	images, unread, special, loose []string
	// faults, unless nil, takes what cannot be opened, which then counts as an image and does not end the walk.
	faults map[string]error
}

func (w *walk) warnings() (warnings []string) {
	for _, left := range []struct {
		what  string
		names []string
	}{
		{"files that are not " + imageFormats, w.unread}, {"what is not a regular file", w.special}, {"images that are in no class's folder", w.loose},
	} {
		if left.names != nil {
			warnings = append(warnings, fmt.Sprintf("%s: leaving out %s: %s", w.root, left.what, table.Some(left.names)))
		}
	}
	return warnings
}

func (w *walk) visit(folder string, depth int) error {
	found, err := readFolder(filepath.Join(w.root, folder))
	if depth > maxFolderDepth {
		err = fmt.Errorf("%s is past the limit of %d folders deep", filepath.Join(w.root, folder), maxFolderDepth)
	}
	if err != nil && w.faults != nil && depth > 0 {
		w.images, w.faults[folder] = append(w.images, folder), err
		return nil
	} else if err != nil {
		return err
	}
	for _, file := range found.files {
		if isImageFile(file) || w.faults != nil && endsIn(file, otherPictures...) {
			w.images = append(w.images, filepath.Join(folder, file))
		} else if !isClutter(file) {
			w.unread = append(w.unread, filepath.Join(folder, file))
		}
	}
	for _, name := range found.special {
		if name = filepath.Join(folder, name); w.faults != nil && isImageFile(name) {
			w.images, w.faults[name] = append(w.images, name), errors.New("it is not a regular file")
		} else {
			w.special = append(w.special, name)
		}
	}
	for _, inner := range found.folders {
		if err := w.visit(filepath.Join(folder, inner), depth+1); err != nil {
			return err
		}
	}
	return checkCount(len(w.images))
}

// contents are the names in a folder, in order. Special ones are pipes, sockets and devices.
type contents struct{ folders, files, special []string }

// readFolder follows links, and skips what file managers and editors leave behind.
// A broken link counts as a file, so that a lost image is an error.
func readFolder(folder string) (found contents, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		name, kind := entry.Name(), entry.Type()
		if kind == fs.ModeSymlink {
			if target, err := os.Stat(filepath.Join(folder, name)); err == nil {
				kind = target.Mode().Type()
			}
		}
		switch {
		case name[0] == '.' || name == "__MACOSX":
		case kind.IsDir():
			found.folders = append(found.folders, name)
		case kind.IsRegular() || kind == fs.ModeSymlink:
			found.files = append(found.files, name)
		default:
			found.special = append(found.special, name)
		}
	}
	return found, err
}
