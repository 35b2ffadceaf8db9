package api

import (
	"context"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// minProgressInterval is the shortest time between two progress queries for a batch. Batches that take longer to count
// are queried less often.
const minProgressInterval = 250 * time.Millisecond

type batchQuery struct {
	Webhook string `query:"webhook" doc:"A URL that is told once, when all of the jobs have ended"`
}

type batchResultsQuery struct {
	ID   job.ID `path:"id"`
	Wait bool   `query:"wait" doc:"Send each result once its job has ended"`
	Skip int    `query:"skip" minimum:"0" doc:"How many to leave out, as those that were read before a connection broke"`
}

type batchJobsQuery struct {
	ID       job.ID   `path:"id"`
	Statuses []string `query:"status,explode" doc:"A job must have one of these"`
	Skip     int      `query:"skip" minimum:"0"`
	Limit    int      `query:"limit" default:"1000" minimum:"1" maximum:"10000"`
}

func (s *Server) batchRoutes() {
	handleJSON(s, route{
		pattern: "POST /v1/batches", id: "submit-batch", summary: "Submit jobs together: all of them or none", scopes: scopeSubmit, status: http.StatusAccepted,
		description: "The body is JSON Lines, unless its type is application/json. The jobs' priority defaults to low.",
		request:     bodyTypes{jsonLinesType: reflect.TypeFor[job.Job](), jsonType: reflect.TypeFor[batchObject]()},
	}, submitBatch)
	handleJSON(s, route{pattern: "GET /v1/batches/{id}", id: "get-batch", summary: "Get a batch's progress", scopes: scopeRead},
		func(ctx context.Context, c *call, p *byIDWaiting) (last store.BatchProgress, err error) {
			if !p.Wait {
				return s.batchProgress(ctx, c.tenant, p.ID)
			}
			err = c.followBatch(ctx, p.ID, func(now store.BatchProgress) error { last = now; return nil })
			return last, err
		})
	handle(s, route{
		pattern: "GET /v1/batches/{id}/events", id: "follow-batch", summary: "Follow a batch's progress", scopes: scopeRead, response: bodyOf[store.BatchProgress](sseType),
		description: "An event `progress` comes when the counts change, and one event `end` when all of the jobs have ended.",
	}, func(ctx context.Context, c *call, p *byID) error {
		return c.followBatch(ctx, p.ID, func(now store.BatchProgress) error {
			c.beginStream(sseType, sseHeartbeat)
			return c.writeAndFlush(func() error { return writeEvent(c, map[bool]string{false: "progress", true: "end"}[now.Done], now) })
		})
	})
	handle(s, route{
		pattern: "GET /v1/batches/{id}/results", id: "get-batch-results", summary: "Get a batch's results, one a line, in order", scopes: scopeRead,
		response: bodyOf[job.Result](jsonLinesType),
	}, func(ctx context.Context, c *call, q *batchResultsQuery) error {
		ids, err := c.batchJobs(ctx, q.ID)
		if err != nil {
			return err
		}
		return c.streamResults(ctx, client.Batch{ID: q.ID, Jobs: ids[min(q.Skip, len(ids)):]}, q.Wait)
	})
	handleJSON(s, route{pattern: "GET /v1/batches/{id}/jobs", id: "list-batch", summary: "List a batch's jobs in order", scopes: scopeRead}, listBatch)
	handleJSON(s, route{pattern: "POST /v1/batches/{id}/cancel", id: "cancel-batch", summary: "Cancel a batch's jobs", scopes: scopeSubmit},
		func(ctx context.Context, c *call, p *byID) (jobIDs, error) {
			ids, err := c.batchJobs(ctx, p.ID)
			if err == nil {
				ids, err = c.client.Cancel(ctx, job.Filter{IDs: ids})
			}
			return jobIDs{IDs: append([]job.ID{}, ids...)}, err
		})
}

func submitBatch(ctx context.Context, c *call, q *batchQuery) (batch client.Batch, err error) {
	mediaType, _, _ := mime.ParseMediaType(c.request.Header.Get("Content-Type"))
	err = c.readBody(ctx, c.server.Settings.MaxBatch, func(body *io.SectionReader) error {
		b := batchBody{body: body, isObject: mediaType == jsonType, maxJobSize: c.server.Settings.MaxBody}
		batch, err = c.client.SubmitSeq(ctx, b.jobs, client.WithWebhook(q.Webhook))
		return err
	})
	if err == nil {
		c.Header().Set("Location", "/v1/batches/"+batch.ID.String())
	}
	return batch, err
}

func listBatch(ctx context.Context, c *call, q *batchJobsQuery) (page jobPage, err error) {
	_, statuses, err := parseSelectors(nil, q.Statuses)
	if err != nil {
		return page, err
	}
	ids, err := c.batchJobs(ctx, q.ID)
	if err == nil && len(statuses) > 0 {
		var found []job.ID
		found, err = c.client.Find(ctx, job.Filter{IDs: ids, Statuses: statuses})
		ids = slices.DeleteFunc(ids, func(id job.ID) bool { return !containsID(found, id) })
	}
	if ids = ids[min(q.Skip, len(ids)):]; err == nil {
		page.Jobs, err = c.server.Store.JobSummaries(ctx, ids[:min(q.Limit, len(ids))])
	}
	return page, err
}

func noBatch(id job.ID) error {
	return newProblem(http.StatusNotFound, "no_batch", "no such batch: %s", id)
}

// batchJobs lists a batch's jobs in order, or fails with 404 if the caller has no such batch.
func (c *call) batchJobs(ctx context.Context, batch job.ID) (ids []job.ID, err error) {
	ids, err = c.server.Store.BatchJobs(ctx, c.tenant, batch)
	if err == nil && len(ids) == 0 {
		return nil, noBatch(batch)
	}
	return slices.Clip(ids), err
}

func (s *Server) batchProgress(ctx context.Context, tenant string, batch job.ID) (store.BatchProgress, error) {
	p, err := s.Store.BatchProgress(ctx, tenant, batch)
	if err == nil && p.Total == 0 {
		err = noBatch(batch)
	}
	return p, err
}

// followBatch calls each whenever the batch's counts have changed, until all of its jobs have ended.
func (c *call) followBatch(ctx context.Context, batch job.ID, each func(store.BatchProgress) error) error {
	s := c.server
	return c.longRunning(ctx, func(ctx context.Context) error {
		for last := (store.BatchProgress{}); ; {
			began := time.Now()
			now, err := sharedRead(ctx, &s.sharedReads, fmt.Sprint("progress ", batch, c.tenant), func(ctx context.Context) (store.BatchProgress, error) {
				return s.batchProgress(ctx, c.tenant, batch)
			})
			if err == nil && !maps.Equal(now.Statuses, last.Statuses) {
				last, err = now, each(now)
			}
			if err != nil || now.Done {
				return err
			}
			// Rounding to the clock makes all followers wake at the same moment, so that they share the next query.
			next := time.Now().Add(10 * time.Since(began)).Truncate(minProgressInterval).Add(minProgressInterval)
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(time.Until(next)):
			}
		}
	})
}
