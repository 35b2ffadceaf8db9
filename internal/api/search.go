package api

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/job"
)

type auditQuery struct {
	SubmitterParams
	Cursor job.ID `query:"cursor" doc:"The next_cursor of a page, for older jobs"`
	Newer  job.ID `query:"newer_than" doc:"The previous_cursor of a page, for newer jobs"`
	Total  bool   `query:"total" default:"true" doc:"Count all that match"`
	Limit  int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

type auditPage struct {
	Jobs     []query.Job `json:"jobs"`
	Next     job.ID      `json:"next_cursor,omitzero"`
	Previous job.ID      `json:"previous_cursor,omitzero"`
	Total    *int64      `json:"total,omitempty"`
}

type securityQuery struct {
	SubmitterParams
	Types  []string `query:"type,explode"`
	Cursor int64    `query:"cursor" minimum:"0"`
	Limit  int      `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

type securityPage struct {
	Events []query.SecurityEvent `json:"events"`
	Next   int64                 `json:"next_cursor,omitempty"`
}

type accessQuery struct {
	SearchParams
	Actor  string      `query:"actor" doc:"Who read"`
	KeyID  string      `query:"key_id" doc:"With which key"`
	What   access.What `query:"what"`
	Cursor string      `query:"cursor" pattern:"^[0-9]{1,18}[.][0-9]{1,9}$"`
	Limit  int         `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

type accessPage struct {
	Reads []query.Read `json:"reads"`
	Next  string       `json:"next_cursor,omitempty"`
}

type changesQuery struct {
	PeriodParams
	Tenant  string           `query:"tenant" doc:"For a key of every tenant"`
	Actor   string           `query:"actor"`
	Subject string           `query:"subject" doc:"A key's id, a tenant, a role or a host"`
	What    query.ChangeKind `query:"what"`
	Cursor  int64            `query:"cursor" minimum:"0"`
	Limit   int              `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

type changesPage struct {
	Changes []query.Change `json:"changes"`
	Next    int64          `json:"next_cursor,omitempty"`
}

func (s *Server) searchRoutes() {
	handleJSON(s, route{
		pattern: "GET /v1/audit/jobs", id: "search", summary: "Search the record, newest first", scopes: scopeAudit,
	}, searchJobs)
	handleJSON(s, route{
		pattern: "GET /v1/audit/security-events", id: "list-security-events", summary: "List security events, newest first", scopes: scopeAudit,
		description: "`since` and `until` apply to the event, and the other filters to its job.",
	}, listSecurityEvents)
	handleJSON(s, route{
		pattern: "GET /v1/audit/access", id: "list-reads", summary: "List reads of content, newest first", scopes: scopeAudit,
	}, listReads)
	handleJSON(s, route{
		pattern: "GET /v1/audit/changes", id: "list-changes", summary: "List acts of administration, newest first", scopes: scopeAudit,
		description: "A key of one tenant sees only that tenant's.",
	}, listChanges)
}

func searchJobs(ctx context.Context, c *call, q *auditQuery) (page auditPage, err error) {
	f, err := q.filter(c)
	from, newer := q.Cursor, !q.Newer.IsZero()
	switch {
	case err != nil:
		return page, err
	case newer && !from.IsZero():
		return page, invalid("newer_than", "give it or cursor, not both")
	case newer:
		from = q.Newer
	}
	if page.Jobs, err = query.JobsPage(ctx, c.server.Store, f, from, newer, q.Limit+1); err != nil {
		return page, err
	}
	more := len(page.Jobs) > q.Limit
	hasOlder, hasNewer := more, !from.IsZero()
	if newer {
		hasOlder, hasNewer = true, more
		page.Jobs = page.Jobs[max(len(page.Jobs)-q.Limit, 0):]
	}
	if page.Jobs = page.Jobs[:min(len(page.Jobs), q.Limit)]; hasOlder && len(page.Jobs) > 0 {
		page.Next = page.Jobs[len(page.Jobs)-1].ID
	}
	if hasNewer && len(page.Jobs) > 0 {
		page.Previous = page.Jobs[0].ID
	}
	if q.Total {
		page.Total = new(int64)
		*page.Total, err = query.Count(ctx, c.server.Store, f)
	}
	return page, err
}

func listSecurityEvents(ctx context.Context, c *call, q *securityQuery) (page securityPage, err error) {
	f, err := q.filter(c)
	if err == nil {
		err = addValues(&f, map[query.Field][]string{query.ByEvent: q.Types})
	}
	if err == nil {
		page.Events, err = query.SecurityEventsPage(ctx, c.server.Store, f, q.Cursor, q.Limit+1)
	}
	if len(page.Events) > q.Limit {
		page = securityPage{page.Events[:q.Limit], page.Events[q.Limit-1].ID}
	}
	return page, err
}

func listReads(ctx context.Context, c *call, q *accessQuery) (accessPage, error) {
	jobs, err := q.filter(c)
	if err != nil {
		return accessPage{}, err
	} else if q.What != "" && !slices.Contains(access.Kinds, q.What) {
		return accessPage{}, invalid("what", "it is not one of %s", access.Kinds)
	}
	f := query.ReadFilter{Jobs: jobs, Actor: q.Actor, KeyID: q.KeyID, What: q.What, Since: jobs.Since, Until: jobs.Until}
	f.Jobs.Since, f.Jobs.Until = time.Time{}, time.Time{}
	_, _ = fmt.Sscanf(q.Cursor, "%d.%d", &f.BeforeEvent, &f.BeforeNumber) // It is empty, or has matched its pattern.
	page := accessPage{Reads: []query.Read{}}
	err = query.Reads(ctx, c.server.Store, f, q.Limit+1, func(r query.Read) error { page.Reads = append(page.Reads, r); return nil })
	if len(page.Reads) > q.Limit {
		last := page.Reads[q.Limit-1]
		page = accessPage{page.Reads[:q.Limit], fmt.Sprintf("%d.%d", last.Event, last.Number)}
	}
	return page, err
}

func listChanges(ctx context.Context, c *call, q *changesQuery) (page changesPage, err error) {
	f := query.ChangeFilter{Actor: q.Actor, Subject: q.Subject, What: q.What, Before: q.Cursor}
	if f.Since, f.Until, err = q.period(); err != nil {
		return page, err
	} else if f.Tenant, err = c.confine(q.Tenant); err != nil {
		return page, err
	} else if q.What != "" && !slices.Contains(query.ChangeKinds, q.What) {
		return page, invalid("what", "it is not one of %s", query.ChangeKinds)
	}
	page.Changes = []query.Change{}
	err = query.Changes(ctx, c.server.Store, f, q.Limit+1, func(change query.Change) error { page.Changes = append(page.Changes, change); return nil })
	if len(page.Changes) > q.Limit {
		page = changesPage{page.Changes[:q.Limit], page.Changes[q.Limit-1].Event}
	}
	return page, err
}
