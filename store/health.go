package store

import (
	"context"
)

// Ping checks that Postgres answers.
func (s *Store) Ping(ctx context.Context) error { return s.pool.Ping(ctx) }

// OpenConnections returns the number of connections to Postgres that the Store holds, idle ones included.
func (s *Store) OpenConnections() int { return int(s.pool.Stat().TotalConns()) }

// CommitsDurably reports whether Postgres flushes each commit to disk before it confirms it.
func (s *Store) CommitsDurably(ctx context.Context) (durable bool, err error) {
	err = s.pool.QueryRow(ctx, "SELECT current_setting('fsync') = 'on' AND current_setting('synchronous_commit') <> 'off'").Scan(&durable)
	return durable, err
}
