package api

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/lib/timespan"
)

// PeriodParams bound a search in time. These structs are exported because huma reads only exported embedded ones.
type PeriodParams struct {
	Since string `query:"since" doc:"From this date, time or age on, such as 2026-03-01 or 7d"`
	Until string `query:"until" doc:"Up to this; a day is included whole"`
}

// SearchParams select jobs in the audit record. A job must match one value of each list but that of labels.
type SearchParams struct {
	PeriodParams
	Labels       []string `query:"label,explode" doc:"NAME=VALUE; a job must have all that are given"`
	IDs          []string `query:"id,explode" doc:"A job's id, or its last 8 digits or more"`
	Tenants      []string `query:"tenant,explode" doc:"For a key of every tenant"`
	Workspaces   []string `query:"workspace,explode"`
	Batches      []string `query:"batch,explode"`
	Runtimes     []string `query:"runtime,explode"`
	Statuses     []string `query:"status,explode" doc:"A job must have one of these"`
	Codes        []string `query:"code,explode" doc:"The SHA-256 of code that the job ran, or its first 8 digits or more"`
	Hashes       []string `query:"hash,explode" doc:"The same, of the code or of any other file"`
	Events       []string `query:"event,explode" doc:"A kind of event or a type of security event"`
	Destinations []string `query:"destination,explode" doc:"A name, *.suffix or address that the job reached or was refused"`
}

// SubmitterParams also select jobs by who submitted them.
type SubmitterParams struct {
	SearchParams
	Actors []string `query:"actor,explode"`
	Keys   []string `query:"key_id,explode"`
}

// confine returns the tenant that a request is about, which is empty for all. It refuses one that is not the key's.
func (c *call) confine(asked string) (string, error) {
	if c.tenant == "" {
		return asked, nil
	} else if asked != "" && asked != c.tenant {
		return "", newProblem(http.StatusForbidden, "scope", "this key has only the tenant %s", c.tenant)
	}
	return c.tenant, nil
}

func (q PeriodParams) period() (since, until time.Time, err error) {
	span := func(field, text string) (span timespan.Span) {
		if text != "" && err == nil {
			if span, err = timespan.Parse(text, time.Now()); err != nil {
				err = invalid(field, "%v", err)
			}
		}
		return span
	}
	since, until = span("since", q.Since).Start, span("until", q.Until).End
	return since, until, err
}

func (q SearchParams) filter(c *call) (f query.Filter, err error) {
	if f.Since, f.Until, err = q.period(); err != nil {
		return f, err
	} else if f.Labels, _, err = parseSelectors(q.Labels, nil); err != nil {
		return f, err
	}
	for _, tenant := range q.Tenants {
		if _, err := c.confine(tenant); err != nil {
			return f, err
		}
	}
	if f.Tenant = c.tenant; c.tenant != "" {
		q.Tenants = nil
	}
	err = addValues(&f, map[query.Field][]string{
		query.ByID: q.IDs, query.ByTenant: q.Tenants, query.ByWorkspace: q.Workspaces, query.ByBatch: q.Batches, query.ByRuntime: q.Runtimes,
		query.ByStatus: strings.Split(strings.Join(q.Statuses, ","), ","), query.ByCode: q.Codes, query.ByHash: q.Hashes, query.ByEvent: q.Events,
		query.ByDestination: q.Destinations,
	})
	return f, err
}

func (q SubmitterParams) filter(c *call) (query.Filter, error) {
	f, err := q.SearchParams.filter(c)
	if err == nil {
		err = addValues(&f, map[query.Field][]string{query.ByActor: q.Actors, query.ByKey: q.Keys})
	}
	return f, err
}

// addValues takes an empty value for none, as a form sends a field that was left empty.
func addValues(f *query.Filter, values map[query.Field][]string) error {
	for _, field := range slices.Sorted(maps.Keys(values)) {
		for _, value := range values[field] {
			if value == "" {
				continue
			} else if err := f.Add(field, value); err != nil {
				return invalid(string(field), "%v", err)
			}
		}
	}
	return nil
}
