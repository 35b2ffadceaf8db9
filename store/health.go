package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Ping checks that Postgres answers.
func (s *Store) Ping(ctx context.Context) error { return s.pool.Ping(ctx) }

// WatchForStalls pings Postgres until ctx ends, and calls stalled each time that no answer comes within timeout. It uses a
// connection of its own, so that a busy pool is not taken for a stall. A refusal is an answer, which other calls get too.
func (s *Store) WatchForStalls(ctx context.Context, interval, timeout time.Duration, stalled func()) {
	var conn *pgconn.PgConn
	ping := func(ctx context.Context) (err error) {
		if conn == nil || conn.IsClosed() {
			if conn, err = pgconn.ConnectConfig(ctx, &s.pool.Config().ConnConfig.Config); err != nil {
				return err
			}
		}
		return conn.Ping(ctx)
	}
	for ctx.Err() == nil {
		try, cancel := context.WithTimeout(ctx, timeout)
		if err := ping(try); (pgconn.Timeout(err) || errors.Is(err, context.DeadlineExceeded)) && ctx.Err() == nil {
			stalled()
			// The server may be gone for good, as after a failover, and its connections would never fail.
			s.pool.Reset()
			s.contentPool.Reset()
		}
		cancel()
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
	if conn != nil {
		_ = conn.Close(ctx)
	}
}

// OpenConnections returns the number of connections to Postgres that the Store holds, idle ones included.
func (s *Store) OpenConnections() int { return int(s.pool.Stat().TotalConns()) }

// CommitsDurably reports whether Postgres flushes each commit to disk before it confirms it.
func (s *Store) CommitsDurably(ctx context.Context) (durable bool, err error) {
	err = s.pool.QueryRow(ctx, "SELECT current_setting('fsync') = 'on' AND current_setting('synchronous_commit') <> 'off'").Scan(&durable)
	return durable, err
}
