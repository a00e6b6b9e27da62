package experiment

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"colep/internal/input/badinput"

	"go.yaml.in/yaml/v3"
)

const maxMembers = 1000

// Member is one run of a sweep.
type Member struct {
	Name       string // safe as a folder's name, and unique in the sweep
	Experiment *Experiment
}

var (
	folderName  = regexp.MustCompile(`^[\pL\pN][\pL\pN._+-]{0,99}$`)
	notInFolder = regexp.MustCompile(`[^\pL\pN._+]+`)
)

// longSweep reads a bare list as the settings of a sweep without seeds.
func longSweep(sweep *node) *node {
	if sweep.kind != yaml.SequenceNode {
		return sweep
	}
	long := mapping(sweep.origin)
	long.set("settings", sweep)
	return long
}

// expandSweep crosses the settings with the seeds. The base has the overrides already.
func expandSweep(base, sweep *node, overrides []setting) ([]Member, error) {
	sweep = longSweep(sweep)
	known := []string{"settings", "seeds"}
	for i, key := range sweep.keys {
		if !slices.Contains(known, key) {
			return nil, unknownKey(sweep.items[i], key, "sweep", known)
		}
	}
	entries, seeds := sweep.get("settings").list(), sweep.get("seeds").list()
	if len(entries)+len(seeds) == 0 {
		return nil, sweep.Errorf("sweep needs a list of settings, a list of seeds, or both")
	}
	if len(entries) == 0 {
		entries = []*node{mapping(sweep.origin)}
	}
	if len(seeds) == 0 {
		seeds = []*node{nil}
	}
	if len(entries)*len(seeds) > maxMembers {
		return nil, sweep.Errorf("the sweep has %d runs, past the limit of %d", len(entries)*len(seeds), maxMembers)
	}
	var members []Member
	for _, entry := range entries {
		for _, seed := range seeds {
			member, err := newMember(base.clone(), entry.clone(), seed, overrides)
			if err != nil {
				return nil, err
			}
			if slices.ContainsFunc(members, func(m Member) bool { return strings.EqualFold(m.Name, member.Name) }) {
				return nil, entry.Errorf("two runs of the sweep are named %q", member.Name)
			}
			members = append(members, member)
		}
	}
	return members, nil
}

func newMember(tree, entry, seed *node, overrides []setting) (Member, error) {
	if entry.kind != yaml.MappingNode {
		return Member{}, entry.Errorf("a sweep's setting is a mapping such as {smoothing.sigma: 0.5}")
	}
	givenName, folder := entry.take("name"), entry.take("models_dir")
	settings := flatten(nil, entry)
	name := memberName(givenName, folder, settings)
	if seed != nil {
		if entry.get("seed") != nil {
			return Member{}, entry.Errorf("a setting cannot give a seed when the sweep lists seeds")
		}
		settings = append(settings, setting{[]string{"seed"}, seed})
		name = strings.TrimPrefix(name+"-seed-"+seed.text, "-")
	}
	if err := checkUncontested(tree, settings, overrides); err != nil {
		return Member{}, err
	}
	if err := apply(tree, settings); err != nil {
		return Member{}, err
	}
	e, err := resolve(tree, nil)
	if err != nil {
		return Member{}, err
	}
	if !folderName.MatchString(name) {
		return Member{}, entry.Errorf("%q cannot name a run's folder: give a name of up to 100 letters, digits and . _ + -", name)
	}
	return Member{Name: name, Experiment: e}, e.moveModels(folder)
}

// flatten reads {smoothing: {sigma: 1}} as {smoothing.sigma: 1}, so that the
// section's other keys stay.
func flatten(prefix []string, value *node) []setting {
	if value.kind != yaml.MappingNode || len(value.keys) == 0 && prefix != nil {
		value.overridden = true
		return []setting{{prefix, value}}
	}
	var settings []setting
	for i, key := range value.keys {
		settings = append(settings, flatten(slices.Concat(prefix, splitPath(key)), value.items[i])...)
	}
	return settings
}

// memberName defaults to the first setting, such as sigma-0.25.
func memberName(given, folder *node, settings []setting) string {
	switch {
	case !given.null():
		return given.text
	case len(settings) > 0:
		words := []string{settings[0].path[len(settings[0].path)-1]}
		for _, item := range settings[0].value.list() {
			words = append(words, item.text)
		}
		return strings.Trim(notInFolder.ReplaceAllString(strings.Join(words, " "), "-"), "-")
	case !folder.null():
		return filepath.Base(folder.text)
	}
	return ""
}

// checkUncontested refuses a --set, or a key of a file that inherits the sweep, which
// the sweep would silently undo.
func checkUncontested(tree *node, settings, overrides []setting) error {
	for _, s := range settings {
		for _, override := range overrides {
			if len(override.path) >= len(s.path) && slices.Equal(override.path[:len(s.path)], s.path) {
				return override.value.Errorf("the sweep sets %s too (%s): change it there, or add Options.Set sweep=null",
					strings.Join(s.path, "."), s.value.Position)
			}
		}
		given := tree
		for _, key := range s.path {
			given = given.get(key)
		}
		if !given.null() && given.remoteness < s.value.remoteness {
			return given.Errorf("the inherited sweep sets %s too (%s): add sweep: null, or a sweep of your own", strings.Join(s.path, "."), s.value.Position)
		}
	}
	return nil
}

// moveModels looks for every model's file in one folder.
func (e *Experiment) moveModels(folder *node) error {
	if folder.null() {
		return nil
	}
	if folder.kind != yaml.ScalarNode || folder.text == "" {
		return folder.Errorf("models_dir must be the path of a folder")
	}
	directory, err := folder.path()
	if err != nil {
		return err
	}
	sources := map[string]string{}
	move := func(path *string, at badinput.Position) error {
		base := filepath.Base(*path)
		if other, taken := sources[base]; taken && other != *path {
			return at.Errorf("models_dir would put two different models at %s", filepath.Join(directory, base))
		}
		sources[base], *path = *path, filepath.Join(directory, base)
		return nil
	}
	for i := range e.Models {
		path := &e.Models[i].File
		if *path == "" {
			path = &e.Models[i].Recorded
		}
		if err := move(path, e.At("models."+strconv.Itoa(i))); err != nil {
			return err
		}
	}
	if e.Front != nil {
		return move(&e.Front.File, e.Front.At)
	}
	return nil
}
