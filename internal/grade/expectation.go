package grade

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/lib/glob"
	"github.com/sandtrail/sandtrail/job"
)

// expectation is the result that an example submission should get, by its folder's name and submissions.yaml.
type expectation struct {
	label  string
	legacy bool
	rules  []rule
	// groups are the problem's.
	groups map[string]job.Group
}

// rule describes the expected result of some tests. An empty field allows anything.
type rule struct {
	// tests is a glob for the tests' names or their groups'. Empty means all.
	tests string
	// Every test must end in a permitted verdict, and at least one in a required verdict.
	permitted, required []job.Verdict
	// score is the least and the most.
	score []float64
	// message is part of what the validator says of some test.
	message string
	// untimed keeps the rule from bounding the time limit.
	untimed bool
}

var (
	accepted, wrong, slow, crashed = job.Accepted, job.WrongAnswer, job.TimeLimitExceeded, job.RunTimeError

	folderRules = map[string]rule{
		"accepted":            {permitted: []job.Verdict{accepted}, required: []job.Verdict{accepted}},
		"wrong_answer":        {permitted: []job.Verdict{accepted, wrong}, required: []job.Verdict{wrong}},
		"time_limit_exceeded": {permitted: []job.Verdict{accepted, slow}, required: []job.Verdict{slow}},
		"run_time_error":      {permitted: []job.Verdict{accepted, crashed}, required: []job.Verdict{crashed}},
		"brute_force":         {permitted: []job.Verdict{accepted, slow, crashed}, required: []job.Verdict{slow, crashed}},
		"rejected":            {required: []job.Verdict{wrong, slow, crashed}},
	}
	// The legacy format also permits these less severe failures alongside the expected one.
	legacyPermitted = map[string][]job.Verdict{"time_limit_exceeded": {wrong}, "run_time_error": {wrong, slow}}
)

// matchesOrContains reports whether a glob matches a path or one of its folders.
func matchesOrContains(pattern, name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if glob.Match(pattern, name) {
			return true
		}
	}
	return false
}

func (r rule) covers(test string) bool { return r.tests == "" || matchesOrContains(r.tests, test) }

// timed reports whether the submission's time on a test is a lower bound for the time limit.
func (e expectation) timed(test string) bool {
	if e.legacy {
		return e.label == "accepted"
	}
	return slices.ContainsFunc(e.rules, func(r rule) bool {
		return !r.untimed && r.permitted != nil && !slices.Contains(r.permitted, slow) && r.covers(test)
	})
}

// met reports whether a grade meets the expectation. It returns nil if nothing is expected.
func (e expectation) met(g job.Grade) *bool {
	partial := e.label == "partially_accepted"
	if partial && (g.Score == nil || *g.Score == 0 || g.MaxScore != nil && *g.Score >= *g.MaxScore) {
		return new(false)
	} else if !partial && len(e.rules) == 0 {
		return nil
	}
	return new(!slices.ContainsFunc(e.rules, func(r rule) bool { return !e.verdictsMeet(r, g) || !e.scoresMeet(r, g) }))
}

// unmetDetails names the messages and the scores that were expected in vain, since a row's verdict does not show that.
func (e expectation) unmetDetails(g job.Grade) (details []string) {
	for _, r := range e.rules {
		if r.message != "" && !e.verdictsMeet(rule{tests: r.tests, message: r.message}, g) {
			details = append(details, fmt.Sprintf("submissions.yaml expects the message %q", r.message))
		}
		if !e.scoresMeet(r, g) {
			details = append(details, fmt.Sprintf("submissions.yaml expects a score from %g to %g for %s", r.score[0], r.score[1], cmp.Or(r.tests, "secret")))
		}
	}
	return details
}

func (e expectation) verdictsMeet(r rule, g job.Grade) bool {
	found, said := r.required == nil, r.message == ""
	for _, t := range g.Tests {
		if !r.covers(t.Name) {
			continue
		} else if t.Verdict == job.MemoryLimitExceeded || t.Verdict == job.OutputLimitExceeded {
			t.Verdict = crashed
		}
		found, said = found || slices.Contains(r.required, t.Verdict), said || strings.Contains(t.Message, r.message)
		if r.permitted != nil && !slices.Contains(r.permitted, t.Verdict) {
			return false
		} else if e.legacy && found && t.Verdict != accepted {
			break // Its judges stop at the first failure.
		}
	}
	return found && said && g.Verdict != job.CompileError
}

func (e expectation) scoresMeet(r rule, g job.Grade) bool {
	const rounding = 1e-6
	inRange := func(score float64) bool { return score >= r.score[0]-rounding && score <= r.score[1]+rounding }
	if r.score == nil {
		return true
	} else if r.tests == "" || glob.Match(r.tests, "secret") {
		return g.Score != nil && inRange(*g.Score)
	}
	for name, group := range e.groups {
		if name = strings.TrimPrefix(name, rootGroup+"/"); glob.Match(r.tests, name) && !inRange(groupScore(name, group, g.Tests)) {
			return false
		}
	}
	return true
}

// groupScore is the score of a group that has no groups inside it.
func groupScore(name string, g job.Group, results []job.TestResult) float64 {
	sum, least, ran, passed := 0.0, math.Inf(1), false, true
	for _, t := range results {
		if within(t.Name, name) {
			sum, least, ran, passed = sum+t.Score, min(least, t.Score), true, passed && t.Verdict == accepted
		}
	}
	switch {
	case !ran || g.Rule == job.RuleAll && !passed:
		return 0
	case g.Rule == job.RuleMin:
		return least
	case g.Score != nil:
		return *g.Score
	}
	return sum
}
