package dataset

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"colep/internal/input/experiment"
	"colep/internal/input/npz"
)

// pets has the images cat/0.png to cat/2.png and dog/2.png to dog/4.png, which
// hold the values 0 to 5.
func pets(t *testing.T, more ...string) string {
	for i := range 6 {
		more = append(more, fmt.Sprintf("pets/%s/%d.png", pick(i < 3, "cat", "dog"), i-i/3), dot(byte(i)))
	}
	return tree(t, more...)
}

func TestListForms(t *testing.T) {
	for _, list := range []string{
		"cat/2.png\ndog/4.png\n",
		"\ufeffHeld-out images\r\n\r\nDOG\\4.PNG\r\n# and\r\n./cat/2.png \r\n",
		"label;file\ncat;/home/me/pets/cat/2.png\ndog;4.png\n",
		"cat/2\n4\n4\n",
		"cat/2.png 0\ndog/4.png  1\n",
		"1 cat/2.png\n2 dog/4.png\n",
		"name,file\ncat,cat/2\ndog,4\n",
	} {
		root := pets(t, "list.txt", list)
		entry := experiment.Data{Path: filepath.Join(root, "pets"), List: filepath.Join(root, "list.txt")}
		equal(t, listing(opened(t, entry, "cat", "dog")), "cat/2.png=0 dog/4.png=1")
		entry.Part = "rest"
		equal(t, listing(opened(t, entry, "cat", "dog")), "cat/0.png=0 cat/1.png=0 dog/2.png=1 dog/3.png=1")
	}
	for list, want := range map[string]string{
		"cat/9.png\ncat/0.png": `list.txt:1: there is no image "cat/9.png"`,
		"cat/0.png\ncat/4.png": `list.txt:2: there is no image "cat/4.png"`,
		"cat/x\ncat/0":         `list.txt:1: there is no image "cat/x"`,
		"2.png":                "more than one image",
		"0,1,3":                "one image a line",
		"cat/0.png,cat/1.png":  "one image a line",
		"file":                 "names no image",
	} {
		root := pets(t, "list.txt", list)
		_, err := Open(&experiment.Data{Path: filepath.Join(root, "pets"), List: filepath.Join(root, "list.txt")}, []string{"cat", "dog"})
		wantError(t, err, want)
	}
}

func TestListsOfRows(t *testing.T) {
	open := func(list string) (*Set, error) { // the labels are 2, 0, 1
		return Open(&experiment.Data{Path: "testdata/last.npz", List: filepath.Join(tree(t, "l.csv", list), "l.csv")}, abc)
	}
	for _, list := range []string{
		"index,label\n0,2\n1,0", "label,index\n2,0\n0,1", ",index\n1,0\n2,1", "0,2\n1,0", "2;0\n0;1", "index label\n0 2\n1 0",
		"0.0\n1.0", "0.000000000000000000e+00\n1.000000000000000000e+00", "0.0,2.0\n1.0,0.0",
	} {
		set := must(open(list))
		equal(t, []any{listing(set), set.Close()}, []any{"0=2 1=0", nil})
	}
	for list, want := range map[string]string{
		"0,1\n1,2\n2,2": "a header such as index,label", "0\n1.5": `no image "1.5"`, "0\n1.000": `no image "1.000"`, "Held out, 2\n0\n1": "start a title with #",
	} {
		_, err := open(list)
		wantError(t, err, want)
	}
}

func TestAMisspeltImageIsNoTitle(t *testing.T) {
	log := logtest.NewGlobal()
	open := func(list string) (*Set, error) {
		root := tree(t, "a/tabby.png", dot(0), "a/old tom.png", dot(1), "l.txt", list)
		return Open(&experiment.Data{Path: root, List: filepath.Join(root, "l.txt")}, abc[:1])
	}
	for _, first := range []string{"taby", "old tmo"} {
		_, err := open(first + "\ntabby")
		wantError(t, err, "l.txt:1: there is no image")
	}
	equal(t, listing(must(open("Pets to test\nold tom"))), "a/old tom.png=0")
	equal(t, strings.HasSuffix(log.LastEntry().Message, `l.txt:1: skipping "Pets to test" as a title`), true)
}

func TestSampleIsSeededAndNested(t *testing.T) {
	images := make([]int32, 1000)
	for i := range images {
		images[i] = int32(i)
	}
	// Pinned, from Python's hashlib: another choice would move held-out images into training.
	equal(t, sample(images, 4, 7), []int32{125, 394, 752, 921})
	larger := sample(images, 100, 7)
	for _, image := range sample(images, 50, 7) {
		equal(t, slices.Contains(larger, image), true)
	}
	equal(t, slices.Equal(larger, sample(images, 100, 8)), false)
}

func TestLimitMayNotDropAClassFromSortedData(t *testing.T) {
	twoBatches := slices.Repeat(slices.Concat(make([]int64, 40), slices.Repeat([]int64{1}, 40), slices.Repeat([]int64{2}, 40)), 2)
	for _, labels := range [][]int64{{0, 1, 2}, {2, 2, 0, 0, 1, 1}, twoBatches} {
		_, _, err := loaded(t, fmt.Sprintf("data: {path: d.npz, limit: %d}", len(labels)/3), "d.npz", labelled(labels))
		wantError(t, err, "sorted by class")
	}
	_, shuffled, err := loaded(t, "data: {path: d.npz, limit: 2}", "d.npz", labelled([]int64{1, 0, 2, 0, 1, 2}))
	equal(t, err, nil)
	equal(t, strings.HasSuffix(shuffled[0].Warnings()[0], "no images of c"), true)

	entry := experiment.Data{Path: filepath.Join(pets(t), "pets"), Limit: 4}
	equal(t, len(opened(t, entry, "cat", "dog").Warnings()), 0)
	entry.Limit = 3
	_, err = Open(&entry, []string{"cat", "dog"})
	wantError(t, err, "has none of dog: write sample: 3")
	entry.Sample = 7
	_, err = Open(&entry, []string{"cat", "dog"})
	wantError(t, err, "only 6 images")
}

func exported[T npz.Number](t *testing.T, folder, name string) ([]T, []int) {
	array := must(npz.Open(filepath.Join(folder, name)))
	defer array.Close()
	values := make([]T, array.Len())
	equal(t, npz.Read(array, 0, values), nil)
	return values, array.Shape
}

func TestExportLeavesOutWhatIsHeldOut(t *testing.T) {
	root := pets(t, "pets/dog/copy.png", dot(4), "list.txt", "cat/0.png\ndog/3.png",
		"e.yaml", "classes: [dog, cat]\ndata: {path: pets, list: list.txt, limit: 1, channels: 1}\nmodels: [{file: absent.onnx, outputs: classes}]")
	e, out := must(experiment.Load(filepath.Join(root, "e.yaml"), nil)), filepath.Join(root, "out")
	result := must(Reading{}.Export(t.Context(), e, true, out))
	equal(t, result.Warnings, []string{"leaving out 1 training images that equal calibration or test images"})
	pixels, shape := exported[uint8](t, out, "x.npy")
	labels, _ := exported[int64](t, out, "y.npy")
	fingerprints, _ := exported[uint64](t, out, "fingerprints.npy")
	equal(t, []any{pixels, shape, labels}, []any{[]uint8{1, 2, 3, 5}, []int{4, 1, 1, 1}, []int64{1, 1, 0, 0}})
	equal(t, fingerprints[3], Fingerprint([]float32{5. / 255}))
	equal(t, string(must(os.ReadFile(filepath.Join(out, "images.txt")))), "cat/1.png\ncat/2.png\ndog/2.png\ndog/4.png\n")
	var description struct{ Members []struct{ Leaves []string } }
	equal(t, json.Unmarshal(must(os.ReadFile(filepath.Join(out, "experiment.json"))), &description), nil)
	equal(t, description.Members[0].Leaves, e.Classes)

	equal(t, must(Reading{Limit: 1}.Export(t.Context(), e, false, out)).Images, 1)
	_, err := Reading{}.Export(t.Context(), must(e.With([]string{"data.list=null"})), true, out)
	wantError(t, err, "no images are left to train on")
	_, err = Reading{}.Export(t.Context(), must(e.With([]string{"data.list=null", "training.data={}"})), true, out)
	wantError(t, err, "every training image is also")
}

func TestExportNumbersOtherClassesAfterTheCertifiedOnes(t *testing.T) {
	root := tree(t, "zoo/train/cat/0.png", dot(1), "zoo/train/dog/0.png", dot(2), "zoo/train/fox/0.png", dot(3), "zoo/train/owl/0.png", dot(4),
		"zoo/train/owl/copy.png", dot(5), "zoo/test/cat/0.png", dot(5), "zoo/test/dog/0.png", dot(6), "zoo/test/owl/0.png", dot(7),
		"e.yaml", "classes: [dog, cat]\ndata: {path: zoo, channels: 1}\ntraining: {others: {keep: [owl, fox]}}")
	e, out := must(experiment.Load(filepath.Join(root, "e.yaml"), nil)), filepath.Join(root, "out")
	must(Reading{}.Export(t.Context(), e, true, out))
	pixels, _ := exported[uint8](t, out, "x.npy")
	labels, _ := exported[int64](t, out, "y.npy")
	equal(t, []any{pixels, labels}, []any{[]uint8{1, 2, 3, 4}, []int64{1, 0, 3, 2}})

	_, err := e.With([]string{"training.others.keep=[fox, cat]"})
	wantError(t, err, "cat, which is a certified class")
	_, err = e.With([]string{"training.others.keep=null"})
	wantError(t, err, "training.others.keep is missing")
	_, err = Reading{}.Export(t.Context(), must(e.With([]string{"training.others.size=2"})), true, out)
	wantError(t, err, "another size")
}

func TestExportLeavesOutCopiesOfTestImagesThatASampleSkips(t *testing.T) {
	root := tree(t, "zoo/train/cat/0.png", dot(1), "zoo/train/cat/1.png", dot(2), "zoo/train/dog/0.png", dot(3),
		"zoo/test/cat/0.png", dot(2), "zoo/test/dog/0.png", dot(3), "e.yaml", "classes: [dog, cat]\ndata: {path: zoo, sample: 1}")
	e := must(experiment.Load(filepath.Join(root, "e.yaml"), nil))
	equal(t, must(Reading{}.Export(t.Context(), e, true, filepath.Join(root, "out"))).Images, 1)
}

func TestExportKeepsFloats(t *testing.T) {
	out := tree(t, "e.yaml", "classes: [a, b, c]\ndata: {path: float.npz}", "float.npz", fixture("float.npz"))
	e := must(experiment.Load(filepath.Join(out, "e.yaml"), nil))
	must(Reading{}.Export(t.Context(), e, false, out))
	pixels, _ := exported[float32](t, out, "x.npy")
	equal(t, pixels, counting(3*4*5*3))
}

func TestTrainingPartIgnoresTheTestSelection(t *testing.T) {
	set := must(Reading{}.OpenTraining(&experiment.Experiment{Classes: abc, Data: &experiment.Data{Path: "testdata/idx", Sample: 2, Limit: 1}}))
	defer set.Close()
	equal(t, []any{set.Len(), set.Entry().Part}, []any{3, "training"})
}
