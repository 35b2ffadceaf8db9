package store

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

// Answer is what a worker says to a class of jobs.
type Answer string

// The answers. Pass leaves the jobs to other workers; Reject ends them.
const (
	Run    Answer = "run"
	Pass   Answer = "pass"
	Reject Answer = "reject"
)

// Admission is a worker's decision on all jobs with the same Requirements. It holds until the worker withdraws it.
type Admission struct {
	Answer Answer
	// Reason goes with Pass and Reject; the rest goes with Run.
	Reason      string
	ImageDigest string
	Limits      job.Limits
	// Memory is what each job counts against the host's budget.
	Memory job.Size
	// Enforcement says by what means the limits are held.
	Enforcement string
	// MaxWorkspaces is the most that the host may hold.
	MaxWorkspaces int
}

// Claim asks for a worker's next job. After an error, pass the same Claim again: it will find a job
// that it did start, although the answer was lost.
type Claim struct {
	Worker job.ID
	// Token identifies the attempt, and fences its writes. It must be new for each Claim.
	Token job.ID
	// Delivered is the job that a task named, if one did. If it is not started it is parked: it then waits in
	// Postgres, with no task, for any worker to claim it.
	Delivered job.ID
	// Favoured is the priority to try first, in this Claim only.
	Favoured job.Priority
	// Decide is asked once for each class of jobs that the worker has no Admission for.
	Decide func(context.Context, Requirements) (Admission, error)

	sent bool
}

// Grant is the answer to a Claim.
type Grant struct {
	// Attempt is the job to run, if there is one. Its start record is committed.
	Attempt *Attempt
	// Rejected is set instead if the next job was one that the worker's policy rejects.
	Rejected *Change
	// Room says that the host may be able to take another job.
	Room bool
	// Parked says that the delivered job now waits for any worker to claim it.
	Parked bool
}

// Token is that of the Claim that started the attempt.
func (a *Attempt) Token() job.ID { return a.token }

// Claim starts the job that should run next on a worker, within the limits of its host and of each tenant.
func (s *Store) Claim(ctx context.Context, c *Claim) (Grant, error) {
	repeat := c.sent
	c.sent = true
	for {
		var (
			grant       Grant
			answer      string
			change      Change
			needs       *string
			run, spec   []byte
			hashes      []string
			blobContent [][]byte
		)
		err := s.group.commit(ctx, &write{
			sql:  "SELECT * FROM sandtrail.claim($1, $2, $3, $4, $5)",
			args: []any{c.Worker, orNull(c.Delivered), rank(c.Favoured), c.Token, repeat},
			into: []any{&answer, nullable{&change.ID}, nullable{&change.Batch}, &needs, &grant.Room, &grant.Parked, &run, &spec, &hashes, &blobContent},
		})
		if err != nil {
			return Grant{}, fmt.Errorf("claim a job: %w", err)
		}
		switch answer {
		case "ask":
			if err := s.offer(ctx, c, *needs); err != nil {
				return Grant{}, fmt.Errorf("decide on a job: %w", err)
			}
			continue
		case "rejected":
			grant.Rejected = &change
		case "started":
			a := &Attempt{ID: change.ID, Batch: change.Batch, token: c.Token}
			if err := json.Unmarshal(run, a); err != nil {
				return Grant{}, fmt.Errorf("read a claim: %w", err)
			}
			a.spec = spec
			a.Job, a.Unreadable = decodeSpec(spec, hashes, blobContent, false)
			grant.Attempt = a
		}
		return grant, nil
	}
}

func (s *Store) offer(ctx context.Context, c *Claim, encoded string) error {
	var needs Requirements
	offer := Admission{Answer: Pass, Reason: "the job is in a newer format; upgrade the worker"}
	if json.Unmarshal([]byte(encoded), &needs) == nil && needs.Version <= specVersion {
		var err error
		if offer, err = c.Decide(ctx, needs); err != nil {
			return err
		}
	}
	_, err := s.pool.Exec(ctx, "SELECT sandtrail.offer($1, $2, $3, $4, $5, $6, $7, $8, $9)",
		c.Worker, encoded, offer.Answer, offer.Reason, offer.ImageDigest, offer.Limits, int64(offer.Memory), offer.Enforcement, offer.MaxWorkspaces)
	return err
}

// WithdrawOffers has the worker asked again about the classes that it answered at least age ago.
func (s *Store) WithdrawOffers(ctx context.Context, worker job.ID, age time.Duration) error {
	_, err := s.pool.Exec(ctx, "SELECT sandtrail.withdraw_offers($1, $2)", worker, age)
	return err
}
