package judge0

import (
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

// Status is a submission's status as Judge0 reports it.
type Status struct {
	ID          int    `json:"id"`
	Description string `json:"description"`
}

// The ids of the statuses.
const (
	inQueue = iota + 1
	processing
	accepted
	wrongAnswer
	timeLimit
	compilationError
	segmentationFault
	fileTooLarge
	arithmeticFault
	aborted
	nonZeroExit
	otherFault
	internalError
)

// Statuses is in order of id, from 1.
var Statuses = func() (all []Status) {
	for i, description := range []string{
		"In Queue", "Processing", "Accepted", "Wrong Answer", "Time Limit Exceeded", "Compilation Error",
		"Runtime Error (SIGSEGV)", "Runtime Error (SIGXFSZ)", "Runtime Error (SIGFPE)", "Runtime Error (SIGABRT)",
		"Runtime Error (NZEC)", "Runtime Error (Other)", "Internal Error", "Exec Format Error",
	} {
		all = append(all, Status{i + 1, description})
	}
	return all
}()

var (
	byStatus = map[job.Status]int{
		job.Queued: inQueue, job.Running: processing, job.TimedOut: timeLimit, job.CompileFailed: compilationError,
		job.OutputLimit: fileTooLarge, job.OutOfMemory: otherFault,
	}
	bySignal = map[string]int{"": nonZeroExit, "SIGSEGV": segmentationFault, "SIGXFSZ": fileTooLarge, "SIGFPE": arithmeticFault, "SIGABRT": aborted}
)

func (s Submission) status() int {
	switch r := s.Result; {
	case r.Status == job.Succeeded && s.Request.Expected != nil && trimTrailingSpace(string(s.Request.Expected)) != trimTrailingSpace(s.Stdout):
		return wrongAnswer
	case r.Status == job.Succeeded:
		return accepted
	case r.Status == job.Failed && bySignal[r.Signal] != 0:
		return bySignal[r.Signal]
	case r.Status == job.Failed:
		return otherFault
	case byStatus[r.Status] != 0:
		return byStatus[r.Status]
	}
	return internalError
}

// trimTrailingSpace drops the white space at the end of each line and of the whole.
func trimTrailingSpace(text string) string {
	const space = " \t\n\v\f\r\x00"
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(strings.TrimRight(line, space))
		out.WriteByte('\n')
	}
	return strings.TrimRight(out.String(), space)
}
