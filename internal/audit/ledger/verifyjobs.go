package ledger

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/sandtrail/sandtrail/job"
)

// eventsPerRange is about how many events are in memory at once.
const eventsPerRange = 3000

// jobRange holds the histories of the jobs whose ids lie in one range. Jobs are verified range by range to limit
// memory.
type jobRange struct {
	*verifier
	selection
	histories map[job.ID]*jobHistory
	order     []*jobHistory
}

// selection is an SQL clause that selects jobs by their ids, and its parameters.
type selection struct {
	where string
	args  []any
}

// planJobs returns the tasks that check the events, and all else that belongs to jobs.
func (v *verifier) planJobs(ctx context.Context) ([]task, error) {
	selectJobs := v.allJobs
	if v.ResumedAt > 0 {
		selectJobs = v.changedJobs
	}
	selections, err := selectJobs(ctx)
	tasks := []task{(*verifier).checkJobless}
	for _, s := range selections {
		tasks = append(tasks, func(v *verifier, ctx context.Context) error { return v.checkJobs(ctx, s) })
	}
	return tasks, err
}

// allJobs returns ranges that together cover every possible id, so rows of jobs that have no events are found too.
func (v *verifier) allJobs(ctx context.Context) (ranges []selection, err error) {
	where := " WHERE job_id >= $1 AND job_id <= $2"
	for after := uuid.Nil; after != uuid.Max; where = " WHERE job_id > $1 AND job_id <= $2" {
		last := uuid.Max
		err := v.tx.QueryRow(ctx, "SELECT job_id FROM sandtrail.events WHERE job_id > $1 ORDER BY job_id OFFSET $2 LIMIT 1", after, eventsPerRange).Scan(&last)
		if err != nil && !errors.Is(err, pgx.ErrNoRows) {
			return nil, err
		}
		ranges, after = append(ranges, selection{where, []any{after, last}}), last
	}
	return ranges, nil
}

func (v *verifier) checkJobless(ctx context.Context) error {
	// Exports and restarts belong to no job, and can be many; so they are checked without being kept.
	jobless := &jobRange{verifier: v, selection: selection{where: " WHERE job_id IS NULL"}}
	return jobless.readEvents(ctx)
}

func (v *verifier) checkJobs(ctx context.Context, s selection) error {
	p := &jobRange{verifier: v, selection: s, histories: map[job.ID]*jobHistory{}}
	for _, check := range []func(context.Context) error{p.readEvents, p.checkStored, p.checkViews, p.checkFiles, p.checkRuns} {
		if err := check(ctx); err != nil {
			return err
		}
	}
	if v.ResumedAt > 0 {
		return v.checkContents(ctx, s)
	}
	return nil
}

// readEvents checks the columns of audit.events against the events' bodies, and builds each job's history.
func (p *jobRange) readEvents(ctx context.Context) error {
	var (
		index                   pgtype.Int8
		owner                   pgtype.UUID
		id                      int64
		shown                   [5]pgtype.Text
		happened                pgtype.Timestamptz
		body, salt, privatePart pgtype.DriverBytes
		marked                  bool
	)
	names := [...]string{"kind", "attempt", "type", "actor", "reason"}
	err := p.forEachRow(ctx, `
		SELECT log_index, job_id, event_id, kind, attempt::text, type, actor, reason, occurred_at, body, salt, private,
			CASE WHEN log_index IS NULL THEN EXISTS (SELECT FROM sandtrail.unsealed u WHERE u.event_id = e.event_id) ELSE true END
		FROM audit.events e`+p.where+" ORDER BY job_id, log_index, event_id", p.args,
		[]any{&index, &owner, &id, &shown[0], &shown[1], &shown[2], &shown[3], &shown[4], &happened, &body, &salt, &privatePart, &marked},
		func() error {
			p.Events++
			if index.Valid {
				p.sumByJob += p.fingerprint(index.Int64, tlog.RecordHash(body))
			}
			e, err := parseEvent(body, salt, privatePart)
			if errors.Is(err, errNewerEvent) {
				return fmt.Errorf("event %d: %w", id, err)
			} else if err != nil {
				p.problem(owner.Bytes, "event %d: %v", id, err)
			}
			if e == nil {
				return nil
			}
			if !marked {
				p.problem(e.Job, "its %s event %d is neither in the log nor waiting for it", e.Kind, id)
			} else if !index.Valid || index.Int64 >= p.Checkpoint.Size {
				if p.Unsealed++; p.Unsealed == 1 || e.Time.Before(p.OldestUnsealed) {
					p.OldestUnsealed = e.Time
				}
			}
			for i, want := range [...]value{text(string(e.Kind)), e.Attempt, e.Type, e.private.Actor, e.private.Reason} {
				if got := (value{shown[i].String, shown[i].Valid}); got != want && err == nil {
					p.problem(e.Job, "audit.events shows %s %v for event %d, but the ledger has %v", names[i], got, id, want)
				}
			}
			if !happened.Time.Equal(e.Time) && err == nil {
				p.problem(e.Job, "audit.events shows occurred_at %v for event %d, but the ledger has %v", timestamp(happened.Time), id, timestamp(e.Time))
			}
			if e.id, e.index = text(strconv.FormatInt(id, 10)), unsealedIndex; index.Valid {
				e.index = index.Int64
			}
			p.checkRequirement(e)
			switch {
			case e.Job != owner.Bytes || e.Job.IsZero() == owner.Valid:
				p.problem(e.Job, "audit.events shows its event %d under another job", id)
			case owner.Valid:
				p.problemIf(e.Job, p.historyOf(e.Job).add(e))
			case !e.hasPrivate && e.Kind != Accessed: // checkAdministration knows when that may be erased.
				p.problem(e.Job, "the private part of the %s event %d is gone", e.Kind, id)
			}
			return nil
		})
	for _, h := range p.order {
		p.Jobs++
		p.problemIf(h.id, h.checkPrivate())
		p.problemIf(h.id, h.checkComplete())
	}
	return err
}

// historyOf returns a job's history, which is empty if the job has no events.
func (p *jobRange) historyOf(id job.ID) *jobHistory {
	h := p.histories[id]
	if h == nil {
		h = &jobHistory{id: id}
		p.histories[id], p.order = h, append(p.order, h)
	}
	return h
}
