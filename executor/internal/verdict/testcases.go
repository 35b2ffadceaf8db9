package verdict

import (
	"slices"

	"github.com/sandtrail/sandtrail/job"
)

// MatchTestCases returns a result for each listed test case, in the list's order and with the list's score, and the names
// of the reported tests that are not listed. A case that was not reported gets the verdict and message of missing. A name
// that is listed twice must be reported twice.
func MatchTestCases(listed []job.TestCase, reported []job.TestResult, missing job.TestResult) (tests []job.TestResult, extra []string) {
	byName := map[string][]job.TestResult{}
	for _, t := range reported {
		byName[t.Name] = append(byName[t.Name], t)
	}
	for _, c := range listed {
		t := missing
		if found := byName[c.Name]; len(found) > 0 {
			t, byName[c.Name] = found[0], found[1:]
		}
		if t.Name, t.Score = c.Name, 0; t.Verdict == job.Accepted {
			t.Score = Worth(job.Test{Score: c.Score})
		}
		tests = append(tests, t)
	}
	for name, left := range byName {
		if len(left) > 0 {
			extra = append(extra, name)
		}
	}
	slices.Sort(extra)
	return tests, extra
}

// TotalWorth is what passing all of the test cases gives.
func TotalWorth(listed []job.TestCase) (total float64) {
	for _, c := range listed {
		total += Worth(job.Test{Score: c.Score})
	}
	return total
}
