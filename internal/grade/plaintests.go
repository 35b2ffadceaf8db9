package grade

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

// inputWord matches "input" or "in" as a word of a path, with the character after it.
var inputWord = regexp.MustCompile(`(?i)(^|[^a-z])(?:input|in)(s?)([^a-z]|$)`)

// readPlainFolder reads tests that are no package, and their weights.
func (p *Problem) readPlainFolder(files fileTree) error {
	files, err := withUsualNames(files)
	if err == nil {
		err = p.readTests(files, ".ans", ".out")
	}
	if err != nil {
		return err
	}
	return p.readWeights(files)
}

// withUsualNames gives pairs such as input1.txt and output1.txt, or in/1.txt and out/1.txt, the names 1.in and 1.ans.
func withUsualNames(files fileTree) (fileTree, error) {
	byLowerCase, renamed := map[string]string{}, maps.Clone(files)
	for name := range files {
		byLowerCase[strings.ToLower(name)] = name
	}
	var unpaired []string
	for _, name := range files.paths() {
		base := strings.TrimSuffix(name, path.Ext(name))
		if e := extension(name); e != ".txt" && e != "" || !inputWord.MatchString(base) || strings.Contains(name, ".files/") {
			continue
		}
		answer := ""
		for _, word := range []string{"output${2}", "out${2}", "expected", "expected_output${2}", "answer${2}", "ans"} {
			answer = cmp.Or(answer, byLowerCase[strings.ToLower(path.Join(replaceInputWord(base, word)...)+path.Ext(name))])
		}
		if answer == "" {
			unpaired = append(unpaired, files[name].name)
			continue
		}
		test := testName(base)
		if renamed.has(test + ".in") {
			return nil, fmt.Errorf("%s and %s are both the input of the test %s", files[name].name, renamed[test+".in"].name, test)
		}
		renamed[test+".in"], renamed[test+".ans"] = files[name], files[answer]
	}
	if len(renamed) > len(files) && unpaired != nil {
		return nil, fmt.Errorf("%s has no answer, though the inputs beside it have", unpaired[0])
	}
	return renamed, nil
}

// replaceInputWord returns the elements of an input's path, with another word in place of the one that says so.
func replaceInputWord(input, word string) []string {
	parts := strings.Split(input, "/")
	for i, part := range parts {
		parts[i] = inputWord.ReplaceAllString(part, "${1}"+word+"${3}")
	}
	return parts
}

// testName is an input's path without the word that says so.
func testName(input string) string {
	parts := replaceInputWord(input, "")
	for i, part := range parts {
		parts[i] = strings.Trim(part, "_-. ")
	}
	return cmp.Or(path.Join(parts...), "1")
}

// readWeights gives tests the arguments and the scores of a folder's test_group.yaml, or of their own NAME.yaml. A
// folder's max_score is shared equally by those of its tests that have no nearer one.
func (p *Problem) readWeights(files fileTree) error {
	folders, members := folderSettings{}, map[string][]*job.Test{}
	for i := range p.Job.Tests {
		t := &p.Job.Tests[i]
		dirs, s, err := folders.read(files, t.Name, "test_group.yaml")
		if err != nil {
			return err
		}
		t.Args, t.CheckerArgs = s.Args, s.ValidatorArgs
		weighted := slices.DeleteFunc(dirs, func(dir string) bool { return folders[dir].MaxScore == "" })
		if s.MaxScore != "" {
			t.Score = new(0.0)
			if *t.Score, err = readScore(s, "max_score", s.MaxScore); err != nil {
				return err
			}
		} else if len(weighted) > 0 {
			t.Group = weighted[len(weighted)-1]
			members[t.Group] = append(members[t.Group], t)
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(folders)) {
		if s := folders[dir]; members[dir] != nil {
			if err := p.shareScore(s, members[dir]); err != nil {
				return err
			}
		} else if s.own && s.MaxScore+s.Aggregation+s.AcceptScore != "" || s.RequirePass != nil {
			p.note("%s has no effect on scores, since no test takes its max_score from there", s.source)
		}
	}
	return nil
}

func (p *Problem) shareScore(s settings, tests []*job.Test) error {
	total, err := readScore(s, "max_score", s.MaxScore)
	if err != nil {
		return err
	} else if s.RequirePass != nil {
		return unsupported(s.source, "require_pass, outside a problem package,")
	}
	// The name has no slash, so that the group is no member of an outer folder's.
	group := strings.ReplaceAll(tests[0].Group, "/", ":")
	for _, t := range tests {
		t.Score, t.Group = new(total/float64(len(tests))), group
	}
	switch s.Aggregation {
	case "", "sum":
	case "pass-fail", "min":
		if p.Job.Groups == nil {
			p.Job.Groups = map[string]job.Group{}
		}
		p.Job.Groups[group] = job.Group{Rule: job.RuleAll, Score: &total}
	default:
		return unsupported(s.source, "the score_aggregation "+s.Aggregation)
	}
	return nil
}
