package client

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

// direct reaches the fleet through Postgres and Redis.
type direct struct {
	store         *store.Store
	queue         *queue.Queue
	tenant, actor string
	// only, if set, is the one tenant whose jobs exist for this client. Whoever holds a database URL
	// is trusted, and can name any job by its id.
	only string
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
	if err = d.store.CheckSchema(ctx); err == nil {
		d.queue, err = queue.Open(config.RedisURL)
	}
	if err != nil {
		d.store.Close()
		return nil, err
	}
	return d, nil
}

func (d *direct) close() error {
	d.store.Close()
	return d.queue.Close()
}

func (d *direct) submit(ctx context.Context, batch bool, jobs iter.Seq2[job.Job, error]) (Batch, error) {
	if err := d.queue.Ping(ctx); err != nil {
		return Batch{}, err
	}
	origin := store.Origin{Tenant: d.tenant, Actor: d.actor}
	if batch {
		origin.Batch = job.NewID()
	}
	accepted, err := d.store.Submit(ctx, origin, func(yield func(store.Submission, error) bool) {
		for j, err := range jobs {
			if batch && j.Priority == "" {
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
	// The jobs are accepted now, whatever becomes of Redis: workers enqueue any that it lacks.
	submitted := Batch{ID: origin.Batch, Jobs: make([]job.ID, len(accepted))}
	for i, a := range accepted {
		submitted.Jobs[i] = a.ID
		if a.Queued && err == nil {
			err = d.queue.Enqueue(ctx, a.ID, a.Priority)
		}
	}
	return submitted, nil
}

func (d *direct) results(ctx context.Context, ids []job.ID, endedOnly bool) iter.Seq2[job.Result, error] {
	return d.store.Results(ctx, d.only, ids, endedOnly)
}

func (d *direct) events(ctx context.Context, id job.ID, after int64) (store.Page, error) {
	return d.store.Events(ctx, d.only, id, after)
}

func (d *direct) watch(id job.ID) (<-chan struct{}, func()) { return d.queue.Watch(queue.Progress(id)) }

func (d *direct) find(ctx context.Context, filter job.Filter) ([]job.ID, error) {
	tenant := d.only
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

func (d *direct) workspaces(ctx context.Context) ([]job.Workspace, error) {
	return d.store.Workspaces(ctx, d.tenant)
}

func (d *direct) closeWorkspace(ctx context.Context, name string) error {
	changes, err := d.store.CloseWorkspace(ctx, store.Origin{Tenant: d.tenant, Actor: d.actor}, name)
	d.announce(ctx, changes)
	return err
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
