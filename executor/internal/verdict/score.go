package verdict

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

// ScoreSheet follows a job's tests in order, says which are due, and adds up their scores.
type ScoreSheet struct {
	job.Job
	// passed holds the score of each test that has, by position.
	passed map[int]float64
	// failed marks the groups, and "" for the whole, with a test that failed; missed, with one that failed or was left out.
	failed, missed map[string]bool
}

// NewScoreSheet takes a valid job.
func NewScoreSheet(j job.Job) *ScoreSheet {
	return &ScoreSheet{Job: j, passed: map[int]float64{}, failed: map[string]bool{}, missed: map[string]bool{}}
}

// Worth is a test's score if it passes.
func Worth(t job.Test) float64 {
	if t.Score == nil {
		return 1
	}
	return *t.Score
}

// enclosing yields a group, those around it, and "".
func enclosing(group string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for yield(group) && group != "" {
			group = group[:max(strings.LastIndexByte(group, '/'), 0)]
		}
	}
}

// Skip reports whether the test at a position is not to run, and if so records that. Each earlier test must have
// been skipped or recorded.
func (s *ScoreSheet) Skip(position int) bool {
	if !s.RuledOut(position) {
		return false
	}
	for name := range enclosing(s.Tests[position].Group) {
		s.missed[name] = true
	}
	return true
}

// RuledOut reports whether the results so far already rule a test out. No later result can undo that.
func (s *ScoreSheet) RuledOut(position int) bool {
	t := s.Tests[position]
	for name := range enclosing(t.Group) {
		g := s.Groups[name]
		if g.StopOnFailure && s.failed[name] || slices.ContainsFunc(g.Requires, func(other string) bool { return s.missed[other] }) {
			return true
		}
	}
	return s.Checker.StopOnFailure && s.failed[""]
}

// Record stores the result of the test at a position.
func (s *ScoreSheet) Record(position int, result job.TestResult) {
	if result.Verdict == job.Accepted {
		s.passed[position] = result.Score
		return
	}
	for name := range enclosing(s.Tests[position].Group) {
		s.failed[name], s.missed[name] = true, true
	}
}

// Score counts a test that was not run as failed.
func (s *ScoreSheet) Score() float64 {
	return s.total(func(position int) (float64, bool) {
		score, passed := s.passed[position]
		return score, passed
	})
}

// MaxScore is the score for passing every test.
func (s *ScoreSheet) MaxScore() float64 {
	return s.total(func(position int) (float64, bool) { return Worth(s.Tests[position]), true })
}

// Unbounded reports whether some test has no maximum score.
func (s *ScoreSheet) Unbounded() bool {
	return slices.ContainsFunc(s.Tests, func(t job.Test) bool { return t.Scoring == job.ScoringUnbounded })
}

// tally is the members of one group.
type tally struct {
	scores []float64
	inner  []string
	failed bool
}

func (s *ScoreSheet) total(of func(position int) (score float64, passed bool)) float64 {
	tallies := map[string]*tally{}
	for position, t := range s.Tests {
		score, passed := of(position)
		placed, opened := false, ""
		for name := range enclosing(t.Group) {
			if _, defined := s.Groups[name]; !defined && name != "" {
				continue
			}
			inner := opened
			if opened = ""; tallies[name] == nil {
				tallies[name], opened = new(tally), name
			}
			if group := tallies[name]; !placed {
				group.scores, placed = append(group.scores, score), true
			} else if inner != "" {
				group.inner = append(group.inner, inner)
			}
			tallies[name].failed = tallies[name].failed || !passed
		}
	}
	// Thirty tests of 100/30 each come to 100, not 99.99999999999997.
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(s.groupScore(tallies, ""), 'g', 12, 64), 64)
	return rounded
}

func (s *ScoreSheet) groupScore(tallies map[string]*tally, name string) float64 {
	members, g := tallies[name], s.Groups[name]
	for _, inner := range members.inner {
		members.scores = append(members.scores, s.groupScore(tallies, inner))
	}
	var sum float64
	for _, score := range members.scores {
		sum += score
	}
	switch {
	case g.Rule == job.RuleMin:
		return slices.Min(members.scores)
	case g.Rule == job.RuleMax:
		return slices.Max(members.scores)
	case g.Rule == job.RuleMean:
		return sum / float64(len(members.scores))
	case g.Rule == job.RuleAll && members.failed:
		return 0
	case g.Score != nil:
		return *g.Score
	}
	return sum
}
