package dataset

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"colep/internal/input/npz"
)

func labelled(labels []int64, more ...npz.Entry) string {
	return archived(append(more, npz.NewEntry("x", make([]uint8, len(labels)), len(labels), 1), npz.NewEntry("y", labels))...)
}

var frames = []string{
	"d.npz", labelled([]int64{0, 1, 2, 0}, npz.NewEntry("track", []int64{7, 7, 9, 4})),
	"GTSRB/Training/00000/00002_00000.ppm", dot(0), "GTSRB/Training/00000/00002_00001.ppm", dot(1), "GTSRB/Training/00001/00002_00000.ppm", dot(2),
	"GTSRB/Final_Test/Images/00000.ppm", dot(3), "GTSRB/GT-final_test.csv", "Filename;ClassId\n00000.ppm;1",
}

func TestGroups(t *testing.T) {
	const three, training = "{path: d.npz, list: three.txt}", "{path: GTSRB, part: training}"
	for _, c := range []struct{ data, split, file, want string }{
		{three, "", "", ""},
		{three, "groups: track", "", "7 9 4"},
		{three, "groups: track, calibration: {part: rest, list: three.txt}", "", "7 9 4 7"},
		{three, "groups: g.txt", "ann\nann\nbo\ncy\n", "ann bo cy"},
		{three, "groups: g.txt, calibration: {part: rest, list: three.txt}", "di\nann\nbo\ncy\n", "di bo cy ann"},
		{three, "groups: g.txt", "Patients\r\nGroup\r\nann\r\nbo\r\nAnn.", "ann bo ann"},
		{three, "groups: g.txt", "3,cy\n0,ann\n2,bo", "ann bo cy"},
		{training, "groups: track", "", "00000/00002 00000/00002 00001/00002"},
		{training, "groups: g.txt", "group;file\nq;00001/00002_00000\np;00002_00001.ppm\np;00000/00002_00000.ppm", "p p q"},
		{three, "groups: trak", "", `!no groups named "trak" (did you mean "track"?)`},
		{three, "groups: g.txt", "ann\nbo", "!has 2 groups, and the experiment has 3 images"},
		{three, "groups: g.txt", "0,ann\n2,bo", "!no group for image 3"},
		{three, "groups: g.txt", "0,ann\n0,bo", `!g.txt:2: "0" is in group "ann" already`},
		{"{path: GTSRB}", "groups: track", "", "!only GTSRB's training images"},
	} {
		e, sets, err := loaded(t, fmt.Sprintf("data: %s\nsplit: {%s}", c.data, c.split), append([]string{"g.txt", c.file, "three.txt", "0\n2\n3"}, frames...)...)
		equal(t, err, nil)
		groups, err := Groups(e, sets...)
		if refusal, refused := strings.CutPrefix(c.want, "!"); refused {
			wantError(t, err, refusal)
		} else {
			equal(t, []any{strings.Join(groups, " "), err}, []any{c.want, nil})
		}
	}
}

func TestDoubts(t *testing.T) {
	sorted, mixed := make([]int64, 300), make([]int64, 300)
	for i := range sorted {
		sorted[i], mixed[i] = int64(i/100), int64(i%3)
	}
	for text, want := range map[string]string{
		"data: {path: sorted.npz, limit: 210}":                                         "data.limit takes the first 210 images, whose classes are mixed otherwise than the rest (4.8% against 100.0% are c)",
		"data: {path: sorted.npz, sample: 210}\nsplit: {calibration: 100}":             "",
		"data: {path: mixed.npz, limit: 99}\nsplit: {calibration: 50, shuffle: false}": "",
		"data: {path: d.npz}":                         "the 4 images form 3 groups by track",
		"data: {path: d.npz, limit: 1}":               "",
		"data: {path: d.npz}\nsplit: {groups: track}": "",
		"data: {path: GTSRB, part: training}":         "set it to track",
		"data: {path: GTSRB}":                         "GTSRB has 30 frames",
	} {
		e, sets, err := loaded(t, text, append([]string{"sorted.npz", labelled(sorted), "mixed.npz", labelled(mixed)}, frames...)...)
		equal(t, err, nil)
		if got := strings.Join(Doubts(e, sets...), "\n"); !strings.Contains(got, want) || (got == "") != (want == "") || strings.Contains(got, e.Directory) {
			t.Errorf("%s\ngot  %s\nwant %s", text, got, want)
		}
	}
}

func TestARandomOrderIsSeldomDoubted(t *testing.T) {
	random, alarms := rand.New(rand.NewPCG(3, 4)), 0
	for range 2000 {
		classes, labels := make([]string, 2+random.IntN(50)), make([]int32, 200)
		for i := range labels {
			labels[i] = int32(random.IntN(1 + random.IntN(len(classes))))
		}
		limit := 1 + random.IntN(len(labels)-1)
		alarms += pick(ChangedMix(classes, labels[:limit], labels[limit:]) != "", 1, 0)
	}
	if alarms > 2000*falseAlarm {
		t.Errorf("%d alarms", alarms)
	}
}
