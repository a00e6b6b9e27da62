package experiment

import (
	"strings"
	"testing"
)

// classesIn reads the classes from a file, or from the experiment itself if the name is blank.
func classesIn(t *testing.T, name, content string) (string, error) {
	pairs := []string{"e.yaml", "classes: " + name, name, content}
	if name == "" {
		pairs = []string{"e.yaml", "classes: " + content}
	}
	e, err := Load(files(t, pairs...), nil)
	if err != nil {
		return "", err
	}
	return strings.Join(restored(t, e).Classes, "|"), nil
}

func TestClassNumbersAreHonoured(t *testing.T) {
	for name, contents := range map[string][]string{
		"": {
			"{1: dog, 0: cat, 2: sea lion}", "{dog: 1, sea lion: 2, cat: 0}", "{dog: 2, sea lion: 3, cat: 1}",
			"[{1: dog}, {0: cat}, {2: sea lion}]", "[{name: dog, id: 1}, {id: 0, name: cat}, {name: sea lion, id: 2}]",
			"[[1, dog], [0, cat], [2, sea lion]]", "[[dog, 2], [cat, 1], [sea lion, 3]]",
		},
		"c.json": {
			`["cat", "dog", "sea lion"]`, `{"1": "dog", "0": "cat", "2": "sea lion"}`, "{\n\t\"dog\": 1,\n\t\"cat\": 0,\n\t\"sea lion\": 2\n}",
			`{"1": ["n02", "dog"], "0": ["n01", "cat"], "2": ["n03", "sea lion"]}`, `{"size": 3, "id2label": {"1": "dog", "0": "cat", "2": "sea lion"}}`,
		},
		"c.yaml": {"path: ..\nnames:\n  1: dog\n  0: cat\n  2: sea lion", "- cat\n- dog\n- sea lion"},
		"c.txt": {
			"\ufeff# pets\r\ncat\r\n\r\ndog\r\nsea lion", "  1\tcat\n  2\tdog\n  3\tsea lion\n", "2 sea lion\n0 cat\n1 dog", "2. dog\n1. cat\n3. sea lion",
			"dog 1\nsea lion 2\ncat 0", "dog: 1\nsea lion: 2\ncat: 0", "dog = 2\nsea lion = 3\ncat = 1", "n02 2 dog\nn01 1 cat\nn03 3 sea lion",
			"{1: 'dog',\n 0: 'cat',\n 2: 'sea lion'}", "1: 'dog',\n0: 'cat',\n2: 'sea lion'", "name,id\ndog,1\ncat,0\nsea lion,2", "id name\n1 dog\n0 cat\n2 sea lion",
		},
		"c.csv": {
			"name\ncat\ndog\nsea lion", "category_id,name\n1,dog\n0,cat\n2,sea lion", "Pets\nname;note;Nr.\ndog;;2,0\ncat;new;1,0\nsea lion;;3,0",
			"name,legs,anything\ndog,4,1\ncat,4,0\nsea lion,0,2", ",class,label\n0,1,dog\n1,0,cat\n2,2,sea lion", "id,label,name\n1,1,dog\n2,0,cat\n3,2,sea lion",
			"id,name,index\nn02,dog,1\nn01,cat,0\nn03,sea lion,2", "dog,1\ncat,0\n\"sea lion\",2", "y,animal\n1,dog\n0,cat\n2,sea lion", "name,count\ncat,70\ndog,9\nsea lion,12",
		},
	} {
		for _, content := range contents {
			if got, err := classesIn(t, name, content); got != "cat|dog|sea lion" {
				t.Errorf("%s %q: got %q, %v", name, content, got, err)
			}
		}
	}
}

func TestNumbersJoinedToNamesOrderThem(t *testing.T) {
	for _, want := range []string{"001.cat|002.dog|003.elk", "0_cat|1_dog|2_elk", "[0] cat|[1] dog|[2] elk", "cat (0)|dog (1)|elk (2)"} {
		names := strings.Split(want, "|")
		if got, err := classesIn(t, "c.txt", names[1]+"\n"+names[2]+"\n"+names[0]); got != want {
			t.Errorf("%q became %q, %v", want, got, err)
		}
	}
}

func TestNumbersMayBeInNames(t *testing.T) {
	for _, names := range []string{"stop|tench, Tinca tinca", "20 km|30 km", "0|1", "grade 2|grade 1", "1 star|2 stars|3 stars", "route 1|area 51", "0_a|10_k|1_b|2_c|3_d|4_e|5_f|6_g|7_h|8_i|9_j", "2-way|4-way|3-way", "[other]|cat"} {
		if got, err := classesIn(t, "c.txt", strings.ReplaceAll(names, "|", "\n")); got != names {
			t.Errorf("%q became %q, %v", names, got, err)
		}
	}
	path := files(t, "e.yaml", "classes: 3")
	equal(t, load(t, path, "classes.1=one").Classes, []string{"0", "one", "2"})
	equal(t, load(t, path, "classes={b: 1, a: 0}", "classes.1=c").Classes, []string{"a", "c"})
	equal(t, load(t, path, "classes={1: 1, 0: 2}").Classes, []string{"2", "1"})
}

func TestDoubtfulClassListsAreRefused(t *testing.T) {
	for _, c := range []struct{ name, content, want string }{
		{"c.txt", "0 a\n3 b\n1 c", `c.txt:2: the number "3"`},
		{"c.txt", "a 0\nb 1\nc 1", `c.txt:3: the number "1"`},
		{"c.txt", "14,stop\n12,yield", "data.keep"},
		{"c.txt", "0 a 1\n1 b 0", "in two ways"},
		{"c.txt", "\n", "names no class"},
		{"c.txt", strings.Repeat("a\n", 1<<20), "past the limit"},
		{"c.csv", "name,id\na,1\nb,\nc,0", "c.csv:3"},
		{"c.csv", "name,id,index\na,1,2\nb,2,0\nc,0,1", "in two ways"},
		{"c.csv", "name,rank\na,2\nb,1", `"rank"`},
		{"c.csv", "animal\ncat\ndog", "no header"},
		{"", "{a: 0, b: 2}", `e.yaml:1: the number "2"`},
		{"", "{a: b}", "number"},
		{"c.json", `{"0": "a", "1": null}`, "a name is empty"},
		{"c.json", "[" + strings.Repeat("0,", 2*maxNodes) + "]", "past the limit"},
		{"", "999999999", "from 1 to 10000"},
		{"", "absent.txt", "absent.txt: no such file"},
	} {
		_, err := classesIn(t, c.name, c.content)
		wantError(t, err, c.want)
	}
}

func TestRepeatedClassNamesAreToldApart(t *testing.T) {
	path := files(t, "e.yaml", "classes: [crane, dog, crane]\nmodels: [{file: m.onnx, outputs: [crane, dog, crane]}, {file: c.onnx, outputs: bird}]")
	e := with(t, restored(t, load(t, path, "knowledge.circuits={rules: crane (2) => bird}")), "conformal.class_alpha.crane (0)=0.2")
	equal(t, e.Leaves(), []string{"crane (0)", "dog", "crane (2)", "bird"})
	equal(t, e.Require(NeedModels), nil)
	for _, override := range []string{"knowledge.circuits.0.rules=crane => bird", "conformal.class_alpha.crane=0.1", "models.1.outputs=crane"} {
		_, err := e.With([]string{override})
		wantError(t, err, `"crane" could be "crane (0)" or "crane (2)"`)
	}
}

func TestAMatrixMayNumberItsClasses(t *testing.T) {
	for _, c := range []struct{ classes, matrix, want string }{
		{"[a, b]", "class_id,red,big\n1,1,0\n0,0,1", "a => big @1.5; b => red @1.5"},
		{"[a, b]", "red,big,ID\n1,0,2\n0,1,1", "a => big @1.5; b => red @1.5"},
		{"[a, b]", "id,name,red,big\n1,b,1,0\n0,a,0,1", "a => big @1.5; b => red @1.5"},
		{"2", ",label,red,big\n0,1,1,0\n1,0,0,1", "0 => big @1.5; 1 => red @1.5"},
	} {
		e, err := Load(files(t, "e.yaml", "classes: "+c.classes+"\nknowledge: {circuits: {matrix: m.csv}}", "m.csv", c.matrix), nil)
		if err != nil || rulesOf(e) != c.want {
			t.Errorf("%q: %v", c.matrix, err)
		}
	}
}
