package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// Stored returns a job as it was submitted, but for its key, and its tenant. Code that was fetched stands in
// for its URL. It checks each content against its hash. Files that pass job.MaxInput together are returned as blobs.
// An erased job is ErrNotFound.
func (s *Store) Stored(ctx context.Context, id job.ID) (j job.Job, tenant string, err error) {
	return s.stored(ctx, id, true)
}

// StoredWithBlobs is Stored that returns files, standard input and test data as blobs, which it does not read.
func (s *Store) StoredWithBlobs(ctx context.Context, id job.ID) (j job.Job, tenant string, err error) {
	return s.stored(ctx, id, false)
}

func (s *Store) stored(ctx context.Context, id job.ID, inline bool) (j job.Job, tenant string, err error) {
	var (
		spec       []byte
		hash, code string
		kept       job.Job
		size       job.Size
	)
	err = s.pool.QueryRow(ctx, `
		SELECT tenant, spec, spec_sha256, coalesce(code_sha256, ''), labels, priority, attempts,
			(SELECT coalesce(sum(size), 0)::bigint FROM sandtrail.files WHERE job_id = $1 AND role IN ('code', 'setup', 'stdin', 'input'))
		FROM sandtrail.jobs WHERE id = $1 AND spec IS NOT NULL`, id,
	).Scan(&tenant, &spec, &hash, &code, &kept.Labels, &kept.Priority, &kept.Attempts, &size)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return j, "", fmt.Errorf("%w: %s", ErrNotFound, id)
	case err != nil:
		return j, "", fmt.Errorf("read job %s: %w", id, err)
	case hexSum(spec) != hash:
		return j, "", fmt.Errorf("the stored job %s does not have its recorded hash", id)
	}
	contents, inlineFiles := newJobContents(), inline && size <= job.MaxInput
	if err := contents.read(ctx, s.pool, `
		SELECT sha256, size, CASE WHEN $3 AND size <= $4 THEN (SELECT data FROM sandtrail.contents c WHERE c.tenant = $2 AND c.sha256 = f.sha256) END
		FROM sandtrail.files f WHERE job_id = $1 AND role <> 'output'`, id, tenant, inlineFiles, maxWhole); err != nil {
		return j, "", fmt.Errorf("read job %s: %w", id, err)
	}
	if j, err = decodeSpec(spec); err != nil {
		return j, "", err
	}
	if j.Labels, j.Priority, j.Attempts = kept.Labels, kept.Priority, kept.Attempts; j.CodeURL != "" && code != "" {
		j.CodeURL, j.Code, j.CodeSHA256 = "", code, code
	}
	blobOf := func(hash string) job.Blob { return s.Blob(tenant, hash, contents.sizes[hash]) }
	j, err = contents.restore(ctx, j, blobOf, !inlineFiles)
	return mapTests(j, func(path string, text *string, blob **job.Blob) {
		switch {
		case *text == "" || err != nil:
		case inline:
			*text, err = contents.text(ctx, roleTest, path, *text, blobOf)
		default:
			*text, *blob = "", new(blobOf(*text))
		}
	}), tenant, err
}
