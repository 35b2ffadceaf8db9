package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/lib/timespan"
	"github.com/sandtrail/sandtrail/job"
)

// SearchParams holds the query parameters that select jobs in the audit record. It is exported because huma reads only
// exported embedded structs.
type SearchParams struct {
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
	SearchParams
	Event  string `query:"event" doc:"A kind of event or a type of security event that the job has"`
	Cursor job.ID `query:"cursor"`
}

type securityQuery struct {
	SearchParams
	Type   string `query:"type"`
	Cursor int64  `query:"cursor" minimum:"0"`
}

type receiptQuery struct {
	ID      job.ID `path:"id"`
	Content bool   `query:"content" doc:"Include the code, input and output, which needs the scope read"`
}

type auditPage struct {
	Jobs []query.Job `json:"jobs"`
	Next job.ID      `json:"next_cursor,omitzero"`
}

type securityPage struct {
	Events []query.SecurityEvent `json:"events"`
	Next   int64                 `json:"next_cursor,omitempty"`
}

type connectionList struct {
	Connections []query.Connection `json:"connections"`
}

func (s *Server) auditRoutes() {
	db := s.Store
	handleJSON(s, route{pattern: "GET /v1/audit/jobs", id: "search", summary: "Search the record, newest first", scopes: scopeAudit},
		func(ctx context.Context, c *call, q *auditQuery) (page auditPage, err error) {
			f, err := q.filter(c)
			if f.Event = query.ParseName(q.Event); err == nil {
				page.Jobs, err = query.JobsPage(ctx, db, f, q.Cursor, q.Limit+1)
			}
			if len(page.Jobs) > q.Limit {
				page = auditPage{page.Jobs[:q.Limit], page.Jobs[q.Limit-1].ID}
			}
			return page, err
		})
	handleJSON(s, route{pattern: "GET /v1/audit/security-events", id: "list-security-events", summary: "List security events, newest first", scopes: scopeAudit},
		func(ctx context.Context, c *call, q *securityQuery) (page securityPage, err error) {
			f, err := q.filter(c)
			if err == nil {
				page.Events, err = query.SecurityEventsPage(ctx, db, f, query.ParseName(q.Type), q.Cursor, q.Limit+1)
			}
			if len(page.Events) > q.Limit {
				page = securityPage{page.Events[:q.Limit], page.Events[q.Limit-1].ID}
			}
			return page, err
		})
	handleJSON(s, route{pattern: "GET /v1/audit/jobs/{id}", id: "get-timeline", summary: "Get a job's record and timeline", scopes: scopeAudit},
		func(ctx context.Context, c *call, p *byID) (query.Timeline, error) {
			if _, err := c.checkAuditAccess(ctx, p.ID); err != nil {
				return query.Timeline{}, err
			}
			return query.JobTimeline(ctx, db, p.ID)
		})
	handleJSON(s, route{pattern: "GET /v1/audit/jobs/{id}/network", id: "list-connections", summary: "List a job's connections and refusals", scopes: scopeAudit},
		func(ctx context.Context, c *call, p *byID) (list connectionList, err error) {
			if _, err := c.checkAuditAccess(ctx, p.ID); err != nil {
				return list, err
			}
			list.Connections, err = query.Connections(ctx, db, p.ID)
			return list, err
		})
	handle(s, route{
		pattern: "GET /v1/audit/jobs/{id}/receipt", id: "get-receipt", summary: "Get the proof of a job that has ended", scopes: scopeAudit,
		description: "`audit verify` checks it with only the ledger's public key.", response: bodyOf[*ledger.Receipt](jsonType),
	}, sendReceipt)
	handleJSON(s, route{pattern: "GET /v1/audit/ledger", id: "get-ledger", summary: "Get the newest checkpoint, and what waits for the next", scopes: scopeAudit},
		func(ctx context.Context, _ *call, _ *noParams) (ledger.State, error) {
			return ledger.ReadState(ctx, db)
		})
}

func (q SearchParams) filter(c *call) (f query.Filter, err error) {
	f = query.Filter{Tenant: q.Tenant, Actor: q.Actor, Batch: q.Batch}
	if c.tenant != "" {
		if f.Tenant = c.tenant; q.Tenant != "" && q.Tenant != c.tenant {
			return f, newProblem(http.StatusForbidden, "scope", "this key reads only the tenant %s", c.tenant)
		}
	}
	span := func(field, text string) (span timespan.Span) {
		if text != "" && err == nil {
			if span, err = timespan.Parse(text, time.Now()); err != nil {
				err = invalid(field, "%v", err)
			}
		}
		return span
	}
	f.Labels, f.Statuses, err = parseSelectors(q.Labels, q.Statuses)
	f.Since, f.Until = span("since", q.Since).Start, span("until", q.Until).End
	if q.Hash != "" && err == nil {
		if f.Hash, err = query.ParseHash(q.Hash); err != nil {
			err = invalid("hash", "%v", err)
		}
	}
	return f, err
}

// checkAuditAccess is like checkAccess, but looks in the ledger, so it also finds purged jobs. It reports whether the
// job has ended.
func (c *call) checkAuditAccess(ctx context.Context, id job.ID) (ended bool, err error) {
	return query.HasEnded(ctx, c.server.Store, c.tenant, id)
}

func sendReceipt(ctx context.Context, c *call, q *receiptQuery) error {
	receipt, err := makeReceipt(ctx, c, q)
	if err == nil && receipt.Content != nil {
		err = c.reader.recordRead(ctx, q.ID, access.Receipt)
	}
	if err != nil {
		return err
	}
	c.Header().Set("Content-Type", jsonType)
	return c.transfer(func() error { return receipt.WriteJSON(ctx, c) })
}

func makeReceipt(ctx context.Context, c *call, q *receiptQuery) (receipt *ledger.Receipt, err error) {
	ended, err := c.checkAuditAccess(ctx, q.ID)
	switch {
	case err != nil:
		return nil, err
	case q.Content && !c.key.HasScope(apikey.Read):
		return nil, c.requireScopes(apikey.Read)
	case !ended:
		return nil, newProblem(http.StatusConflict, "not_ended", "job %s has not ended", q.ID)
	}
	err = c.longRunning(ctx, func(ctx context.Context) error {
		receipt, err = ledger.MakeReceipt(ctx, c.server.Store, q.ID, q.Content)
		return err
	})
	if errors.Is(err, ledger.ErrUnsealed) {
		err = newProblem(http.StatusServiceUnavailable, "unsealed", "%v", err)
	}
	return receipt, err
}
