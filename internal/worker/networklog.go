package worker

import (
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/netguard"
	"github.com/sandtrail/sandtrail/store"
)

// maxQuotedRefusals is how many refusals a failed job's message gives.
const maxQuotedRefusals = 3

// networkRecorder is a recorder or a lateRecorder.
type networkRecorder interface {
	add(change func(*store.Report))
	Security(event job.SecurityEvent)
}

// networkLog puts what the guard reports of one attempt on the record.
type networkLog struct {
	*netguard.Session
	recorder networkRecorder
	// secrets holds a secretPattern.
	secrets *atomic.Pointer[regexp.Regexp]

	mu       sync.Mutex
	refusals []string
}

// secretPattern matches the values that must not be stored, or is nil. A program can put one in a name, which loses its case.
func secretPattern(secrets []string) *regexp.Regexp {
	var patterns []string
	for _, value := range secrets {
		// No longer one can be in a name.
		if value != "" && len(value) <= 300 {
			patterns = append(patterns, regexp.QuoteMeta(value))
		}
	}
	if patterns == nil {
		return nil
	}
	pattern := regexp.MustCompile("(?i)" + strings.Join(patterns, "|"))
	pattern.Longest()
	return pattern
}

// beginNetworkLog takes a nil v outside a workspace.
func (w *Worker) beginNetworkLog(a *store.Attempt, r *recorder, v *workspaceUse) *networkLog {
	l := &networkLog{recorder: r, secrets: new(atomic.Pointer[regexp.Regexp])}
	if v != nil {
		l.recorder, l.secrets = v.late, &v.held.network.secrets
	} else {
		l.secrets.Store(secretPattern(slices.Collect(maps.Values(a.Job.Secrets))))
	}
	l.Session = w.Policy.Network.Guard.Begin(l.report)
	return l
}

func (l *networkLog) report(e netguard.Entry) {
	if secrets := l.secrets.Load(); secrets != nil {
		e.Destination, e.Reason = secrets.ReplaceAllLiteralString(e.Destination, "***"), secrets.ReplaceAllLiteralString(e.Reason, "***")
	}
	row := store.Connection{
		Number: e.Number, Destination: e.Destination, Port: e.Port, Decision: string(e.Decision), Reason: e.Reason, Credential: e.Credential,
		Count: e.Count, BytesIn: e.BytesIn, BytesOut: e.BytesOut, OpenedAt: e.Opened, ClosedAt: e.Closed,
	}
	if e.Address.IsValid() {
		row.Address = e.Address.String()
	}
	l.recorder.add(func(r *store.Report) { r.Network = append(r.Network, row) })
	if e.Decision == netguard.Denied {
		// The first is reported at once, and its repeats together at the end.
		l.recorder.Security(job.SecurityEvent{
			Type: job.NetworkDenied, Destination: e.Destination, Port: int(e.Port), Reason: e.Reason, Count: max(e.Count-1, 1),
		})
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if e.Decision != netguard.Allowed && e.Count == 1 && len(l.refusals) < maxQuotedRefusals {
		target, verb := e.Destination, "was refused"
		if e.Port != 0 {
			target = net.JoinHostPort(target, strconv.Itoa(int(e.Port)))
		}
		if e.Decision == netguard.Failed {
			verb = "was not reached"
		}
		l.refusals = append(l.refusals, fmt.Sprintf("%s %s (%s)", target, verb, e.Reason))
	}
}

// finish reports the counts of repeated refusals, and adds the first refusals to the message of a job that did not succeed.
func (l *networkLog) finish(outcome *job.Outcome) {
	l.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	if outcome != nil && outcome.Status != job.Succeeded && outcome.Status != job.Cancelled && outcome.Status != job.Rejected {
		outcome.Message = strings.Join(append([]string{outcome.Message}, l.refusals...), "; ")
	}
}
