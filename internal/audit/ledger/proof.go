package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/sandtrail/sandtrail/store"
)

const (
	// sealWaitTimeout is how long a receipt or a manifest waits for the sealer, and cosignWaitTimeout for witnesses.
	sealWaitTimeout   = 10 * time.Second
	cosignWaitTimeout = 5 * time.Second
)

var (
	// ErrUnsealed says that a receipt or a manifest cannot be made yet, because no checkpoint covers its events.
	ErrUnsealed    = errors.New("its events are not sealed yet; is a worker with the setting ledger.key running?")
	errNotCosigned = errors.New("a witness is about to cosign")

	readSnapshot = pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
)

// receiptEvent is an event with the proof that it is in the log of a checkpoint.
type receiptEvent struct {
	Index   int64            `json:"log_index"`
	Body    string           `json:"body"`
	Salt    []byte           `json:"salt,omitempty"`
	Private string           `json:"private,omitempty"`
	Proof   tlog.RecordProof `json:"proof" db:"-"`
}

// cosignedCheckpoint is the first checkpoint with which a witness covered an event, and the proof that a later
// checkpoint extends it.
type cosignedCheckpoint struct {
	Witness    string         `json:"witness"`
	Checkpoint string         `json:"checkpoint"`
	Proof      tlog.TreeProof `json:"proof" db:"-"`
}

// prover makes proofs against the newest checkpoint of one snapshot.
type prover struct {
	tx         pgx.Tx
	checkpoint Checkpoint
	tree       *storedTree
	// waitForWitnesses makes cosignatures fail with errNotCosigned while a working witness has yet to cosign.
	waitForWitnesses bool
}

// withProver calls prove again, each time with a new snapshot, while it lacks a seal or a cosignature that is due.
func withProver(ctx context.Context, db *store.Store, prove func(*prover) error) error {
	for began := time.Now(); ; time.Sleep(sealInterval / 5) {
		err := pgx.BeginTxFunc(ctx, db.DB(), readSnapshot, func(tx pgx.Tx) (err error) {
			p := &prover{tx: tx, waitForWitnesses: time.Since(began) < cosignWaitTimeout}
			if p.tree, err = openTree(ctx, tx); err != nil {
				return err
			}
			return prove(p)
		})
		if !errors.Is(err, errNotCosigned) && (!errors.Is(err, ErrUnsealed) || time.Since(began) > sealWaitTimeout) {
			return err
		}
	}
}

// events returns the events that a condition on audit.events selects, in the log's order. The condition's one parameter is $1.
func (p *prover) events(ctx context.Context, condition string, argument any) ([]receiptEvent, error) {
	var newest string
	err := p.tx.QueryRow(ctx, selectNewest).Scan(&newest)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, ErrUnsealed
	} else if err != nil {
		return nil, err
	}
	// Whoever checks the proof decides which keys to trust.
	if p.checkpoint, err = (TrustedKeys{}).open(newest, fromDatabase); !errors.Is(err, errUnknownKey) {
		return nil, err
	}
	rows, _ := p.tx.Query(ctx, `
		SELECT coalesce(log_index, $2), convert_from(body, 'UTF8'), salt, coalesce(convert_from(private, 'UTF8'), '')
		FROM audit.events WHERE `+condition+` ORDER BY 1`, argument, p.checkpoint.Size)
	events, err := pgx.CollectRows(rows, pgx.RowToStructByPos[receiptEvent])
	if err != nil {
		return nil, err
	}
	for i, e := range events {
		if e.Index >= p.checkpoint.Size {
			return nil, ErrUnsealed
		}
		if events[i].Proof, err = tlog.ProveRecord(p.checkpoint.Size, e.Index, p.tree); err != nil {
			return nil, err
		}
	}
	return events, nil
}

// cosignatures returns each witness's first cosignature that covers the event at an index. It follows events.
func (p *prover) cosignatures(ctx context.Context, index int64) (all []cosignedCheckpoint, err error) {
	type witness struct {
		Key     string
		Note    *string
		Size    *int64
		Working bool
	}
	rows, _ := p.tx.Query(ctx, `
		SELECT w.key, first.note, first.size, coalesce(w.status = 'cosigning' AND latest.received_at > now() - $3::interval, false)
		FROM sandtrail.witnesses w LEFT JOIN LATERAL (`+selectLatestCosignature+`) AS latest ON true LEFT JOIN LATERAL (
			SELECT note, size FROM sandtrail.cosignatures WHERE witness = w.key AND log = $1 AND size > $2 ORDER BY size, id LIMIT 1) AS first ON true
		ORDER BY w.key`, p.checkpoint.log(), index, 2*refreshInterval)
	witnesses, err := pgx.CollectRows(rows, pgx.RowToStructByPos[witness])
	if err != nil {
		return nil, err
	}
	for _, w := range witnesses {
		if w.Note == nil && w.Working && p.waitForWitnesses {
			return nil, errNotCosigned
		} else if w.Note == nil || *w.Size > p.checkpoint.Size {
			continue
		}
		proof, err := tlog.ProveTree(p.checkpoint.Size, *w.Size, p.tree)
		if err != nil {
			return nil, err
		}
		all = append(all, cosignedCheckpoint{w.Key, *w.Note, append(tlog.TreeProof{}, proof...)})
	}
	return all, nil
}

// open checks that the event is in the checkpoint's log, and parses it.
func (leaf receiptEvent) open(checkpoint Checkpoint) (*event, error) {
	if tlog.CheckRecord(leaf.Proof, checkpoint.Size, checkpoint.Hash, leaf.Index, tlog.RecordHash([]byte(leaf.Body))) != nil {
		return nil, fmt.Errorf("its event at log index %d is not the one that was sealed", leaf.Index)
	}
	e, err := parseEvent([]byte(leaf.Body), leaf.Salt, []byte(leaf.Private))
	if err != nil {
		return nil, fmt.Errorf("the event at log index %d: %w", leaf.Index, err)
	}
	e.index = leaf.Index
	return e, nil
}

// attest checks that each witness has cosigned the checkpoint's log up to an event of it, or further.
func (d Demands) attest(cosigned []cosignedCheckpoint, checkpoint Checkpoint, e *event) (all []Attestation, err error) {
	for _, key := range d.Witnesses {
		at := slices.IndexFunc(cosigned, func(c cosignedCheckpoint) bool { return c.Witness == key.text })
		if at < 0 {
			return nil, fmt.Errorf("it has no cosignature of the witness %s", key.Name())
		}
		c, err := key.open(cosigned[at].Checkpoint)
		if err != nil {
			return nil, err
		}
		if c.Origin != checkpoint.Origin || c.Size <= e.index || tlog.CheckTree(cosigned[at].Proof, checkpoint.Size, checkpoint.Hash, c.Size, c.Hash) != nil {
			return nil, fmt.Errorf("what the witness %s cosigned (%s) does not cover its %s event", key.Name(), c.Head, e.Kind)
		}
		a := Attestation{key.Name(), c.Size, c.cosignedAt, delayOf(e.Time, c.cosignedAt)}
		if err := d.checkDelay(a, fmt.Sprintf("its %s event", e.Kind)); err != nil {
			return nil, err
		}
		all = append(all, a)
	}
	return all, nil
}
