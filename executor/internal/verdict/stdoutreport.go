package verdict

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

// maxNotices bounds the notices that are taken from one report.
const maxNotices = 20

// StdoutReport is what a job with Checker.StdoutReport has printed.
type StdoutReport struct {
	// Tests are each worth 1.
	Tests        []job.TestResult
	Notices      []string
	CompileError string
}

// ReadStdoutReport reads lines of JSON. It ignores a last line that has no end, since the job may have been stopped in it.
// With an error it returns what came before the fault.
func ReadStdoutReport(text string) (report StdoutReport, err error) {
	verdicts := []job.Verdict{job.Accepted, job.WrongAnswer, job.TimeLimitExceeded, job.MemoryLimitExceeded, job.OutputLimitExceeded, job.RunTimeError}
	number := 0
	for line := range strings.Lines(text[:strings.LastIndexByte(text, '\n')+1]) {
		number++
		var in struct {
			Name, Message, Notice string
			Verdict               job.Verdict
			Usage                 *job.Usage
			CompileError          string `json:"compile_error"`
		}
		switch err := json.Unmarshal([]byte(line), &in); {
		case err != nil:
			return report, fmt.Errorf("line %d: %w", number, err)
		case in.CompileError != "":
			report.CompileError = in.CompileError
		case in.Notice != "" && len(report.Notices) == maxNotices:
			report.Notices[maxNotices-1] = "further notices were left out"
		case in.Notice != "":
			report.Notices = append(report.Notices, in.Notice)
		case in.Name == "" || !slices.Contains(verdicts, in.Verdict):
			return report, fmt.Errorf("line %d: a test needs a name, and one of the verdicts %v", number, verdicts)
		case len(report.Tests) == job.MaxTests:
			return report, fmt.Errorf("it has more than %d test cases", job.MaxTests)
		default:
			t := job.TestResult{Name: in.Name, Verdict: in.Verdict, Usage: in.Usage, Message: in.Message}
			if t.Verdict == job.Accepted {
				t.Score = 1
			}
			report.Tests = append(report.Tests, t)
		}
	}
	return report, nil
}
