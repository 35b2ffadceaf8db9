package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sandtrail/sandtrail/job"
)

const (
	connectTimeout = 5 * time.Second

	// These are SQLSTATEs.
	duplicateStatement = "42P05"
	unknownStatement   = "26000"
)

func parseURL(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("read the database URL: %w", err)
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 8
	}
	return config, nil
}

// connect reports whether a connection pooler such as PgBouncer is in between. One makes up the process id that it gives a client.
func connect(ctx context.Context, config *pgxpool.Config) (_ *pgxpool.Pool, pooled bool, err error) {
	pool, err := pgxpool.NewWithConfig(ctx, config.Copy())
	if err != nil {
		return nil, false, fmt.Errorf("read the database URL: %w", err)
	}
	err = pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		return conn.QueryRow(ctx, "SELECT pg_backend_pid() <> $1::bigint", pgx.QueryExecModeExec, conn.Conn().PgConn().PID()).Scan(&pooled)
	})
	if err == nil {
		return pool, pooled, nil
	}
	pool.Close()
	address := net.JoinHostPort(config.ConnConfig.Host, strconv.Itoa(int(config.ConnConfig.Port)))
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return nil, false, fmt.Errorf("the Postgres server at %s refuses the connection: %w", address, refusal)
	}
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		err = cause.Err
	}
	if errors.Is(err, context.DeadlineExceeded) || pgconn.Timeout(err) {
		err = context.DeadlineExceeded
	}
	return nil, false, fmt.Errorf("no Postgres server answers at %s: %w", address, err)
}

// losesStatements prepares and runs one statement on each of two connections to a pooler, and reports whether the pooler lost
// it or let the two collide. A busy pooler can pass by chance.
func losesStatements(ctx context.Context, config *pgxpool.Config) bool {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	name := job.NewID().String()
	for range 2 {
		conn, err := pgconn.ConnectConfig(ctx, &config.ConnConfig.Config)
		if err != nil {
			return false
		}
		defer conn.Close(ctx) // The first must stay open while the second is used.
		if _, err = conn.Prepare(ctx, name, "SELECT 1", nil); err == nil {
			_, err = conn.ExecPrepared(ctx, name, nil, nil, nil).Close()
		}
		if code(err) == duplicateStatement || code(err) == unknownStatement {
			return true
		}
	}
	return false
}
