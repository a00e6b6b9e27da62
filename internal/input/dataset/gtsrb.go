package dataset

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"colep/internal/input/table"
)

const gtsrbClasses = 43

// gtsrbRoots are where the archives, and torchvision, put the folder GTSRB.
var gtsrbRoots = []string{".", "GTSRB", "gtsrb/GTSRB"}

func gtsrbTraining(root string) string {
	return firstOf(root, gtsrbRoots, "Final_Training/Images", "Training")
}

func gtsrbTest(root string) string {
	if strings.HasSuffix(root, "Final_Test/Images") {
		return root
	}
	if filepath.Base(root) == "Final_Test" {
		return firstOf(root, here, "Images")
	}
	return firstOf(root, gtsrbRoots, "Final_Test/Images")
}

func isKaggle(root string) bool {
	labels := firstOf(root, here, "Test.csv", "Train.csv")
	if labels == "" {
		return false
	}
	t, _, err := openLabels(labels)
	if err == nil {
		t.Close()
	}
	return err == nil
}

func isGTSRB(root string) bool {
	return gtsrbTest(root) != "" || gtsrbTraining(root) != "" && firstOf(gtsrbTraining(root), here, "00000") != "" || isKaggle(root)
}

func openGTSRB(root string, training bool) (s *source, err error) {
	if training {
		s, err = openGTSRBTraining(root)
	} else {
		s, err = openGTSRBTest(root)
	}
	if err == nil {
		s.parts, s.groupings = true, map[string]grouping{"track": s.gtsrbTracks}
	}
	return s, err
}

func openGTSRBTraining(root string) (*source, error) {
	images := gtsrbTraining(root)
	if images == "" {
		images = firstOf(root, here, "Train", "train")
	}
	if images == "" {
		return nil, missing("GTSRB's training images", root)
	}
	return classFolders(root, images)
}

func openGTSRBTest(root string) (*source, error) {
	images := gtsrbTest(root)
	labels := firstOf(images, []string{".", "..", "../..", "../../.."}, "GT-final_test.csv")
	if images == "" {
		images, labels = firstOf(root, here, "Test", "test"), firstOf(root, here, "Test.csv")
	}
	if images == "" {
		return nil, missing("GTSRB's test images", root)
	}
	if labels == "" {
		return nil, missing("the test labels, GT-final_test.csv or Kaggle's Test.csv,", root)
	}
	return labelledFiles(root, images, labels)
}

func openLabels(file string) (*table.Table, table.Row, error) {
	t, err := table.Open(file, maxListSize)
	if err != nil {
		return nil, table.Row{}, err
	}
	header, err := t.Header("ClassId, and Filename or Path", func(row table.Row) bool {
		for i, cell := range row.Cells {
			row.Cells[i] = strings.ReplaceAll(cell, " ", "")
		}
		return row.Has("ClassId") && (row.Has("Filename") || row.Has("Path"))
	})
	if err != nil {
		t.Close()
	}
	return t, header, err
}

// labelledFiles reads the images of one folder in the order that a CSV lists them.
func labelledFiles(root, folder, labelFile string) (*source, error) {
	t, header, err := openLabels(labelFile)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	columns := table.NewIndex(header.Cells)
	classColumn, fileColumn := columns.Find("ClassId"), max(columns.Find("Filename"), columns.Find("Path"))
	if min(classColumn, fileColumn) < 0 {
		return nil, header.Errorf("the header names a column twice")
	}
	found, err := readFolder(folder)
	if err != nil {
		return nil, err
	}
	present := slices.DeleteFunc(found.files, func(name string) bool { return !isImageFile(name) })
	prefix, err := filepath.Rel(root, folder)
	if err != nil {
		return nil, err
	}
	var files []string
	var labels []int32
	index, listed := table.NewIndex(present), make([]bool, len(present))
	for row, ok := t.Next(); ok; row, ok = t.Next() {
		name := path.Base(strings.ReplaceAll(row.Cells[fileColumn], `\`, "/"))
		file := index.Find(name)
		label, ok := table.Number(row.Cells[classColumn])
		switch {
		case file < 0:
			return nil, row.Errorf("%s has no image %q", folder, row.Cells[fileColumn])
		case listed[file]:
			return nil, row.Errorf("%s is listed twice", name)
		case !ok || label < 0 || label >= gtsrbClasses || label != float64(int(label)):
			return nil, row.Errorf("ClassId %q is not a whole number from 0 to %d", row.Cells[classColumn], gtsrbClasses-1)
		}
		listed[file] = true
		files, labels = append(files, filepath.Join(prefix, present[file])), append(labels, int32(label))
	}
	s := fileSource(root, files, labels)
	if unlisted := slices.Index(listed, false); unlisted >= 0 {
		s.warnings = []string{labelFile + " has no row for some images, such as " + present[unlisted] + ": they are left out"}
	}
	return s, t.Err()
}
