package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	receiptFormat = "sandtrail receipt 1"
	// sealWaitTimeout is how long a receipt waits for the sealer.
	sealWaitTimeout = 10 * time.Second
	// maxHeldContent is how many bytes of a job's files a new receipt holds in memory.
	maxHeldContent = 64 << 10
)

// ErrUnsealed says that a receipt cannot be made yet, because no checkpoint covers the job's events.
var ErrUnsealed = errors.New("its events are not sealed yet; is a worker with the setting ledger.key running?")

// Receipt proves one job's events to someone who has only the public key. The checkpoint's signature
// covers all that it says.
type Receipt struct {
	Format     string         `json:"format"`
	Job        job.ID         `json:"job_id"`
	Checkpoint string         `json:"checkpoint"`
	Events     []receiptEvent `json:"events"`
	Content    *content       `json:"content,omitempty"`
}

type receiptEvent struct {
	Index   int64            `json:"log_index"`
	Body    string           `json:"body"`
	Salt    []byte           `json:"salt,omitempty"`
	Private string           `json:"private,omitempty"`
	Proof   tlog.RecordProof `json:"proof" db:"-"`
}

// content holds the data that a job's events refer to by hash.
type content struct {
	Spec   string            `json:"spec,omitempty"`
	Detail string            `json:"detail,omitempty"`
	Files  []store.File      `json:"files"`
	Blobs  map[string][]byte `json:"contents_base64"`
	Output []job.Event       `json:"output"`
	// stored has the contents that are too large for Blobs. WriteJSON streams them from the store.
	stored map[string]job.Blob
}

// MakeReceipt builds the receipt of a job that has ended. If its events are not sealed within sealWaitTimeout, the
// error is ErrUnsealed. The receipt must be written with WriteJSON.
func MakeReceipt(ctx context.Context, db *store.Store, id job.ID, withContent bool) (*Receipt, error) {
	for deadline := time.Now().Add(sealWaitTimeout); ; time.Sleep(sealInterval / 5) {
		r := &Receipt{Format: receiptFormat, Job: id}
		err := pgx.BeginTxFunc(ctx, db.DB(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly},
			func(tx pgx.Tx) error { return r.fill(ctx, db, tx, withContent) })
		if err == nil {
			err = r.checkStored(ctx)
		}
		if err == nil {
			return r, nil
		} else if !errors.Is(err, ErrUnsealed) || time.Now().After(deadline) {
			return nil, fmt.Errorf("job %s: %w", id, err)
		}
	}
}

func (r *Receipt) fill(ctx context.Context, db *store.Store, tx pgx.Tx, withContent bool) (err error) {
	var exists, ended, contentRemoved bool
	if err := tx.QueryRow(ctx, `
		SELECT count(*) > 0, count(*) FILTER (WHERE kind IN ('ended', 'rejected')) > 0, count(*) FILTER (WHERE kind IN ('erased', 'purged')) > 0,
			coalesce((`+selectNewest+`), '')
		FROM audit.events WHERE job_id = $1`, r.Job).Scan(&exists, &ended, &contentRemoved, &r.Checkpoint); err != nil {
		return err
	}
	switch {
	case !exists:
		return store.ErrNotFound
	case !ended:
		return errors.New("it has not ended")
	case r.Checkpoint == "":
		return ErrUnsealed
	}
	// Whoever checks the receipt decides which keys to trust.
	checkpoint, err := TrustedKeys{}.open(r.Checkpoint, "the database")
	if !errors.Is(err, errUnknownKey) {
		return err
	}
	rows, _ := tx.Query(ctx, `
		SELECT coalesce(log_index, $2), convert_from(body, 'UTF8'), salt, coalesce(convert_from(private, 'UTF8'), '')
		FROM audit.events WHERE job_id = $1 ORDER BY 1`, r.Job, checkpoint.Size)
	if r.Events, err = pgx.CollectRows(rows, pgx.RowToStructByPos[receiptEvent]); err != nil {
		return err
	}
	tree, err := openTree(ctx, tx)
	if err != nil {
		return err
	}
	for i, e := range r.Events {
		if e.Index >= checkpoint.Size {
			return ErrUnsealed
		}
		if r.Events[i].Proof, err = tlog.ProveRecord(checkpoint.Size, e.Index, tree); err != nil {
			return err
		}
	}
	if withContent && !contentRemoved {
		if r.Content, err = readContent(ctx, db, tx, r.Job); err != nil {
			return fmt.Errorf("read its content, which --no-content leaves out: %w", err)
		}
	}
	if _, err := r.check(checkpoint); err != nil {
		return fmt.Errorf("%w; run `audit verify`", err)
	}
	return nil
}

func readContent(ctx context.Context, db *store.Store, tx pgx.Tx, id job.ID) (*content, error) {
	var (
		c      = &content{Blobs: map[string][]byte{}, stored: map[string]job.Blob{}}
		tenant string
		file   store.File
		data   []byte
	)
	if err := tx.QueryRow(ctx, `
		SELECT j.tenant, coalesce(convert_from(j.spec, 'UTF8'), ''), coalesce(r.detail, '')
		FROM sandtrail.jobs j JOIN sandtrail.results r ON r.job_id = j.id WHERE j.id = $1`, id).Scan(&tenant, &c.Spec, &c.Detail); err != nil {
		return nil, err
	}
	rows, _ := tx.Query(ctx, `
		SELECT role, path, sha256, size, CASE WHEN sum(size) OVER (ORDER BY size, role, path) <= $3 THEN (
			SELECT data FROM audit.contents c WHERE c.tenant = $2 AND c.sha256 = f.sha256) END
		FROM audit.files f WHERE job_id = $1 ORDER BY role, path`, id, tenant, maxHeldContent)
	_, err := pgx.ForEachRow(rows, []any{&file.Role, &file.Path, &file.SHA256, &file.Size, &data}, func() error {
		if c.Files = append(c.Files, file); data != nil {
			c.Blobs[file.SHA256] = data
		} else {
			c.stored[file.SHA256] = db.Blob(tenant, file.SHA256, file.Size)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	rows, _ = tx.Query(ctx, "SELECT seq, written_at, attempt, phase, stream, data FROM audit.output_chunks WHERE job_id = $1 ORDER BY seq", id)
	c.Output, err = pgx.CollectRows(rows, pgx.RowToStructByPos[job.Event])
	return c, err
}
