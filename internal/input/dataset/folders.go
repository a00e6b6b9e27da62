package dataset

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	maxFolderDepth = 8 // which also ends a loop of links
	maxFolderLabel = 100_000
)

func isImageFile(name string) bool {
	return slices.Contains([]string{".png", ".jpg", ".jpeg", ".ppm", ".pgm", ".pnm"}, strings.ToLower(path.Ext(name)))
}

func isOtherImage(name string) bool {
	return slices.Contains([]string{".bmp", ".gif", ".tif", ".tiff", ".webp", ".heic", ".avif"}, strings.ToLower(path.Ext(name)))
}

// fileSource reads images from files, which are named by their path below root.
func fileSource(root string, files []string, labels []int32) *source {
	return &source{
		labels: labels,
		name:   func(image int) string { return files[image] },
		read:   func(image int) (*picture, error) { return decodeFile(filepath.Join(root, files[image])) },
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
	folders, _, err := readFolder(parent)
	if err != nil {
		return nil, err
	}
	prefix, err := filepath.Rel(root, parent)
	if err != nil {
		return nil, err
	}
	numbers, numbered := folderNumbers(folders)
	var names []string
	var labels []int32
	w := walk{root: root}
	for i, folder := range folders {
		if err := w.visit(filepath.Join(prefix, folder), 0); err != nil {
			return nil, err
		}
		label := pick(numbered, numbers[i], i)
		names = append(names, make([]string, max(0, label+1-len(names)))...)
		names[label] = folder
		labels = append(labels, slices.Repeat([]int32{int32(label)}, len(w.images)-len(labels))...)
	}
	if len(w.images) == 0 {
		return nil, missing("folders of PNG, JPEG or PPM images", parent)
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

// walk gathers the paths of images below root.
type walk struct {
	root           string
	images, unread []string
}

func (w *walk) warnings() []string {
	if w.unread == nil {
		return nil
	}
	return []string{fmt.Sprintf("%s: leaving out images that are not PNG, JPEG or PPM: %s", w.root, some(w.unread))}
}

func (w *walk) visit(folder string, depth int) error {
	if depth > maxFolderDepth {
		return fmt.Errorf("%s is past the limit of %d folders deep", filepath.Join(w.root, folder), maxFolderDepth)
	}
	folders, files, err := readFolder(filepath.Join(w.root, folder))
	if err != nil {
		return err
	}
	for _, file := range files {
		if isImageFile(file) {
			w.images = append(w.images, filepath.Join(folder, file))
		} else if isOtherImage(file) {
			w.unread = append(w.unread, filepath.Join(folder, file))
		}
	}
	for _, inner := range folders {
		if err := w.visit(filepath.Join(folder, inner), depth+1); err != nil {
			return err
		}
	}
	return checkCount(len(w.images))
}

// readFolder lists a folder in order of name. It follows links, and skips what
// file managers and editors leave behind.
func readFolder(folder string) (folders, files []string, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name[0] == '.' || name == "__MACOSX":
		case entry.IsDir() || entry.Type() == fs.ModeSymlink && isFolder(filepath.Join(folder, name)):
			folders = append(folders, name)
		default:
			files = append(files, name)
		}
	}
	return folders, files, err
}
