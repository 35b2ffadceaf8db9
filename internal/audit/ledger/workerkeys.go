package ledger

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/mod/sumdb/note"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	endorsementHeader = "sandtrail worker key v1"
	workerKeyPrefix   = privatePrefix + "WORKER+"
	addWorkerKey      = "SELECT sandtrail.add_worker_key($1, $2, $3, $4)"
)

// endorsement is a note in which the ledger's key says that a public key signs for a host. Its second line is no number,
// so it cannot pass for a checkpoint.
type endorsement struct {
	host   string
	public ed25519.PublicKey
	note   string
	// endorser is the hash of the ledger's key.
	endorser uint32
}

func (e endorsement) keyID() store.WorkerKeyID {
	sum := sha256.Sum256(e.public)
	return store.WorkerKeyID(sum[:])
}

func (k *Key) endorse(host string, public ed25519.PublicKey) (endorsement, error) {
	text := fmt.Sprintf("%s\nhost %s\nkey %s\n", endorsementHeader, host, base64.StdEncoding.EncodeToString(public))
	signed, err := note.Sign(&note.Note{Text: text}, k.signer)
	return endorsement{host, public, string(signed), k.signer.KeyHash()}, err
}

// openEndorsement checks an endorsement's signature. With errUnknownKey it still returns what the note claims.
func (t TrustedKeys) openEndorsement(signed string) (e endorsement, err error) {
	n, err := note.Open([]byte(signed), t)
	if unverified, ok := errors.AsType[*note.UnverifiedNoteError](err); ok {
		n, e.endorser, err = unverified.Note, unverified.Note.UnverifiedSigs[0].Hash, errUnknownKey
	} else if err != nil {
		return e, err
	} else {
		e.endorser = n.Sigs[0].Hash
	}
	rest, isEndorsement := strings.CutPrefix(n.Text, endorsementHeader+"\nhost ")
	host, key, _ := strings.Cut(rest, "\nkey ")
	public, keyErr := base64.StdEncoding.DecodeString(key)
	if !isEndorsement || keyErr != nil || len(public) != ed25519.PublicKeySize {
		return e, errors.New("it does not give a host and a key")
	}
	e.host, e.public, e.note = host, public, signed
	return e, err
}

// WorkerKey is a worker's own key, together with its endorsement by the ledger's key.
type WorkerKey struct {
	private     ed25519.PrivateKey
	endorsement endorsement
}

// NewWorkerKey makes a key for the workers of a host, and endorses it.
func (k *Key) NewWorkerKey(host string) (*WorkerKey, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	e, err := k.endorse(host, public)
	return &WorkerKey{private, e}, err
}

// Save writes the key to a file, which must not exist.
func (w *WorkerKey) Save(file string) error {
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s%s\n%s", workerKeyPrefix, base64.StdEncoding.EncodeToString(w.private.Seed()), w.endorsement.note)
	return errors.Join(err, out.Close())
}

// LoadWorkerKey reads a file that Save wrote for the host.
func LoadWorkerKey(file, host string) (*WorkerKey, error) {
	if strings.Contains(file, privatePrefix) {
		return nil, errors.New("ledger.worker_key must name a file, not hold the key itself")
	}
	text, err := readTextFile(file)
	if err != nil {
		return nil, fmt.Errorf("read the worker's key (`worker keys ledger endorse` makes one): %w", err)
	}
	first, signed, _ := strings.Cut(strings.TrimSpace(text)+"\n", "\n")
	seed, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(first, workerKeyPrefix))
	if err != nil || len(seed) != ed25519.SeedSize {
		return nil, fmt.Errorf("%s does not begin with a worker's key; `worker keys ledger endorse` makes one", file)
	}
	w := &WorkerKey{private: ed25519.NewKeyFromSeed(seed)}
	// The worker need not know the ledger's public key.
	switch w.endorsement, err = (TrustedKeys{}).openEndorsement(signed); {
	case !errors.Is(err, errUnknownKey):
		return nil, fmt.Errorf("the endorsement in %s: %w", file, err)
	case !w.endorsement.public.Equal(w.private.Public()):
		return nil, fmt.Errorf("the endorsement in %s is of another key", file)
	case w.endorsement.host != host:
		return nil, fmt.Errorf("%s is endorsed for the host %q, and this is %q", file, w.endorsement.host, host)
	}
	return w, nil
}

// Register stores the endorsement for auditors, and returns the key with which the worker signs. It must come before
// the worker's first heartbeat.
func (w *WorkerKey) Register(ctx context.Context, db *store.Store, worker job.ID) (*store.WorkerKey, error) {
	id := w.endorsement.keyID()
	if _, err := db.DB().Exec(ctx, addWorkerKey, id[:], w.endorsement.endorser, worker, w.endorsement.note); err != nil {
		return nil, fmt.Errorf("store the endorsement of the worker's key: %w", err)
	}
	return &store.WorkerKey{ID: id, Host: w.endorsement.host, Private: w.private}, nil
}

// renewEndorsements has the current key endorse what the keys before it did, so that auditors can stop trusting those.
func (s *Sealer) renewEndorsements(ctx context.Context, key *Key) error {
	if len(key.trust) == 1 {
		return nil
	}
	rows, _ := s.db.Query(ctx, `SELECT DISTINCT endorsement FROM sandtrail.worker_keys k
		WHERE NOT EXISTS (SELECT FROM sandtrail.worker_keys WHERE key_id = k.key_id AND endorser = $1)`, key.signer.KeyHash())
	notes, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	for _, signed := range notes {
		old, err := key.trust.openEndorsement(signed)
		if err != nil {
			continue // `audit verify` reports any run that relies on it.
		}
		renewed, err := key.endorse(old.host, old.public)
		if id := old.keyID(); err == nil {
			_, err = s.db.Exec(ctx, addWorkerKey, id[:], renewed.endorser, nil, renewed.note)
		}
		if err != nil {
			return fmt.Errorf("renew the endorsement of a worker's key: %w", err)
		}
	}
	return nil
}

func readEndorsements(ctx context.Context, tx pgx.Tx, id store.WorkerKeyID) ([]string, error) {
	rows, _ := tx.Query(ctx, "SELECT DISTINCT endorsement FROM sandtrail.worker_keys WHERE key_id = $1 ORDER BY 1", id[:])
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// RequireSignatures records that from now on a run without a worker's signature is forged. That cannot be undone. It
// fails while a worker of the fleet does not sign, and reports false if they were required already.
func RequireSignatures(ctx context.Context, db *store.Store, actor string) (changed bool, err error) {
	err = db.DB().QueryRow(ctx, "SELECT sandtrail.require_signatures($1)", actor).Scan(&changed)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == "P0001" {
		err = errors.New(refusal.Message)
	}
	return changed, err
}
