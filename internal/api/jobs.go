package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// idsAtOnce is the most ids that one request may name or find.
const idsAtOnce = 10000

type none struct{}

type byID struct {
	ID job.ID `path:"id"`
}

type waiting struct {
	Wait bool `query:"wait" doc:"Answer at the end"`
}

type byIDWaiting struct {
	ID   job.ID `path:"id"`
	Wait bool   `query:"wait" doc:"Answer at the end"`
}

type jobQuery struct {
	Batch    job.ID   `query:"batch"`
	Key      string   `query:"key"`
	Labels   []string `query:"label,explode" doc:"NAME=VALUE; a job must have all that are given"`
	Statuses []string `query:"status,explode" doc:"A job must have one of these"`
	Order    string   `query:"order" enum:"oldest,newest" default:"oldest" doc:"Which come first"`
	Cursor   job.ID   `query:"cursor" doc:"The next_cursor of the page before"`
	Limit    int      `query:"limit" default:"100" minimum:"1" maximum:"10000"`
}

// filter is a job.Filter as it travels.
type filter struct {
	IDs      []job.ID          `json:"ids,omitzero" maxItems:"10000"`
	Batch    job.ID            `json:"batch,omitzero"`
	Key      string            `json:"key,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Statuses []job.Status      `json:"statuses,omitempty"`
	After    job.ID            `json:"after,omitzero" doc:"Only jobs with a later id"`
	Limit    int               `json:"limit,omitempty"`
}

type jobIDs struct {
	IDs   []job.ID `json:"ids"`
	Batch job.ID   `json:"batch,omitzero" doc:"The jobs' batch, if they have one, which makes a wait quicker"`
}

type jobPage struct {
	Jobs []store.JobSummary `json:"jobs"`
	Next job.ID             `json:"next_cursor,omitzero" doc:"Absent on the last page"`
}

func (s *Server) jobRoutes() {
	handle(s, route{
		pattern: "POST /v1/jobs", id: "submit", summary: "Submit a job", needs: submitting, status: http.StatusAccepted,
		more:  "Answers 202 once the job is durable. With wait, which needs the scope read, it answers 200 at the job's end, or 202 if the server stops first.",
		takes: as[job.Job](jsonType), gives: as[job.Result](jsonType),
	}, submit)
	s.spec.OpenAPI().Paths["/v1/jobs"].Post.Responses["200"] = s.spec.OpenAPI().Paths["/v1/jobs"].Post.Responses["202"]
	answer(s, route{pattern: "GET /v1/jobs", id: "list-jobs", summary: "List jobs", needs: reading}, listJobs)
	answer(s, route{pattern: "GET /v1/jobs/{id}", id: "get-result", summary: "Get a job's state or result", needs: reading},
		func(ctx context.Context, c *call, p *byIDWaiting) (job.Result, error) {
			if p.Wait {
				if err := c.hold(ctx, func(ctx context.Context) error { return s.feeds.await(ctx, c.tenant, p.ID) }); err != nil {
					return job.Result{}, err
				}
			}
			return c.client.Result(ctx, p.ID)
		})
	answer(s, route{
		pattern: "POST /v1/jobs/{id}/cancel", id: "cancel-job", summary: "Cancel a job", needs: submitting,
		more: "It is final, though a running job shows as cancelled only once it has been killed. A job that has ended stays as it is.",
	}, func(ctx context.Context, c *call, p *byID) (job.Result, error) {
		if _, err := c.client.Cancel(ctx, job.Filter{IDs: []job.ID{p.ID}}); err != nil {
			return job.Result{}, err
		}
		return c.state(ctx, p.ID)
	})
	answer(s, route{
		pattern: "POST /v1/jobs/cancel", id: "cancel-jobs", summary: "Cancel the jobs that match", needs: submitting, takes: as[filter](jsonType),
	}, func(ctx context.Context, c *call, _ *none) (jobIDs, error) {
		return c.byFilter(ctx, 0, c.client.Cancel)
	})
	answer(s, route{
		pattern: "POST /v1/jobs/find", id: "find-jobs", summary: "Find the ids of up to 10,000 jobs that match", needs: reading, takes: as[filter](jsonType),
	}, func(ctx context.Context, c *call, _ *none) (jobIDs, error) {
		return c.byFilter(ctx, idsAtOnce, c.client.Find)
	})
	handle(s, route{
		pattern: "POST /v1/jobs/results", id: "get-results", summary: "Get the results of up to 10,000 jobs, one a line, in order", needs: reading,
		takes: as[jobIDs](jsonType), gives: as[job.Result](linesType),
	}, listResults)
}

func submit(ctx context.Context, c *call, p *waiting) error {
	var id job.ID
	accept := func() error {
		return c.receiveBytes(ctx, c.server.Settings.MaxBody, func(body []byte) (err error) {
			var j job.Job
			if err = j.UnmarshalJSON(bytes.TrimPrefix(body, byteOrderMark)); err == nil {
				id, err = c.client.Submit(ctx, j)
			}
			return err
		})
	}
	if err := c.acceptAndAwait(ctx, p.Wait, accept, &id); err != nil {
		return err
	}
	c.Header().Set("Location", "/v1/jobs/"+id.String())
	result, err := c.state(ctx, id)
	if err != nil {
		// The job is accepted, and an error would have it submitted again.
		result = job.Result{ID: id, Outcome: job.Outcome{Status: job.Queued}, SecurityEvents: []job.SecurityEvent{}}
	}
	if p.Wait && result.Status.Ended() {
		return writeJSON(c, http.StatusOK, result)
	}
	return writeJSON(c, http.StatusAccepted, result)
}

// acceptAndAwait refuses a wait before accept sets id. Once the job is accepted it is only ever cut short.
func (c *call) acceptAndAwait(ctx context.Context, wait bool, accept func() error, id *job.ID) error {
	if !wait {
		return accept()
	} else if err := c.need(apikey.Read); err != nil {
		return err
	}
	err := c.hold(ctx, func(ctx context.Context) error {
		if err := accept(); err != nil {
			return err
		}
		return c.server.feeds.await(ctx, c.tenant, *id)
	})
	if p, ok := errors.AsType[*problem](err); !id.IsZero() && (!ok || p.Status != http.StatusUnauthorized) {
		return nil
	}
	return err
}

// state is a job's result, or only its status if the key may not read.
func (c *call) state(ctx context.Context, id job.ID) (job.Result, error) {
	r, err := c.client.Result(ctx, id)
	if !c.key.HasScope(apikey.Read) {
		r = job.Result{ID: id, Outcome: job.Outcome{Status: r.Status}, SecurityEvents: []job.SecurityEvent{}, SubmittedAt: r.SubmittedAt}
	}
	return r, err
}

func listJobs(ctx context.Context, c *call, q *jobQuery) (page jobPage, err error) {
	f := job.Filter{Batch: q.Batch, Key: q.Key, After: q.Cursor, Limit: q.Limit + 1}
	if f.Labels, f.Statuses, err = parseSelectors(q.Labels, q.Statuses); err != nil {
		return page, err
	}
	find := c.server.Store.Find
	if q.Order == "newest" {
		find = c.server.Store.FindNewest
	}
	ids, err := find(ctx, c.tenant, f)
	if err != nil {
		return page, err
	}
	if len(ids) > q.Limit {
		ids, page.Next = ids[:q.Limit], ids[q.Limit-1]
	}
	page.Jobs, err = c.server.Store.JobSummaries(ctx, ids)
	return page, err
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

// byFilter applies the body's filter, to at most the given number of jobs unless that is 0.
func (c *call) byFilter(ctx context.Context, most int, apply func(context.Context, job.Filter) ([]job.ID, error)) (jobIDs, error) {
	f, err := receiveJSON[filter](ctx, c)
	if unknown := slices.IndexFunc(f.Statuses, func(s job.Status) bool { return !slices.Contains(query.Statuses, s) }); unknown >= 0 {
		err = invalid("statuses", "%.40q is not one of %s", f.Statuses[unknown], query.Statuses)
	} else if f.Limit < 0 || (most > 0 && f.Limit > most) {
		err = invalid("limit", "must be from 1 to %d", idsAtOnce)
	}
	if err != nil {
		return jobIDs{}, err
	}
	f.Limit = cmp.Or(f.Limit, most)
	ids, err := apply(ctx, job.Filter(f))
	return jobIDs{IDs: append([]job.ID{}, ids...)}, err
}

func listResults(ctx context.Context, c *call, p *waiting) error {
	named, err := receiveJSON[jobIDs](ctx, c)
	if err != nil {
		return err
	} else if len(named.IDs) > idsAtOnce {
		return invalid("ids", "there are %d; the limit is %d", len(named.IDs), idsAtOnce)
	}
	found, err := c.client.Find(ctx, job.Filter{IDs: append([]job.ID{}, named.IDs...)})
	if err != nil {
		return err
	}
	for _, id := range named.IDs {
		if _, exists := slices.BinarySearchFunc(found, id, func(a, b job.ID) int { return bytes.Compare(a[:], b[:]) }); !exists {
			return fmt.Errorf("%w: %s", client.ErrNotFound, id)
		}
	}
	return c.streamResults(ctx, client.Batch{ID: named.Batch, Jobs: named.IDs}, p.Wait)
}

// streamResults takes jobs that the caller may see. Its heartbeat is a space, which JSON allows before a value.
func (c *call) streamResults(ctx context.Context, batch client.Batch, wait bool) error {
	return c.hold(ctx, func(ctx context.Context) error {
		c.begin(linesType, " ")
		results := c.client.Results(ctx, batch.Jobs)
		if wait && len(batch.Jobs) == 1 {
			if err := c.server.feeds.await(ctx, c.tenant, batch.Jobs[0]); err != nil {
				return err
			}
		} else if wait {
			results = c.client.WaitBatch(ctx, batch)
		}
		encoder := json.NewEncoder(c)
		for result, err := range results {
			if err == nil {
				err = c.send(func() error { return encoder.Encode(result) })
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
