package grade

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sandtrail/sandtrail/job"
)

// inherited is what a folder of test data passes on to all that is under it.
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
	// source names the nearest file that set anything; own says that it is this folder's.
	source string
	own    bool
}

// forAuthors are keys that serve in making or showing a problem.
var forAuthors = []string{
	"input_validator_flags", "input_validator_args", "input_visualizer_args", "output_visualizer_args", "full_feedback", "hint", "description", "range",
}

// top is the group of all of a package's tests.
const top = "data"

func within(name, dir string) bool { return strings.HasPrefix(name, dir+"/") }

// readSettings lays a file over what is inherited.
func readSettings(data tree, outer settings, names ...string) (settings, error) {
	s := settings{inherited: outer.inherited, source: outer.source}
	for _, name := range names {
		if err := readYAML(data, name, &s); err != nil {
			return s, err
		} else if data.has(name) {
			s.source, s.own = data[name].name, true
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.Rest)) {
		if !slices.Contains(forAuthors, key) {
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

// readGroups gives each test its arguments, and in a scoring problem its group and its score.
func (p *Problem) readGroups(data tree, scoring bool) error {
	legacy := p.legacy
	for _, name := range data.paths() {
		if before, _, found := strings.Cut(name, ".files/"); found && data.has(before+".in") {
			return unsupported(data[name].name, "a test's own .files folder")
		}
		legacy = legacy || path.Base(name) == "testdata.yaml" // Early drafts of the new format kept it.
	}
	folders := map[string]settings{}
	for i := range p.Job.Tests {
		t := &p.Job.Tests[i]
		s, dir, err := settings{}, "", error(nil)
		for part := range strings.SplitSeq(path.Join(top, path.Dir(t.Name)), "/") {
			dir = path.Join(dir, part)
			if _, read := folders[dir]; !read {
				inner := strings.TrimPrefix(dir+"/", top+"/")
				if folders[dir], err = readSettings(data, s, inner+"testdata.yaml", inner+"test_group.yaml"); err != nil {
					return err
				}
			}
			s = folders[dir]
		}
		if s, err = readSettings(data, s, t.Name+".yaml"); err != nil {
			return err
		}
		t.Args, t.CheckerArgs = s.Args, slices.Concat(s.ValidatorFlags, s.ValidatorArgs)
		if _, err := p.Job.Checker.With(t.CheckerArgs); err != nil && p.Job.Checker.Program == nil {
			return fmt.Errorf("%s: %w", s.source, err)
		}
		if scoring {
			t.Group = dir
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

func readScore(s settings, key, text string) (float64, error) {
	score, err := strconv.ParseFloat(text, 64)
	if err != nil || !(score >= 0) {
		return 0, fmt.Errorf("%s: %s must be a number that is not negative, not %.40q", s.source, key, text)
	}
	return score, nil
}

// unscored is a group that counts for nothing.
var unscored = job.Group{Rule: job.RuleAll, Score: new(0.0)}

// scoreByGrader follows the default grader of the legacy format, where every folder is a group.
func (p *Problem) scoreByGrader(folders map[string]settings) error {
	rules := map[string]job.Rule{"sum": job.RuleSum, "min": job.RuleMin, "max": job.RuleMax, "avg": job.RuleMean}
	var forgiving []string
	for _, dir := range slices.Sorted(maps.Keys(folders)) {
		s := folders[dir]
		g := job.Group{StopOnFailure: s.OnReject != "continue"}
		if !slices.Contains([]string{"", "break", "continue"}, s.OnReject) {
			return fmt.Errorf("%s: on_reject must be break or continue, not %.40q", s.source, s.OnReject)
		}
		for _, flag := range s.GraderFlags {
			switch flag {
			case "always_accept", "accept_if_any_accepted":
				forgiving = append(forgiving, dir)
			case "first_error", "worst_error", "ignore_sample":
			default:
				if g.Rule = rules[flag]; g.Rule == "" {
					return unsupported(s.source, "the grader flag "+flag)
				}
			}
		}
		p.Job.Groups[dir] = g
	}
	// A failure that a group forgives must not stop the groups around it.
	for dir, g := range p.Job.Groups {
		g.StopOnFailure = g.StopOnFailure && !slices.ContainsFunc(forgiving, func(inner string) bool { return within(inner, dir) })
		p.Job.Groups[dir] = g
	}
	if len(forgiving) > 0 {
		p.note("%s: a partial score is kept, but the verdict is that of the first failed test, not AC", folders[forgiving[0]].source)
	}
	if _, sampled := folders[top+"/sample"]; sampled && slices.Contains(folders[top].GraderFlags, "ignore_sample") {
		p.Job.Groups[top], p.Job.Groups[top+"/sample"] = job.Group{}, unscored
	}
	for i, t := range p.Job.Tests {
		score, err := readScore(folders[t.Group], "accept_score", cmp.Or(folders[t.Group].AcceptScore, "1"))
		if err != nil {
			return err
		}
		p.Job.Tests[i].Score = &score
	}
	return nil
}

// scoreByAggregation follows the format of 2025-09, where the groups are secret and its folders with a test_group.yaml.
func (p *Problem) scoreByAggregation(folders map[string]settings) error {
	const secret = top + "/secret"
	members := map[string][]int{}
	for i, t := range p.Job.Tests {
		for strings.Count(t.Group, "/") > 1 && !folders[t.Group].own {
			t.Group = path.Dir(t.Group)
		}
		members[t.Group] = append(members[t.Group], i)
	}
	for _, dir := range slices.Sorted(maps.Keys(folders)) {
		s := folders[dir]
		switch {
		case dir == secret:
			s.MaxScore, s.Aggregation = cmp.Or(s.MaxScore, "100"), cmp.Or(s.Aggregation, "sum")
		case dir == top+"/sample":
			s.MaxScore, s.Aggregation = "0", ""
		case !s.own || !within(dir, secret):
			continue
		}
		var (
			g           job.Group
			most, worth float64
			err         error
		)
		bounded := s.MaxScore != "" && s.MaxScore != "unbounded"
		if bounded {
			most, err = readScore(s, "max_score", s.MaxScore)
		}
		switch rule := cmp.Or(s.Aggregation, "pass-fail"); {
		case err != nil:
			return err
		case !bounded && (rule == "pass-fail" || p.Job.Checker.Program == nil):
			return fmt.Errorf("%s: the group needs a max_score", s.source)
		case rule == "pass-fail":
			g = job.Group{Rule: job.RuleAll, Score: &most}
		case rule == "sum":
			worth = most / float64(len(members[dir]))
		case rule == "min":
			g.Rule, worth = job.RuleMin, most
		default:
			return unsupported(s.source, "the score_aggregation "+rule)
		}
		for _, required := range s.RequirePass {
			if _, there := folders[path.Join(top, required)]; there || required != "sample" {
				g.Requires = append(g.Requires, path.Join(top, required))
			}
		}
		for _, i := range members[dir] {
			p.Job.Tests[i].Score = &worth
		}
		p.Job.Groups[dir] = g
	}
	return nil
}
