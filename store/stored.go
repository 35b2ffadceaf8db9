package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// Stored returns a job as it was submitted, but for its key, and its tenant. Code that was fetched stands in
// for its URL. It checks each content against its hash. An erased job is ErrNotFound.
func (s *Store) Stored(ctx context.Context, id job.ID) (j job.Job, tenant string, err error) {
	var (
		spec       []byte
		hash, code string
		kept       job.Job
		hashes     []string
		contents   [][]byte
	)
	err = s.pool.QueryRow(ctx, `
		SELECT j.tenant, j.spec, j.spec_sha256, coalesce(j.code_sha256, ''), j.labels, j.priority, j.attempts, b.hashes, b.contents FROM sandtrail.jobs j, LATERAL (
			SELECT array_agg(f.sha256) AS hashes,
				array_agg((SELECT data FROM sandtrail.blobs WHERE tenant = j.tenant AND sha256 = f.sha256)) AS contents
			FROM sandtrail.files f WHERE f.job_id = j.id AND f.role <> 'output') AS b
		WHERE j.id = $1 AND j.spec IS NOT NULL`, id,
	).Scan(&tenant, &spec, &hash, &code, &kept.Labels, &kept.Priority, &kept.Attempts, &hashes, &contents)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return j, "", fmt.Errorf("%w: %s", ErrNotFound, id)
	case err != nil:
		return j, "", fmt.Errorf("read job %s: %w", id, err)
	case hexSum(spec) != hash:
		return j, "", fmt.Errorf("the stored job %s does not have its recorded hash", id)
	}
	j, err = decodeSpec(spec, hashes, contents, true)
	j.Labels, j.Priority, j.Attempts = kept.Labels, kept.Priority, kept.Attempts
	if at := slices.Index(hashes, code); j.CodeURL != "" && at >= 0 {
		j.CodeURL, j.Code, j.CodeSHA256 = "", string(contents[at]), code
	}
	return j, tenant, err
}
