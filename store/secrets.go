package store

import (
	"bytes"
	"context"
	"crypto/ecdh"
	"crypto/hpke"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// Secrets are sealed with HPKE (RFC 9180): X25519, HKDF-SHA256 and ChaCha20-Poly1305.
const (
	secretKeyPrefix = "sandtrail-secrets-v1:"
	sealedVersion   = 1
)

var secretKEM = hpke.DHKEM(ecdh.X25519())

// SecretKey opens the secrets of jobs. Only workers hold one.
type SecretKey struct{ private hpke.PrivateKey }

// NewSecretKey returns a new key as one line of text.
func NewSecretKey() (string, error) {
	private, err := secretKEM.GenerateKey()
	if err != nil {
		return "", err
	}
	raw, err := private.Bytes()
	return secretKeyPrefix + base64.StdEncoding.EncodeToString(raw), err
}

// ParseSecretKey reads what NewSecretKey returned.
func ParseSecretKey(text string) (SecretKey, error) {
	encoded, ours := strings.CutPrefix(text, secretKeyPrefix)
	raw, err := base64.StdEncoding.DecodeString(encoded)
	private, keyErr := secretKEM.NewPrivateKey(raw)
	if !ours || err != nil || keyErr != nil {
		return SecretKey{}, errors.New("not a key that `worker keys secrets` made")
	}
	return SecretKey{private}, nil
}

// Public returns the public half.
func (k SecretKey) Public() []byte { return k.private.PublicKey().Bytes() }

// Opens reports whether this is the private half of a public key.
func (k SecretKey) Opens(public []byte) bool {
	return bytes.Equal(k.Public(), public)
}

// PublishSecretKey has producers seal to a key from now on, unless it was published before.
func (s *Store) PublishSecretKey(ctx context.Context, key SecretKey) error {
	return s.change(ctx, "SELECT sandtrail.publish_secret_key($1)", key.Public())
}

func newestSecretKey(ctx context.Context, db querier) ([]byte, error) {
	rows, _ := db.Query(ctx, "SELECT public_key FROM sandtrail.secret_keys ORDER BY published_at DESC LIMIT 1")
	key, err := pgx.CollectOneRow(rows, pgx.RowTo[[]byte])
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, &job.FieldError{Field: "secrets", Reason: "the fleet has no key to seal them to; see `worker keys secrets --help`"}
	}
	return key, err
}

// sealedFor ties secrets to one job, so that whoever can write the database cannot hand them to other code.
func sealedFor(id job.ID, spec []byte) []byte {
	return fmt.Appendf(nil, "%s%s %s", secretKeyPrefix, id, hexSum(spec))
}

// seal encrypts a value's JSON. Only the same purpose opens it.
func seal[T map[string]string | *SnapshotKey](publicKey, purpose []byte, secrets T) ([]byte, error) {
	public, keyErr := secretKEM.NewPublicKey(publicKey)
	plain, err := json.Marshal(secrets)
	if err := errors.Join(keyErr, err); err != nil {
		return nil, fmt.Errorf("seal the secrets: %w", err)
	}
	sealed, err := hpke.Seal(public, hpke.HKDFSHA256(), hpke.ChaCha20Poly1305(), purpose, plain)
	return append([]byte{sealedVersion}, sealed...), err
}

func open(keys []SecretKey, purpose, sealed []byte) (plain []byte, opened bool) {
	if sealed, known := bytes.CutPrefix(sealed, []byte{sealedVersion}); known {
		for _, key := range keys {
			if plain, err := hpke.Open(key.private, hpke.HKDFSHA256(), hpke.ChaCha20Poly1305(), purpose, sealed); err == nil {
				return plain, true
			}
		}
	}
	return nil, false
}

// Unseal fills in the values of the job's secrets, if it has any.
func (a *Attempt) Unseal(keys []SecretKey) error {
	if len(a.Job.Secrets) == 0 {
		return nil
	}
	if plain, opened := open(keys, sealedFor(a.ID, a.spec), a.Sealed); opened {
		return json.Unmarshal(plain, &a.Job.Secrets)
	}
	return errors.New("the job's secrets were not sealed for this job, or not to this worker's key")
}
