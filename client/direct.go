package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

// direct reaches the fleet through Postgres and Redis.
type direct struct {
	store         *store.Store
	queue         *queue.Queue
	tenant, actor string
	// keyID is the API key for which a server acts, if there is one.
	keyID string
	// visibleTenant, if set, hides the jobs of all other tenants. It is empty for a client opened with a database URL,
	// which is trusted to name any job by its id.
	visibleTenant string
	// borrowed says that the connections are not this client's to close.
	borrowed bool
	// withBlobs leaves the larger files of results in FileBlobs.
	withBlobs bool
}

func openDirect(ctx context.Context, config Config) (*direct, error) {
	if err := errors.Join(job.ValidateName("tenant", config.Tenant), job.ValidateName("actor", config.Actor)); err != nil {
		return nil, err
	}
	d := &direct{tenant: config.Tenant, actor: config.Actor}
	var err error
	if d.store, err = store.Open(ctx, config.DatabaseURL); err != nil {
		return nil, err
	}
	if err = cmp.Or(d.store.CheckSchema(ctx), d.store.UseBlobStore(config.BlobsURL)); err == nil {
		d.queue, err = queue.Open(config.RedisURL)
	}
	if err != nil {
		d.store.Close()
		return nil, err
	}
	return d, nil
}

func (d *direct) preferBlobs() transport {
	view := *d
	view.withBlobs = true
	return &view
}

func (d *direct) close() error {
	if d.borrowed {
		return nil
	}
	d.store.Close()
	return d.queue.Close()
}

func (d *direct) submit(ctx context.Context, j job.Job) (job.ID, error) {
	batch, err := d.commit(ctx, store.Origin{}, jobSeq([]job.Job{j}))
	if err != nil {
		return job.ID{}, err
	} else if j.Process {
		d.queue.Wake(ctx, queue.Processes)
	}
	return batch.Jobs[0], nil
}

func (d *direct) submitBatch(ctx context.Context, jobs iter.Seq2[job.Job, error], options batchOptions) (Batch, error) {
	if err := (job.Job{Cmd: ":", Webhook: options.webhook}).Validate(); err != nil {
		return Batch{}, err
	}
	return d.commit(ctx, store.Origin{Batch: job.NewID(), Webhook: options.webhook}, jobs)
}

func (d *direct) commit(ctx context.Context, origin store.Origin, jobs iter.Seq2[job.Job, error]) (_ Batch, err error) {
	ctx, span := otel.Tracer("github.com/sandtrail/sandtrail/client").Start(ctx, "submit",
		trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(attribute.String("sandtrail.tenant", d.tenant)))
	defer func() {
		if err != nil {
			span.SetStatus(codes.Error, "") // The error may quote a job.
		}
		span.End()
	}()
	if err := cmp.Or(job.ValidateName("tenant", d.tenant), d.queue.Ping(ctx)); err != nil {
		return Batch{}, err
	}
	origin.Tenant, origin.Actor, origin.KeyID = d.tenant, d.actor, d.keyID
	accepted, err := d.store.Submit(ctx, origin, func(yield func(store.Submission, error) bool) {
		for j, err := range jobs {
			if !origin.Batch.IsZero() && j.Priority == "" {
				j.Priority = job.Low
			}
			if !yield(store.Submission{Job: j}, err) {
				return
			}
		}
	})
	if err != nil {
		return Batch{}, err
	}
	// The jobs are accepted now, whatever becomes of Redis: workers also look in Postgres.
	submitted := Batch{ID: origin.Batch, Jobs: make([]job.ID, len(accepted))}
	for i, a := range accepted {
		submitted.Jobs[i] = a.ID
	}
	if !origin.Batch.IsZero() {
		d.queue.Wake(ctx, queue.Parked)
	} else if accepted[0].Queued {
		_ = d.queue.Enqueue(ctx, accepted[0].ID, accepted[0].Priority)
	}
	return submitted, nil
}

func (d *direct) results(ctx context.Context, ids []job.ID) iter.Seq2[job.Result, error] {
	return d.readResults(ctx, ids, false)
}

func (d *direct) endedResults(ctx context.Context, batch Batch) iter.Seq2[job.Result, error] {
	return d.readResults(ctx, batch.Jobs, true)
}

func (d *direct) readResults(ctx context.Context, ids []job.ID, endedOnly bool) iter.Seq2[job.Result, error] {
	if d.withBlobs {
		return d.store.ResultsWithBlobs(ctx, d.visibleTenant, ids, endedOnly)
	}
	return d.store.Results(ctx, d.visibleTenant, ids, endedOnly)
}

func (d *direct) events(ctx context.Context, id job.ID, after int64, _ bool, yield func(job.Event) bool) (bool, error) {
	for {
		page, err := d.store.Events(ctx, d.visibleTenant, id, after)
		if err != nil {
			return false, err
		}
		for _, event := range page.Events {
			if after = event.Seq; !yield(event) {
				return true, nil
			}
		}
		if !page.More {
			return page.End != "", nil
		}
	}
}

func (d *direct) watch(id job.ID) (<-chan struct{}, func()) { return d.queue.Watch(queue.Progress(id)) }

func (d *direct) find(ctx context.Context, filter job.Filter) ([]job.ID, error) {
	tenant := d.visibleTenant
	if filter.IDs == nil && filter.Batch.IsZero() {
		tenant = d.tenant
	}
	return d.store.Find(ctx, tenant, filter)
}

func (d *direct) cancel(ctx context.Context, filter job.Filter) ([]job.ID, error) {
	if len(filter.Statuses) == 0 {
		filter.Statuses = []job.Status{job.Queued, job.Running}
	}
	ids, err := d.find(ctx, filter)
	if err != nil {
		return nil, err
	}
	changes, err := d.store.Cancel(ctx, d.actor, ids)
	return d.announce(ctx, changes), err
}

// announce wakes the workers and the waiters of cancelled jobs, and returns the jobs' ids.
func (d *direct) announce(ctx context.Context, changes []store.Change) (ids []job.ID) {
	for part := range slices.Chunk(changes, 1000) {
		topics := []queue.Topic{queue.Cancels}
		for _, change := range part {
			ids, topics = append(ids, change.ID), append(topics, queue.Progress(change.ID))
		}
		d.queue.Wake(ctx, topics...)
	}
	return ids
}
