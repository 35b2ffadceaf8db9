package ledger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// A witness is asked at each cosignInterval while the log grows, and at each refreshInterval while it does not.
	// The second lets an auditor tell an idle log from one that was cut short.
	cosignInterval  = time.Second
	refreshInterval = time.Minute
	// cosignRetryPause follows a failure.
	cosignRetryPause = 3 * time.Second
	cosignTimeout    = 10 * time.Second
	// lastCosignTimeout bounds how long a witness can hold up a worker that is stopping.
	lastCosignTimeout = 2 * time.Second
	// conflictTries is more than one because other workers ask the same witness.
	conflictTries = 4
)

// Cosigner has witnesses cosign the newest checkpoint. It runs apart from sealing, so a witness delays nothing else.
// Any number may run against one database.
type Cosigner struct {
	db        *store.Store
	keyFile   string
	witnesses []Witness
	up, at    *prometheus.GaugeVec
}

// NewCosigner registers its metrics with registry.
func NewCosigner(db *store.Store, keyFile string, witnesses []Witness, registry prometheus.Registerer) *Cosigner {
	gauge := func(name, help string) *prometheus.GaugeVec {
		g := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"witness"})
		for _, w := range witnesses {
			g.WithLabelValues(w.key.Name())
		}
		registry.MustRegister(g)
		return g
	}
	return &Cosigner{
		db: db, keyFile: keyFile, witnesses: witnesses,
		up: gauge("sandtrail_witness_up", "1 if the witness cosigned when it was last asked."),
		at: gauge("sandtrail_witness_cosigned_timestamp_seconds", "Time of the witness's latest cosignature, by its own clock."),
	}
}

// Start keeps asking in the background. stop asks once more, for the checkpoint that a stopped sealer has left.
func (c *Cosigner) Start(ctx context.Context, logger *slog.Logger) (stop func()) {
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var all sync.WaitGroup
	for _, w := range c.witnesses {
		all.Go(func() { c.keepAsking(running, w, logger.With("witness", w.key.Name())) })
	}
	return func() {
		cancel()
		all.Wait()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastCosignTimeout)
		defer cancel()
		if err := c.Cosign(ctx); err != nil {
			logger.Warn("the last checkpoint is not cosigned", "error", err)
		}
	}
}

func (c *Cosigner) keepAsking(ctx context.Context, w Witness, logger *slog.Logger) {
	for lastError := ""; ; {
		pause, err := cosignInterval, c.cosign(ctx, w, cosignInterval)
		switch {
		case ctx.Err() != nil:
		case err != nil:
			if pause = cosignRetryPause; err.Error() != lastError {
				lastError = err.Error()
				logger.Error("a witness does not cosign", "error", err)
			}
		case lastError != "":
			lastError = ""
			logger.Info("the witness cosigns again")
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// Cosign asks each witness that has not cosigned the newest checkpoint.
func (c *Cosigner) Cosign(ctx context.Context) error {
	var all sync.WaitGroup
	errs := make([]error, len(c.witnesses))
	for i, w := range c.witnesses {
		all.Go(func() {
			if err := c.cosign(ctx, w, 0); err != nil {
				errs[i] = fmt.Errorf("the witness %s: %w", w.key.Name(), err)
			}
		})
	}
	all.Wait()
	return errors.Join(errs...)
}

// cosign asks a witness, unless it has cosigned for any worker within the pause, and records how it answered.
func (c *Cosigner) cosign(ctx context.Context, w Witness, pause time.Duration) error {
	call, cancel := context.WithTimeout(ctx, cosignTimeout)
	defer cancel()
	latest, err := c.update(call, w, pause)
	if !latest.cosignedAt.IsZero() {
		c.at.WithLabelValues(w.key.Name()).Set(float64(latest.cosignedAt.Unix()))
	}
	if err == nil {
		c.up.WithLabelValues(w.key.Name()).Set(1)
		return nil
	}
	c.up.WithLabelValues(w.key.Name()).Set(0)
	status := WitnessUnreachable
	if errors.Is(err, errRefused) {
		status = WitnessRefusing
	}
	record, cancel := context.WithTimeout(ctx, cosignTimeout)
	defer cancel()
	_, _ = c.db.DB().Exec(record, "SELECT sandtrail.set_witness($1, $2)", w.key.text, status) // The first error says more.
	return err
}

// update returns the witness's latest cosignature, also with an error.
func (c *Cosigner) update(ctx context.Context, w Witness, pause time.Duration) (latest Checkpoint, err error) {
	var (
		newest, cosigned string
		age              time.Duration
	)
	if err := c.db.DB().QueryRow(ctx, `
		SELECT coalesce((`+selectNewest+`), ''), coalesce(note, ''), coalesce(now() - received_at, '0')
		FROM (VALUES ($1 COLLATE "C")) AS w(key) LEFT JOIN LATERAL (`+selectLatestCosignature+`) AS c ON true`, w.key.text,
	).Scan(&newest, &cosigned, &age); err != nil || newest == "" {
		return latest, err
	}
	if stored, err := w.key.open(cosigned); err == nil {
		if latest = stored; age < pause || (age < refreshInterval && strings.HasPrefix(cosigned, newest)) {
			return latest, nil
		}
	}
	next, err := c.ask(ctx, w, latest.Head)
	if err != nil {
		return latest, err
	}
	if _, err := c.db.DB().Exec(ctx, "SELECT sandtrail.add_cosignature($1, $2, $3, $4, $5)", w.key.text, next.log(), next.Size, next.cosignedAt, next.note); err != nil {
		return latest, fmt.Errorf("store the cosignature: %w", err)
	}
	return next, nil
}

// ask has the newest checkpoint cosigned. old is the last that the witness is known to have seen.
func (c *Cosigner) ask(ctx context.Context, w Witness, old Head) (Checkpoint, error) {
	key, err := LoadKey(c.keyFile)
	if err != nil {
		return Checkpoint{}, err
	}
	for try := 1; ; try++ {
		next, proof, err := c.prove(ctx, key, &old)
		if err != nil {
			return Checkpoint{}, err
		}
		signed, err := key.forWitness(next)
		if err != nil {
			return Checkpoint{}, err
		}
		signatures, err := w.addCheckpoint(ctx, old.Size, proof, signed)
		if size, conflict := errors.AsType[sizeConflictError](err); conflict && try < conflictTries {
			old = Head{Origin: next.Origin, Size: int64(size)}
			continue
		} else if err != nil {
			return Checkpoint{}, err
		}
		return w.key.open(next.note + signatures)
	}
}

// prove returns the newest checkpoint, and the proof that it extends old. If it is of a new log, old is emptied.
func (c *Cosigner) prove(ctx context.Context, key *Key, old *Head) (next Checkpoint, proof tlog.TreeProof, err error) {
	err = pgx.BeginTxFunc(ctx, c.db.DB(), readSnapshot, func(tx pgx.Tx) error {
		var newest string
		if err := tx.QueryRow(ctx, selectNewest).Scan(&newest); err != nil {
			return err
		}
		if next, err = key.trust.open(newest, fromDatabase); err != nil {
			return err
		}
		switch {
		case old.Origin != next.Origin || old.Size == 0:
			*old = Head{}
			return nil
		case old.Size > next.Size:
			return fmt.Errorf("%w: %w, which is more than the database has; run `audit verify`", errRefused, sizeConflictError(old.Size))
		}
		tree, err := openTree(ctx, tx)
		if err == nil {
			proof, err = tlog.ProveTree(next.Size, old.Size, tree)
		}
		return err
	})
	return next, proof, err
}

// Origin returns what a witness must be told: the name of the fleet's log, and the newest public key under that name.
func (k *Key) Origin(ctx context.Context, db *store.Store) (name, public string, err error) {
	var (
		fleet job.ID
		log   int
	)
	if err := db.DB().QueryRow(ctx, "SELECT id, (SELECT coalesce(max(log), 1) FROM sandtrail.checkpoints) FROM sandtrail.fleet").Scan(&fleet, &log); err != nil {
		return "", "", err
	}
	public, _ = renameKey(k.Public[0], origin(fleet, log))
	return origin(fleet, log), public, nil
}
