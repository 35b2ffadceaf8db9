package grade

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

// DefaultTimeLimit applies if a problem gives no limit and has no submission to infer one from.
const DefaultTimeLimit = job.Duration(2 * time.Second)

func (p *Problem) readTimeLimit() error {
	f := p.files[".timelimit"]
	if f.open == nil || p.Job.Limits.CPU != 0 {
		return nil
	}
	text, err := f.read(job.KiB)
	if err != nil {
		return err
	}
	if err := (*Seconds)(&p.Job.Limits.CPU).UnmarshalText([]byte(normaliseText(text))); err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	return nil
}

// Seconds is a time whose unit may be left out.
type Seconds job.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Seconds) UnmarshalText(text []byte) error {
	given := strings.TrimSpace(string(text))
	if strings.Trim(given, "0123456789.") == "" {
		given += "s"
	}
	return (*job.Duration)(s).UnmarshalText([]byte(given))
}

// Timings returns the assignments from which a time limit is inferred. They run each example submission on the tests
// on which it may not time out.
func (p *Problem) Timings() []Assignment {
	alike := map[string][]Submission{}
	for _, s := range p.Examples {
		key := fmt.Sprint(s.expectation.label != "accepted")
		for i, t := range p.Job.Tests {
			if s.expectation.timed(t.Name) {
				key += fmt.Sprint(" ", i)
			}
		}
		alike[key] = append(alike[key], s)
	}
	var all []Assignment
	for _, key := range slices.Sorted(maps.Keys(alike)) {
		a, e := p.Assign(alike[key]), alike[key][0].expectation
		a.Shared.Tests = slices.DeleteFunc(slices.Clone(p.Job.Tests), func(t job.Test) bool { return !e.timed(t.Name) })
		if len(a.Shared.Tests) < len(p.Job.Tests) {
			a.Shared.Groups = nil
		}
		if a.Shared.Checker.StopOnFailure = e.label == "accepted"; len(a.Shared.Tests) > 0 {
			all = append(all, a)
		}
	}
	return all
}

// BoundsTimeLimit reports whether a row of one of the Timings ran as it should, so that its time counts.
func (r Row) BoundsTimeLimit() bool {
	timedOut := slices.ContainsFunc(r.Tests, func(t job.TestResult) bool { return t.Verdict == slow })
	return r.Verdict == accepted || r.Expected != "accepted" && r.Verdict != job.JudgeError && len(r.Tests) > 0 && !timedOut
}

// TimeLimitFor derives the time limit from the CPU time of the slowest test that was timed.
func (p *Problem) TimeLimitFor(slowest time.Duration) job.Duration {
	steps := max(math.Ceil(slowest.Seconds()*p.multiplier/p.resolution-1e-9), 1)
	return job.Duration(math.Round(steps * p.resolution * float64(time.Second)))
}
