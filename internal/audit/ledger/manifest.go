package ledger

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/sandtrail/sandtrail/internal/lib/escape"
	"github.com/sandtrail/sandtrail/store"
)

const manifestFormat = "sandtrail manifest 1"

// Export says what one export asked for, and what it gave. The ledger holds the hash of this JSON, so a new field must be
// left out when it is empty.
type Export struct {
	View string `json:"view"`
	// Format is "csv", or the name of a format that has one row on each line.
	Format  string            `json:"format"`
	Filters map[string]string `json:"filters"`
	Rows    int64             `json:"rows"`
	Bytes   int64             `json:"bytes"`
	SHA256  string            `json:"sha256"`
}

// Manifest proves to someone who has only the public key that a file is exactly what an export gave.
type Manifest struct {
	Format string `json:"format"`
	Export Export `json:"export"`
	// Salt keeps the filters' values from being guessed from the ledger, where no erasure could reach them.
	Salt         string               `json:"salt"`
	Event        receiptEvent         `json:"event"`
	Checkpoint   string               `json:"checkpoint"`
	Cosignatures []cosignedCheckpoint `json:"cosignatures,omitempty"`
}

// VerifiedExport is what a valid manifest proves.
type VerifiedExport struct {
	Export
	Actor        string        `json:"actor"`
	DatabaseRole string        `json:"database_role"`
	ExportedAt   time.Time     `json:"exported_at"`
	Witnesses    []Attestation `json:"witnesses,omitempty"`
	Checkpoint   Checkpoint    `json:"checkpoint"`
}

// SealManifest records the manifest of an export, and returns it once it is sealed. If that takes longer than
// sealWaitTimeout, the error is ErrUnsealed.
func SealManifest(ctx context.Context, db *store.Store, export Export, actor string) (*Manifest, error) {
	m := &Manifest{Format: manifestFormat, Export: export, Salt: rand.Text()}
	var id int64
	if err := db.DB().QueryRow(ctx, "SELECT sandtrail.record_manifest($1, $2, $3, $4)", export.View, export.Rows, m.hash(), actor).Scan(&id); err != nil {
		return nil, fmt.Errorf("record the manifest: %w", err)
	}
	err := withProver(ctx, db, func(p *prover) error {
		events, err := p.events(ctx, "event_id = $1", id)
		if err != nil {
			return err
		} else if len(events) != 1 {
			return errors.New("its event is gone; run `audit verify`")
		}
		m.Event, m.Checkpoint = events[0], p.checkpoint.note
		m.Cosignatures, err = p.cosignatures(ctx, m.Event.Index)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("the manifest: %w", err)
	}
	return m, nil
}

func (m *Manifest) hash() string {
	text, _ := json.Marshal([]any{m.Salt, m.Export}) // It holds only text and numbers.
	return hexSum(text)
}

// JSON returns the manifest as one line, which is safe to show in a terminal.
func (m *Manifest) JSON() []byte {
	text, _ := json.Marshal(m)
	return append(escape.JSON(text), '\n')
}

// ReadManifest reads a manifest's file. It does not check it.
func ReadManifest(file string) (*Manifest, error) {
	m := new(Manifest)
	return m, readDocument(file, "manifest", manifestFormat, m, &m.Format)
}

// Check verifies the manifest against the trusted keys, and returns what it proves. Export.Check then checks the data.
func (m *Manifest) Check(trust TrustedKeys, demands Demands) (VerifiedExport, error) {
	checkpoint, err := trust.open(m.Checkpoint, "the manifest")
	if err != nil {
		return VerifiedExport{}, err
	}
	e, err := m.Event.open(checkpoint)
	switch {
	case err != nil:
		return VerifiedExport{}, err
	case e.Kind != ExportManifest || e.ManifestSHA256.text != m.hash():
		return VerifiedExport{}, errors.New("its filters, count or hash are not those that were sealed")
	case !e.hasPrivate:
		return VerifiedExport{}, errors.New("the private part of its event is gone")
	}
	witnesses, err := demands.attest(m.Cosignatures, checkpoint, e)
	return VerifiedExport{m.Export, e.private.Actor.text, e.private.DatabaseRole.text, e.Time, witnesses, checkpoint}, err
}
