package store

import (
	"context"
	"errors"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// group commits the small writes of concurrent jobs together. Whoever finds no commit under way sends
// all that has gathered, so a lone write waits for nothing.
type group struct {
	pool *pgxpool.Pool

	mu      sync.Mutex
	busy    bool
	pending []*write
}

// write is a query that returns one row.
type write struct {
	sql        string
	args, into []any
	err        error
	// queued, if set, is called once the write has its place, so that any later one follows it.
	queued func()
	// done receives false once the write is settled, or true if its caller is to send the next group.
	done chan bool
}

func (w *write) alone(ctx context.Context, pool *pgxpool.Pool) error {
	return pool.QueryRow(ctx, w.sql, w.args...).Scan(w.into...)
}

// commit returns once w is committed or has failed. ctx must have a deadline, as it bounds others' wait too.
func (g *group) commit(ctx context.Context, w *write) error {
	w.done = make(chan bool, 1)
	g.mu.Lock()
	g.pending = append(g.pending, w)
	wait := g.busy
	g.busy = true
	g.mu.Unlock()
	if w.queued != nil {
		w.queued()
	}
	if !wait || <-w.done {
		g.send(ctx)
	}
	// The server rolled the whole group back, perhaps for another's write. A FATAL error proves no such thing.
	if refusal, ok := errors.AsType[*pgconn.PgError](w.err); ok && refusal.SeverityUnlocalized == "ERROR" {
		return w.alone(ctx, g.pool)
	}
	return w.err
}

func (g *group) send(ctx context.Context) {
	g.mu.Lock()
	writes := g.pending
	g.pending = nil
	g.mu.Unlock()

	var batch pgx.Batch
	for _, w := range writes {
		batch.Queue(w.sql, w.args...).QueryRow(func(row pgx.Row) error { return row.Scan(w.into...) })
	}
	err := g.pool.SendBatch(ctx, &batch).Close()
	for _, w := range writes {
		w.err = err
		w.done <- false
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	if g.busy = len(g.pending) > 0; g.busy {
		g.pending[0].done <- true
	}
}
