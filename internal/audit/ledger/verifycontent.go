package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sandtrail/sandtrail/internal/lib/checked"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// maxShownContent is the largest content that is read in one piece.
const maxShownContent = int64(job.MaxInput)

// checkFleet checks the data that does not belong to a single job.
func (v *verifier) checkFleet(ctx context.Context) error {
	if err := v.problemsOf(ctx, `
		SELECT NULL::uuid, format('event %s was deleted before it was sealed', event_id) FROM sandtrail.unsealed u
		WHERE (SELECT true FROM sandtrail.events WHERE id = u.event_id) IS NULL
		UNION ALL
		SELECT NULL, format('the log has a leaf at index %s', log_index) FROM sandtrail.leaves WHERE log_index < 0`); err != nil || v.ResumedAt > 0 {
		return err
	}
	return v.withWholeScans(ctx, func() error {
		if err := v.checkContents(ctx, selection{}); err != nil {
			return err
		}
		// audit.code only sums up audit.jobs and audit.executions, whose rows are checked.
		return v.problemsOf(ctx, `
			SELECT NULL::uuid, format('audit.code does not agree with audit.jobs about the code %s', code_sha256) FROM (
				SELECT code_sha256, tenant, first_seen, last_seen, runs, 1 AS side FROM audit.code
				UNION ALL
				SELECT j.code_sha256, j.tenant, min(j.submitted_at), max(j.submitted_at), count(e.job_id), -1
				FROM audit.jobs j LEFT JOIN audit.executions e USING (job_id) WHERE j.code_sha256 IS NOT NULL GROUP BY 1, 2
			) AS sides GROUP BY code_sha256, tenant, first_seen, last_seen, runs HAVING sum(side) <> 0`)
	})
}

// checkContents checks that audit.contents has the files of the selected jobs, unchanged. For all jobs, it also checks
// that it has nothing else.
func (v *verifier) checkContents(ctx context.Context, jobs selection) error {
	files := "(SELECT job_id, role, sha256, tenant FROM (SELECT * FROM audit.files" + jobs.where + ") AS f LEFT JOIN sandtrail.jobs j ON j.id = job_id) AS f"
	join, contents := " FULL JOIN ", selection{}
	if jobs.where != "" {
		join, contents = " LEFT JOIN ", selection{" WHERE (tenant, sha256) IN (SELECT tenant, sha256 FROM " + files + ")", jobs.args}
	}
	err := v.problemsOf(ctx, `
		SELECT job_id, CASE WHEN job_id IS NULL THEN format('audit.contents shows %s, which is no file of any job', c.sha256)
			ELSE format('audit.contents lacks its %s file %s', role, f.sha256) END
		FROM `+files+join+`audit.contents c ON (c.tenant, c.sha256) = (f.tenant, f.sha256) WHERE job_id IS NULL OR c.sha256 IS NULL`, jobs.args...)
	if err == nil {
		err = v.hashContents(ctx, contents)
	}
	if err != nil {
		return fmt.Errorf("read audit.contents: %w", err)
	}
	return nil
}

// hashContents hashes each content as audit.contents shows it. Content that is larger than maxShownContent, or in
// the blob store, is streamed as a download is.
func (v *verifier) hashContents(ctx context.Context, contents selection) error {
	var (
		tenant, hash           string
		size                   int64
		data                   pgtype.DriverBytes
		streamed               bool
		object                 pgtype.UUID
		tenants, hashes, texts []string
	)
	err := v.forEachRow(ctx, fmt.Sprintf(`
		SELECT tenant, sha256, size, CASE WHEN size <= %d THEN data END, size > %[1]d OR object IS NOT NULL, object
		FROM audit.contents`, maxShownContent)+contents.where, contents.args, []any{&tenant, &hash, &size, &data, &streamed, &object}, func() error {
		var err error
		changed := (data != nil || !streamed) && (int64(len(data)) != size || hexSum(data) != hash)
		if streamed && !changed {
			err = readToEnd(ctx, v.db.Blob(tenant, hash, size))
		}
		switch {
		case object.Valid && checked.IsMismatch(err):
			texts = append(texts, fmt.Sprintf("the object %s of its file %s is missing from the blob store, or has been changed", object, hash))
		case changed || checked.IsMismatch(err):
			texts = append(texts, fmt.Sprintf("the content of its file %s has been changed", hash))
		case errors.Is(err, store.ErrNoContent): // That has been erased since the snapshot was taken.
			return nil
		default:
			return err
		}
		tenants, hashes = append(tenants, tenant), append(hashes, hash)
		return nil
	})
	if texts == nil {
		return err
	}
	// Finding a content's job costs more than hashing it, so that is left until there is something to report.
	return cmp.Or(err, v.problemsOf(ctx, `
		SELECT (SELECT job_id FROM sandtrail.files f
			WHERE f.sha256 = c.hash AND (SELECT tenant FROM sandtrail.jobs WHERE id = f.job_id) = c.tenant LIMIT 1), text
		FROM unnest($1::text[], $2::text[], $3::text[]) AS c(tenant, hash, text)`, tenants, hashes, texts))
}

// readToEnd has a blob of the store checked against its hash.
func readToEnd(ctx context.Context, blob job.Blob) error {
	content, err := blob.Open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = spool.Copy(io.Discard, content)
	return err
}
