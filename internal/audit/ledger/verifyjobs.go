package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sandtrail/sandtrail/job"
)

// eventsPage is about how many events are in memory at once.
const eventsPage = 3000

// page is the jobs whose ids lie in a range, as their events tell them.
type page struct {
	*verifier
	// where selects the range, from args.
	where   string
	args    []any
	stories map[job.ID]*story
	order   []*story
}

// checkJobs goes through ranges that cover every id, so a row of a job without events is met too.
func (v *verifier) checkJobs(ctx context.Context) error {
	// Exports and restarts belong to no job, and can be many; so they are checked without being kept.
	loose := &page{verifier: v, where: " WHERE job_id IS NULL"}
	if err := loose.readEvents(ctx); err != nil {
		return err
	}
	where := " WHERE job_id >= $1 AND job_id <= $2"
	for after := uuid.Nil; after != uuid.Max; where = " WHERE job_id > $1 AND job_id <= $2" {
		last := uuid.Max
		err := v.tx.QueryRow(ctx, "SELECT job_id FROM sandtrail.events WHERE job_id > $1 ORDER BY job_id OFFSET $2 LIMIT 1", after, eventsPage).Scan(&last)
		if err != nil && !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		p := &page{verifier: v, where: where, args: []any{after, last}, stories: map[job.ID]*story{}}
		for _, check := range []func(context.Context) error{p.readEvents, p.checkViews, p.checkStored, p.checkFiles} {
			if err := check(ctx); err != nil {
				return err
			}
		}
		after = last
	}
	return nil
}

// readEvents checks audit.events against the bodies, and tells each job's story.
func (p *page) readEvents(ctx context.Context) error {
	var (
		index              pgtype.Int8
		owner              pgtype.UUID
		id                 int64
		shown              [6]pgtype.Text
		body, salt, hidden pgtype.DriverBytes
		marked             bool
	)
	names := [...]string{"kind", "attempt", "type", "actor", "reason", "occurred_at"}
	err := p.each(ctx, `
		SELECT log_index, job_id, event_id, kind, attempt::text, type, actor, reason, occurred_at::text, body, salt, private,
			CASE WHEN log_index IS NULL THEN EXISTS (SELECT FROM sandtrail.unsealed u WHERE u.event_id = e.event_id) ELSE true END
		FROM audit.events e`+p.where+" ORDER BY job_id, log_index, event_id", p.args,
		[]any{&index, &owner, &id, &shown[0], &shown[1], &shown[2], &shown[3], &shown[4], &shown[5], &body, &salt, &hidden, &marked},
		func() error {
			p.Events++
			if index.Valid {
				p.byJob += p.weigh(index.Int64, body)
			}
			e, err := parseEvent(body, salt, hidden)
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
			for i, want := range [...]value{text(string(e.Kind)), e.Attempt, e.Type, e.private.Actor, e.private.Reason, timestamp(e.Time)} {
				if got := (value{shown[i].String, shown[i].Valid}); got != want && err == nil {
					p.problem(e.Job, "audit.events shows %s %v for event %d, but the ledger has %v", names[i], got, id, want)
				}
			}
			e.id = text(strconv.FormatInt(id, 10))
			switch {
			case e.Job != owner.Bytes || e.Job.IsZero() == owner.Valid:
				p.problem(e.Job, "audit.events shows its event %d under another job", id)
			case owner.Valid:
				p.note(e.Job, p.story(e.Job).add(e))
			case !e.open:
				p.problem(e.Job, "the private part of the %s event %d is gone", e.Kind, id)
			}
			return nil
		})
	for _, s := range p.order {
		p.Jobs++
		p.note(s.id, s.checkPrivate())
	}
	return err
}

// story returns an empty story for a job that has no events.
func (p *page) story(id job.ID) *story {
	s := p.stories[id]
	if s == nil {
		s = &story{id: id}
		p.stories[id], p.order = s, append(p.order, s)
	}
	return s
}

func (p *page) checkViews(ctx context.Context) error {
	for _, v := range views {
		if err := p.checkView(ctx, v); err != nil {
			return fmt.Errorf("read %s: %w", v.name, err)
		}
	}
	return nil
}

func (p *page) checkView(ctx context.Context, v view) error {
	type rowKey struct {
		id  job.ID
		key [3]value
	}
	keyOf := func(s *story, e *event) rowKey {
		key := rowKey{id: s.id}
		for i, name := range v.key {
			key.key[i] = v.columns[name](s, e)
		}
		return key
	}
	due := map[rowKey]*event{}
	for _, s := range p.order {
		for _, e := range v.rows(s) {
			due[keyOf(s, e)] = e
		}
	}
	// This mode has every column sent as text.
	rows, err := p.tx.Query(ctx, "SELECT * FROM "+v.name+p.where, append([]any{pgx.QueryExecModeExec}, p.args...)...)
	if err != nil {
		return err
	}
	defer rows.Close()
	var names []string
	for rows.Next() {
		if names == nil {
			for _, field := range rows.FieldDescriptions() {
				if names = append(names, field.Name); v.columns[field.Name] == nil {
					return fmt.Errorf("no event known to this program covers its column %s", field.Name)
				}
			}
			if len(names) != len(v.columns) {
				return errors.New("it lacks some of its columns")
			}
		}
		cells := rows.RawValues()
		cell := func(i int) value { return value{string(cells[i]), cells[i] != nil} }
		var key rowKey
		if key.id, err = job.ParseID(cell(slices.Index(names, "job_id")).text); err != nil {
			return err
		}
		for i, name := range v.key {
			key.key[i] = cell(slices.Index(names, name))
		}
		e := due[key]
		if e == nil {
			p.problem(key.id, "%s shows a row for it that no event records", v.name)
			continue
		}
		delete(due, key)
		s := p.stories[key.id]
		for i, name := range names {
			if want := v.columns[name](s, e); want.set != (cells[i] != nil) || want.text != string(cells[i]) {
				p.problem(key.id, "%s shows %s %v, but the ledger has %v", v.name, name, cell(i), want)
			}
		}
	}
	if rows.Err() != nil || len(due) == 0 {
		return rows.Err()
	}
	for _, s := range p.order {
		for _, e := range v.rows(s) {
			if due[keyOf(s, e)] != nil {
				delete(due, keyOf(s, e))
				p.problem(s.id, "%s lacks the row of its %s event", v.name, e.Kind)
			}
		}
	}
	return nil
}
