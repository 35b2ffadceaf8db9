package testenv

import (
	"context"
	"testing"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// Fleet is a database and a Redis of one test's own. It has no worker until the test starts one.
type Fleet struct {
	Shell
	DatabaseURL, RedisURL string
	Store                 *store.Store
	Client                *client.Client
}

// NewFleet takes further variables for its commands.
func NewFleet(t testing.TB, variables ...string) *Fleet {
	t.Helper()
	f := &Fleet{DatabaseURL: Database(t), RedisURL: Redis(t)}
	// With no spares, a worker starts only the boxes that its jobs need.
	f.Shell = NewShell(t, "SANDTRAIL_DATABASE_URL="+f.DatabaseURL, "SANDTRAIL_REDIS_URL="+f.RedisURL, "SANDTRAIL_POOL_WARM=none").With(variables...)
	f.Store, f.Client = Store(t, f.DatabaseURL), f.Tenant("default")
	return f
}

// Tenant returns a client of another tenant.
func (f *Fleet) Tenant(name string) *client.Client {
	f.T.Helper()
	c, err := client.Open(f.T.Context(), client.Config{DatabaseURL: f.DatabaseURL, RedisURL: f.RedisURL, Tenant: name, Actor: "tester"})
	Must(f.T, err)
	f.T.Cleanup(func() { _ = c.Close() })
	return c
}

// Submit returns an accepted job's id.
func (f *Fleet) Submit(j job.Job) job.ID {
	f.T.Helper()
	id, err := f.Client.Submit(f.T.Context(), j)
	Must(f.T, err)
	return id
}

// Result waits for a job's end.
func (f *Fleet) Result(id job.ID) job.Result {
	f.T.Helper()
	ctx, cancel := context.WithTimeout(f.T.Context(), Patience)
	defer cancel()
	result, err := f.Client.Wait(ctx, id)
	Must(f.T, err)
	return result
}

// Do submits a job and waits for its end.
func (f *Fleet) Do(j job.Job) job.Result { f.T.Helper(); return f.Result(f.Submit(j)) }

// AwaitOutput returns once a job has written something, and so is really running.
func (f *Fleet) AwaitOutput(id job.ID) {
	f.T.Helper()
	Await(f.T, "a job's output", func() bool {
		return Query[bool](f.T, f.Store, "SELECT EXISTS (SELECT FROM audit.output_chunks WHERE job_id = $1 AND stream <> 'pid')", id)
	})
}

// Query returns the one value that a query gives.
func Query[T any](t testing.TB, db *store.Store, sql string, args ...any) T {
	t.Helper()
	var value T
	if err := db.DB().QueryRow(context.WithoutCancel(t.Context()), sql, args...).Scan(&value); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return value
}
