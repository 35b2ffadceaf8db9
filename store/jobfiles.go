package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sandtrail/sandtrail/job"
)

// smallOutputs is how many bytes of files a result of ResultsWithBlobs holds.
const smallOutputs = 64 * job.KiB

// ErrNoFile says that a job has no such file.
var ErrNoFile = errors.New("no such file")

// JobFiles lists a job's code, inputs and outputs, ordered by role and path. It does not check whose job it is.
func (s *Store) JobFiles(ctx context.Context, id job.ID) ([]File, error) {
	rows, _ := s.pool.Query(ctx, "SELECT role, path, sha256, size FROM audit.files WHERE job_id = $1 ORDER BY role, path", id)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[File])
}

// JobFile returns one of a job's files, or ErrNoFile. A nil path selects the first file that has the role.
// It does not check whose job it is.
func (s *Store) JobFile(ctx context.Context, id job.ID, role FileRole, path *string) (job.Blob, error) {
	var (
		tenant string
		f      File
	)
	err := s.pool.QueryRow(ctx, `
		SELECT tenant, sha256, size FROM sandtrail.files f JOIN sandtrail.jobs j ON j.id = f.job_id
		WHERE job_id = $1 AND role = $2 AND path = coalesce($3, path) ORDER BY path LIMIT 1`, id, role, path).Scan(&tenant, &f.SHA256, &f.Size)
	if errors.Is(err, pgx.ErrNoRows) {
		err = ErrNoFile
	}
	return s.Blob(tenant, f.SHA256, f.Size), err
}

// readOutputs fills in a result's files. Small ones come with this query: with inline all that the result has room for,
// and otherwise up to smallOutputs bytes.
func (s *Store) readOutputs(ctx context.Context, r *job.Result, inline bool) error {
	var (
		tenant string
		f      File
		data   pgtype.DriverBytes
		files  = map[string]string{}
		room   = smallOutputs
	)
	if inline {
		room = job.MaxInput
	}
	rows, _ := s.pool.Query(ctx, `
		SELECT j.tenant, path, sha256, size, CASE WHEN size <= $3 AND total <= $4 THEN (
			SELECT data FROM sandtrail.contents c WHERE c.tenant = j.tenant AND c.sha256 = f.sha256) END
		FROM sandtrail.jobs j, (
			SELECT path, sha256, size, sum(size) OVER (ORDER BY size, path) AS total FROM sandtrail.files WHERE job_id = $1 AND role = $2) AS f
		WHERE j.id = $1`, r.ID, roleOutput, maxWhole, int64(room))
	_, err := pgx.ForEachRow(rows, []any{&tenant, &f.Path, &f.SHA256, &f.Size, &data}, func() error {
		if data != nil {
			files[f.Path] = string(data)
			return nil
		} else if r.FileBlobs == nil {
			r.FileBlobs = map[string]job.Blob{}
		}
		r.FileBlobs[f.Path] = s.Blob(tenant, f.SHA256, f.Size)
		return nil
	})
	if r.Files, r.FilesBase64 = job.SplitFiles(files); err != nil || !inline {
		return err
	}
	return r.LoadFiles(ctx)
}
