package worker

import (
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/netguard"
	"github.com/sandtrail/sandtrail/store"
)

// maxQuotedRefusals is how many refusals a failed job's message gives.
const maxQuotedRefusals = 3

// networkLog puts what the guard reports of one attempt on the record.
type networkLog struct {
	*netguard.Session
	recorder *recorder
	// secrets matches the values that must not be stored. A program can put one in a name, which loses its case.
	secrets  *regexp.Regexp
	refusals []string
}

func (w *Worker) beginNetworkLog(r *recorder, secrets []string) *networkLog {
	t := &networkLog{recorder: r}
	var patterns []string
	for _, value := range secrets {
		// No longer one can be in a name.
		if value != "" && len(value) <= 300 {
			patterns = append(patterns, regexp.QuoteMeta(value))
		}
	}
	if patterns != nil {
		t.secrets = regexp.MustCompile("(?i)" + strings.Join(patterns, "|"))
		t.secrets.Longest()
	}
	t.Session = w.Policy.Network.Guard.Begin(t.report)
	return t
}

func (t *networkLog) report(e netguard.Entry) {
	if t.secrets != nil {
		e.Destination, e.Reason = t.secrets.ReplaceAllLiteralString(e.Destination, "***"), t.secrets.ReplaceAllLiteralString(e.Reason, "***")
	}
	row := store.Connection{
		Number: e.Number, Destination: e.Destination, Port: e.Port, Decision: string(e.Decision), Reason: e.Reason, Credential: e.Credential,
		Count: e.Count, BytesIn: e.BytesIn, BytesOut: e.BytesOut, OpenedAt: e.Opened, ClosedAt: e.Closed,
	}
	if e.Address.IsValid() {
		row.Address = e.Address.String()
	}
	t.recorder.add(func(r *store.Report) { r.Network = append(r.Network, row) })
	if e.Decision == netguard.Denied {
		// The first is reported at once, and its repeats together at the end.
		t.recorder.Security(job.SecurityEvent{
			Type: job.NetworkDenied, Destination: e.Destination, Port: int(e.Port), Reason: e.Reason, Count: max(e.Count-1, 1),
		})
	}
	if e.Decision != netguard.Allowed && e.Count == 1 && len(t.refusals) < maxQuotedRefusals {
		target, verb := e.Destination, "was refused"
		if e.Port != 0 {
			target = net.JoinHostPort(target, strconv.Itoa(int(e.Port)))
		}
		if e.Decision == netguard.Failed {
			verb = "was not reached"
		}
		t.refusals = append(t.refusals, fmt.Sprintf("%s %s (%s)", target, verb, e.Reason))
	}
}

// finish ends the session, and adds its refusals to the message of a job that did not succeed.
func (t *networkLog) finish(outcome *job.Outcome) {
	t.Close()
	if outcome != nil && outcome.Status != job.Succeeded && outcome.Status != job.Cancelled && outcome.Status != job.Rejected {
		outcome.Message = strings.Join(append([]string{outcome.Message}, t.refusals...), "; ")
	}
}
