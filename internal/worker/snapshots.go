package worker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// snapshotTimeout bounds one snapshot, in case the guest stops answering.
	snapshotTimeout = 30 * time.Minute
	// A snapshot that failed is tried again after a pause that doubles between these two.
	minSnapshotBackOff, maxSnapshotBackOff = time.Second, time.Minute
)

// snapshotState is what a workspace knows of its snapshots.
type snapshotState struct {
	// saving is held for each snapshot, and guards the rest. A secret is added under it, so that no snapshot that is
	// under way in clear can come upon one.
	saving sync.Mutex
	// key is nil until the workspace has seen a secret.
	key *store.SnapshotKey
	// inClear says that the packs which the box knows of were stored before it had the key.
	inClear bool
	// state stands for the latest snapshot. It is nil if the next must be committed even if it is the same.
	state   []byte
	backOff time.Duration

	retryAt atomic.Pointer[time.Time]
	// hadProcesses says that some were alive at the last snapshot.
	hadProcesses atomic.Bool
}

func (s *snapshotState) isBackingOff() bool {
	at := s.retryAt.Load()
	return at != nil && time.Now().Before(*at)
}

// isQuiet reports whether the workspace is worth trying to pause for another's sake.
func (s *snapshotState) isQuiet() bool { return !s.hadProcesses.Load() && !s.isBackingOff() }

// addSecrets has a job's secrets masked in all that comes out of the workspace, and its snapshots encrypted.
func (held *workspace) addSecrets(secrets map[string]string) {
	if len(secrets) == 0 {
		return
	}
	s := &held.snapshots
	s.saving.Lock()
	defer s.saving.Unlock()
	if s.key == nil {
		s.key = store.NewSnapshotKey()
		s.inClear = true
	}
	for name, value := range secrets {
		if !slices.ContainsFunc(s.key.Secrets, func(known store.Secret) bool { return known.Value == value }) {
			s.key.Secrets, s.state = append(s.key.Secrets, store.Secret{Name: name, Value: value}), nil
		}
	}
	held.maskSecrets(s.key.Secrets)
}

func (held *workspace) maskSecrets(secrets []store.Secret) {
	values := make([]string, len(secrets))
	for i, secret := range secrets {
		held.box.Mask(secret.Name, secret.Value)
		values[i] = secret.Value
	}
	held.network.secrets.Store(secretPattern(values))
}

// lastSnapshot returns the snapshot that a holding starts from, or nil if it has none.
func (w *Worker) lastSnapshot(held *workspace) (*executor.Snapshot, executor.PackStore, error) {
	if held.Root == nil {
		return nil, nil, nil
	}
	s := &held.snapshots
	key := s.key
	if s.inClear {
		key = nil
	}
	packs, err := w.Store.PacksOf(held.Holding, key)
	if err != nil {
		return nil, nil, err
	}
	root, err := packs.Decrypt(held.Root)
	if err != nil {
		return nil, nil, errors.New("the workspace's snapshot has been changed, and cannot be read")
	}
	return &executor.Snapshot{Root: root, Packs: held.Packs}, retryingPacks{packs, w}, nil
}

// retryingPacks reads through an outage of the store.
type retryingPacks struct {
	*store.Packs
	worker *Worker
}

func (p retryingPacks) GetPack(ctx context.Context, id job.ID) (data []byte, missing error) {
	err := p.worker.retryTransfer(ctx, func() (err error) {
		if data, err = p.Packs.GetPack(ctx, id); errors.Is(err, store.ErrNoContent) {
			missing, err = err, nil
		}
		return err
	})
	return data, cmp.Or(err, missing)
}

// save returns once the workspace's latest snapshot has all that was written before the call.
func (w *Worker) save(ctx context.Context, held *workspace) error {
	s := &held.snapshots
	s.saving.Lock()
	defer s.saving.Unlock()
	began := time.Now()
	var inUse bool
	var dirtySince time.Time
	held.locked(func() { inUse, dirtySince, held.dirtySince = held.inUse(), held.dirtySince, time.Time{} })
	hasProcesses, err := held.box.HasProcesses()
	if s.hadProcesses.Store(hasProcesses); err == nil {
		err = w.takeSnapshot(ctx, held, began)
	}
	held.locked(func() {
		if err != nil {
			held.dirtySince = cmp.Or(dirtySince, began)
		} else if inUse || hasProcesses {
			held.dirtySince = began
		}
	})
	if err == nil {
		s.backOff = 0
		return nil
	}
	s.backOff = min(max(2*s.backOff, minSnapshotBackOff), maxSnapshotBackOff)
	if s.retryAt.Store(new(time.Now().Add(s.backOff))); !errors.Is(err, store.ErrFenced) && held.box.Alive() {
		w.Logger.Warn("a workspace could not be saved", "holding", held.ID, "tenant", held.Needs.Tenant, "error", err)
		held.addNotice("a snapshot of the workspace has failed, and is being tried again; the worker's log says why")
	}
	return err
}

func (w *Worker) takeSnapshot(ctx context.Context, held *workspace, began time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	s := &held.snapshots
	packs, err := w.Store.PacksOf(held.Holding, s.key)
	if err != nil {
		return err
	}
	defer packs.Close(ctx)
	if s.inClear {
		held.box.ForgetSnapshot()
		s.inClear = false
	}
	saved, err := held.box.Save(ctx, packs)
	if err != nil {
		return err
	}
	for _, path := range saved.LeftOut {
		held.addNotice("the workspace's snapshots leave out " + path)
	}
	// The packs are a part of what is compared, since the next snapshot relies on all of these.
	state := fmt.Append(slices.Clip(saved.Root), saved.Packs)
	if bytes.Equal(state, s.state) {
		return nil
	}
	commit := store.SavedSnapshot{ID: job.NewID(), Began: began, Root: saved.Root, Packs: saved.Packs, Files: saved.Files, Bytes: saved.Bytes}
	if err := w.retry(ctx, func(ctx context.Context) error { return packs.Commit(ctx, commit, w.Policy.SecretKeys) }); err != nil {
		held.box.ForgetSnapshot()
		return err
	}
	s.state = state
	return nil
}
