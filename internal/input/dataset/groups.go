package dataset

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sirupsen/logrus"
	"golang.org/x/text/unicode/norm"

	"colep/internal/input/experiment"
	"colep/internal/input/npz"
	"colep/internal/input/table"
)

// grouping gives the group of every image of a source.
type grouping func() ([]string, error)

// Groups names the group of each image of the sets, one set after another, as
// split.groups says. It is nil without that key. The sets are data's, and that of
// a calibration entry if there is one; equal names in the two are one group.
func Groups(e *experiment.Experiment, sets ...*Set) (groups []string, err error) {
	switch key := e.Split.Groups; {
	case key == "":
	case filepath.IsAbs(key):
		groups, err = readGroups(key, sets)
	default:
		groups, err = ownGroups(key, sets)
	}
	if err != nil {
		return nil, blame(e.At("split.groups"), fmt.Errorf("split.groups: %w", err))
	}
	if groups != nil && countGroups(groups) == len(groups) {
		logrus.Warnf("split.groups gives every image a group of its own, such as %.80q, and so has no effect", groups[0])
	}
	return groups, nil
}

func countGroups(groups []string) int {
	return len(slices.Compact(slices.Sorted(slices.Values(groups))))
}

func ownGroups(name string, sets []*Set) ([]string, error) {
	var groups []string
	for _, s := range sets {
		read := s.source.groupings[name]
		if read == nil {
			return nil, fmt.Errorf("%s has no groups named %q%s: give an array of an .npz file, track for GTSRB's training images (the frames of one physical sign), or a file such as groups.txt",
				s.entry.Path, name, experiment.Suggest(name, slices.Sorted(maps.Keys(s.source.groupings))))
		}
		all, err := read()
		if err != nil {
			return nil, err
		}
		groups = append(groups, s.selected(all)...)
	}
	return groups, nil
}

// selected picks the set's images from a list of all its source's.
func (s *Set) selected(all []string) []string {
	picked := make([]string, len(s.chosen))
	for i, image := range s.chosen {
		picked[i] = all[image]
	}
	return picked
}

// arrayGroupings offers every array but x and y. Keras's parts have suffixes.
func arrayGroupings(archive *npz.Archive, suffix string, images int) map[string]grouping {
	groupings := map[string]grouping{}
	for _, array := range archive.Names() {
		name, ours := strings.CutSuffix(array, suffix)
		if !ours || name == "x" || name == "y" {
			continue
		}
		groupings[name] = func() ([]string, error) {
			numbers, shape, err := npz.Load[int64](archive, array)
			if err != nil {
				return nil, fmt.Errorf("%w (groups are whole numbers, such as numpy.unique(names, return_inverse=True)[1])", err)
			}
			if len(numbers) != images {
				return nil, fmt.Errorf("%s has shape %v, and there are %d images", array, shape, images)
			}
			groups := make([]string, images)
			for i, number := range numbers {
				groups[i] = strconv.FormatInt(number, 10)
			}
			return groups, nil
		}
	}
	return groupings
}

// frameName is a track's name and a frame's number: 00014/00002_00012.ppm, or
// Kaggle's 14/00014_00002_00012.png.
var frameName = regexp.MustCompile(`(\d+/(?:\d+_)?\d+)_\d+\.\w+$`)

// gtsrbTracks groups the frames of each physical sign.
func (s *source) gtsrbTracks() ([]string, error) {
	tracks := make([]string, len(s.labels))
	for image := range tracks {
		match := frameName.FindStringSubmatch(s.name(image))
		if match == nil {
			return nil, fmt.Errorf("the name %s tells no track (the frames of one physical sign): only GTSRB's training images have names such as 00014/00002_00012.ppm", s.name(image))
		}
		tracks[image] = match[1]
	}
	return tracks, nil
}

// groupWords are what an array or a column of groups is known by.
var groupWords = []string{"group", "groups", "track"}

// readGroups reads a group on each line, or an image and its group.
func readGroups(file string, sets []*Set) ([]string, error) {
	list, err := openList(file, indexImages(sets[0].source))
	if err != nil {
		return nil, err
	}
	defer list.Close()
	groupColumn, first := -1, list.ahead
	if header := slices.IndexFunc(first[:min(len(first), maxTitleLines+1)], func(row table.Row) bool { return row.Column(groupWords...) >= 0 }); header >= 0 {
		for _, title := range first[:header] {
			title.Skip("a title")
		}
		groupColumn, list.ahead = first[header].Column(groupWords...), first[header+1:]
	}
	var groups []string
	if len(list.ahead) > 0 && len(list.ahead[0].Cells) > 1 {
		groups, err = groupsByName(file, list, pick(groupColumn < 0, 1, groupColumn), sets)
	} else {
		groups, err = groupsInOrder(file, list, sets)
	}
	return groups, cmp.Or(list.Err(), err)
}

// groupName joins spellings that may be one group's, as parting them would void the guarantee.
func groupName(cell string) string {
	return rowNumber(strings.TrimRight(strings.ToLower(norm.NFKC.String(cell)), "."))
}

// groupsInOrder takes a line for each image of the source, or for each selected one.
func groupsInOrder(file string, list *imageList, sets []*Set) ([]string, error) {
	selected, whole := 0, len(sets[0].source.labels)
	for _, s := range sets {
		selected += s.Len()
	}
	lines := make([]string, 0, max(selected, whole))
	for row := range list.rows {
		if len(row.Cells) > 1 {
			return nil, row.Errorf("the row has %d cells and the first has one", len(row.Cells))
		}
		if len(lines) == cap(lines) {
			return nil, row.Errorf("there are more groups than the %d images: %s", len(lines), oneALine)
		}
		lines = append(lines, groupName(row.Cells[0]))
	}
	switch {
	case len(lines) == whole && oneSource(sets):
		var groups []string
		for _, s := range sets {
			groups = append(groups, s.selected(lines)...)
		}
		return groups, nil
	case len(lines) == selected:
		return lines, nil
	}
	return nil, fmt.Errorf("%s has %d groups, and the experiment has %d images: %s", file, len(lines), selected, oneALine)
}

const oneALine = `give one a line in the images' order, with no header but "group"`

func oneSource(sets []*Set) bool {
	first, last := sets[0], sets[len(sets)-1]
	return first.entry.Path == last.entry.Path && (first.entry.Part == "training") == (last.entry.Part == "training")
}

// groupsByName finds the images' names in the first column that is not the groups'.
func groupsByName(file string, list *imageList, groupColumn int, sets []*Set) ([]string, error) {
	if !oneSource(sets) && isNumber(sets[0].Name(0)) {
		return nil, fmt.Errorf("%s names rows, and there are two arrays: give one group a line, for data and then for the calibration images", file)
	}
	nameColumn := pick(groupColumn == 0, 1, 0)
	indices, all := []imageIndex{list.index}, make([][]string, len(sets))
	for i, s := range sets {
		if all[i] = make([]string, len(s.source.labels)); i > 0 {
			indices = append(indices, indexImages(s.source))
		}
	}
	for row := range list.rows {
		if len(row.Cells) <= max(groupColumn, nameColumn) {
			return nil, row.Errorf("the row needs an image and its group")
		}
		name, group := row.Cells[nameColumn], groupName(row.Cells[groupColumn])
		for i, s := range sets {
			switch image := indices[i].find(name); {
			case image == table.Missing: // the file may cover more than this source
			case image == table.Ambiguous:
				return nil, row.Errorf("%q could be more than one image: names look like %q", name, s.Name(0))
			case all[i][image] == "":
				all[i][image] = strings.Clone(group) // or it would keep its whole row in memory
			case all[i][image] != group:
				return nil, row.Errorf("%q is in group %q already", name, all[i][image])
			}
		}
	}
	var groups []string
	for i, s := range sets {
		picked := s.selected(all[i])
		if image := slices.Index(picked, ""); image >= 0 {
			return nil, fmt.Errorf("%s gives no group for image %s", file, s.Name(image))
		}
		groups = append(groups, picked...)
	}
	return groups, nil
}
