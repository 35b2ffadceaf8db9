package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/jackc/pgx/v5"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/sandtrail/sandtrail/job"

	"github.com/sandtrail/sandtrail/internal/lib/pglock"
)

// sealOnce appends one batch of events to the log and signs a checkpoint. It signs only after the commit, because a
// signature over leaves that were rolled back would fork the log. If restart is set, it first abandons the current log.
func (s *Sealer) sealOnce(ctx context.Context, key *Key, restart *Restart) (more bool, err error) {
	tx, err := s.db.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return false, err
	}
	defer tx.Rollback(ctx)
	var locked bool
	if err := tx.QueryRow(ctx, trySealLock, pglock.Sealer).Scan(&locked, nil, nil, nil); err != nil || !locked {
		return false, err
	}
	var (
		fleet  job.ID
		stored string
	)
	if err := tx.QueryRow(ctx, "SELECT id, coalesce(("+selectNewest+"), '') FROM sandtrail.fleet").Scan(&fleet, &stored); err != nil {
		return false, err
	}
	known, err := s.knownCheckpoints(key, stored)
	if err != nil {
		return false, err
	}
	tree, err := openTree(ctx, tx)
	if err != nil {
		return false, err
	}
	var next Checkpoint
	if restart != nil {
		next.Abandoned, err = restart.abandon(ctx, tx, tree, fleet, known)
		known = nil
	} else if len(known) > 0 {
		next.Abandoned = known[0].Abandoned
	}
	if err != nil {
		return false, err
	}
	if more, err = appendPending(ctx, tx, tree); err != nil {
		return false, err
	}
	if next.Head, err = tree.head(origin(fleet, next.log()), known); err != nil {
		return false, err
	}
	if err := tx.Commit(ctx); err != nil {
		return false, err
	}
	if err := next.sign(key.signer); err != nil {
		return false, err
	}
	// Signatures are deterministic, so an unchanged tree gives the note that is stored already.
	if next.note != stored {
		if _, err := s.db.Exec(ctx, "SELECT sandtrail.add_checkpoint($1, $2, $3)", next.log(), next.Size, next.note); err != nil {
			return false, fmt.Errorf("store the checkpoint: %w", err)
		}
	}
	s.last = next
	return more, nil
}

// knownCheckpoints returns the checkpoints that the next one must extend, newest first. They come from the database,
// the folder and memory; those of abandoned logs are left out.
func (s *Sealer) knownCheckpoints(key *Key, stored string) ([]Checkpoint, error) {
	var known []Checkpoint
	if s.last.note != "" {
		known = append(known, s.last)
	}
	if stored != "" && stored != s.last.note {
		c, err := key.trust.open(stored, fromDatabase)
		if err != nil {
			return nil, fmt.Errorf("%w; if the key was rotated, copy the new key file to %s", err, s.keyFile)
		}
		known = append(known, c)
	}
	if s.folder != "" {
		if c, err := key.trust.readCheckpoint(filepath.Join(s.folder, latestFile)); err == nil {
			known = append(known, c)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return newestLog(known), nil
}

func newestLog(all []Checkpoint) []Checkpoint {
	slices.SortFunc(all, func(a, b Checkpoint) int { return byAge(b, a) })
	if older := slices.IndexFunc(all, func(c Checkpoint) bool { return c.log() < all[0].log() }); older >= 0 {
		return all[:older]
	}
	return all
}

// head returns the tree's size and root hash. The error is ErrDiverged unless the tree extends every known checkpoint.
func (t *storedTree) head(origin string, known []Checkpoint) (Head, error) {
	root, err := tlog.TreeHash(t.size, t)
	if err != nil {
		return Head{}, err
	}
	for _, old := range known {
		if extends, err := t.extends(root, old.Head); err != nil {
			return Head{}, err
		} else if !extends || old.Origin != origin {
			return Head{}, fmt.Errorf("%w (%s, in %s); run `audit verify`, and if a backup was restored on purpose, `worker keys ledger restart`",
				ErrDiverged, old.Head, old.source)
		}
	}
	return Head{origin, t.size, root}, nil
}

// appendPending adds a batch of unsealed events to the tree. It finds them in the table unsealed, because a cursor over
// event ids would skip an event that commits late.
func appendPending(ctx context.Context, tx pgx.Tx, tree *storedTree) (more bool, err error) {
	type pending struct {
		ID   int64
		Body []byte
	}
	rows, _ := tx.Query(ctx, `
		SELECT u.event_id, e.body FROM sandtrail.unsealed u, LATERAL (SELECT body FROM sandtrail.events WHERE id = u.event_id LIMIT 1) AS e
		WHERE (SELECT true FROM sandtrail.leaves WHERE event_id = u.event_id) IS NULL ORDER BY u.event_id LIMIT $1`, sealBatch)
	events, err := pgx.CollectRows(rows, pgx.RowToStructByPos[pending])
	if err != nil || len(events) == 0 {
		return false, err
	}
	// This fetches in one query all the hashes that appending will need.
	if _, err := tlog.TreeHash(tree.size, tree); err != nil {
		return false, err
	}
	first, ids, hashes := tree.size, make([]int64, len(events)), make([][]byte, len(events))
	for i, e := range events {
		ids[i] = e.ID
		if hashes[i], err = tree.add(e.Body); err != nil {
			return false, err
		}
	}
	_, err = tx.Exec(ctx, "SELECT sandtrail.seal($1, $2, $3)", first, ids, hashes)
	return len(events) == sealBatch, err
}
