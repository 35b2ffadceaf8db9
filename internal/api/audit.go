package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// Search is the parameters that select jobs of the record. huma reads only those of an exported struct.
type Search struct {
	Tenant   string   `query:"tenant" doc:"For a key of every tenant"`
	Actor    string   `query:"actor"`
	Batch    job.ID   `query:"batch"`
	Labels   []string `query:"label,explode" doc:"NAME=VALUE; a job must have all that are given"`
	Statuses []string `query:"status,explode" doc:"A job must have one of these"`
	Since    string   `query:"since" doc:"Submitted from this date, time or age on, such as 2026-03-01 or 7d"`
	Until    string   `query:"until" doc:"Submitted up to this; a day is included whole"`
	Hash     string   `query:"hash" doc:"The SHA-256 of the code or of another file, or its first 8 digits or more"`
	Limit    int      `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

type auditQuery struct {
	Search
	Event  string `query:"event" doc:"A kind of event or a type of security event that the job has"`
	Cursor job.ID `query:"cursor"`
}

type securityQuery struct {
	Search
	Type   string `query:"type"`
	Cursor int64  `query:"cursor" minimum:"0"`
}

type receiptQuery struct {
	ID      job.ID `path:"id"`
	Content bool   `query:"content" doc:"Include the code, input and output, which needs the scope read"`
}

type auditPage struct {
	Jobs []audit.Job `json:"jobs"`
	Next job.ID      `json:"next_cursor,omitzero"`
}

type securityPage struct {
	Events []audit.SecurityEvent `json:"events"`
	Next   int64                 `json:"next_cursor,omitempty"`
}

// connection is a row of audit.network_log.
type connection struct {
	Attempt     int        `json:"attempt"`
	Destination string     `json:"destination"`
	Port        int        `json:"port"`
	Address     string     `json:"address,omitempty"`
	Decision    string     `json:"decision"`
	Reason      string     `json:"reason,omitempty"`
	Credential  string     `json:"credential,omitempty"`
	Count       int64      `json:"count" doc:"How many repeats the row stands for"`
	BytesIn     int64      `json:"bytes_in"`
	BytesOut    int64      `json:"bytes_out"`
	OpenedAt    time.Time  `json:"opened_at"`
	ClosedAt    *time.Time `json:"closed_at,omitempty"`
}

type connectionList struct {
	Connections []connection `json:"connections"`
}

type ledgerState struct {
	// Checkpoint is the newest signed note, and Size how many events it covers.
	Checkpoint string     `json:"checkpoint,omitempty"`
	Size       int64      `json:"size"`
	SignedAt   *time.Time `json:"signed_at,omitempty"`
	Restarts   int        `json:"restarts" doc:"How often an operator has begun a new log after a restore"`
	Unsealed   int64      `json:"unsealed_events"`
	SealingLag float64    `json:"sealing_lag_seconds"`
}

func (s *Server) auditRoutes() {
	db := s.Store.DB()
	answer(s, route{pattern: "GET /v1/audit/jobs", id: "search", summary: "Search the record, newest first", needs: auditing},
		func(ctx context.Context, c *call, q *auditQuery) (page auditPage, err error) {
			f, err := q.filter(c)
			if f.Event = audit.ParseName(q.Event); err == nil {
				page.Jobs, err = audit.Page(ctx, db, f, q.Cursor, q.Limit+1)
			}
			if len(page.Jobs) > q.Limit {
				page = auditPage{page.Jobs[:q.Limit], page.Jobs[q.Limit-1].ID}
			}
			return page, err
		})
	answer(s, route{pattern: "GET /v1/audit/security-events", id: "list-security-events", summary: "List security events, newest first", needs: auditing},
		func(ctx context.Context, c *call, q *securityQuery) (page securityPage, err error) {
			f, err := q.filter(c)
			if err == nil {
				page.Events, err = audit.SecurityPage(ctx, db, f, audit.ParseName(q.Type), q.Cursor, q.Limit+1)
			}
			if len(page.Events) > q.Limit {
				page = securityPage{page.Events[:q.Limit], page.Events[q.Limit-1].ID}
			}
			return page, err
		})
	answer(s, route{pattern: "GET /v1/audit/jobs/{id}", id: "get-timeline", summary: "Get a job's record and timeline", needs: auditing},
		func(ctx context.Context, c *call, p *byID) (audit.Timeline, error) {
			if _, err := c.recorded(ctx, p.ID); err != nil {
				return audit.Timeline{}, err
			}
			return audit.Show(ctx, db, p.ID)
		})
	answer(s, route{pattern: "GET /v1/audit/jobs/{id}/network", id: "list-connections", summary: "List a job's connections and refusals", needs: auditing},
		func(ctx context.Context, c *call, p *byID) (list connectionList, err error) {
			if _, err := c.recorded(ctx, p.ID); err != nil {
				return list, err
			}
			rows, _ := db.Query(ctx, "SELECT row_to_json(n) FROM audit.network_log n WHERE job_id = $1 ORDER BY attempt, number", p.ID)
			list.Connections, err = pgx.CollectRows(rows, pgx.RowTo[connection])
			return list, err
		})
	answer(s, route{
		pattern: "GET /v1/audit/jobs/{id}/receipt", id: "get-receipt", summary: "Get the proof of a job that has ended", needs: auditing,
		more: "`audit verify` checks it with only the ledger's public key.",
	}, getReceipt)
	answer(s, route{pattern: "GET /v1/audit/ledger", id: "get-ledger", summary: "Get the newest checkpoint, and what waits for the next", needs: auditing},
		func(ctx context.Context, _ *call, _ *none) (ledgerState, error) { return s.ledgerState(ctx) })
}

func (q Search) filter(c *call) (f audit.Filter, err error) {
	f = audit.Filter{Tenant: q.Tenant, Actor: q.Actor, Batch: q.Batch}
	if c.tenant != "" {
		if f.Tenant = c.tenant; q.Tenant != "" && q.Tenant != c.tenant {
			return f, refuse(http.StatusForbidden, "scope", "this key reads only the tenant %s", c.tenant)
		}
	}
	span := func(field, text string) (span audit.Span) {
		if text != "" && err == nil {
			if span, err = audit.ParseSpan(text, time.Now()); err != nil {
				err = invalid(field, "%v", err)
			}
		}
		return span
	}
	f.Labels, f.Statuses, err = parseSelectors(q.Labels, q.Statuses)
	f.Since, f.Until = span("since", q.Since).Start, span("until", q.Until).End
	if q.Hash != "" && err == nil {
		if f.Hash, err = audit.ParseHash(q.Hash); err != nil {
			err = invalid("hash", "%v", err)
		}
	}
	return f, err
}

// recorded is owns for the ledger, which also knows the jobs that have been purged.
func (c *call) recorded(ctx context.Context, id job.ID) (ended bool, err error) {
	var owned bool
	err = c.server.Store.DB().QueryRow(ctx, `
		SELECT count(*) FILTER (WHERE kind = 'submitted' AND $2 IN ('', convert_from(body, 'UTF8')::jsonb->>'tenant')) > 0,
			count(*) FILTER (WHERE kind IN ('ended', 'rejected')) > 0
		FROM sandtrail.events WHERE job_id = $1`, id, c.tenant).Scan(&owned, &ended)
	if err == nil && !owned {
		err = fmt.Errorf("%w: %s", store.ErrNotFound, id)
	}
	return ended, err
}

func getReceipt(ctx context.Context, c *call, q *receiptQuery) (receipt *ledger.Receipt, err error) {
	ended, err := c.recorded(ctx, q.ID)
	switch {
	case err != nil:
		return nil, err
	case q.Content && !c.key.Has(apikey.Read):
		return nil, c.need(apikey.Read)
	case !ended:
		return nil, refuse(http.StatusConflict, "not_ended", "job %s has not ended", q.ID)
	}
	err = c.hold(ctx, func(ctx context.Context) error {
		receipt, err = ledger.MakeReceipt(ctx, c.server.Store.DB(), q.ID, q.Content)
		return err
	})
	if errors.Is(err, ledger.ErrUnsealed) {
		err = refuse(http.StatusServiceUnavailable, "unsealed", "%v", err)
	}
	return receipt, err
}

func (s *Server) ledgerState(ctx context.Context) (state ledgerState, err error) {
	err = s.Store.DB().QueryRow(ctx, `
		SELECT coalesce(note, ''), coalesce(size, 0), signed_at AT TIME ZONE 'UTC', coalesce(log - 1, 0), unsealed,
			coalesce((SELECT extract(epoch FROM now() - occurred_at) FROM sandtrail.events WHERE id = oldest), 0)
		FROM (SELECT count(*) AS unsealed, min(event_id) AS oldest FROM sandtrail.unsealed) AS u
		LEFT JOIN (SELECT * FROM sandtrail.checkpoints ORDER BY log DESC, size DESC, id DESC LIMIT 1) AS c ON true`,
	).Scan(&state.Checkpoint, &state.Size, &state.SignedAt, &state.Restarts, &state.Unsealed, &state.SealingLag)
	return state, err
}
