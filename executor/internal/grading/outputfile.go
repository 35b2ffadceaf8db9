package grading

import (
	"fmt"
	"io"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/glob"
	"github.com/sandtrail/sandtrail/job"
)

// outputFile is the key under which a capture holds the file that is judged in place of standard output.
const outputFile job.Stream = "file"

// collectOutputFile takes the file that is to be judged out of the program's box. If it cannot be had, the test fails.
func (s *submission) collectOutputFile(box *attempt.Session, t *testRun) error {
	name, _ := job.CleanPath(s.task.Program.Job.Checker.OutputFile)
	limit, found := s.task.Program.Limits.Output, false
	t.output[outputFile] = s.runner.NewSpool()
	skipped, err := box.Get(wire.Get{Globs: []string{glob.Quote(name)}, Bytes: int64(limit)}, func(f wire.File, content io.Reader) (err error) {
		into := io.Discard // The name may be a folder's.
		if f.Path == name {
			found, into = true, t.output[outputFile]
		}
		_, err = io.Copy(into, content)
		return err
	})
	switch {
	case found:
	case len(skipped) == 0 || !strings.Contains(skipped[0].Reason, "limit"):
		t.verdict, t.outcome.Message = job.WrongAnswer, "the program left no regular file "+name
	default:
		t.verdict, t.outcome.Limit = job.OutputLimitExceeded, job.LimitOutput
		t.outcome.Message = fmt.Sprintf("the file %s passed the output limit of %v", name, limit)
	}
	return err
}
