package client

import (
	"context"
	"iter"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

// ReadKind is the part of a job's content that a Client hands out.
type ReadKind string

// The kinds of read.
const (
	ReadResult ReadKind = "result"
	ReadOutput ReadKind = "output"
	ReadCode   ReadKind = "code"
)

// Caller is someone on whose behalf a server acts.
type Caller struct {
	// KeyID is empty for a caller without an API key.
	Tenant, Actor, KeyID string
	// BeforeRead is called before a job's content is handed out, and again for each later part of its output. An error
	// withholds the content.
	BeforeRead func(context.Context, job.ID, ReadKind) error
}

// ForCaller is Confined that also names the caller's key on the record, and reports the caller's reads.
func ForCaller(db *store.Store, q *queue.Queue, c Caller) *Client {
	d := &direct{store: db, queue: q, tenant: c.Tenant, actor: c.Actor, keyID: c.KeyID, visibleTenant: c.Tenant, borrowed: true}
	return &Client{&readReporter{d, c.BeforeRead}}
}

// readReporter reports the content that a transport returns. The database itself records the calls on a workspace.
type readReporter struct {
	transport
	beforeRead func(context.Context, job.ID, ReadKind) error
}

func (r *readReporter) preferBlobs() transport {
	return &readReporter{r.transport.preferBlobs(), r.beforeRead}
}

func (r *readReporter) results(ctx context.Context, ids []job.ID) iter.Seq2[job.Result, error] {
	return r.reportEach(ctx, r.transport.results(ctx, ids))
}

func (r *readReporter) endedResults(ctx context.Context, batch Batch) iter.Seq2[job.Result, error] {
	return r.reportEach(ctx, r.transport.endedResults(ctx, batch))
}

func (r *readReporter) createWorkspace(ctx context.Context, spec job.WorkspaceSpec) (job.Result, error) {
	result, err := r.transport.createWorkspace(ctx, spec)
	return r.report(ctx, result, err)
}

func (r *readReporter) reportEach(ctx context.Context, results iter.Seq2[job.Result, error]) iter.Seq2[job.Result, error] {
	return func(yield func(job.Result, error) bool) {
		for result, err := range results {
			if result, err = r.report(ctx, result, err); !yield(result, err) || err != nil {
				return
			}
		}
	}
}

// report passes over the results that hold no content: those of jobs that have not ended or have been erased.
func (r *readReporter) report(ctx context.Context, result job.Result, err error) (job.Result, error) {
	if err == nil && result.Status.Ended() && result.ErasedAt.IsZero() {
		if err := r.beforeRead(ctx, result.ID, ReadResult); err != nil {
			return job.Result{}, err
		}
	}
	return result, err
}

func (r *readReporter) events(ctx context.Context, id job.ID, after int64, follow bool, yield func(job.Event) bool) (bool, error) {
	var refusal error
	done, err := r.transport.events(ctx, id, after, follow, func(e job.Event) bool {
		refusal = r.beforeRead(ctx, id, ReadOutput)
		return refusal == nil && yield(e)
	})
	if refusal != nil {
		return false, refusal
	}
	return done, err
}

// workspaceJobs shows the beginning of each job's code.
func (r *readReporter) workspaceJobs(ctx context.Context, name string) ([]job.WorkspaceJob, error) {
	jobs, err := r.transport.workspaceJobs(ctx, name)
	for _, j := range jobs {
		if err := r.beforeRead(ctx, j.ID, ReadCode); err != nil {
			return nil, err
		}
	}
	return jobs, err
}
