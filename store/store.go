// Package store keeps jobs, their output and their results in Postgres, which is the only truth.
// Producers want package client, which is built on this one.
package store

import (
	"context"
	"crypto/cipher"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sandtrail/sandtrail/job"
)

// deadlock is the SQLSTATE of a transaction that Postgres rolled back to end one.
const deadlock = "40P01"

// ErrNotFound says that there is no such job, or none that the caller may see.
var ErrNotFound = errors.New("no such job")

// Store is a pool of connections to one fleet's database. It is safe for concurrent use.
type Store struct {
	pool *pgxpool.Pool
	// leases has one connection, for heartbeats, so that they never wait behind other work. It connects when it is first used.
	leases *pgxpool.Pool
	group  *group
	// contentPool carries large content. It is apart from pool, so that transfers hold up no other query, and so that a
	// transaction can wait for an upload without a deadlock over connections.
	contentPool *pgxpool.Pool
	bucket      *bucket
	// webhookKeys is a pointer because a released Store could be compared.
	webhookKeys *[]cipher.AEAD
	// actor is whom the record names for acts of administration.
	actor string
}

// Open connects to Postgres 14 or later, directly or through a connection pooler. It does not look at the schema.
func Open(ctx context.Context, url string) (*Store, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	pool, pooled, err := connect(ctx, config)
	if err == nil && pooled && !strings.Contains(url, "default_query_exec_mode") {
		// Each transaction may get another of the server's connections, which lacks the statements prepared on the last.
		pool.Close()
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
		pool, _, err = connect(ctx, config)
	} else if err == nil && pooled && config.ConnConfig.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement && losesStatements(ctx, config) {
		pool.Close()
		err = errors.New("the connection pooler does not keep prepared statements apart; take default_query_exec_mode out of the database URL")
	}
	if err != nil {
		return nil, err
	}
	config = config.Copy()
	config.MinConns, config.MinIdleConns = 0, 0
	forLeases, forContent := config.Copy(), config.Copy()
	forLeases.MaxConns, forContent.MaxConns, forContent.MaxConnIdleTime = 1, max(config.MaxConns/2, 1), time.Minute
	s := &Store{pool: pool, group: &group{pool: pool}}
	if s.leases, err = pgxpool.NewWithConfig(ctx, forLeases); err == nil {
		if s.contentPool, err = pgxpool.NewWithConfig(ctx, forContent); err == nil {
			return s, nil
		}
		s.leases.Close()
	}
	pool.Close()
	return nil, fmt.Errorf("read the database URL: %w", err)
}

// Close waits for the queries under way.
func (s *Store) Close() {
	s.leases.Close()
	s.pool.Close()
	s.contentPool.Close()
}

// DB is the pool, for queries of the audit views.
func (s *Store) DB() *pgxpool.Pool { return s.pool }

// Fleet returns the id that this database was given when it was made.
func (s *Store) Fleet(ctx context.Context) (job.ID, error) {
	var id job.ID
	err := s.pool.QueryRow(ctx, "SELECT id FROM sandtrail.fleet").Scan(&id)
	return id, err
}

// code returns the SQLSTATE of an error that the server sent, or "".
func code(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

// Permanent reports whether Postgres refused the data itself, so that sending it again cannot help.
func Permanent(err error) bool {
	state := code(err)
	return strings.HasPrefix(state, "22") || strings.HasPrefix(state, "23") || strings.HasPrefix(state, "54")
}

// orNull turns the zero id into NULL.
func orNull(id job.ID) pgtype.UUID { return pgtype.UUID{Bytes: id, Valid: !id.IsZero()} }

// nullable scans NULL as the zero id.
type nullable struct{ id *job.ID }

func (n nullable) ScanUUID(value pgtype.UUID) error {
	*n.id = value.Bytes
	return nil
}
