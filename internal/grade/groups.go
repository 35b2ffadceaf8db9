package grade

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sandtrail/sandtrail/job"
)

// inherited holds the settings that a folder of test data passes down to its subfolders and tests.
type inherited struct {
	Args           []string
	ValidatorArgs  words  `yaml:"output_validator_args"`
	ValidatorFlags words  `yaml:"output_validator_flags"`
	OnReject       string `yaml:"on_reject"`
	Grading        string `yaml:"grading"`
	GraderFlags    words  `yaml:"grader_flags"`
	AcceptScore    string `yaml:"accept_score"`
	RejectScore    string `yaml:"reject_score"`
}

// settings is testdata.yaml, test_group.yaml, or the file of one test.
type settings struct {
	inherited   `yaml:",inline"`
	MaxScore    string               `yaml:"max_score"`
	Aggregation string               `yaml:"score_aggregation"`
	RequirePass words                `yaml:"require_pass"`
	Rest        map[string]yaml.Node `yaml:",inline"`
	// source names the nearest file that set anything. own is true if that file is in this folder.
	source string
	own    bool
}

// authoringKeys are used only in writing or displaying a problem, so they are ignored.
var authoringKeys = []string{
	"input_validator_flags", "input_validator_args", "input_visualizer_args", "output_visualizer_args", "full_feedback", "hint", "description", "range",
}

// rootGroup is the group of all of a package's tests.
const rootGroup = "data"

func within(name, dir string) bool { return strings.HasPrefix(name, dir+"/") }

// readSettings returns the inherited settings, overridden by those of the named files that exist.
func readSettings(data fileTree, outer settings, names ...string) (settings, error) {
	s := settings{inherited: outer.inherited, source: outer.source}
	for _, name := range names {
		if err := readYAML(data, name, &s); err != nil {
			return s, err
		} else if data.has(name) {
			s.source, s.own = data[name].name, true
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.Rest)) {
		if !slices.Contains(authoringKeys, key) {
			return s, unsupported(s.source, key)
		}
	}
	if score, _ := strconv.ParseFloat(s.RejectScore, 64); score != 0 {
		return s, unsupported(s.source, "a reject_score other than 0")
	} else if s.Grading == "custom" {
		return s, unsupported(s.source, "a custom grader (grading: custom)")
	}
	return s, nil
}

// folderSettings has the settings of each folder of tests, by its path under rootGroup.
type folderSettings map[string]settings

// read adds the folders that lead to a test, from the named files in each. It returns those folders, the outermost
// first, and the test's own settings.
func (folders folderSettings) read(data fileTree, test string, fileNames ...string) (dirs []string, s settings, err error) {
	dir := ""
	for part := range strings.SplitSeq(path.Join(rootGroup, path.Dir(test)), "/") {
		dir = path.Join(dir, part)
		if _, known := folders[dir]; !known {
			var names []string
			for _, name := range fileNames {
				names = append(names, strings.TrimPrefix(dir+"/"+name, rootGroup+"/"))
			}
			if folders[dir], err = readSettings(data, s, names...); err != nil {
				return nil, s, err
			}
		}
		dirs, s = append(dirs, dir), folders[dir]
	}
	s, err = readSettings(data, s, test+".yaml")
	return dirs, s, err
}

// readGroups gives each test its arguments, and in a scoring problem its group and its score.
func (p *Problem) readGroups(data fileTree, scoring bool) error {
	legacy := p.legacy
	for _, name := range data.paths() {
		legacy = legacy || path.Base(name) == "testdata.yaml" // Early drafts of the new format kept it.
	}
	folders := folderSettings{}
	for i := range p.Job.Tests {
		t := &p.Job.Tests[i]
		dirs, s, err := folders.read(data, t.Name, "testdata.yaml", "test_group.yaml")
		if err != nil {
			return err
		}
		t.Args, t.CheckerArgs = s.Args, slices.Concat(s.ValidatorFlags, s.ValidatorArgs)
		if _, err := p.Job.Checker.With(t.CheckerArgs); err != nil && p.Job.Checker.Program == nil {
			return fmt.Errorf("%s: %w", s.source, err)
		}
		if scoring {
			t.Group = dirs[len(dirs)-1]
		}
	}
	if !scoring {
		for _, dir := range slices.Sorted(maps.Keys(folders)) {
			if s := folders[dir]; s.own && s.MaxScore+s.Aggregation+s.AcceptScore != "" {
				p.note("%s: its scores have no effect, since problem.yaml lacks `type: scoring`", s.source)
			}
		}
		return nil
	} else if p.Job.Groups = map[string]job.Group{}; legacy {
		return p.scoreByGrader(folders)
	}
	return p.scoreByAggregation(folders)
}
