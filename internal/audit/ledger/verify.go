package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/mod/sumdb/tlog"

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
	// ResumedAt is the number of events that this run took as verified, if it resumed.
	ResumedAt int64     `json:"resumed_at,omitempty"`
	Runs      RunCounts `json:"runs"`
	// SignaturesRequiredFrom is the log index from which an unsigned run is a problem, if there is one.
	SignaturesRequiredFrom *int64        `json:"signatures_required_from,omitempty"`
	Witnesses              []Attestation `json:"witnesses,omitempty"`
	Problems               []Problem     `json:"problems"`
	ProblemCount           int64         `json:"problem_count"`
}

// Options adds to what Verify checks, or lets it resume.
type Options struct {
	Demands
	// Outside has checkpoints that were kept elsewhere. They must have been read before the call.
	Outside []Checkpoint
	// WitnessAge is how old each witness's latest cosignature may be. Zero stands for DefaultWitnessAge.
	WitnessAge time.Duration
	// Resume, if set, limits the check to the newer events, and to the jobs that have one.
	Resume *Progress
}

// verification holds what all the verifiers of one call of Verify share. They only read it.
type verification struct {
	// db also reads large content, outside the snapshot.
	db      *store.Store
	trust   TrustedKeys
	options Options
	began   time.Time
	// due is the size up to which witnesses must have cosigned, and requiredFrom the index from which workers must have signed.
	due, requiredFrom int64
	seed              maphash.Seed
}

// verifier checks parts of one snapshot of the database, over one connection.
type verifier struct {
	Report
	*verification
	tx   pgx.Tx
	runs *runChecker
	// The log's leaves are read by index, and the events by job. Each reading sums the indexes and hashes under a secret
	// seed. Equal sums show that the events are the leaves, without keeping any in memory.
	sumByIndex, sumByJob uint64
}

// Verify checks the log against its checkpoints, the audit views against the log, and the runs against their workers'
// signatures. options may be nil. If it fails, the report has what it found until then.
func Verify(ctx context.Context, db *store.Store, trust TrustedKeys, options *Options) (_ Report, err error) {
	v := &verifier{verification: &verification{db: db, trust: trust, options: *cmp.Or(options, new(Options)), began: time.Now(), seed: maphash.MakeSeed()}}
	v.Outside, v.Problems = len(v.options.Outside), []Problem{}
	if v.due, err = awaitCosignatures(ctx, db, v.options.Witnesses); err != nil {
		return v.Report, err
	}
	if err := v.begin(ctx, ""); err != nil {
		return v.Report, err
	}
	err = v.run(ctx)
	_ = v.tx.Rollback(ctx)
	// A changed event may also be why the run failed.
	if differs := v.sumByIndex != v.sumByJob; differs || err != nil {
		before := v.ProblemCount
		if err = cmp.Or(err, v.findChangedEvents(ctx)); differs && err == nil && v.ProblemCount == before {
			v.problem(job.ID{}, "audit.events does not show the events that the log holds")
		}
	}
	if err == nil && v.Checkpoint.note == "" {
		err = errors.New("no checkpoint has been signed, so nothing is proved; give a worker the setting ledger.key")
	}
	return v.Report, err
}

func (v *verifier) run(ctx context.Context) error {
	checkLog, err := v.planLog(ctx)
	if err != nil {
		return err
	}
	if err := v.findRequirement(ctx); err != nil {
		return err
	}
	checkJobs, err := v.planJobs(ctx)
	if err != nil {
		return err
	}
	// The long tasks come first, so that the short ones can even out the load.
	return v.runTasks(ctx, append([]task{checkLog, (*verifier).checkFleet, (*verifier).checkAdministration}, checkJobs...))
}

func (v *verifier) problem(id job.ID, format string, args ...any) {
	if v.ProblemCount++; len(v.Problems) < maxProblems {
		v.Problems = append(v.Problems, Problem{id, fmt.Sprintf(format, args...)})
	}
}

func (v *verifier) problemIf(id job.ID, err error) {
	if err != nil {
		v.problem(id, "%v", err)
	}
}

// fingerprint is zero for an event that an earlier run has checked.
func (v *verifier) fingerprint(index int64, leaf tlog.Hash) uint64 {
	if index >= 0 && index < v.ResumedAt {
		return 0
	}
	return maphash.Comparable(v.seed, [2]uint64{uint64(index), maphash.Bytes(v.seed, leaf[:])})
}

// forEachRow streams a query's rows. It uses no cached plan, so the plan suits the tables' present size.
func (v *verifier) forEachRow(ctx context.Context, sql string, args, into []any, row func() error) error {
	rows, _ := v.tx.Query(ctx, sql, append([]any{pgx.QueryExecModeCacheDescribe}, args...)...)
	_, err := pgx.ForEachRow(rows, into, row)
	return err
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
