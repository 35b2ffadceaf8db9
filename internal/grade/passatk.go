package grade

import "github.com/sandtrail/sandtrail/job"

// Tally counts a task's samples. Skipped samples and judge errors are not counted.
type Tally struct {
	Task string
	// Passed counts the samples that passed the base tests, and PlusPassed those that passed all.
	Samples, Passed, PlusPassed int
}

// Tallies holds a Tally for each task, in the order that they were met.
type Tallies struct {
	All []Tally
	// HasPlus says that some task has plus tests.
	HasPlus bool
	at      map[string]int
}

// Add counts a row.
func (t *Tallies) Add(r Row) {
	if r.Verdict == "" || r.Verdict == job.JudgeError {
		return
	} else if t.at == nil {
		t.at = map[string]int{}
	}
	if _, met := t.at[r.Task]; !met {
		t.at[r.Task], t.All = len(t.All), append(t.All, Tally{Task: r.Task})
	}
	t.HasPlus = t.HasPlus || r.PlusPassed != nil
	tally := &t.All[t.at[r.Task]]
	if tally.Samples++; r.Verdict == job.Accepted {
		tally.Passed++
		tally.PlusPassed++
	} else if r.BasePassed != nil && *r.BasePassed {
		tally.Passed++
	}
}

// PassAt is the unbiased estimate of the chance that one of k samples passes, averaged over the tasks: for the base
// tests, and for all. It is known only if every task has k samples.
func (t *Tallies) PassAt(k int) (base, plus float64, known bool) {
	for _, tally := range t.All {
		if tally.Samples < k {
			return 0, 0, false
		}
		base += chanceOfAPass(tally.Samples, tally.Passed, k)
		plus += chanceOfAPass(tally.Samples, tally.PlusPassed, k)
	}
	tasks := float64(max(len(t.All), 1))
	return base / tasks, plus / tasks, len(t.All) > 0
}

// chanceOfAPass is the chance that k samples, drawn without replacement, do not all fail.
func chanceOfAPass(samples, passed, k int) float64 {
	none := 1.0
	for drawn := range k {
		none *= float64(max(samples-passed-drawn, 0)) / float64(samples-drawn)
	}
	return 1 - none
}
