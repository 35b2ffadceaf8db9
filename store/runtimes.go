package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// PublishRuntimes records the version of each of a worker's runtimes, by name. An unknown version is empty.
func (s *Store) PublishRuntimes(ctx context.Context, worker job.ID, versions map[string]string) error {
	_, err := s.pool.Exec(ctx, "SELECT sandtrail.publish_runtimes($1, $2)", worker, versions)
	return err
}

// RuntimeVersions returns the known versions of each runtime that a worker offers.
func (s *Store) RuntimeVersions(ctx context.Context) (map[string][]string, error) {
	var (
		name     string
		versions []string
	)
	all := map[string][]string{}
	rows, _ := s.pool.Query(ctx, "SELECT name, array_remove(array_agg(DISTINCT version), NULL) FROM sandtrail.worker_runtimes GROUP BY name")
	if _, err := pgx.ForEachRow(rows, []any{&name, &versions}, func() error { all[name] = versions; return nil }); err != nil {
		return nil, fmt.Errorf("list the runtimes: %w", err)
	}
	return all, nil
}
