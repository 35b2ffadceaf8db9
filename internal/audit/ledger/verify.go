package ledger

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// maxProblems bounds a report. Further problems are only counted.
const maxProblems = 1000

// Problem is one inconsistency that Verify found.
type Problem struct {
	// Job is zero for a problem of the log as a whole.
	Job  job.ID `json:"job_id,omitzero"`
	Text string `json:"problem"`
}

func (p Problem) String() string {
	if p.Job.IsZero() {
		return p.Text
	}
	return fmt.Sprintf("job %s: %s", p.Job, p.Text)
}

// Report is what Verify found.
type Report struct {
	// Checkpoint is the newest one signed by a trusted key. Its Abandoned field lists the log's restarts.
	Checkpoint Checkpoint `json:"checkpoint,omitzero"`
	// Outside counts the checkpoints from outside the database. With none, a rollback cannot be seen.
	Outside int   `json:"outside_checkpoints"`
	Jobs    int64 `json:"jobs"`
	Events  int64 `json:"events"`
	// Unsealed counts the events that no checkpoint covers yet.
	Unsealed       int64     `json:"unsealed"`
	OldestUnsealed time.Time `json:"oldest_unsealed,omitzero"`
	Problems       []Problem `json:"problems"`
	ProblemCount   int64     `json:"problem_count"`
}

// verifier checks one snapshot of the database.
type verifier struct {
	Report
	tx pgx.Tx
	// db reads large content, outside the snapshot.
	db    *store.Store
	trust TrustedKeys
	// The log is read twice: by index from the tables, and by job from the view. Each reading sums the events' hashes
	// under a secret seed. Equal sums show that both saw the same events, without keeping any in memory.
	seed                 maphash.Seed
	sumByIndex, sumByJob uint64
}

// Verify checks the log against its checkpoints, and the audit views against the log. The outside
// checkpoints must have been read before the call. If it fails, the report has what it found until then.
func Verify(ctx context.Context, db *store.Store, trust TrustedKeys, outside []Checkpoint) (Report, error) {
	tx, err := db.DB().BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly})
	if err != nil {
		return Report{}, err
	}
	defer tx.Rollback(ctx)
	v := &verifier{Report: Report{Outside: len(outside), Problems: []Problem{}}, tx: tx, db: db, trust: trust, seed: maphash.MakeSeed()}
	err = v.run(ctx, outside)
	return v.Report, err
}

func (v *verifier) run(ctx context.Context, outside []Checkpoint) error {
	// Columns are compared as text. Pages are joined by index, since a range does not carry across a join.
	if _, err := v.tx.Exec(ctx, `
		SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL timezone = 'UTC'; SET LOCAL datestyle = 'ISO'; SET LOCAL jit = off;
		SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;
		SET LOCAL enable_bitmapscan = off; SET LOCAL max_parallel_workers_per_gather = 0;
		SELECT FROM audit.output_chunks, audit.contents LIMIT 0`); err != nil {
		return err
	}
	if err := v.checkLog(ctx, outside); err != nil {
		return err
	}
	if err := v.checkJobs(ctx); err != nil {
		return err
	}
	if v.sumByIndex != v.sumByJob {
		v.problem(job.ID{}, "audit.events does not show the events that the log holds")
	}
	if err := v.checkFleet(ctx); err != nil {
		return err
	}
	if v.Checkpoint.note == "" {
		return errors.New("no checkpoint has been signed, so nothing is proved; give a worker the setting ledger.key")
	}
	return nil
}

func (v *verifier) problem(id job.ID, format string, args ...any) {
	if v.ProblemCount++; v.ProblemCount <= maxProblems {
		v.Problems = append(v.Problems, Problem{id, fmt.Sprintf(format, args...)})
	}
}

func (v *verifier) problemIf(id job.ID, err error) {
	if err != nil {
		v.problem(id, "%v", err)
	}
}

func (v *verifier) fingerprint(index int64, body []byte) uint64 {
	return maphash.Comparable(v.seed, [2]uint64{uint64(index), maphash.Bytes(v.seed, body)})
}

// forEachRow streams a query's rows. It uses no cached plan, so the plan suits the tables' present size.
func (v *verifier) forEachRow(ctx context.Context, sql string, args, into []any, row func() error) error {
	rows, _ := v.tx.Query(ctx, sql, append([]any{pgx.QueryExecModeCacheDescribe}, args...)...)
	_, err := pgx.ForEachRow(rows, into, row)
	return err
}
