package grade

import (
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestATimingJobServesOnlyIfTheLimitWouldChangeNothing(t *testing.T) {
	p := open(t, folder(t, "data/secret/1.in", "", "data/secret/1.ans", "", "submissions/accepted/a.sh", "true"))
	prepare := func(cpu time.Duration, timed ...Row) Row {
		a := p.Assign(p.Examples)
		a.Shared.Limits.CPU, a.Timed = job.Duration(cpu), timed
		run, err := a.Prepare()
		testenv.Must(t, err)
		return run.rows[0]
	}
	for name, c := range map[string]struct {
		change func(*Row)
		serves bool
	}{
		"just within both limits": {func(*Row) {}, true},
		"at the CPU limit":        {func(r *Row) { r.Tests[1].Usage.CPUMS++ }, false},
		"at the wall limit":       {func(r *Row) { r.Tests[1].Usage.WallMS++ }, false},
		"not measured":            {func(r *Row) { r.Tests[1].Usage = nil }, false},
		"not accepted":            {func(r *Row) { r.Verdict = job.WrongAnswer }, false},
		"another's copy":          {func(r *Row) { r.Submission += "2" }, false},
		"changed since":           {func(r *Row) { r.program += "2" }, false},
	} {
		timed := prepare(time.Minute)
		timed.ID, timed.Verdict = job.NewID(), job.Accepted
		timed.Tests = []job.TestResult{{Usage: new(job.Usage)}, {Usage: &job.Usage{CPUMS: 999, WallMS: 3999}}}
		c.change(&timed)
		wantID, wantLimit := job.ID{}, time.Second
		if c.serves {
			wantID, wantLimit = timed.ID, time.Minute
		}
		if row := prepare(time.Second, timed); row.ID != wantID || row.CPULimit != job.Duration(wantLimit) {
			t.Errorf("%s: got the job %v under %v", name, row.ID, row.CPULimit)
		}
	}
}
