package ledger

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/store"
)

// State is the ledger's newest checkpoint, and the backlog of events that it does not cover yet.
type State struct {
	// Checkpoint is the newest signed note, and Size is the number of events that it covers.
	Checkpoint string         `json:"checkpoint,omitempty"`
	Size       int64          `json:"size"`
	SignedAt   *time.Time     `json:"signed_at,omitempty"`
	Restarts   int            `json:"restarts" doc:"How often an operator has begun a new log after a restore"`
	Unsealed   int64          `json:"unsealed_events"`
	SealingLag float64        `json:"sealing_lag_seconds"`
	Witnesses  []WitnessState `json:"witnesses"`
}

// WitnessStatus is how a witness answered when it was last asked.
type WitnessStatus string

// The statuses of a witness. One that is refusing does not know the log, or has seen one that it does not extend.
const (
	WitnessCosigning   WitnessStatus = "cosigning"
	WitnessUnreachable WitnessStatus = "unreachable"
	WitnessRefusing    WitnessStatus = "refusing"
)

// WitnessState is a witness that some worker has asked, and its latest cosignature if it has given one.
type WitnessState struct {
	Name       string        `json:"name"`
	Key        string        `json:"key"`
	Status     WitnessStatus `json:"status" enum:"cosigning,unreachable,refusing"`
	Checkpoint string        `json:"checkpoint,omitempty"`
	Size       int64         `json:"size"`
	CosignedAt *time.Time    `json:"cosigned_at,omitempty" doc:"By the witness's own clock"`
}

// ReadState returns the ledger's state as the database has it. It checks no signature.
func ReadState(ctx context.Context, db *store.Store) (state State, err error) {
	err = db.DB().QueryRow(ctx, `
		SELECT coalesce(note, ''), coalesce(size, 0), signed_at AT TIME ZONE 'UTC', coalesce(log - 1, 0), unsealed,
			coalesce((SELECT extract(epoch FROM now() - occurred_at) FROM sandtrail.events WHERE id = oldest), 0)
		FROM (SELECT count(*) AS unsealed, min(event_id) AS oldest FROM sandtrail.unsealed) AS u
		LEFT JOIN (SELECT * FROM sandtrail.checkpoints ORDER BY log DESC, size DESC, id DESC LIMIT 1) AS c ON true`,
	).Scan(&state.Checkpoint, &state.Size, &state.SignedAt, &state.Restarts, &state.Unsealed, &state.SealingLag)
	if err != nil {
		return state, err
	}
	rows, _ := db.DB().Query(ctx, `
		SELECT split_part(w.key, '+', 1), w.key, w.status, coalesce(note, ''), coalesce(size, 0), cosigned_at AT TIME ZONE 'UTC'
		FROM sandtrail.witnesses w LEFT JOIN LATERAL (`+selectLatestCosignature+`) AS c ON true ORDER BY w.key`)
	state.Witnesses, err = pgx.CollectRows(rows, pgx.RowToStructByPos[WitnessState])
	return state, err
}
