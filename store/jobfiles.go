package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// ErrNoFile says that a job has no such file.
var ErrNoFile = errors.New("no such file")

// JobFiles lists a job's code, inputs and outputs, ordered by role and path. It does not check whose job it is.
func (s *Store) JobFiles(ctx context.Context, id job.ID) ([]File, error) {
	rows, _ := s.pool.Query(ctx, "SELECT role, path, sha256, size FROM audit.files WHERE job_id = $1 ORDER BY role, path", id)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[File])
}

// JobFileContent returns one of a job's files, or ErrNoFile. A nil path selects the first file that has the role.
// It does not check whose job it is.
func (s *Store) JobFileContent(ctx context.Context, id job.ID, role FileRole, path *string) (content []byte, err error) {
	err = s.pool.QueryRow(ctx, `
		SELECT (SELECT data FROM sandtrail.blobs WHERE tenant = j.tenant AND sha256 = f.sha256)
		FROM sandtrail.files f JOIN sandtrail.jobs j ON j.id = f.job_id
		WHERE job_id = $1 AND role = $2 AND path = coalesce($3, path) ORDER BY path LIMIT 1`, id, role, path).Scan(&content)
	if errors.Is(err, pgx.ErrNoRows) {
		err = ErrNoFile
	}
	return content, err
}
