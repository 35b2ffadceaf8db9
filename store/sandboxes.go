package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// ErrNoSandbox says that there is no such sandbox, or that a token is not one of its own.
var ErrNoSandbox = errors.New("no such sandbox")

// SandboxState says whether a sandbox takes calls.
type SandboxState string

// The states. One that is SandboxExpiring has passed its end, and is about to be paused or closed.
const (
	SandboxCreating SandboxState = "creating"
	SandboxRunning  SandboxState = "running"
	SandboxExpiring SandboxState = "expiring"
	SandboxPaused   SandboxState = "paused"
)

// Sandbox is a workspace that was made through E2B's API. Its ID is the workspace's name.
type Sandbox struct {
	ID, Tenant       string
	State            SandboxState
	StartedAt, EndAt time.Time
	Settings         SandboxSettings
	// Contexts has the working folder of each of the code interpreter's contexts, by name.
	Contexts map[string]string
	// Runtime and Limits are the workspace's.
	Runtime string
	Limits  job.Limits
}

// SandboxSettings are what a sandbox was created with.
type SandboxSettings struct {
	Template   string            `json:"template"`
	Metadata   map[string]string `json:"metadata"`
	Env        map[string]string `json:"env"`
	Timeout    time.Duration     `json:"timeout"`
	AutoPause  bool              `json:"auto_pause"`
	AutoResume bool              `json:"auto_resume"`
	Internet   *bool             `json:"internet"`
	// Network is in E2B's own form.
	Network json.RawMessage `json:"network,omitempty"`
}

// AddSandbox reserves an id, for at most timeout, while its workspace is opened. If the tenant has a sandbox with
// the idempotency key already, it returns that one's id.
func (s *Store) AddSandbox(ctx context.Context, tenant, id, key string, settings SandboxSettings, timeout time.Duration) (added string, err error) {
	err = s.pool.QueryRow(ctx, "SELECT sandtrail.add_sandbox($1, $2, $3, $4, $5)", tenant, id, key, settings, timeout).Scan(&added)
	return added, err
}

// RemoveSandbox removes a sandbox that has no workspace. Closing a workspace removes its sandbox.
func (s *Store) RemoveSandbox(ctx context.Context, tenant, id string) error {
	_, err := s.pool.Exec(ctx, "SELECT sandtrail.remove_sandbox($1, $2)", tenant, id)
	return err
}

// Sandbox finds a sandbox by its id, whatever its tenant.
func (s *Store) Sandbox(ctx context.Context, id string) (Sandbox, error) {
	rows, _ := s.pool.Query(ctx, "SELECT * FROM sandtrail.sandbox_states WHERE id = $1", id)
	return collectSandbox[Sandbox](rows)
}

func collectSandbox[T Sandbox | SandboxGrant](rows pgx.Rows) (T, error) {
	found, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[T])
	if errors.Is(err, pgx.ErrNoRows) {
		err = ErrNoSandbox
	}
	return found, err
}

// SandboxFilter selects a page of sandboxes. One that is expiring counts as paused if it will be, and otherwise as gone.
type SandboxFilter struct {
	States       []SandboxState
	Metadata     map[string]string
	Template     string
	StartedAfter time.Time
	// LastStart and LastID are those of the last sandbox of the page before, if there was one.
	LastStart   time.Time
	LastID      string
	OldestFirst bool
	Limit       int
}

// Sandboxes lists a tenant's sandboxes by the time of their start.
func (s *Store) Sandboxes(ctx context.Context, tenant string, f SandboxFilter) ([]Sandbox, error) {
	page := "(started_at, id) < ($6, $7)) ORDER BY started_at DESC, id DESC"
	if f.OldestFirst {
		page = "(started_at, id) > ($6, $7)) ORDER BY started_at, id"
	}
	rows, _ := s.pool.Query(ctx, `
		SELECT * FROM sandtrail.sandbox_states WHERE tenant = $1 COLLATE "C"
			AND CASE WHEN state = 'expiring' AND (settings->>'auto_pause')::boolean THEN 'paused' ELSE state END = ANY ($2)
			AND coalesce(settings->'metadata' @> nullif($3::jsonb, '{}'), true) AND $4 IN ('', settings->>'template') AND started_at >= $5
			AND ($7 = '' OR `+page+" LIMIT $8", tenant, f.States, f.Metadata, f.Template, f.StartedAfter, f.LastStart, f.LastID, f.Limit)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Sandbox])
}

// SandboxChange is a move between two states, which may be the same.
type SandboxChange struct {
	From, To SandboxState
	// Timeout is how long from now a sandbox that is to be running ends. With Extend, it ends no sooner than before.
	Timeout time.Duration
	Extend  bool
}

// ChangeSandbox makes a change and records it. It returns false if the sandbox is not in the state From.
func (s *Store) ChangeSandbox(ctx context.Context, by Origin, id string, c SandboxChange) (changed bool, err error) {
	var timeout *time.Duration
	if c.To == SandboxRunning {
		timeout = &c.Timeout
	}
	err = s.pool.QueryRow(ctx, "SELECT sandtrail.change_sandbox($1, $2, $3, $4, $5, $6, $7)", by.Tenant, id, by.Actor, c.From, c.To, timeout, c.Extend).
		Scan(&changed)
	return changed, err
}

// TakeExpiredSandboxes returns the ids of sandboxes that have passed their end. No other caller gets them within the lease.
func (s *Store) TakeExpiredSandboxes(ctx context.Context, lease time.Duration, limit int) ([]string, error) {
	rows, _ := s.pool.Query(ctx, "SELECT * FROM sandtrail.take_expired_sandboxes($1, $2)", lease, limit)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// SetSandboxContext adds a context, unless the sandbox has the most already. With an empty folder it removes one.
func (s *Store) SetSandboxContext(ctx context.Context, tenant, id, name, folder string, most int) (done bool, err error) {
	err = s.pool.QueryRow(ctx, "SELECT sandtrail.set_sandbox_context($1, $2, $3, nullif($4, ''), $5)", tenant, id, name, folder, most).Scan(&done)
	return done, err
}

// SandboxTokenKind says what a token opens.
type SandboxTokenKind string

// An AccessToken runs commands and reaches files, and a TrafficToken reaches ports.
const (
	AccessToken  SandboxTokenKind = "access"
	TrafficToken SandboxTokenKind = "traffic"
)

// SandboxTokens returns the two tokens that stand for an API key in a sandbox. The first call makes them.
func (s *Store) SandboxTokens(ctx context.Context, tenant, id string, key [sha256.Size]byte) (access, traffic string, err error) {
	err = s.pool.QueryRow(ctx, "SELECT * FROM sandtrail.sandbox_tokens_of($1, $2, $3, $4, $5)", tenant, id, key[:], rand.Text(), rand.Text()).
		Scan(&access, &traffic)
	if errors.Is(err, pgx.ErrNoRows) {
		err = ErrNoSandbox
	}
	return access, traffic, err
}

// SandboxGrant is a sandbox, and the digest of the API key for which a token of it stands.
type SandboxGrant struct {
	Sandbox
	KeyDigest []byte
}

// SandboxByToken returns ErrNoSandbox unless the token is one of the sandbox's.
func (s *Store) SandboxByToken(ctx context.Context, id string, kind SandboxTokenKind, token string) (SandboxGrant, error) {
	sum := sha256.Sum256([]byte(token))
	rows, _ := s.pool.Query(ctx, "SELECT b.*, k FROM sandtrail.sandbox_states b, sandtrail.sandbox_key($1, $2, $3) AS k WHERE id = $1 AND k IS NOT NULL", id, kind, sum[:])
	return collectSandbox[SandboxGrant](rows)
}

// SandboxBySignature finds the sandbox whose access token, between two texts, has a SHA-256. It takes time in
// proportion to the number of the fleet's sandboxes that are not paused.
func (s *Store) SandboxBySignature(ctx context.Context, before, after string, signature []byte) (SandboxGrant, error) {
	rows, _ := s.pool.Query(ctx, "SELECT b.*, o_digest FROM sandtrail.sandbox_of_signature($1, $2, $3) JOIN sandtrail.sandbox_states b ON id = o_id", before, after, signature)
	return collectSandbox[SandboxGrant](rows)
}

// SandboxSnapshot is a kept snapshot that was taken of a sandbox.
type SandboxSnapshot struct {
	ID job.ID
	// Name may be empty.
	Name, Sandbox string
	Env           map[string]string
}

// AddSandboxSnapshot describes a kept snapshot. It takes the name from any other that has it.
func (s *Store) AddSandboxSnapshot(ctx context.Context, tenant string, n SandboxSnapshot) error {
	_, err := s.pool.Exec(ctx, "SELECT sandtrail.name_sandbox_snapshot($1, $2, $3, $4, coalesce($5::jsonb, '{}'))", tenant, n.ID, n.Name, n.Sandbox, n.Env)
	return err
}

// SandboxSnapshots lists a tenant's snapshots of sandboxes, oldest first, after an id.
// If nameOrID or sandbox is set, only those that match.
func (s *Store) SandboxSnapshots(ctx context.Context, tenant, nameOrID, sandbox string, after job.ID, limit int) ([]SandboxSnapshot, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT id, coalesce(name, ''), sandbox, env FROM sandtrail.sandbox_snapshots
		WHERE tenant = $1 COLLATE "C" AND $2 IN ('', name, id::text) AND $3 IN ('', sandbox) AND id > $4::text::uuid ORDER BY id LIMIT $5`,
		tenant, nameOrID, sandbox, after.String(), limit)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[SandboxSnapshot])
}
