package ledger

import (
	"cmp"
	"context"
	"encoding/json"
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

// checkStored checks the stored job and result, which no view shows but results and reruns are built from. It then
// checks the output.
func (p *jobRange) checkStored(ctx context.Context) error {
	var (
		id                 job.ID
		spec, detail, live pgtype.DriverBytes
		outputBytes        int64
	)
	digest := func(data []byte) value {
		if data == nil {
			return value{}
		}
		return text(hexSum(data))
	}
	trails := map[job.ID]store.OutputDigest{}
	err := p.forEachRow(ctx, `
		SELECT job_id, j.spec, convert_to(r.detail, 'UTF8'), coalesce(r.output_bytes, 0), convert_to(l.trail::text, 'UTF8')
		FROM (SELECT id AS job_id, spec FROM sandtrail.jobs) AS j
		LEFT JOIN sandtrail.results r USING (job_id) LEFT JOIN sandtrail.live l USING (job_id)`+p.where, p.args,
		[]any{&id, &spec, &detail, &outputBytes, &live}, func() error {
			h := p.histories[id]
			if h == nil || h.submitted == nil {
				return nil // The row is reported as one of audit.jobs.
			}
			if h.workspace = workspaceOf(spec); digest(spec) != h.submitted.private.SpecSHA256 {
				p.problem(id, "the stored job is not the one that was submitted")
			}
			if digest(detail) != h.end().private.DetailSHA256 || outputBytes != h.end().private.Trail.Bytes {
				p.problem(id, "the stored result is not the one that its end records")
			}
			if live != nil {
				var trail store.OutputDigest
				p.problemIf(id, json.Unmarshal(live, &trail))
				trails[id] = trail
			}
			return nil
		})
	if err != nil {
		return err
	}
	return p.checkOutput(ctx, trails)
}

func (p *jobRange) checkOutput(ctx context.Context, live map[job.ID]store.OutputDigest) error {
	var (
		id    job.ID
		chunk job.Event
		data  pgtype.DriverBytes
	)
	checks := map[job.ID]*outputCheck{}
	checkOf := func(id job.ID) *outputCheck {
		if checks[id] == nil {
			checks[id] = p.historyOf(id).newOutputCheck(live[id])
		}
		return checks[id]
	}
	err := p.forEachRow(ctx, "SELECT job_id, seq, written_at, attempt, phase, stream, data FROM audit.output_chunks"+p.where+" ORDER BY job_id, seq",
		p.args, []any{&id, &chunk.Seq, &chunk.Time, &chunk.Attempt, &chunk.Phase, &chunk.Stream, &data}, func() error {
			chunk.Data = data
			checkOf(id).add(chunk)
			return nil
		})
	if err != nil {
		return fmt.Errorf("read audit.output_chunks: %w", err)
	}
	for _, h := range p.order {
		p.problemIf(h.id, checkOf(h.id).finish())
	}
	return nil
}

// checkFiles checks audit.files against the events, with only one job's files in memory at a time.
func (p *jobRange) checkFiles(ctx context.Context) error {
	var (
		id, current job.ID
		file        store.File
		files       []store.File
	)
	checked := map[job.ID]bool{}
	flush := func() {
		if len(files) > 0 {
			p.problemIf(current, p.historyOf(current).checkFiles(files))
			checked[current], files = true, files[:0]
		}
	}
	err := p.forEachRow(ctx, "SELECT job_id, role, path, sha256, size FROM audit.files"+p.where+" ORDER BY job_id", p.args,
		[]any{&id, &file.Role, &file.Path, &file.SHA256, &file.Size}, func() error {
			if id != current {
				flush()
			}
			current, files = id, append(files, file)
			return nil
		})
	if err != nil {
		return fmt.Errorf("read audit.files: %w", err)
	}
	flush()
	for _, h := range p.order {
		if !checked[h.id] {
			p.problemIf(h.id, h.checkFiles(nil))
		}
	}
	return nil
}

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

// withWholeScans has check's queries planned for reading whole tables. A savepoint undoes the settings afterwards.
func (v *verifier) withWholeScans(ctx context.Context, check func() error) error {
	whole, err := v.tx.Begin(ctx)
	if err != nil {
		return err
	}
	defer whole.Rollback(ctx)
	if _, err := whole.Exec(ctx, `SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on; SET LOCAL enable_mergejoin = on;
		SET LOCAL enable_material = on; SET LOCAL work_mem = '32MB'`); err != nil {
		return err
	}
	return check()
}

// problemsOf reports each row of a query, which is a job's id or null, and the text of a problem.
func (v *verifier) problemsOf(ctx context.Context, sql string, args ...any) error {
	var (
		owner pgtype.UUID
		found string
	)
	return v.forEachRow(ctx, sql, args, []any{&owner, &found}, func() error {
		v.problem(owner.Bytes, "%s", found)
		return nil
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
