package grade

import (
	"slices"

	"github.com/sandtrail/sandtrail/job"
)

// expectation is the result that an example submission should get, as given by the name of its folder.
type expectation struct {
	label  string
	legacy bool
}

// rule describes an expected result. Every test must end in AC or a permitted verdict, and at least one in a required
// verdict.
type rule struct{ permitted, required []job.Verdict }

var (
	wrong, slow, crashed = job.WrongAnswer, job.TimeLimitExceeded, job.RunTimeError
	anyFailure           = []job.Verdict{wrong, slow, crashed}

	rules = map[string]rule{
		"accepted":            {nil, []job.Verdict{job.Accepted}},
		"wrong_answer":        {[]job.Verdict{wrong}, []job.Verdict{wrong}},
		"time_limit_exceeded": {[]job.Verdict{slow}, []job.Verdict{slow}},
		"run_time_error":      {[]job.Verdict{crashed}, []job.Verdict{crashed}},
		"brute_force":         {[]job.Verdict{slow, crashed}, []job.Verdict{slow, crashed}},
		"rejected":            {anyFailure, anyFailure},
	}
	// The legacy format also permits these less severe failures alongside the expected one.
	legacyPermitted = map[string][]job.Verdict{"time_limit_exceeded": {wrong}, "run_time_error": {wrong, slow}}
)

// met reports whether a grade meets the expectation. It returns nil for a label that the format does not define.
func (e expectation) met(g job.Grade) *bool {
	if e.label == "partially_accepted" {
		return new(g.Score != nil && *g.Score > 0 && (g.MaxScore == nil || *g.Score < *g.MaxScore))
	}
	r, defined := rules[e.label]
	if !defined {
		return nil
	}
	if e.legacy {
		r.permitted = slices.Concat(r.permitted, legacyPermitted[e.label])
	}
	found := false
	for _, t := range g.Tests {
		if t.Verdict == job.MemoryLimitExceeded || t.Verdict == job.OutputLimitExceeded {
			t.Verdict = crashed
		}
		found = found || slices.Contains(r.required, t.Verdict)
		if t.Verdict != job.Accepted && !slices.Contains(r.permitted, t.Verdict) {
			return new(false)
		} else if e.legacy && found && t.Verdict != job.Accepted {
			break // Its judges stop at the first failure.
		}
	}
	return &found
}
