package store

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sandtrail/sandtrail/job"
)

const (
	// A result holds at most this much of each end of a stream.
	excerptHalf = 512 << 10
	// Output and detail up to this size come with the result's row, which saves a query for most jobs.
	inlineOutput = 16 << 10
	resultsPage  = 256
)

// selectResults returns a row for each of $1 in order. With $4 it stops before the first that has not ended.
const selectResults = `
SELECT a.id, j.id IS NOT NULL, j.batch, coalesce(j.key, ''), j.labels, coalesce(j.code_sha256, ''), coalesce(j.spec_sha256, ''),
    j.submitted_at, j.erased_at, e.started_at, r.finished_at,
    coalesce(e.attempt, 0), coalesce(e.host, ''), coalesce(e.image_digest, ''),
    coalesce(r.status, (SELECT 'running' FROM sandtrail.live WHERE job_id = j.id AND worker IS NOT NULL), 'queued'),
    r.exit_code, coalesce(r.signal, ''), coalesce(r.limit_name, ''), coalesce(r.message, ''), coalesce(r.verdict, ''),
    CASE WHEN octet_length(r.detail) <= $3 THEN r.detail END, coalesce(octet_length(r.detail) > $3, false),
    r.wall_ms, coalesce(r.cpu_ms, 0), coalesce(r.memory_bytes, 0),
    (SELECT jsonb_agg(coalesce(convert_from(private, 'UTF8')::jsonb->'detail', '{}')
        || jsonb_build_object('type', type, 'time', occurred_at) ORDER BY id)
     FROM sandtrail.events WHERE job_id = j.id AND kind = 'security'),
    coalesce(r.output_bytes > $3, false), o.names, o.contents,
    coalesce((SELECT name FROM sandtrail.workspace_jobs WHERE job_id = j.id), '')
FROM unnest($1::uuid[]) WITH ORDINALITY AS a(id, n)
LEFT JOIN LATERAL (SELECT * FROM sandtrail.jobs WHERE id = a.id AND $2 IN ('', tenant) LIMIT 1) AS j ON true
LEFT JOIN LATERAL (SELECT * FROM sandtrail.results WHERE job_id = j.id LIMIT 1) AS r ON true
LEFT JOIN LATERAL (SELECT * FROM sandtrail.executions WHERE job_id = j.id ORDER BY attempt DESC LIMIT 1) AS e ON true
LEFT JOIN LATERAL (
    SELECT array_agg(` + excerptName + ` ORDER BY seq) AS names, array_agg(data ORDER BY seq) AS contents
    FROM sandtrail.chunks WHERE r.output_bytes BETWEEN 1 AND $3 AND job_id = j.id AND attempt = r.attempt) AS o ON true
WHERE NOT $4 OR a.n <= coalesce((
    SELECT b.n FROM unnest($1::uuid[]) WITH ORDINALITY AS b(id, n)
    WHERE (SELECT true FROM sandtrail.live WHERE job_id = b.id) ORDER BY b.n LIMIT 1) - 1, a.n)
ORDER BY a.n`

// excerptName names the field of a result to which a chunk belongs.
const excerptName = `CASE phase WHEN 'run' THEN stream ELSE phase END`

const selectExcerpts = `
SELECT name, start, total, data FROM (
    SELECT seq, name, data, sum(size) OVER (PARTITION BY name ORDER BY seq) - size AS start, sum(size) OVER (PARTITION BY name) AS total, size
    FROM (SELECT seq, ` + excerptName + ` AS name, data, octet_length(data) AS size FROM sandtrail.chunks WHERE job_id = $1 AND attempt = $2) AS c
) AS placed WHERE start < $3 OR start + size > total - $3 ORDER BY seq`

// Results yields the state of each job in order, holding only one large result at a time. With endedOnly
// it stops before the first job that has not ended. If tenant is set, other tenants' jobs are ErrNotFound.
func (s *Store) Results(ctx context.Context, tenant string, ids []job.ID, endedOnly bool) iter.Seq2[job.Result, error] {
	return s.results(ctx, tenant, ids, endedOnly, true)
}

// ResultsWithBlobs is Results that leaves all but a few small files in FileBlobs.
func (s *Store) ResultsWithBlobs(ctx context.Context, tenant string, ids []job.ID, endedOnly bool) iter.Seq2[job.Result, error] {
	return s.results(ctx, tenant, ids, endedOnly, false)
}

func (s *Store) results(ctx context.Context, tenant string, ids []job.ID, endedOnly, inline bool) iter.Seq2[job.Result, error] {
	return func(yield func(job.Result, error) bool) {
		for len(ids) > 0 {
			page := ids[:min(len(ids), resultsPage)]
			rows, _ := s.pool.Query(ctx, selectResults, page, tenant, inlineOutput, endedOnly)
			found, err := pgx.CollectRows(rows, scanResult)
			if err != nil {
				yield(job.Result{}, fmt.Errorf("read results: %w", err))
				return
			}
			for _, row := range found {
				result, err := s.complete(ctx, row, inline)
				if !yield(result, err) || err != nil {
					return
				}
			}
			if len(found) < len(page) {
				return
			}
			ids = ids[len(page):]
		}
	}
}

type resultRow struct {
	job.Result
	exists, large, largeDetail bool
	detail                     []byte
	excerpts                   map[string]*excerpt
}

func scanResult(row pgx.CollectableRow) (resultRow, error) {
	var (
		r        resultRow
		times    [4]pgtype.Timestamptz
		wall     *int64
		usage    job.Usage
		names    []string
		contents [][]byte
	)
	err := row.Scan(&r.ID, &r.exists, nullable{&r.Batch}, &r.Key, &r.Labels, &r.CodeSHA256, &r.SpecSHA256,
		&times[0], &times[1], &times[2], &times[3], &r.Attempt, &r.Host, &r.ImageDigest,
		&r.Status, &r.ExitCode, &r.Signal, &r.Limit, &r.Message, &r.Verdict, &r.detail, &r.largeDetail,
		&wall, &usage.CPUMS, &usage.MemoryBytes, &r.SecurityEvents, &r.large, &names, &contents, &r.Workspace)
	for i, field := range []*time.Time{&r.SubmittedAt, &r.ErasedAt, &r.StartedAt, &r.FinishedAt} {
		*field = times[i].Time.UTC()
	}
	if wall != nil {
		usage.WallMS, r.Usage = *wall, &usage
	}
	r.SecurityEvents = append([]job.SecurityEvent{}, r.SecurityEvents...)
	for i := range r.SecurityEvents {
		r.SecurityEvents[i].Time = r.SecurityEvents[i].Time.UTC()
	}
	r.excerpts = map[string]*excerpt{}
	for i, name := range names {
		e := r.excerpt(name)
		e.head = append(e.head, contents[i]...)
	}
	return r, err
}

func (r *resultRow) excerpt(name string) *excerpt {
	if r.excerpts[name] == nil {
		r.excerpts[name] = new(excerpt)
	}
	return r.excerpts[name]
}

func (s *Store) complete(ctx context.Context, r resultRow, inline bool) (job.Result, error) {
	if !r.exists {
		return job.Result{}, fmt.Errorf("%w: %s", ErrNotFound, r.ID)
	}
	if r.detail != nil || r.largeDetail {
		if err := s.readDetail(ctx, &r.Result, r.detail, inline); err != nil {
			return job.Result{}, fmt.Errorf("read the outcome of %s: %w", r.ID, err)
		}
	}
	if r.large {
		var (
			name         string
			start, total int64
			data         []byte
		)
		r.excerpts = map[string]*excerpt{} // Not the page's map, so that it goes with this result.
		rows, _ := s.pool.Query(ctx, selectExcerpts, r.ID, r.Attempt, excerptHalf)
		if _, err := pgx.ForEachRow(rows, []any{&name, &start, &total, &data}, func() error {
			r.excerpt(name).add(start, total, data)
			return nil
		}); err != nil {
			return job.Result{}, fmt.Errorf("read the output of %s: %w", r.ID, err)
		}
	}
	r.Stdout, r.StdoutBase64 = r.excerpt(string(job.Stdout)).text()
	r.Stderr, r.StderrBase64 = r.excerpt(string(job.Stderr)).text()
	r.SetupOutput, _ = r.excerpt(string(job.PhaseSetup)).text()
	r.CompileOutput, _ = r.excerpt(string(job.PhaseCompile)).text()
	for name, e := range r.excerpts {
		r.Truncated = r.Truncated || len(e.tail) > 0 && name != string(job.Stdin)
	}
	return r.Result, nil
}

// readDetail fills in the grade and the files. If encoded is nil, the detail was too large to come with the result's row.
func (s *Store) readDetail(ctx context.Context, r *job.Result, encoded []byte, inline bool) error {
	if encoded == nil {
		// The job may have been erased or purged since its row was read.
		const selectDetail = "SELECT coalesce((SELECT detail FROM sandtrail.results WHERE job_id = $1), '{}')"
		if err := s.pool.QueryRow(ctx, selectDetail, r.ID).Scan(&encoded); err != nil {
			return err
		}
	}
	var d detail
	err := json.Unmarshal(encoded, &d)
	if d.Verdict = r.Verdict; r.Verdict != "" { // A job that was cancelled at its very end has none.
		r.Grade = d.Grade
	}
	r.Repos, r.Environment, r.Checks = d.Repos, d.Environment, d.Checks
	if r.SkippedFiles, r.Notices, r.Cell = d.SkippedFiles, d.Notices, d.Cell; err != nil || d.Files == 0 {
		return err
	}
	return s.readOutputs(ctx, r, inline)
}

// excerpt is a whole stream in head, or the two ends of a long one.
type excerpt struct{ head, tail []byte }

// add takes the piece at offset start of a stream of total bytes.
func (e *excerpt) add(start, total int64, data []byte) {
	if total <= 2*excerptHalf {
		e.head = append(e.head, data...)
		return
	}
	offset := func(at int64) int64 { return min(max(at-start, 0), int64(len(data))) }
	e.head = append(e.head, data[:offset(excerptHalf)]...)
	e.tail = append(e.tail, data[offset(total-excerptHalf):]...)
}

// text joins the ends at character boundaries. exact is set only if the bytes are not UTF-8.
func (e *excerpt) text() (text string, exact []byte) {
	head, tail := e.head, e.tail
	if len(tail) > 0 {
		for back := 1; back < utf8.UTFMax; back++ {
			if last := head[len(head)-back:]; utf8.RuneStart(last[0]) && !utf8.FullRune(last) {
				head = head[:len(head)-back]
				break
			}
		}
		for skipped := 1; skipped < utf8.UTFMax && !utf8.RuneStart(tail[0]); skipped++ {
			tail = tail[1:]
		}
	}
	text = string(head) + string(tail)
	if utf8.ValidString(text) {
		return text, nil
	}
	return strings.ToValidUTF8(text, "\uFFFD"), []byte(text)
}
