package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"colep/internal/input/badinput"
	"colep/internal/input/experiment"
	"colep/internal/input/extent"
)

var abc = []string{"a", "b", "c"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %.400s\nwant %.400s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if _, ok := errors.AsType[*badinput.Error](err); !ok || !strings.Contains(err.Error(), want) {
		t.Errorf("got  %v (%T)\nwant %s", err, err, want)
	}
}

// tree writes name, content pairs to a new folder.
func tree(t *testing.T, pairs ...string) string {
	t.Helper()
	folder := t.TempDir()
	for i := 0; i < len(pairs); i += 2 {
		path := filepath.Join(folder, pairs[i])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(pairs[i+1]), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func fixture(name string) string { return string(must(os.ReadFile(filepath.Join("testdata", name)))) }

// dot is an image of one grey pixel.
func dot(value byte) string { return "P5 1 1 255\n" + string([]byte{value}) }

func opened(t *testing.T, entry experiment.Data, classes ...string) *Set {
	t.Helper()
	set, err := Open(&entry, classes)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { equal(t, set.Close(), nil) })
	return set
}

// listing is every image as name=class.
func listing(set *Set) string {
	var words []string
	for i := range set.Len() {
		words = append(words, fmt.Sprintf("%s=%d", set.Name(i), set.Label(i)))
	}
	return strings.Join(words, " ")
}

// allPixels reads the images at the same time, as the pipeline does.
func allPixels(t *testing.T, set *Set) []float32 {
	t.Helper()
	size := set.Shape().Size()
	pixels := make([]float32, set.Len()*size)
	var group errgroup.Group
	for i := range set.Len() {
		group.Go(func() error { return set.Read(i, pixels[i*size:][:size]) })
	}
	equal(t, group.Wait(), nil)
	return pixels
}

// counting is the fixtures' pixels: the flat index modulo 251.
func counting(count int) []float32 {
	pixels := make([]float32, count)
	for i := range pixels {
		pixels[i] = float32(i%251) / 255
	}
	return pixels
}

func TestNPZLayouts(t *testing.T) {
	for _, name := range []string{"last", "first", "float", "keras", "fortran"} {
		set := opened(t, experiment.Data{Path: "testdata/" + name + ".npz"}, abc...)
		equal(t, listing(set), "0=2 1=0 2=1")
		equal(t, set.Shape(), extent.Shape{H: 4, W: 5, C: 3})
		equal(t, allPixels(t, set), counting(3*4*5*3))
	}
	equal(t, listing(opened(t, experiment.Data{Path: "testdata/keras.npz", Part: "training"}, abc...)), "0=2")
	for name, want := range map[string]string{
		"normalised": "must be in [0, 1]", "words": "not plain numbers", "one_hot": "argmax", "expected": `no array "y"`,
	} {
		_, err := Open(&experiment.Data{Path: "testdata/" + name + ".npz"}, abc)
		wantError(t, err, want)
	}
}

func TestIDX(t *testing.T) {
	for _, entry := range []experiment.Data{
		{Path: "testdata/idx"}, {Path: "testdata/idx", Part: "training"}, {Path: "testdata/idx/t10k-images-idx3-ubyte.gz"},
	} {
		set := opened(t, entry, abc...)
		equal(t, listing(set), "0=2 1=0 2=1")
		equal(t, set.Shape(), extent.Shape{H: 4, W: 5, C: 1})
		equal(t, allPixels(t, set), counting(3*4*5))
	}
	images, labels := fixture("idx/train-images-idx3-ubyte"), fixture("idx/train-labels-idx1-ubyte")
	for want, content := range map[string]string{
		"cut short": images[:len(images)-1], "not an IDX file": labels, "which is the limit": images[:4] + strings.Repeat("\xff", 12),
	} {
		_, err := Open(&experiment.Data{Path: tree(t, "t10k-images-idx3-ubyte", content, "t10k-labels-idx1-ubyte", labels)}, abc)
		wantError(t, err, want)
	}
}

func TestCIFAR(t *testing.T) {
	for _, name := range []string{"test_batch.bin", "python2", "protocol2", "protocol4", "protocol5"} {
		extension := filepath.Ext(name)
		folder := pick(extension == "", "cifar-10-batches-py/", "cifar-10-batches-bin/")
		var files []string
		for _, batch := range []string{"test_batch", "data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5"} {
			files = append(files, folder+batch+extension, fixture("cifar/"+name))
		}
		root := tree(t, files...)
		set := opened(t, experiment.Data{Path: root}, cifarClasses...)
		equal(t, listing(set), "0=3 1=8")
		equal(t, allPixels(t, set), counting(2*cifarPixels))
		set = opened(t, experiment.Data{Path: filepath.Join(root, folder), Part: "training", Keep: []string{"Ship", "0"}}, "boat", "plane")
		equal(t, listing(set), "1=0 3=0 5=0 7=0 9=0")
		equal(t, allPixels(t, set), slices.Repeat(counting(2 * cifarPixels)[cifarPixels:], 5))
	}
	_, err := Open(&experiment.Data{Path: "testdata/cifar"}, slices.Concat(cifarClasses[1:], cifarClasses[:1]))
	wantError(t, err, `"automobile" is class 0 here and label 1`)
}

var badPickles = map[string]string{
	"\x80\x02ccollections\nCounter\n)R.":            `"collections.Counter", which is no part`,
	"\x80\x04\x8e\x00\x00\x00\x00\x00\x10\x00\x00.": "cut short",
	"\x80\x04\x95\x00\x00\x00\x00\x00\x10\x00\x00.": "cut short",
	"\x80\x02}.": "not a pickled CIFAR-10 batch",
}

func TestOtherPicklesAreRefused(t *testing.T) {
	for content, want := range badPickles {
		_, err := Open(&experiment.Data{Path: tree(t, "test_batch", content)}, cifarClasses)
		wantError(t, err, want)
	}
}

func TestGTSRBLayouts(t *testing.T) {
	const official = "Filename;Width;ClassId\r\n00001.ppm;1;14\r\n00000.ppm;1;2\r\n"
	for _, layout := range []struct {
		files          []string
		test, training string
	}{
		{
			[]string{"gtsrb/GT-final_test.csv", official, "gtsrb/GTSRB/Final_Test/Images/00000.ppm", dot(0), "gtsrb/GTSRB/Final_Test/Images/00001.ppm", dot(1), "gtsrb/GTSRB/Training/00014/0.ppm", dot(2)},
			"gtsrb/GTSRB/Final_Test/Images/00001.ppm=0 gtsrb/GTSRB/Final_Test/Images/00000.ppm=1", "gtsrb/GTSRB/Training/00014/0.ppm=0",
		},
		{
			[]string{"Test.csv", "Width,ClassId,Path\n9,2,Test/00000.png\n", "Test/00000.png", fixture("images/colour.png"), "Train/14/a.png", dot(1), "Train/2/b.png", dot(2), "Meta/2.png", dot(3)},
			"Test/00000.png=1", "Train/14/a.png=0 Train/2/b.png=1",
		},
	} {
		entry := experiment.Data{Path: tree(t, layout.files...), Keep: []string{"14", "2"}}
		set := opened(t, entry, "stop", "fifty")
		equal(t, listing(set), layout.test)
		equal(t, set.Shape(), extent.Shape{H: 32, W: 32, C: 3})
		entry.Part = "training"
		equal(t, listing(opened(t, entry, "stop", "fifty")), layout.training)
	}
	for labels, want := range map[string]string{
		official:                                 `has no image "00001.ppm"`,
		"Filename;ClassId\n00000.ppm;1.5":        "GT-final_test.csv:2: ClassId",
		"Filename;Width\n00000.ppm;1":            "no header row with ClassId",
		"Path,ClassId\n00000.ppm,1\n00000.ppm,1": "listed twice",
	} {
		_, err := Open(&experiment.Data{Path: tree(t, "GT-final_test.csv", labels, "GTSRB/Final_Test/Images/00000.ppm", dot(0))}, abc)
		wantError(t, err, want)
	}
}

func TestAwA2IsResizedAndCropped(t *testing.T) {
	root := tree(t, "Animals_with_Attributes2/JPEGImages/killer+whale/1.jpg", fixture("images/colour.jpg"),
		"Animals_with_Attributes2/JPEGImages/ox/2.jpg", fixture("images/grey.jpg"))
	set := opened(t, experiment.Data{Path: root}, "ox", "killer whale")
	entry := set.Entry()
	equal(t, []any{entry.Format, entry.Size, entry.Resize, set.Label(0)}, []any{"awa2", []int{224, 224}, 256, 1})
	equal(t, allPixels(t, set)[:224*224*3], must(ReadQuery("testdata/images/colour.jpg", &entry, set.Shape())).Pixels)
	equal(t, opened(t, experiment.Data{Path: root, Size: []int{56, 56}}, "ox").Entry().Resize, 64)
}

func TestFolders(t *testing.T) {
	root := tree(t, "Cat/1.PNG", dot(1), "Cat/more/2.jpg", dot(2), "Cat/._1.PNG", "", "Cat/3.heic", "", "4.png", dot(4), "Cat/Thumbs.db", "",
		"dog/1.ppm", dot(3), "fox/1.ppm", fixture("images/colour.ppm"), ".git/x.png", "")
	set := opened(t, experiment.Data{Path: root, Channels: 1}, "dog", "cat")
	equal(t, listing(set), "Cat/1.PNG=1 Cat/more/2.jpg=1 dog/1.ppm=0")
	equal(t, allPixels(t, set), counting(4)[1:])
	equal(t, set.Warnings(), []string{
		root + ": leaving out files that are not PNG, JPEG, PPM, BMP, TIFF or WebP: Cat/3.heic",
		root + ": leaving out images that are in no class's folder: 4.png", root + ": leaving out the folders that are not classes: fox",
	})
	wantError(t, opened(t, experiment.Data{Path: root}, "dog", "fox").Read(1, make([]float32, 3)), "fox/1.ppm: it is 7×9, not 1×1")
	_, err := Open(&experiment.Data{Path: root}, []string{"dogs"})
	wantError(t, err, `no folder for "dogs" (did you mean "dog"?)`)

	numbered := tree(t, "train/0/a.png", dot(0), "val/10/a.png", dot(0), "val/2/a.png", dot(0))
	equal(t, listing(opened(t, experiment.Data{Path: numbered}, strings.Split("abcdefghijk", "")...)), "val/10/a.png=10 val/2/a.png=2")
	_, err = Open(&experiment.Data{Path: numbered}, abc)
	wantError(t, err, "labels from 2 to 10")
}

func TestMissingDataSaysWhereToGetIt(t *testing.T) {
	root := tree(t, "cifar-10-python.tar.gz", "", "GTSRB/Final_Test/Images/0.ppm", dot(0), "empty/readme", "")
	for path, want := range map[string]string{
		"x/gtsrb": "benchmark.ini.rub.de", "GTSRB": "GT-final_test.csv or Kaggle's", "cifar-10-python.tar.gz": "unpack it. CIFAR-10 is published",
		"Animals_with_Attributes2": "JPEGImages", "a.npz": "numpy.savez", "empty": "a folder of PNG", "empty/readme": "no known format",
	} {
		_, err := Open(&experiment.Data{Path: filepath.Join(root, path)}, abc)
		wantError(t, err, want)
	}
}

// FuzzPickle checks that an accepted batch has a whole image for each label.
func FuzzPickle(f *testing.F) {
	for _, name := range []string{"python2", "protocol2", "protocol4", "protocol5"} {
		f.Add([]byte(fixture("cifar/" + name)))
	}
	for content := range badPickles {
		f.Add([]byte(content))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		planes, labels, _ := unpickleBatch(raw)
		equal(t, len(planes), len(labels)*cifarPixels)
	})
}

// FuzzIDXHeader checks that an accepted size has not overflowed.
func FuzzIDXHeader(f *testing.F) {
	f.Add([]byte(fixture("idx/train-images-idx3-ubyte")))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if extents, size, err := readIDXHeader(bytes.NewReader(raw), 3); err == nil {
			equal(t, float64(size), float64(extents[0])*float64(extents[1])*float64(extents[2]))
		}
	})
}
