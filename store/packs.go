package store

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

// maxPack is more than any pack of a snapshot takes.
const maxPack = 32 << 20

// SnapshotKey encrypts the snapshots of a workspace that has seen a secret. It is stored only sealed to the fleet's key.
type SnapshotKey struct {
	Key []byte `json:"key"`
	// Secrets has all that the workspace has seen, so that they stay masked wherever it is resumed or forked.
	Secrets []Secret `json:"secrets"`
}

// Secret is a secret's name and one value that it has had.
type Secret struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// NewSnapshotKey returns a random key with no secrets.
func NewSnapshotKey() *SnapshotKey {
	k := &SnapshotKey{Key: make([]byte, 32)}
	_, _ = rand.Read(k.Key) // It never fails.
	return k
}

// sealedForSnapshots ties a key to its tenant, so that whoever can write the database cannot hand it to another.
func sealedForSnapshots(tenant string) []byte { return []byte(secretKeyPrefix + "snapshots " + tenant) }

// Unseal returns the key of the holding's snapshot, or nil if that is not encrypted.
func (h Holding) Unseal(keys []SecretKey) (key *SnapshotKey, err error) {
	if h.Sealed == nil {
		return nil, nil
	}
	plain, opened := open(keys, sealedForSnapshots(h.Needs.Tenant), h.Sealed)
	if !opened {
		return nil, errors.New("the workspace's snapshot was not sealed for this tenant, or not to this worker's key")
	}
	return key, json.Unmarshal(plain, &key)
}

// Packs reads and writes the snapshots of one holding. Its methods may be called from several goroutines at once.
type Packs struct {
	store   *Store
	holding job.ID
	tenant  string
	// key and cipher are nil for snapshots in clear.
	key    *SnapshotKey
	cipher cipher.AEAD

	mu sync.Mutex
	// uploaded has the size of each pack that no snapshot has yet.
	uploaded map[job.ID]int64
}

// PacksOf returns the Packs of a holding. key may be nil. They must be closed.
func (s *Store) PacksOf(h Holding, key *SnapshotKey) (*Packs, error) {
	p := &Packs{store: s, holding: h.ID, tenant: h.Needs.Tenant, key: key, uploaded: map[job.ID]int64{}}
	if key == nil {
		return p, nil
	}
	block, err := aes.NewCipher(key.Key)
	if err == nil {
		p.cipher, err = cipher.NewGCMWithRandomNonce(block)
	}
	return p, err
}

func (p *Packs) encrypt(data []byte) []byte {
	if p.cipher == nil {
		return data
	}
	return p.cipher.Seal(nil, nil, data, nil)
}

// Decrypt opens the Root of the holding's snapshot.
func (p *Packs) Decrypt(data []byte) ([]byte, error) {
	if p.cipher == nil {
		return data, nil
	}
	return p.cipher.Open(nil, nil, data, nil)
}

// PutPack stores a pack, which is deleted again unless Commit takes it up.
func (p *Packs) PutPack(ctx context.Context, data []byte) (job.ID, error) {
	data = p.encrypt(data)
	id, err := p.store.writeObject(ctx, bytes.NewReader(data), int64(len(data)))
	if p.mu.Lock(); err == nil {
		p.uploaded[id] = int64(len(data))
	}
	p.mu.Unlock()
	return id, err
}

// GetPack reads a pack of the snapshot that the holding starts from.
func (p *Packs) GetPack(ctx context.Context, id job.ID) ([]byte, error) {
	d := &download{
		ctx: ctx, store: p.store, sql: "SELECT * FROM sandtrail.read_pack($1, $2, $3)", owner: p.holding.String(),
		blob: job.Blob{SHA256: id.String(), Size: maxPack},
	}
	defer d.Close()
	data, err := io.ReadAll(d)
	if err != nil {
		return nil, err
	} else if len(data) == 0 {
		return nil, fmt.Errorf("%w: the pack %s is missing", ErrNoContent, id)
	} else if data, err = p.Decrypt(data); err != nil {
		return nil, fmt.Errorf("%w: the pack %s has been changed", ErrNoContent, id)
	}
	return data, nil
}

// SavedSnapshot is a snapshot whose packs have been stored.
type SavedSnapshot struct {
	// ID is new for each snapshot, and Began is when the reading of its files did.
	ID           job.ID
	Began        time.Time
	Root         []byte
	Packs        []job.ID
	Files, Bytes int64
}

// Commit makes a snapshot its workspace's latest, and has the one before it deleted. It can be repeated. The first of
// keys seals the snapshot's own.
func (p *Packs) Commit(ctx context.Context, saved SavedSnapshot, keys []SecretKey) (err error) {
	var sealed, public []byte
	if p.key != nil {
		public = keys[0].private.PublicKey().Bytes()
		if sealed, err = seal(public, sealedForSnapshots(p.tenant), p.key); err != nil {
			return err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var (
		ids   []job.ID
		sizes []int64
	)
	for _, id := range saved.Packs {
		if size, isNew := p.uploaded[id]; isNew {
			ids, sizes = append(ids, id), append(sizes, size)
		}
	}
	if err := p.store.fenced(ctx, "SELECT sandtrail.commit_snapshot($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)", p.holding, saved.ID,
		time.Since(saved.Began), saved.Files, saved.Bytes, p.encrypt(saved.Root), saved.Packs, ids, sizes, sealed, public); err != nil {
		return fmt.Errorf("commit the snapshot: %w", err)
	}
	for _, id := range ids {
		delete(p.uploaded, id)
	}
	return nil
}

// Close has the packs deleted soon that no snapshot has taken up.
func (p *Packs) Close(ctx context.Context) {
	p.store.abandonObjects(ctx, slices.Collect(maps.Keys(p.uploaded))...)
}
