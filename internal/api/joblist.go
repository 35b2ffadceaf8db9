package api

import (
	"context"
	"regexp"
	"strings"

	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

type jobQuery struct {
	PeriodParams
	Batch      job.ID   `query:"batch"`
	Key        string   `query:"key"`
	Labels     []string `query:"label,explode" doc:"NAME=VALUE; a job must have all that are given"`
	Statuses   []string `query:"status,explode" doc:"A job must have one of these"`
	Runtimes   []string `query:"runtime,explode" doc:"A job must have one of these"`
	Workspaces []string `query:"workspace,explode" doc:"A job must have run in a workspace with one of these names"`
	IDs        []string `query:"id,explode" doc:"The id of a job or of its batch, or the last 8 digits or more of one"`
	Order      string   `query:"order" enum:"oldest,newest" default:"oldest" doc:"Which come first"`
	Cursor     job.ID   `query:"cursor" doc:"The next_cursor of the page before"`
	Limit      int      `query:"limit" default:"100" minimum:"1" maximum:"10000"`
}

type jobPage struct {
	Jobs []store.JobSummary `json:"jobs"`
	Next job.ID             `json:"next_cursor,omitzero" doc:"Absent on the last page"`
}

func listJobs(ctx context.Context, c *call, q *jobQuery) (page jobPage, err error) {
	search, err := q.search()
	if err != nil {
		return page, err
	}
	ids, err := c.server.Store.Search(ctx, c.tenant, search)
	if err != nil {
		return page, err
	}
	if len(ids) > q.Limit {
		ids, page.Next = ids[:q.Limit], ids[q.Limit-1]
	}
	page.Jobs, err = c.server.Store.JobSummaries(ctx, ids)
	return page, err
}

var idEnding = regexp.MustCompile(`^[0-9a-f]{8,32}$`)

func (q *jobQuery) search() (s store.JobSearch, err error) {
	s = store.JobSearch{
		Filter:   job.Filter{Batch: q.Batch, Key: q.Key, After: q.Cursor, Limit: q.Limit + 1},
		Runtimes: q.Runtimes, Workspaces: q.Workspaces, Newest: q.Order == "newest",
	}
	for _, id := range q.IDs {
		ending := strings.ToLower(strings.ReplaceAll(id, "-", ""))
		if s.IDEndings = append(s.IDEndings, ending); !idEnding.MatchString(ending) {
			return s, invalid("id", "%.40q is not an id, or the last 8 digits or more of one", id)
		}
	}
	if s.Since, s.Until, err = q.period(); err != nil {
		return s, err
	}
	s.Labels, s.Statuses, err = parseSelectors(q.Labels, q.Statuses)
	return s, err
}

func parseSelectors(pairs, names []string) (labels map[string]string, statuses []job.Status, err error) {
	labels = map[string]string{}
	for _, pair := range pairs {
		name, value, paired := strings.Cut(pair, "=")
		if _, repeated := labels[name]; !paired || repeated {
			return nil, nil, invalid("label", "give each label once, as NAME=VALUE")
		}
		labels[name] = value
	}
	for name := range strings.FieldsFuncSeq(strings.Join(names, ","), func(r rune) bool { return r == ',' }) {
		status, err := query.ParseStatus(name)
		if err != nil {
			return nil, nil, invalid("status", "%v", err)
		}
		statuses = append(statuses, status)
	}
	return labels, statuses, nil
}
