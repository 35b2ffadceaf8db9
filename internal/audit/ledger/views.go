package ledger

import (
	"cmp"

	"github.com/sandtrail/sandtrail/job"
)

// view says what a view of schema audit must show for a job. Verification reads all of a view's
// columns, and reports one that is not listed here; so a new column needs an event that covers it.
type view struct {
	name string
	// key tells a job's rows apart, if it can have several.
	key []string
	// rows returns the events that must each appear as one row.
	rows    func(*jobHistory) []*event
	columns map[string]column
}

// column gives the value that the row of an event must have.
type column func(h *jobHistory, e *event) value

// jobColumns adds the columns that are the same wherever a job is shown.
func jobColumns(columns map[string]column) map[string]column {
	columns["job_id"] = jobID
	columns["tenant"] = jobTenant
	columns["network_mode"] = func(h *jobHistory, e *event) value { return cmp.Or(e.NetworkMode, h.submitted.NetworkMode) }
	columns["submitted_at"] = func(h *jobHistory, _ *event) value { return timestamp(h.submitted.Time) }
	columns["actor"] = jobActor
	columns["runtime"] = func(h *jobHistory, _ *event) value { return h.submitted.private.Runtime }
	columns["code_sha256"] = func(h *jobHistory, _ *event) value { return h.codeHash() }
	columns["spec_sha256"] = func(h *jobHistory, _ *event) value { return h.submitted.private.SpecSHA256 }
	columns["labels"] = func(h *jobHistory, _ *event) value { return cmp.Or(h.submitted.private.Labels, text("{}")) }
	return columns
}

func jobID(h *jobHistory, _ *event) value { return text(h.id.String()) }

func jobTenant(h *jobHistory, _ *event) value { return h.submitted.Tenant }

func jobActor(h *jobHistory, _ *event) value { return h.submitter().Actor }

func attemptNumber(_ *jobHistory, e *event) value { return e.Attempt }

func timeOf(e *event) value {
	if e == nil || e == noEvent {
		return value{}
	}
	return timestamp(e.Time)
}

func (h *jobHistory) end() *event { return cmp.Or(h.final, noEvent) }

// endOf returns the event that closed the attempt which an event started.
func (h *jobHistory) endOf(started *event) *event {
	for _, a := range h.attempts {
		if a.started == started && a.lost != nil {
			return a.lost
		}
	}
	return h.end()
}

// imageOf returns the image of the attempt that an event started. A repository's takes the place of the one in its start.
func imageOf(h *jobHistory, started *event) value {
	for _, e := range h.events {
		if e.Kind == CheckedOut && e.Attempt == started.Attempt && e.ImageDigest.set {
			return e.ImageDigest
		}
	}
	return started.ImageDigest
}

func ofKind(kind Kind) func(*jobHistory) []*event {
	return func(h *jobHistory) (events []*event) {
		for _, e := range h.events {
			if e.Kind == kind && h.submitted != nil && !h.purged {
				events = append(events, e)
			}
		}
		return events
	}
}

var views = []view{
	{name: "audit.jobs", rows: ofKind(Submitted), columns: jobColumns(map[string]column{
		"database_role": func(h *jobHistory, _ *event) value { return h.submitter().DatabaseRole },
		"key_id":        func(h *jobHistory, _ *event) value { return h.submitter().KeyID },
		"workspace":     func(h *jobHistory, _ *event) value { return h.workspace },
		"batch":         func(_ *jobHistory, e *event) value { return e.Batch },
		"key":           func(_ *jobHistory, e *event) value { return e.private.Key },
		"rerun_of":      func(_ *jobHistory, e *event) value { return e.RerunOf },
		"priority":      func(_ *jobHistory, e *event) value { return e.Priority },
		"status":        func(h *jobHistory, _ *event) value { return h.status() },
		"verdict":       func(h *jobHistory, _ *event) value { return h.end().Verdict },
		"exit_code":     func(h *jobHistory, _ *event) value { return h.end().ExitCode },
		"signal":        func(h *jobHistory, _ *event) value { return h.end().Signal },
		"limit_name":    func(h *jobHistory, _ *event) value { return h.end().Limit },
		"message":       func(h *jobHistory, _ *event) value { return h.end().private.Message },
		"finished_at":   func(h *jobHistory, _ *event) value { return timeOf(h.final) },
		"erased_at":     func(h *jobHistory, _ *event) value { return timeOf(h.erased) },
		"held":          func(h *jobHistory, _ *event) value { return boolean(h.held) },
	})},
	{name: "audit.executions", key: []string{"attempt"}, rows: ofKind(Started), columns: jobColumns(map[string]column{
		"attempt": attemptNumber,
		"status": func(h *jobHistory, e *event) value {
			if h.endOf(e).Kind == Lost {
				return text(string(Lost))
			}
			return cmp.Or(h.endOf(e).Status, text(string(job.Running)))
		},
		"exit_code":     func(h *jobHistory, e *event) value { return h.endOf(e).ExitCode },
		"signal":        func(h *jobHistory, e *event) value { return h.endOf(e).Signal },
		"message":       func(h *jobHistory, e *event) value { return h.endOf(e).private.Message },
		"wall_ms":       func(h *jobHistory, e *event) value { return h.endOf(e).Usage.Wall },
		"cpu_ms":        func(h *jobHistory, e *event) value { return h.endOf(e).Usage.CPU },
		"memory_bytes":  func(h *jobHistory, e *event) value { return h.endOf(e).Usage.Memory },
		"finished_at":   func(h *jobHistory, e *event) value { return timeOf(h.endOf(e)) },
		"image_digest":  imageOf,
		"backend":       func(_ *jobHistory, e *event) value { return e.Backend },
		"enforcement":   func(_ *jobHistory, e *event) value { return e.Enforcement },
		"host":          func(_ *jobHistory, e *event) value { return e.Host },
		"limits":        func(_ *jobHistory, e *event) value { return e.Limits },
		"started_at":    func(_ *jobHistory, e *event) value { return timeOf(e) },
		"kernel_sha256": func(_ *jobHistory, e *event) value { return e.Kernel },
		"emulated": func(_ *jobHistory, e *event) value {
			if e.Emulated == nil {
				return value{}
			}
			return boolean(*e.Emulated)
		},
	})},
	{name: "audit.security_events", key: []string{"event_id"}, rows: ofKind(Security), columns: map[string]column{
		"job_id":      jobID,
		"job_tenant":  jobTenant,
		"job_actor":   jobActor,
		"attempt":     attemptNumber,
		"event_id":    func(_ *jobHistory, e *event) value { return e.id },
		"type":        func(_ *jobHistory, e *event) value { return e.Type },
		"detail":      func(_ *jobHistory, e *event) value { return e.private.Detail },
		"occurred_at": func(_ *jobHistory, e *event) value { return timeOf(e) },
	}},
	networkView, packagesView, reposView,
}
