package circuit

import (
	"math"
	"reflect"
	"strings"
	"testing"
)

var spellings = map[string]string{
	"stop => octagon":                 "stop => octagon",
	"  stop=>octagon\r\n":             "stop => octagon",
	"stop->octagon":                   "stop => octagon",
	"stop --> octagon":                "stop => octagon",
	"stop\u00a0⇒\u00a0octagon":        "stop => octagon",
	"a, b => c, not d":                "a => c; a => not d; b => c; b => not d",
	"a AND Not b → c Or d":            "a and not b => c or d",
	"a && !b => c | ~d":               "a and not b => c or not d",
	"a∧¬b⇒c∨d":                        "a and not b => c or d",
	"killer+whale => four legs":       "killer+whale => four legs",
	"android, notch => R&D":           "android => R&D; notch => R&D",
	"cédez le passage => 三角":          "cédez le passage => 三角",
	"T-shirt/top => jack-o'-lantern":  "T-shirt/top => jack-o'-lantern",
	"Speed limit (20km/h) => round":   "Speed limit (20km/h) => round",
	`"black and white" => not "a, b"`: `"black and white" => not "a, b"`,
	`“black and white” => 'not'`:      `"black and white" => "not"`,
	`"12"" or more" => rock 'n' roll`: `"12"" or more" => rock 'n' roll`,
}

func TestParseRulesReadsWhatPeopleType(t *testing.T) {
	for text, want := range spellings {
		rules, err := ParseRules(text, 1.5)
		if err != nil {
			t.Errorf("%v", err)
			continue
		}
		var got []string
		for _, rule := range rules {
			got = append(got, rule.String())
			if rule.Weight != 1.5 {
				t.Errorf("%q has weight %v", text, rule.Weight)
			}
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
	got, _ := ParseRules(`big cat and not "a, b" => c or not d`, 2)
	want := []Rule{{If: []Literal{{"big cat", false}, {"a, b", true}}, Then: []Literal{{"c", false}, {"d", true}}, Weight: 2}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
}

var mistakes = map[string]string{
	"":                   `no "=>"`,
	"a = > b":            `no "=>"`,
	"a => b => c":        "more than one",
	"a <= b":             "not an arrow",
	"a<=>b":              "not an arrow",
	"=> b":               "a name is missing",
	"a, => b":            "a name is missing",
	"a => not":           "a name is missing",
	"a or b => c":        "cannot join premises",
	"a => b and c":       "cannot join conclusions",
	"a, b and c => d":    "two ways",
	"a not b => c":       `"not" must come once`,
	"not (a and b) => c": "bracket",
	`"a => b`:            "not closed",
	`"a" b => c`:         "nothing joins",
	"a => not a":         "twice",
}

func TestParseRulesNamesTheMistake(t *testing.T) {
	refuse := func(text string, weight float64, want string) {
		if _, err := ParseRules(text, weight); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %.200v, want %q", text, err, want)
		}
	}
	for text, want := range mistakes {
		refuse(text, 1, want)
	}
	refuse("a => b", math.NaN(), "weight")
	refuse("a => b", 50.5, "weight")
	refuse(strings.Repeat("a, ", 1000)+"a => "+strings.Repeat("b, ", 1000)+"b", 1, "more than 1000000")
}

// FuzzParseRules checks that whatever parses is printed in a form that parses
// to the same rule.
func FuzzParseRules(f *testing.F) {
	for _, seeds := range []map[string]string{spellings, mistakes} {
		for text := range seeds {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		rules, _ := ParseRules(text, 1)
		for _, rule := range rules[:min(len(rules), 20)] {
			again, err := ParseRules(rule.String(), 1)
			if err != nil || !reflect.DeepEqual(again, []Rule{rule}) {
				t.Fatalf("%q prints as %q, which gives %#v, %v", text, rule, again, err)
			}
		}
	})
}
