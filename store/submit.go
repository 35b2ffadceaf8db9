package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sandtrail/sandtrail/internal/lib/traceparent"
	"github.com/sandtrail/sandtrail/job"
)

// A large submission goes to the server in parts of about this size, all in one transaction.
const (
	maxPartJobs  = 500
	maxPartBytes = 8 << 20
)

// The refusals of Submit that the database decides.
var (
	ErrKeyTaken  = errors.New("the key is taken")
	ErrQueueFull = errors.New("the queue is full")
)

// SubmitError says which job of a submission was refused.
type SubmitError struct {
	// Position counts from 0.
	Position int
	Err      error
}

func (e *SubmitError) Error() string { return e.Err.Error() }
func (e *SubmitError) Unwrap() error { return e.Err }

// Origin is who submits, and in which batch if any.
type Origin struct {
	Tenant, Actor string
	Batch         job.ID
	// Webhook is the batch's.
	Webhook string
	// KeyID is the API key with which the actor asks, if there is one.
	KeyID string
}

// Submission is one job to record.
type Submission struct {
	Job job.Job
	// RerunOf links the job to an earlier one, whose ImageDigest it must run on.
	RerunOf     job.ID
	ImageDigest string
	// CheckerImageDigest is the image on which a rerun's custom validator must run.
	CheckerImageDigest string
	// Refusal, if set, records the job as rejected for this reason. Only its Key and Priority are kept.
	Refusal string
}

// Accepted is a job that Submit has committed, or found under its key.
type Accepted struct {
	ID       job.ID
	Priority job.Priority
	// Queued says that the job's id must now be enqueued.
	Queued bool
}

// submissionJSON is a job as sandtrail.submit reads it.
type submissionJSON struct {
	ID          job.ID             `json:"id"`
	Position    int                `json:"position"`
	RerunOf     job.ID             `json:"rerun_of,omitzero"`
	Key         string             `json:"key,omitempty"`
	KeyID       string             `json:"key_id,omitempty"`
	Fingerprint string             `json:"fingerprint"`
	Runtime     string             `json:"runtime,omitempty"`
	NetworkMode job.NetworkMode    `json:"network_mode"`
	Priority    job.Priority       `json:"priority"`
	Attempts    int                `json:"attempts"`
	Labels      map[string]string  `json:"labels,omitempty"`
	Spec        string             `json:"spec,omitempty"`
	Needs       string             `json:"needs"`
	CodeSHA256  string             `json:"code_sha256,omitempty"`
	SpecSHA256  string             `json:"spec_sha256,omitempty"`
	Files       []File             `json:"files,omitempty"`
	FilesSHA256 string             `json:"files_sha256,omitempty"`
	Workspace   string             `json:"workspace,omitempty"`
	Webhook     string             `json:"webhook,omitempty"`
	Secrets     []byte             `json:"secrets,omitempty"`
	Rejection   *job.SecurityEvent `json:"rejection,omitempty"`
	TraceParent string             `json:"traceparent,omitempty"`
}

// Submit commits all of the jobs or none, and returns them in order. Its memory does not grow with
// their size. It uploads only the content that the tenant lacks, and fails with ErrNoContent if it cannot open that.
// It may range over jobs again, if it deadlocks with another submitter of the same code. The jobs join ctx's trace.
func (s *Store) Submit(ctx context.Context, origin Origin, jobs iter.Seq2[Submission, error]) ([]Accepted, error) {
	const tries = 5
	for try := 1; ; try++ {
		accepted, err := s.submit(ctx, origin, jobs)
		refusal, _ := errors.AsType[*pgconn.PgError](err)
		switch state := code(err); {
		case (state == deadlock || state == missingContent) && try < tries: // An erasure took content that was found.
			continue
		case state == "ST001":
			position, _ := strconv.Atoi(refusal.Detail)
			return nil, &SubmitError{position, fmt.Errorf("%w: %s", ErrKeyTaken, refusal.Message)}
		case state == "ST002":
			return nil, fmt.Errorf("%w: %s", ErrQueueFull, refusal.Message)
		}
		return accepted, explainNoContent(err)
	}
}

func (s *Store) submit(ctx context.Context, origin Origin, jobs iter.Seq2[Submission, error]) ([]Accepted, error) {
	var (
		accepted []Accepted
		next     = part{store: s, external: map[string]bool{}}
		tx       pgx.Tx
		db       querier = s.pool
	)
	secretKey := sync.OnceValues(func() ([]byte, error) { return newestSecretKey(ctx, db) })
	trace := traceparent.Of(ctx)
	for submission, err := range jobs {
		if err != nil {
			return nil, err
		}
		full := len(next.jobs) >= maxPartJobs || next.size+next.contents.inMemory >= maxPartBytes
		// One call is a transaction by itself, unless describeBatch may have to follow it.
		if tx == nil && (full || origin.Webhook != "" || (!origin.Batch.IsZero() && submission.Job.Key != "")) {
			if tx, err = s.pool.Begin(ctx); err != nil {
				return nil, err
			}
			db = tx
			defer tx.Rollback(ctx) //nolint:errcheck,gocritic // Runs once. It is harmless after Commit, and closes the connection if ctx has ended.
		}
		if full {
			if accepted, err = next.send(ctx, tx, origin, accepted); err != nil {
				return nil, err
			}
			next = part{store: s, external: next.external, earlier: next.earlier}
		}
		position := len(accepted) + len(next.jobs)
		if err := next.add(submission, origin, position, secretKey); err != nil {
			return nil, &SubmitError{position, err}
		}
		next.jobs[len(next.jobs)-1].TraceParent = trace
	}
	if tx == nil {
		if err := next.upload(ctx, s.pool, origin.Tenant); err != nil {
			return nil, err
		}
		accepted, err := next.send(ctx, s.pool, origin, nil)
		return accepted, explainUnconfirmed(err, next.jobs)
	}
	accepted, err := next.send(ctx, tx, origin, accepted)
	if err == nil {
		err = describeBatch(ctx, tx, origin, accepted)
	}
	if err != nil {
		return nil, err
	}
	return accepted, explainUnconfirmed(tx.Commit(ctx), next.jobs)
}

// describeBatch stores a batch's webhook. It also stores its list of jobs, if some were found under their
// keys and so belong to an earlier batch.
func describeBatch(ctx context.Context, tx pgx.Tx, origin Origin, accepted []Accepted) error {
	var ids []job.ID
	if slices.ContainsFunc(accepted, func(a Accepted) bool { return !a.Queued }) {
		for _, a := range accepted {
			ids = append(ids, a.ID)
		}
	}
	if origin.Batch.IsZero() || (ids == nil && origin.Webhook == "") {
		return nil
	}
	_, err := tx.Exec(ctx, "SELECT sandtrail.describe_batch($1, $2, $3, nullif($4, ''))", origin.Tenant, origin.Batch, ids, origin.Webhook)
	return err
}

// explainUnconfirmed explains the failure of a commit whose answer never came, since it may have succeeded.
func explainUnconfirmed(err error, jobs []submissionJSON) error {
	if err == nil || code(err) != "" || pgconn.SafeToRetry(err) || len(jobs) == 0 {
		return err
	}
	if _, unsent := errors.AsType[*pgconn.ConnectError](err); unsent {
		return err
	}
	return fmt.Errorf("the database did not confirm the commit; all was accepted if job %s exists, and otherwise nothing: %w",
		jobs[len(jobs)-1].ID, err)
}

type part struct {
	store    *Store
	jobs     []submissionJSON
	contents contentSet
	size     int64
	earlier  previousTests
	// external has the hashes of the submission's contents that are in the blob store.
	external map[string]bool
	uploaded bool
}

func (p *part) add(s Submission, origin Origin, position int, secretKey func() ([]byte, error)) error {
	j := s.Job
	row := submissionJSON{
		ID: job.NewID(), Position: position, RerunOf: s.RerunOf, Key: j.Key, KeyID: origin.KeyID, NetworkMode: job.NetworkNone,
		Priority: cmp.Or(j.Priority, job.Normal), Attempts: cmp.Or(j.Attempts, 3),
	}
	if s.Refusal != "" {
		row.Rejection = &job.SecurityEvent{Type: job.PolicyRejected, Reason: s.Refusal}
		p.jobs = append(p.jobs, row)
		return nil
	}
	j, err := p.earlier.inherit(j)
	if err := cmp.Or(err, j.Validate()); err != nil {
		return err
	}
	j.Runtime = cmp.Or(j.Runtime, "bash")
	row.Workspace, row.Webhook, row.NetworkMode = j.Workspace, j.Webhook, cmp.Or(j.Network.Mode, job.NetworkNone)
	if j.Workspace != "" || j.Network.Open() || len(j.AllCredentials()) > 0 {
		row.Attempts = cmp.Or(j.Attempts, 1)
	}
	j, testFiles := p.earlier.hash(j, &p.contents)
	encoded, files, err := encodeSpec(j, &p.contents)
	files = append(files, testFiles...)
	asks := requirementsOf(j, origin.Tenant)
	if asks.ImageDigest = s.ImageDigest; asks.Checker != nil && s.CheckerImageDigest != "" {
		asks.Checker.ImageDigest, asks.Version = s.CheckerImageDigest, newFieldsVersion
	}
	if err == nil && len(j.Secrets) > 0 {
		if asks.SecretKey, err = secretKey(); err == nil {
			row.Secrets, err = seal(asks.SecretKey, sealedFor(row.ID, encoded), j.Secrets)
		}
	}
	needs, needsErr := json.Marshal(asks)
	if err := cmp.Or(err, needsErr); err != nil {
		return err
	}
	row.Runtime, row.Labels, row.Spec, row.Needs = j.Runtime, j.Labels, string(encoded), string(needs)
	row.SpecSHA256, row.Files, row.FilesSHA256 = hexSum(encoded), files, FilesDigest(files)
	if j.CodeURL == "" {
		row.CodeSHA256, row.Rejection = files[0].SHA256, hashMismatch(j.CodeSHA256, files[0].SHA256)
	}
	if row.Key != "" {
		row.Fingerprint = hexSum(fmt.Appendf(nil, "%s %q %t", row.SpecSHA256, j.Labels, row.Rejection != nil))
	}
	p.jobs = append(p.jobs, row)
	p.size += int64(len(encoded) + len(row.Secrets))
	return nil
}

type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

func (p *part) send(ctx context.Context, db querier, origin Origin, accepted []Accepted) ([]Accepted, error) {
	if len(p.jobs) == 0 {
		return accepted, nil
	}
	if err := p.upload(ctx, db, origin.Tenant); err != nil {
		return nil, err
	}
	hashes, contents := p.contents.columns()
	rows, _ := db.Query(ctx, "SELECT * FROM sandtrail.submit($1, $2, $3, $4, $5, $6)",
		origin.Tenant, origin.Actor, orNull(origin.Batch), p.jobs, hashes, contents)
	var next Accepted
	first := len(accepted)
	_, err := pgx.ForEachRow(rows, []any{&next.ID, &next.Queued}, func() error {
		next.Priority = p.jobs[len(accepted)-first].Priority
		accepted = append(accepted, next)
		return nil
	})
	return accepted, err
}
