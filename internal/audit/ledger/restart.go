package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// Restart is an operator's statement that a backup was restored on purpose.
type Restart struct {
	Actor, Reason string
	// Checkpoint, if set, is a file or folder to consider besides the sealer's own.
	Checkpoint string

	given []Checkpoint
	done  bool
}

// Restart starts a new log from the leaves that the database has, and returns the checkpoint that it abandons. It fails
// if the log still extends every known checkpoint.
func (s *Sealer) Restart(ctx context.Context, r Restart) (Head, error) {
	key, err := LoadKey(s.keyFile)
	if err == nil && r.Checkpoint != "" {
		r.given, err = key.trust.ReadCheckpoints(r.Checkpoint)
	}
	for err == nil && !r.done {
		if _, err = s.sealOnce(ctx, key, &r); err == nil && !r.done {
			time.Sleep(sealInterval / 10) // Another sealer has the lock.
		}
	}
	if err != nil {
		return Head{}, err
	}
	return s.last.Abandoned[len(s.last.Abandoned)-1], s.saveCheckpoint()
}

// abandon records the restart as an event, and returns the abandoned heads that the new log's checkpoints must list.
func (r *Restart) abandon(ctx context.Context, tx pgx.Tx, tree *storedTree, fleet job.ID, known []Checkpoint) ([]Head, error) {
	known = newestLog(slices.Concat(known, r.given))
	for _, old := range known {
		if _, err := tree.head(origin(fleet, old.log()), []Checkpoint{old}); errors.Is(err, ErrDiverged) {
			if _, err := tx.Exec(ctx, "SELECT sandtrail.record_restart($1, $2, $3)", old.String(), r.Actor, r.Reason); err != nil {
				return nil, fmt.Errorf("record the restart: %w", err)
			}
			r.done = true
			return append(slices.Clone(old.Abandoned), old.Head), nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, errors.New("the log extends every checkpoint known here, so there is nothing to abandon; --checkpoint names one kept elsewhere")
}
