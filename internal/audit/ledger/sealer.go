package ledger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sandtrail/sandtrail/store"
)

const (
	sealInterval = 500 * time.Millisecond
	sealTimeout  = 10 * time.Second
	// sealBatch bounds one transaction.
	sealBatch = 2000
	// The timeout frees the lock of a sealer that was frozen while it held it.
	trySealLock = `SELECT pg_try_advisory_xact_lock($1, 0), set_config('idle_in_transaction_session_timeout', '5s', true),
		set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)`
)

// ErrDiverged says that the database's log does not extend a checkpoint that was signed before.
var ErrDiverged = errors.New("the log does not extend its last checkpoint")

// Sealer moves events into the log and signs checkpoints. Any number may run against one database;
// they take turns. One Sealer is not safe for concurrent use.
type Sealer struct {
	db *pgxpool.Pool
	// keyFile is read at each pass, so that a rotation needs no restart.
	keyFile, folder string
	// last is the newest checkpoint that the log was seen to extend. savedNote is the note last written to folder.
	last      Checkpoint
	savedNote string
}

// NewSealer checks the key, and makes the folder for checkpoints if one is named.
func NewSealer(db *store.Store, keyFile, folder string) (*Sealer, error) {
	if _, err := LoadKey(keyFile); err != nil {
		return nil, err
	}
	if folder != "" {
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return nil, fmt.Errorf("make the folder for checkpoints: %w", err)
		}
	}
	return &Sealer{db: db.DB(), keyFile: keyFile, folder: folder}, nil
}

// Start seals once, then keeps sealing in the background. stop seals what is left and waits for that.
func (s *Sealer) Start(ctx context.Context, logger *slog.Logger) (stop func()) {
	// Sealing is never cancelled midway, because its lock could linger on the server and make the final pass skip its
	// work.
	ctx = context.WithoutCancel(ctx)
	var lastError string
	afterPass := func(more bool, err error) time.Duration {
		if err != nil && err.Error() != lastError {
			lastError = err.Error()
			logger.Error("the ledger is not being sealed", "error", err)
		} else if err == nil && lastError != "" {
			lastError = ""
			logger.Info("the ledger is being sealed again")
		}
		if more {
			return 0
		}
		return sealInterval
	}
	pause := afterPass(s.sealIfNeeded(ctx))
	stopping, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-time.After(pause):
				pause = afterPass(s.sealIfNeeded(ctx))
			case <-stopping:
				ctx, cancel := context.WithTimeout(ctx, sealTimeout)
				defer cancel()
				afterPass(false, s.Seal(ctx))
				return
			}
		}
	}()
	return func() { close(stopping); <-done }
}

// Seal seals all pending events, unless another sealer holds the lock.
func (s *Sealer) Seal(ctx context.Context) (err error) {
	for more := true; more; {
		more, err = s.sealIfNeeded(ctx)
	}
	return err
}

// sealIfNeeded calls sealOnce if there are new events or the key has changed. more can be true together with an error,
// because a folder that cannot be written does not stop the sealing.
func (s *Sealer) sealIfNeeded(ctx context.Context) (more bool, err error) {
	key, err := LoadKey(s.keyFile)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, sealTimeout)
	defer cancel()
	var idle bool
	err = s.db.QueryRow(ctx, `SELECT (SELECT min(event_id) FROM sandtrail.unsealed) IS NULL
		AND (`+selectSize+`) = $1 AND coalesce((`+selectNewest+`) = $2, false)`, s.last.Size, s.last.note).Scan(&idle)
	if err == nil && s.last.keyHash != key.signer.KeyHash() {
		err = s.renewEndorsements(ctx, key)
	}
	if err == nil && (!idle || s.last.keyHash != key.signer.KeyHash()) {
		more, err = s.sealOnce(ctx, key, nil)
	}
	if err != nil {
		return false, err
	}
	return more, s.saveCheckpoint()
}

func (s *Sealer) saveCheckpoint() error {
	if s.folder != "" && s.savedNote != s.last.note {
		if err := writeCheckpoint(s.folder, s.last); err != nil {
			return fmt.Errorf("write the checkpoint to %s: %w", s.folder, err)
		}
	}
	s.savedNote = s.last.note
	return nil
}
