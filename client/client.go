// Package client is the producer's side of Sandtrail: submit jobs, wait for them, follow their output
// and cancel them.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os/user"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

// Errors to test for with errors.Is. An invalid job gives a *job.FieldError.
var (
	// ErrNotFound says that there is no such job.
	ErrNotFound = store.ErrNotFound
	// ErrNoWorkspace says that the tenant has no workspace of that name.
	ErrNoWorkspace = store.ErrNoWorkspace
	// ErrKeyTaken says that a different job was submitted under the same key.
	ErrKeyTaken = store.ErrKeyTaken
	// ErrQueueFull says that the tenant has as many jobs queued as it may.
	ErrQueueFull = store.ErrQueueFull
	// ErrNoContent says that a job names a blob which the tenant does not have, and which has no Open.
	ErrNoContent = store.ErrNoContent
	// ErrNoSnapshot says that the tenant keeps no snapshot with that id.
	ErrNoSnapshot = store.ErrNoSnapshot
	// ErrQuota says that the tenant's snapshots take more room than they may.
	ErrQuota = store.ErrQuota
	// ErrWorkspaceExists says that the tenant has a workspace of that name already.
	ErrWorkspaceExists = errors.New("the workspace exists already")
	// ErrNotDurable says that a worker of the first release opened the workspace, which therefore takes only jobs.
	ErrNotDurable = errors.New("the workspace was opened by a worker of an earlier release, and takes only jobs")
	// ErrNoFile says that a workspace has no such file, or has something else in its place.
	ErrNoFile = errors.New("no such file")
	// ErrDiskFull says that a workspace has no room for an upload.
	ErrDiskFull = errors.New("the workspace's disk is full")
	// ErrWorkspaceFailed is any other failure of a direct call in a workspace.
	ErrWorkspaceFailed = errors.New("the workspace could not do it")
)

// BatchError says which job of a batch was refused. Nothing of the batch was accepted.
type BatchError = store.SubmitError

// Config says where the fleet is and who is asking.
type Config struct {
	// With a DatabaseURL the client talks to Postgres and Redis, and is trusted.
	DatabaseURL, RedisURL string
	// BlobsURL is the fleet's blob store, if it has one. It is needed only with a DatabaseURL.
	BlobsURL string
	// Without a DatabaseURL it talks to the HTTP API, as the tenant and actor of APIKey.
	APIURL, APIKey string
	// Tenant defaults to "default", and Actor to the name of the user who runs this process. Over HTTP
	// each must be the key's own, if it is set.
	Tenant, Actor string
}

// Client is safe for concurrent use.
type Client struct {
	transport transport
}

// transport reaches the fleet, either directly or over HTTP. Its methods do not retry after a failure; Client does.
type transport interface {
	submit(ctx context.Context, j job.Job) (job.ID, error)
	submitBatch(ctx context.Context, jobs iter.Seq2[job.Job, error], options batchOptions) (Batch, error)
	// results yields the jobs' states in order.
	results(ctx context.Context, ids []job.ID) iter.Seq2[job.Result, error]
	// endedResults yields results in order. It may stop early, at a job that has not ended.
	endedResults(ctx context.Context, batch Batch) iter.Seq2[job.Result, error]
	// events yields the stored output after a sequence number; with follow it may also wait for more. done is true if
	// the job has ended or yield returned false.
	events(ctx context.Context, id job.ID, after int64, follow bool, yield func(job.Event) bool) (done bool, err error)
	// watch returns a channel that is ready when a job or a batch may have made progress.
	watch(id job.ID) (<-chan struct{}, func())
	find(ctx context.Context, filter job.Filter) ([]job.ID, error)
	cancel(ctx context.Context, filter job.Filter) ([]job.ID, error)
	resendWebhook(ctx context.Context, subject job.ID) error
	workspaceTransport
	// preferBlobs returns a view whose results leave their larger files in FileBlobs.
	preferBlobs() transport
	close() error
}

// Open connects to a fleet. The Client must be closed.
func Open(ctx context.Context, config Config) (*Client, error) {
	if config.DatabaseURL == "" && config.APIURL != "" {
		remote, err := openRemote(ctx, config)
		if err != nil {
			return nil, err
		}
		return &Client{remote}, nil
	}
	if config.Actor == "" {
		config.Actor = "unknown"
		if current, err := user.Current(); err == nil {
			config.Actor = current.Username
		}
	}
	config.Tenant = cmp.Or(config.Tenant, "default")
	if config.DatabaseURL == "" || config.RedisURL == "" {
		return nil, errors.New("either an API URL, or both a database URL and a Redis URL, are needed")
	}
	direct, err := openDirect(ctx, config)
	if err != nil {
		return nil, err
	}
	return &Client{direct}, nil
}

// Confined returns a Client for a server that acts on behalf of others. It sees only the given tenant's jobs, or those
// of all tenants if tenant is empty. The caller keeps ownership of db and q, so the Client needs no Close.
func Confined(db *store.Store, q *queue.Queue, tenant, actor string) *Client {
	return &Client{&direct{store: db, queue: q, tenant: tenant, actor: actor, visibleTenant: tenant, borrowed: true}}
}

// WithBlobs returns a Client on the same connections whose results hold only a few small files. The others are in
// FileBlobs, and can be read as streams. Closing either Client closes both.
func (c *Client) WithBlobs() *Client { return &Client{c.transport.preferBlobs()} }

// Close releases the Client's connections. Jobs that it submitted go on.
func (c *Client) Close() error { return c.transport.close() }

// Submit returns once the job is durable. If its Key names the same job already, that job's id is returned.
func (c *Client) Submit(ctx context.Context, j job.Job) (job.ID, error) {
	return c.transport.submit(ctx, j)
}

// Run submits a job and waits for its end.
func (c *Client) Run(ctx context.Context, j job.Job) (job.Result, error) {
	id, err := c.Submit(ctx, j)
	if err != nil {
		return job.Result{}, err
	}
	return c.Wait(ctx, id)
}

// Batch is a set of jobs that were submitted together.
type Batch struct {
	ID job.ID `json:"id"`
	// Jobs is in the order of submission. A job found under its Key stays in its first batch.
	Jobs []job.ID `json:"jobs"`
}

// BatchOption is a choice for a whole batch.
type BatchOption func(*batchOptions)

type batchOptions struct{ webhook string }

// WithWebhook sets a URL that is notified once, when all of the batch's jobs have ended.
func WithWebhook(url string) BatchOption { return func(o *batchOptions) { o.webhook = url } }

// SubmitBatch accepts all of the jobs or none. Their priority defaults to Low.
func (c *Client) SubmitBatch(ctx context.Context, jobs []job.Job, options ...BatchOption) (Batch, error) {
	return c.SubmitSeq(ctx, jobSeq(jobs), options...)
}

// SubmitSeq is SubmitBatch for more jobs than fit in memory. It may range over them more than once.
func (c *Client) SubmitSeq(ctx context.Context, jobs iter.Seq2[job.Job, error], options ...BatchOption) (Batch, error) {
	var chosen batchOptions
	for _, choose := range options {
		choose(&chosen)
	}
	return c.transport.submitBatch(ctx, jobs, chosen)
}

func jobSeq(jobs []job.Job) iter.Seq2[job.Job, error] {
	return func(yield func(job.Job, error) bool) {
		for _, j := range jobs {
			if !yield(j, nil) {
				return
			}
		}
	}
}

// Result returns a job's state now. Its output is filled in once it has ended.
func (c *Client) Result(ctx context.Context, id job.ID) (job.Result, error) {
	return firstResult(id, c.Results(ctx, []job.ID{id}))
}

// Results yields the state of each job now, in order. An error ends the sequence.
func (c *Client) Results(ctx context.Context, ids []job.ID) iter.Seq2[job.Result, error] {
	return c.transport.results(ctx, ids)
}

func firstResult(id job.ID, results iter.Seq2[job.Result, error]) (job.Result, error) {
	for result, err := range results {
		return result, err
	}
	return job.Result{}, fmt.Errorf("%w: %s", ErrNotFound, id)
}

// Find returns the ids of the jobs that match, oldest first. Keys and labels are looked up within the tenant.
func (c *Client) Find(ctx context.Context, filter job.Filter) ([]job.ID, error) {
	return c.transport.find(ctx, filter)
}

// Cancel cancels the jobs that match and have not ended, and returns them. It is final, though a running
// job shows as cancelled only once it has been killed. The filter must name ids, a batch, a key or labels.
func (c *Client) Cancel(ctx context.Context, filter job.Filter) ([]job.ID, error) {
	if filter.IDs == nil && filter.Batch.IsZero() && filter.Key == "" && len(filter.Labels) == 0 {
		return nil, &job.FieldError{Reason: "name the jobs to cancel, by id, batch, key or label"}
	}
	return c.transport.cancel(ctx, filter)
}
