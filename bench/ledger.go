package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"time"

	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// Jobs that really run, and further ones that are cancelled, to make a long log quickly.
	recordedJobs  = 10_000
	cancelledJobs = 100_000

	// While its trigger is enabled, skipEvents takes the ledger out: no event is stored, so the sealer has nothing to do either.
	skipEvents = `CREATE FUNCTION public.skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER skip BEFORE INSERT ON sandtrail.events FOR EACH ROW EXECUTE FUNCTION public.skip()`
)

func init() {
	scenarios = append(scenarios, scenario{"ledger", withStore(ledgerCost)}, scenario{"verify", withStore(verifyRate)})
}

// withStore is withStack for a scenario that reads the database too.
func withStore(run func(context.Context, *stack, *store.Store) error) func(context.Context) error {
	return withStack(func(ctx context.Context, s *stack) error {
		db, err := store.Open(ctx, s.env["SANDTRAIL_DATABASE_URL"])
		if err != nil {
			return err
		}
		defer db.Close()
		return run(ctx, s, db)
	})
}

// ledgerCost runs the cheapest job with and without the ledger, in turns.
func ledgerCost(ctx context.Context, s *stack, db *store.Store) error {
	const jobs, pairs = 1000, 7
	if _, err := db.DB().Exec(ctx, skipEvents); err != nil {
		return err
	}
	var rates [2][]float64
	for round := -2; round < 2*pairs; round++ {
		if _, err := db.DB().Exec(ctx, "ALTER TABLE sandtrail.events "+[]string{"DISABLE", "ENABLE"}[round&1]+" TRIGGER skip"); err != nil {
			return err
		}
		took, err := s.batch(ctx, bashTrue.job, jobs)
		if err != nil {
			return err
		}
		if round >= 0 {
			rates[round&1] = append(rates[round&1], jobs/took.Seconds())
		}
	}
	with, without := median(rates[0]), median(rates[1])
	report(bashTrue.Name+", with and without the ledger", "%.0f and %.0f /s: it costs %.1f%%", with, without, 100*(1-with/without))
	return nil
}

// typicalJob has code of its own, a label and a line of output.
func typicalJob(n int) job.Job {
	return job.Job{Cmd: fmt.Sprint("echo hello ", n), Labels: map[string]string{"user": strconv.Itoa(n % 1000)}}
}

func verifyRate(ctx context.Context, s *stack, db *store.Store) error {
	// Small batches, since a job's submission is timed from the start of its transaction.
	for first := 0; first < recordedJobs; first += 500 {
		jobs := make([]job.Job, 500)
		for i := range jobs {
			jobs[i] = typicalJob(first + i)
		}
		batch, err := s.client.SubmitBatch(ctx, jobs)
		if err != nil {
			return err
		}
		for result, err := range s.client.WaitBatch(ctx, batch) {
			if err := errors.Join(err, succeeded(result)); err != nil {
				return err
			}
		}
	}
	if err := s.timeVerify(ctx, db); err != nil {
		return err
	}
	var all, log, slowest float64
	if err := db.DB().QueryRow(ctx, `
		SELECT sum(pg_total_relation_size(oid)), sum(pg_total_relation_size(oid)) FILTER (WHERE relname IN ('events', 'leaves', 'checkpoints')),
			(SELECT extract(epoch FROM max((SELECT signed_at FROM sandtrail.checkpoints WHERE log = 1 AND size > log_index ORDER BY size LIMIT 1)
				- occurred_at)) FROM audit.events)
		FROM pg_class WHERE relnamespace = 'sandtrail'::regnamespace AND relkind = 'r' AND relname NOT IN ('live', 'unsealed')`,
	).Scan(&all, &log, &slowest); err != nil {
		return err
	}
	report("stored for a job that prints a line, with indexes", "%.0f bytes, of which the ledger %.0f", all/recordedJobs, log/recordedJobs)
	report("longest time from an event to its checkpoint", "%.2f s", slowest)

	for first := 0; first < cancelledJobs; first += 500 {
		accepted, err := db.Submit(ctx, store.Origin{Tenant: "default", Actor: "bench"}, func(yield func(store.Submission, error) bool) {
			for i := 0; i < 500 && yield(store.Submission{Job: typicalJob(recordedJobs + first + i)}, nil); {
				i++
			}
		})
		ids := make([]job.ID, len(accepted))
		for i, a := range accepted {
			ids[i] = a.ID
		}
		if _, cancelErr := db.Cancel(ctx, "bench", ids); err != nil || cancelErr != nil {
			return errors.Join(err, cancelErr)
		}
	}
	return s.timeVerify(ctx, db)
}

func (s *stack) timeVerify(ctx context.Context, db *store.Store) error {
	for sealed := false; !sealed; time.Sleep(time.Second) {
		if err := db.DB().QueryRow(ctx, "SELECT NOT EXISTS (SELECT FROM sandtrail.unsealed)").Scan(&sealed); err != nil {
			return err
		}
	}
	command := exec.CommandContext(ctx, "bin/audit", "verify", "--json")
	var printed bytes.Buffer
	took, peak, err := s.measure(command, &printed)
	var found ledger.Report
	if err := errors.Join(err, json.Unmarshal(printed.Bytes(), &found)); err != nil {
		return err
	}
	report(fmt.Sprintf("audit verify, %d events", found.Events), "%.0f events/s, %.1f µs of its own CPU an event, peak %.0f MiB",
		float64(found.Events)/took.Seconds(), float64((command.ProcessState.UserTime()+command.ProcessState.SystemTime()).Microseconds())/float64(found.Events),
		peak)
	return nil
}
