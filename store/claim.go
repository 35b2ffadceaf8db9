package store

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/sandtrail/sandtrail/job"
)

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

// Claim starts the oldest job of the highest priority, within the limits of the worker's host and of each tenant. It takes one
// job at a time and knows nothing of weights; Exchange does the same work for many jobs, in the order that the worker chooses.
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
			if _, err := s.Admit(ctx, c.Worker, Question{*needs}, c.decide); err != nil {
				return Grant{}, err
			}
			continue
		case "rejected":
			grant.Rejected = &change
		case "started":
			a := &Attempt{ID: change.ID, Batch: change.Batch, token: c.Token}
			if err := json.Unmarshal(run, a); err != nil {
				return Grant{}, fmt.Errorf("read a claim: %w", err)
			}
			a.setJob(spec, hashes, blobContent)
			grant.Attempt = a
		}
		return grant, nil
	}
}

// decide passes over the jobs whose content must be streamed, since sandtrail.claim returns all content whole.
func (c *Claim) decide(ctx context.Context, needs Requirements) (Admission, error) {
	if needs.Version >= streamedVersion {
		return Admission{Answer: Pass, Reason: "the job's content must be streamed; upgrade the worker"}, nil
	}
	return c.Decide(ctx, needs)
}
