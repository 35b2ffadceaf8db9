package ledger

import (
	"bytes"
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
)

// maxConnections bounds the load that one verification puts on the database.
const maxConnections = 6

// task is a part of a verification that depends on no other.
type task func(*verifier, context.Context) error

// begin starts a transaction for a verifier, in the snapshot of another if one is named.
func (v *verifier) begin(ctx context.Context, snapshot string) (err error) {
	if v.tx, err = v.db.DB().BeginTx(ctx, readSnapshot); err != nil {
		return err
	}
	if snapshot != "" {
		_, err = v.tx.Exec(ctx, "SET TRANSACTION SNAPSHOT $1", pgx.QueryExecModeSimpleProtocol, snapshot)
	}
	if err == nil {
		// Columns are compared as text. Pages are joined by index, since a range does not carry across a join.
		_, err = v.tx.Exec(ctx, `
			SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL timezone = 'UTC'; SET LOCAL datestyle = 'ISO'; SET LOCAL jit = off;
			SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;
			SET LOCAL enable_bitmapscan = off; SET LOCAL enable_material = off; SET LOCAL max_parallel_workers_per_gather = 0;
			SET LOCAL intervalstyle = 'postgres'; SET LOCAL idle_in_transaction_session_timeout = 0;
			SELECT FROM audit.output_chunks, audit.contents LIMIT 0`)
	}
	if err != nil {
		_ = v.tx.Rollback(ctx)
	}
	return err
}

// runTasks shares the tasks among this verifier and copies of it, each with a connection of its own to the same snapshot.
// It then adds what they found to the report. After an error no further task starts.
func (v *verifier) runTasks(ctx context.Context, tasks []task) error {
	var snapshot string
	if err := v.tx.QueryRow(ctx, "SELECT pg_export_snapshot()").Scan(&snapshot); err != nil {
		return err
	}
	// One more than the cores keeps them busy while a connection waits.
	count := min(runtime.GOMAXPROCS(0)+1, maxConnections, int(v.db.DB().Config().MaxConns))
	verifiers := []*verifier{v}
	for len(verifiers) < count {
		other := &verifier{Report: Report{Checkpoint: v.Checkpoint, ResumedAt: v.ResumedAt}, verification: v.verification}
		if other.begin(ctx, snapshot) != nil {
			break // The role may have few connections. Those that it has do all the work.
		}
		defer other.tx.Rollback(ctx)
		verifiers = append(verifiers, other)
	}
	var (
		next atomic.Int64
		all  sync.WaitGroup
		errs = make([]error, len(tasks))
	)
	for _, one := range verifiers {
		one.runs = one.newRunChecker(ctx)
		all.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(tasks)); i = next.Add(1) - 1 {
				if errs[i] = tasks[i](one, ctx); errs[i] != nil {
					next.Store(int64(len(tasks)))
				}
			}
		})
	}
	all.Wait()
	v.Runs = v.runs.RunCounts
	for _, other := range verifiers[1:] {
		v.merge(other)
	}
	slices.SortStableFunc(v.Problems, func(a, b Problem) int { return bytes.Compare(a.Job[:], b.Job[:]) })
	v.Problems = v.Problems[:min(len(v.Problems), maxProblems)]
	return cmp.Or(errs...)
}

func (v *verifier) merge(other *verifier) {
	if other.Unsealed > 0 && (v.Unsealed == 0 || other.OldestUnsealed.Before(v.OldestUnsealed)) {
		v.OldestUnsealed = other.OldestUnsealed
	}
	v.Jobs, v.Events, v.Unsealed = v.Jobs+other.Jobs, v.Events+other.Events, v.Unsealed+other.Unsealed
	v.Problems, v.ProblemCount = append(v.Problems, other.Problems...), v.ProblemCount+other.ProblemCount
	v.Witnesses = append(v.Witnesses, other.Witnesses...)
	v.sumByIndex, v.sumByJob = v.sumByIndex+other.sumByIndex, v.sumByJob+other.sumByJob
	v.Runs.add(other.runs.RunCounts)
}
