package job_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/job"
)

func TestTestCasesAreValidated(t *testing.T) {
	const report = `"checker": {"stdout_report": true}, `
	for fields, want := range map[string]string{
		report + `"test_cases": [{"name": "a", "score": 0}, {"name": "b"}]`: "",
		report + `"test_cases": []`:                                         "test_cases: there are 0",
		report + `"test_cases": [{"score": 1}]`:                             "test_cases[0].name",
		report + `"test_cases": [{"name": "a", "score": -1}]`:               "test_cases[0].score",
		report + `"test_cases": [{"name": "a", "weight": 1}]`:               "test_cases[0].weight: unknown field",
		report + `"merge_stderr": true`:                                     "checker.stdout_report",
		report + `"tests": [{}]`:                                            "checker.stdout_report",
		`"test_cases": [{"name": "a"}]`:                                     "test_cases: goes with",
	} {
		var j job.Job
		err := json.Unmarshal([]byte(`{"cmd": "true", `+fields+`}`), &j)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}
