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
	// rows returns the events of which each has a row.
	rows    func(*story) []*event
	columns map[string]column
}

// column gives the value that the row of an event must have.
type column func(s *story, e *event) value

// jobColumns adds the columns that are the same wherever a job is shown.
func jobColumns(columns map[string]column) map[string]column {
	columns["job_id"] = jobID
	columns["tenant"] = func(s *story, _ *event) value { return s.submitted.Tenant }
	columns["network_mode"] = func(s *story, e *event) value { return cmp.Or(e.NetworkMode, s.submitted.NetworkMode) }
	columns["submitted_at"] = func(s *story, _ *event) value { return timestamp(s.submitted.Time) }
	columns["actor"] = func(s *story, _ *event) value { return s.submitted.private.Actor }
	columns["runtime"] = func(s *story, _ *event) value { return s.submitted.private.Runtime }
	columns["code_sha256"] = func(s *story, _ *event) value { return s.codeHash() }
	columns["spec_sha256"] = func(s *story, _ *event) value { return s.submitted.private.SpecSHA256 }
	columns["labels"] = func(s *story, _ *event) value { return cmp.Or(s.submitted.private.Labels, text("{}")) }
	return columns
}

func jobID(s *story, _ *event) value { return text(s.id.String()) }

func attemptNumber(_ *story, e *event) value { return e.Attempt }

func timeOf(e *event) value {
	if e == nil || e == nothing {
		return value{}
	}
	return timestamp(e.Time)
}

func (s *story) end() *event { return cmp.Or(s.final, nothing) }

// endOf returns the event that closed the attempt which an event started.
func (s *story) endOf(started *event) *event {
	for _, a := range s.attempts {
		if a.started == started && a.lost != nil {
			return a.lost
		}
	}
	return s.end()
}

func ofKind(kind Kind) func(*story) []*event {
	return func(s *story) (events []*event) {
		for _, e := range s.events {
			if e.Kind == kind && s.submitted != nil && !s.purged {
				events = append(events, e)
			}
		}
		return events
	}
}

var views = []view{
	{name: "audit.jobs", rows: ofKind(Submitted), columns: jobColumns(map[string]column{
		"database_role": func(_ *story, e *event) value { return e.private.DatabaseRole },
		"batch":         func(_ *story, e *event) value { return e.Batch },
		"key":           func(_ *story, e *event) value { return e.private.Key },
		"rerun_of":      func(_ *story, e *event) value { return e.RerunOf },
		"priority":      func(_ *story, e *event) value { return e.Priority },
		"status":        func(s *story, _ *event) value { return s.status() },
		"verdict":       func(s *story, _ *event) value { return s.end().Verdict },
		"exit_code":     func(s *story, _ *event) value { return s.end().ExitCode },
		"signal":        func(s *story, _ *event) value { return s.end().Signal },
		"limit_name":    func(s *story, _ *event) value { return s.end().Limit },
		"message":       func(s *story, _ *event) value { return s.end().private.Message },
		"finished_at":   func(s *story, _ *event) value { return timeOf(s.final) },
		"erased_at":     func(s *story, _ *event) value { return timeOf(s.erased) },
		"held":          func(s *story, _ *event) value { return boolean(s.held) },
	})},
	{name: "audit.executions", key: []string{"attempt"}, rows: ofKind(Started), columns: jobColumns(map[string]column{
		"attempt": attemptNumber,
		"status": func(s *story, e *event) value {
			if s.endOf(e).Kind == Lost {
				return text(string(Lost))
			}
			return cmp.Or(s.endOf(e).Status, text(string(job.Running)))
		},
		"exit_code":    func(s *story, e *event) value { return s.endOf(e).ExitCode },
		"signal":       func(s *story, e *event) value { return s.endOf(e).Signal },
		"message":      func(s *story, e *event) value { return s.endOf(e).private.Message },
		"wall_ms":      func(s *story, e *event) value { return s.endOf(e).Usage.Wall },
		"cpu_ms":       func(s *story, e *event) value { return s.endOf(e).Usage.CPU },
		"memory_bytes": func(s *story, e *event) value { return s.endOf(e).Usage.Memory },
		"finished_at":  func(s *story, e *event) value { return timeOf(s.endOf(e)) },
		"image_digest": func(_ *story, e *event) value { return e.ImageDigest },
		"backend":      func(_ *story, e *event) value { return e.Backend },
		"enforcement":  func(_ *story, e *event) value { return e.Enforcement },
		"host":         func(_ *story, e *event) value { return e.Host },
		"limits":       func(_ *story, e *event) value { return e.Limits },
		"started_at":   func(_ *story, e *event) value { return timeOf(e) },
	})},
	{name: "audit.security_events", key: []string{"event_id"}, rows: ofKind(Security), columns: map[string]column{
		"job_id":      jobID,
		"attempt":     attemptNumber,
		"event_id":    func(_ *story, e *event) value { return e.id },
		"type":        func(_ *story, e *event) value { return e.Type },
		"detail":      func(_ *story, e *event) value { return e.private.Detail },
		"occurred_at": func(_ *story, e *event) value { return timeOf(e) },
	}},
	networkView, packagesView,
}
