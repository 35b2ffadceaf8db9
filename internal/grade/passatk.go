package grade

import "github.com/sandtrail/sandtrail/job"

// Tally counts a task's samples. Skipped samples and judge errors are not counted.
type Tally struct {
	Task            string
	Samples, Passed int
}

// Tallies holds a Tally for each task, in the order that they were met.
type Tallies struct {
	All []Tally
	at  map[string]int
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
	tally := &t.All[t.at[r.Task]]
	if tally.Samples++; r.Verdict == job.Accepted {
		tally.Passed++
	}
}

// PassAt is the unbiased estimate of the chance that one of k samples passes, averaged over the tasks.
// It is known only if every task has k samples.
func (t *Tallies) PassAt(k int) (chance float64, known bool) {
	for _, tally := range t.All {
		if tally.Samples < k {
			return 0, false
		}
		// The chance that k samples, drawn without replacement, all fail.
		none := 1.0
		for drawn := range k {
			none *= float64(max(tally.Samples-tally.Passed-drawn, 0)) / float64(tally.Samples-drawn)
		}
		chance += 1 - none
	}
	return chance / float64(max(len(t.All), 1)), len(t.All) > 0
}
