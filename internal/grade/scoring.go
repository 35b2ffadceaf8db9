package grade

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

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
func (p *Problem) scoreByGrader(folders folderSettings) error {
	rules := map[string]job.Rule{"sum": job.RuleSum, "min": job.RuleMin, "max": job.RuleMax, "avg": job.RuleMean}
	var alwaysAccepting []string
	for _, dir := range slices.Sorted(maps.Keys(folders)) {
		s := folders[dir]
		g := job.Group{StopOnFailure: s.OnReject != "continue"}
		if !slices.Contains([]string{"", "break", "continue"}, s.OnReject) {
			return fmt.Errorf("%s: on_reject must be break or continue, not %.40q", s.source, s.OnReject)
		}
		for _, flag := range s.GraderFlags {
			switch flag {
			case "always_accept", "accept_if_any_accepted":
				alwaysAccepting = append(alwaysAccepting, dir)
			case "first_error", "worst_error", "ignore_sample":
			default:
				if g.Rule = rules[flag]; g.Rule == "" {
					return unsupported(s.source, "the grader flag "+flag)
				}
			}
		}
		p.Job.Groups[dir] = g
	}
	// A failure inside a group that always accepts must not stop the groups that enclose it.
	for dir, g := range p.Job.Groups {
		g.StopOnFailure = g.StopOnFailure && !slices.ContainsFunc(alwaysAccepting, func(inner string) bool { return within(inner, dir) })
		p.Job.Groups[dir] = g
	}
	if len(alwaysAccepting) > 0 {
		p.note("%s: a partial score is kept, but the verdict is that of the first failed test, not AC", folders[alwaysAccepting[0]].source)
	}
	if _, sampled := folders[rootGroup+"/sample"]; sampled && slices.Contains(folders[rootGroup].GraderFlags, "ignore_sample") {
		p.Job.Groups[rootGroup], p.Job.Groups[rootGroup+"/sample"] = job.Group{}, unscored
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
func (p *Problem) scoreByAggregation(folders folderSettings) error {
	const secret = rootGroup + "/secret"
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
		case dir == rootGroup+"/sample":
			s.MaxScore, s.Aggregation = "0", ""
		case !s.own || !within(dir, secret):
			continue
		}
		var (
			g                job.Group
			limit, testScore float64
			err              error
		)
		bounded := s.MaxScore != "" && s.MaxScore != "unbounded"
		if bounded {
			limit, err = readScore(s, "max_score", s.MaxScore)
		}
		if bounded && dir == secret && p.Job.Checker.Program != nil {
			p.scoreLimit = &limit
		}
		switch rule := cmp.Or(s.Aggregation, "pass-fail"); {
		case err != nil:
			return err
		case !bounded && (rule == "pass-fail" || p.Job.Checker.Program == nil):
			return fmt.Errorf("%s: the group needs a max_score", s.source)
		case rule == "pass-fail":
			g = job.Group{Rule: job.RuleAll, Score: &limit}
		case rule == "sum":
			testScore = limit / float64(len(members[dir]))
		case rule == "min":
			g.Rule, testScore = job.RuleMin, limit
		default:
			return unsupported(s.source, "the score_aggregation "+rule)
		}
		for _, required := range s.RequirePass {
			if _, there := folders[path.Join(rootGroup, required)]; there || required != "sample" {
				g.Requires = append(g.Requires, path.Join(rootGroup, required))
			}
		}
		for _, i := range members[dir] {
			if p.Job.Tests[i].Score = &testScore; dir != rootGroup+"/sample" {
				p.Job.Tests[i].Scoring = p.scoring(g, bounded)
			}
		}
		p.Job.Groups[dir] = g
	}
	return nil
}

// scoring says which scores the validator may give the tests of a secret group.
func (p *Problem) scoring(g job.Group, bounded bool) job.Scoring {
	switch {
	case p.Job.Checker.Program == nil:
		return ""
	case g.Rule == job.RuleAll:
		return job.ScoringPassFail
	case bounded:
		return job.ScoringBounded
	}
	return job.ScoringUnbounded
}
