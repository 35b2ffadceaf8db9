package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// maxIDsPerRequest is the most jobs that one request may read or find.
	maxIDsPerRequest = 10000
	// maxIDsPerFilter is more than a body has room for, since clients do not divide a filter.
	maxIDsPerFilter = 250000
)

type noParams struct{}

type byID struct {
	ID job.ID `path:"id"`
}

type waitQuery struct {
	Wait bool `query:"wait" doc:"Answer at the end"`
}

type byIDWaiting struct {
	ID   job.ID `path:"id"`
	Wait bool   `query:"wait" doc:"Answer at the end"`
}

// filter is the JSON form of job.Filter.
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

func (s *Server) jobRoutes() {
	handle(s, route{
		pattern: "POST /v1/jobs", id: "submit", summary: "Submit a job", scopes: scopeSubmit, status: http.StatusAccepted,
		description: "Answers 202 once the job is durable. With wait, which needs the scope read, it answers 200 at the job's end, or 202 if the server stops first.",
		request:     bodyOf[job.Job](jsonType), response: bodyOf[job.Result](jsonType),
	}, submitJob)
	s.spec.OpenAPI().Paths["/v1/jobs"].Post.Responses["200"] = s.spec.OpenAPI().Paths["/v1/jobs"].Post.Responses["202"]
	handleJSON(s, route{pattern: "GET /v1/jobs", id: "list-jobs", summary: "List jobs", scopes: scopeRead}, listJobs)
	handleResult(s, route{pattern: "GET /v1/jobs/{id}", id: "get-result", summary: "Get a job's state or result", scopes: scopeRead},
		func(ctx context.Context, c *call, p *byIDWaiting) (job.Result, error) {
			if p.Wait {
				if err := c.longRunning(ctx, func(ctx context.Context) error { return s.follower.waitForEnd(ctx, c.tenant, p.ID) }); err != nil {
					return job.Result{}, err
				}
			}
			return c.client.Result(ctx, p.ID)
		})
	handleResult(s, route{
		pattern: "POST /v1/jobs/{id}/cancel", id: "cancel-job", summary: "Cancel a job", scopes: scopeSubmit,
		description: "It is final, though a running job shows as cancelled only once it has been killed. A job that has ended stays as it is.",
	}, func(ctx context.Context, c *call, p *byID) (job.Result, error) {
		if _, err := c.client.Cancel(ctx, job.Filter{IDs: []job.ID{p.ID}}); err != nil {
			return job.Result{}, err
		}
		return c.visibleResult(ctx, p.ID)
	})
	handleJSON(s, route{
		pattern: "POST /v1/jobs/cancel", id: "cancel-jobs", summary: "Cancel the jobs that match", scopes: scopeSubmit, request: bodyOf[filter](jsonType),
	}, func(ctx context.Context, c *call, _ *noParams) (jobIDs, error) {
		return c.applyFilter(ctx, 0, c.client.Cancel)
	})
	handleJSON(s, route{
		pattern: "POST /v1/jobs/find", id: "find-jobs", summary: "Find the ids of up to 10,000 jobs that match", scopes: scopeRead, request: bodyOf[filter](jsonType),
	}, func(ctx context.Context, c *call, _ *noParams) (jobIDs, error) {
		return c.applyFilter(ctx, maxIDsPerRequest, c.client.Find)
	})
	handle(s, route{
		pattern: "POST /v1/jobs/results", id: "get-results", summary: "Get the results of up to 10,000 jobs, one a line, in order", scopes: scopeRead,
		request: bodyOf[jobIDs](jsonType), response: bodyOf[job.Result](jsonLinesType),
	}, listResults)
}

func submitJob(ctx context.Context, c *call, p *waitQuery) error {
	var id job.ID
	accept := func() error {
		return c.readBodyBytes(ctx, c.server.Settings.MaxBody, job.LimitJSON, func(body []byte) (err error) {
			var j job.Job
			if err = j.UnmarshalJSON(body); err == nil {
				id, err = c.client.Submit(ctx, j)
			}
			return err
		})
	}
	if err := c.submitAndWait(ctx, p.Wait, accept, &id); err != nil {
		return err
	}
	c.Header().Set("Location", "/v1/jobs/"+id.String())
	result, err := c.visibleResult(ctx, id)
	if err != nil {
		// The job has been accepted. Answering with an error would make the client submit it again.
		result = job.Result{ID: id, Outcome: job.Outcome{Status: job.Queued}, SecurityEvents: []job.SecurityEvent{}}
	}
	status := http.StatusAccepted
	if p.Wait && result.Status.Ended() {
		status = http.StatusOK
	}
	if err = c.sendResult(ctx, status, result); err != nil && c.status == 0 {
		// The files cannot be read just now, so they are left as blobs.
		return writeJSON(c, status, result)
	}
	return err
}

// submitAndWait calls accept, which submits a job and sets id, and then waits for the job's end if wait is true. Scope
// and stream limits are checked before the job is submitted. Once it has been, a failed wait is not an error, unless
// the key is no longer valid.
func (c *call) submitAndWait(ctx context.Context, wait bool, accept func() error, id *job.ID) error {
	if !wait {
		return accept()
	} else if err := c.requireScopes(apikey.Read); err != nil {
		return err
	}
	err := c.longRunning(ctx, func(ctx context.Context) error {
		if err := accept(); err != nil {
			return err
		}
		return c.server.follower.waitForEnd(ctx, c.tenant, *id)
	})
	if p, ok := errors.AsType[*problem](err); !id.IsZero() && (!ok || p.Status != http.StatusUnauthorized) {
		return nil
	}
	return err
}

// visibleResult returns a job's result, or only its status if the key lacks the read scope.
func (c *call) visibleResult(ctx context.Context, id job.ID) (job.Result, error) {
	if c.key.HasScope(apikey.Read) {
		return c.client.Result(ctx, id)
	}
	// The status is no content, so this is not recorded as a read.
	r, err := client.Confined(c.server.Store, c.server.Queue, c.tenant, c.key.Actor).WithBlobs().Result(ctx, id)
	return job.Result{ID: id, Outcome: job.Outcome{Status: r.Status}, SecurityEvents: []job.SecurityEvent{}, SubmittedAt: r.SubmittedAt}, err
}

// applyFilter reads a filter from the body and passes it to apply. maxJobs is the highest limit that the filter may ask
// for and its default; 0 means no limit.
func (c *call) applyFilter(ctx context.Context, maxJobs int, apply func(context.Context, job.Filter) ([]job.ID, error)) (jobIDs, error) {
	f, err := readJSONBody[filter](ctx, c, map[string]int{"ids": maxIDsPerFilter})
	if unknown := slices.IndexFunc(f.Statuses, func(s job.Status) bool { return !slices.Contains(query.Statuses, s) }); unknown >= 0 {
		err = invalid("statuses", "%.40q is not one of %s", f.Statuses[unknown], query.Statuses)
	} else if f.Limit < 0 || (maxJobs > 0 && f.Limit > maxJobs) {
		err = invalid("limit", "must be from 1 to %d", maxIDsPerRequest)
	}
	if err != nil {
		return jobIDs{}, err
	}
	f.Limit = cmp.Or(f.Limit, maxJobs)
	ids, err := apply(ctx, job.Filter(f))
	return jobIDs{IDs: append([]job.ID{}, ids...)}, err
}
