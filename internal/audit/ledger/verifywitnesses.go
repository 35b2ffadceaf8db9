package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// DefaultWitnessAge is several times the interval at which an idle log is cosigned.
const DefaultWitnessAge = 5 * refreshInterval

// witnessCheck follows one witness's cosignatures through the log.
type witnessCheck struct {
	Attestation
	key WitnessKey
	// earliest and latest are the extreme times among the events since the last cosignature that matched.
	earliest, latest leafTime
	// waiting says that there are such events.
	waiting bool
	// slowest is the event with the longest delay.
	slowest leafTime
}

type leafTime struct {
	index int64
	job   job.ID
	time  time.Time
}

// awaitCosignatures returns the size of the newest checkpoint, which each witness must have cosigned. It gives the
// witnesses time for that if the checkpoint is recent. The size is the note's, since a column could claim a smaller one.
func awaitCosignatures(ctx context.Context, db *store.Store, witnesses []WitnessKey) (due int64, err error) {
	if len(witnesses) == 0 {
		return 0, nil
	}
	var (
		newest string
		age    time.Duration
	)
	err = db.DB().QueryRow(ctx, "SELECT note, now() - signed_at FROM sandtrail.checkpoints ORDER BY log DESC, size DESC, id DESC LIMIT 1").Scan(&newest, &age)
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	c, _ := TrustedKeys{}.open(newest, "") // The snapshot's own newest checkpoint is checked later.
	deadline := time.Now().Add(cosignTimeout - max(age, 0))
	for _, w := range witnesses {
		for settled := false; !settled && time.Now().Before(deadline); time.Sleep(sealInterval / 5) {
			if err := db.DB().QueryRow(ctx, `SELECT EXISTS (SELECT FROM sandtrail.cosignatures WHERE witness = $1 AND log = $2 AND size >= $3)
				OR EXISTS (SELECT FROM sandtrail.witnesses WHERE key = $1 AND status <> 'cosigning')`, w.text, c.log(), c.Size).Scan(&settled); err != nil {
				return 0, err
			}
		}
	}
	return c.Size, nil
}

// addCosignatures has the log compared with the cosigned checkpoints whose sizes lie in a range, which includes its ends.
func (c *logCheck) addCosignatures(ctx context.Context, from, to int64) error {
	for _, w := range c.witnesses {
		var signed string
		if err := c.forEachRow(ctx, "SELECT note FROM sandtrail.cosignatures WHERE witness = $1 AND log = $2 AND size BETWEEN $3 AND $4 ORDER BY size, id",
			[]any{w.key.text, c.Checkpoint.log(), from, to}, []any{&signed}, func() error {
				switch cosigned, err := w.key.open(signed); {
				case err != nil:
					c.problemIf(job.ID{}, err)
				case cosigned.Origin != c.Checkpoint.Origin:
					c.problem(job.ID{}, "%s is of the log %s, and not of %s", cosigned.source, cosigned.Origin, c.Checkpoint.Origin)
				default:
					c.pending = append(c.pending, cosigned)
				}
				return nil
			}); err != nil {
			return err
		}
	}
	return nil
}

func (w *witnessCheck) addLeaf(leaf leafTime) {
	switch {
	case !w.waiting:
		w.earliest, w.latest, w.waiting = leaf, leaf, true
	case leaf.time.Before(w.earliest.time):
		w.earliest = leaf
	case leaf.time.After(w.latest.time):
		w.latest = leaf
	}
}

// addMatch takes a checkpoint that matches the leaves so far.
func (w *witnessCheck) addMatch(c Checkpoint) {
	if c.witness != w.key.text {
		return
	}
	if w.Size = c.Size; c.cosignedAt.After(w.Time) {
		w.Time = c.cosignedAt
	}
	for _, leaf := range []leafTime{w.earliest, w.latest} {
		if delay := delayOf(leaf.time, c.cosignedAt); w.waiting && delay > w.LongestDelay {
			w.LongestDelay, w.slowest = delay, leaf
		}
	}
	w.waiting = false
}

// delayOf is in whole seconds, as a witness's time is.
func delayOf(happened, cosigned time.Time) float64 {
	return cosigned.Sub(happened.Truncate(time.Second)).Abs().Seconds()
}

func (c *logCheck) checkWitnesses() {
	for _, w := range c.witnesses {
		c.Witnesses = append(c.Witnesses, w.Attestation)
		switch age := c.began.Sub(w.Time); {
		case w.Time.IsZero():
			c.problem(job.ID{}, "the witness %s has not cosigned this log", w.Witness)
		case w.Size < c.due:
			c.problem(job.ID{}, "the witness %s has cosigned only the first %d of %d events, at %s: it is down, or the log was rewritten after those",
				w.Witness, w.Size, c.due, w.Time.Format(time.RFC3339))
		case age > cmp.Or(c.options.WitnessAge, DefaultWitnessAge):
			c.problem(job.ID{}, "the witness %s last cosigned this log %v ago: it is down, no worker is sealing, or the newest events were deleted",
				w.Witness, age.Round(time.Second))
		}
		c.problemIf(w.slowest.job, c.options.checkDelay(w.Attestation, fmt.Sprint("the event at log index ", w.slowest.index)))
	}
}
