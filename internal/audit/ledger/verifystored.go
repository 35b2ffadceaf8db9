package ledger

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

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

// workspaceOf returns the name of the workspace in a stored job.
func workspaceOf(spec []byte) value {
	var stored struct {
		Job struct {
			Workspace string `json:"workspace"`
		} `json:"job"`
	}
	if bytes.Contains(spec, []byte(`"workspace":"`)) {
		_ = json.Unmarshal(spec, &stored) // What cannot be read names none.
	}
	return nullIf(stored.Job.Workspace == "", text(stored.Job.Workspace))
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
