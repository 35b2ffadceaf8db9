package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	receiptFormat = "sandtrail receipt 1"
	// maxHeldContent is how many bytes of a job's files a new receipt holds in memory.
	maxHeldContent = 64 << 10
)

// Receipt proves one job's events to someone who has only the public key. The checkpoint's signature
// covers all that it says.
type Receipt struct {
	Format     string         `json:"format"`
	Job        job.ID         `json:"job_id"`
	Checkpoint string         `json:"checkpoint"`
	Events     []receiptEvent `json:"events"`
	// WorkerKeys has the endorsements of the keys that signed the job's attempts.
	WorkerKeys   []string             `json:"worker_keys,omitempty"`
	Cosignatures []cosignedCheckpoint `json:"cosignatures,omitempty"`
	Content      *content             `json:"content,omitempty"`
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
func MakeReceipt(ctx context.Context, db *store.Store, id job.ID, withContent bool) (r *Receipt, err error) {
	err = withProver(ctx, db, func(p *prover) error {
		r = &Receipt{Format: receiptFormat, Job: id}
		return r.fill(ctx, db, p, withContent)
	})
	if err == nil {
		err = r.checkStored(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("job %s: %w", id, err)
	}
	return r, nil
}

func (r *Receipt) fill(ctx context.Context, db *store.Store, p *prover, withContent bool) (err error) {
	var exists, ended bool
	switch err := p.tx.QueryRow(ctx, "SELECT count(*) > 0, count(*) FILTER (WHERE kind IN ('ended', 'rejected')) > 0 FROM audit.events WHERE job_id = $1",
		r.Job).Scan(&exists, &ended); {
	case err != nil:
		return err
	case !exists:
		return store.ErrNotFound
	case !ended:
		return errors.New("it has not ended")
	}
	if r.Events, err = p.events(ctx, "job_id = $1", r.Job); err != nil {
		return err
	}
	r.Checkpoint = p.checkpoint.note
	h, err := r.history(p.checkpoint)
	if err != nil {
		return fmt.Errorf("%w; run `audit verify`", err)
	}
	if r.Cosignatures, err = p.cosignatures(ctx, h.final.index); err != nil {
		return err
	}
	if err := r.addEndorsements(ctx, p.tx, h); err != nil || !withContent || h.contentRemoved() {
		return err
	}
	if r.Content, err = readContent(ctx, db, p.tx, r.Job); err != nil {
		return fmt.Errorf("read its content, which --no-content leaves out: %w", err)
	}
	if err := r.Content.check(h); err != nil {
		return fmt.Errorf("%w; run `audit verify`", err)
	}
	return nil
}

func (r *Receipt) addEndorsements(ctx context.Context, tx pgx.Tx, h *jobHistory) error {
	for _, run := range h.runs(nil) {
		if signature, err := store.ParseRunSignature(run.last.Signature.text); err == nil {
			notes, err := readEndorsements(ctx, tx, signature.Key)
			if err != nil {
				return err
			}
			r.WorkerKeys = append(r.WorkerKeys, notes...)
		}
	}
	slices.Sort(r.WorkerKeys)
	r.WorkerKeys = slices.Compact(r.WorkerKeys)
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
