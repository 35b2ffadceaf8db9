package job

import (
	"cmp"
	"fmt"
)

// TestCase is a test that a job's own report must have.
type TestCase struct {
	Name string `json:"name"`
	// Score is what passing is worth. It defaults to 1.
	Score *float64 `json:"score,omitempty"`
}

// HasReport reports whether the job runs its own tests and reports on them, in place of having Tests.
func (c Checker) HasReport() bool { return c.JUnit != "" || c.StdoutReport }

func (j Job) validateTestCases() error {
	switch {
	case j.TestCases == nil:
		return nil
	case !j.Checker.HasReport():
		return invalid("test_cases", "goes with checker.junit or checker.stdout_report")
	case len(j.TestCases) == 0 || len(j.TestCases) > MaxTests:
		return invalid("test_cases", "there are %d; give from 1 to %d, or leave it out", len(j.TestCases), MaxTests)
	}
	for i, c := range j.TestCases {
		field := fmt.Sprintf("test_cases[%d].", i)
		if c.Name == "" {
			return invalid(field+"name", "is missing")
		} else if err := cmp.Or(validateText(field+"name", c.Name, maxPath), validateAmount(field+"score", c.Score)); err != nil {
			return err
		}
	}
	return nil
}
