package ledger

import (
	"context"
	"encoding/json"
	"math"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// unsealedIndex stands for the index of an event that is not in the log yet, and comes after all that are.
	unsealedIndex = math.MaxInt64 - 1
	// never is a later index still.
	never = math.MaxInt64
)

// findRequirement finds the first event that requires signatures. Only the event's column says so here;
// checkRequirement confirms that there is no earlier one.
func (v *verifier) findRequirement(ctx context.Context) error {
	err := v.tx.QueryRow(ctx, `SELECT coalesce(min((SELECT log_index FROM sandtrail.leaves WHERE event_id = e.id)), $2)
		FROM sandtrail.events e WHERE job_id IS NULL AND kind = $1`, SignaturesRequired, int64(never)).Scan(&v.requiredFrom)
	if before := v.options.Resume; before != nil && before.SignaturesRequiredFrom != nil {
		v.requiredFrom = min(v.requiredFrom, *before.SignaturesRequiredFrom)
	}
	if v.requiredFrom != never {
		v.SignaturesRequiredFrom = new(v.requiredFrom)
	}
	return err
}

func (v *verifier) checkRequirement(e *event) {
	if e.Kind == SignaturesRequired && e.index < min(v.requiredFrom, unsealedIndex) {
		v.problem(job.ID{}, "the database hides that signatures are required from log index %d on", e.index)
	}
}

func (v *verifier) newRunChecker(ctx context.Context) *runChecker {
	c := &runChecker{
		trust: v.trust, requiredFrom: v.requiredFrom, problem: v.problemIf,
		endorsements: func(id store.WorkerKeyID) ([]string, error) { return readEndorsements(ctx, v.tx, id) },
	}
	if v.options.Signed {
		c.requiredFrom = 0
	}
	return c
}

// checkRuns checks that workers have signed the jobs' attempts.
func (p *jobRange) checkRuns(ctx context.Context) error {
	for _, h := range p.order {
		var live *event
		if h.running() {
			var err error
			if live, err = p.latestReport(ctx, h.id); err != nil {
				return err
			}
		}
		if err := p.runs.add(h, live); err != nil {
			return err
		}
	}
	p.runs.flush()
	return nil
}

// latestReport returns what the event that closes a running attempt would hold, if the attempt were lost now.
func (p *jobRange) latestReport(ctx context.Context, id job.ID) (*event, error) {
	var signature, privatePart []byte
	e := &event{index: unsealedIndex}
	err := p.forEachRow(ctx, `SELECT jsonb_strip_nulls(jsonb_build_object('signature', signature->'signature'))::text,
		jsonb_strip_nulls(jsonb_build_object('trail', trail, 'signature_salt', signature->'signature_salt'))::text FROM sandtrail.live WHERE job_id = $1`,
		[]any{id}, []any{&signature, &privatePart}, func() error {
			p.problemIf(id, json.Unmarshal(signature, e))
			p.problemIf(id, json.Unmarshal(privatePart, &e.private))
			return nil
		})
	return e, err
}
