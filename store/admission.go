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
	// Backend is the one that will run the jobs, if the worker has several. Enforcement says by what means it holds the limits.
	Backend, Enforcement string
	// KernelSHA256 and Emulated are for a backend whose boxes are virtual machines.
	KernelSHA256 string
	Emulated     bool
	// MaxWorkspaces is the most that the host may hold.
	MaxWorkspaces int
}

// Question stands for the Requirements on which a worker must decide before it can claim their jobs.
type Question struct{ encoded string }

// Admit has decide answer a question, and stores the Admission.
func (s *Store) Admit(ctx context.Context, worker job.ID, q Question, decide func(context.Context, Requirements) (Admission, error)) (Answer, error) {
	var (
		needs Requirements
		err   error
	)
	a := Admission{Answer: Pass, Reason: "the job is in a newer format; upgrade the worker"}
	if json.Unmarshal([]byte(q.encoded), &needs) == nil && needs.Version <= newFieldsVersion {
		a, err = decide(ctx, needs)
	}
	if err == nil {
		_, err = s.pool.Exec(ctx, "SELECT sandtrail.admit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
			worker, q.encoded, a.Answer, a.Reason, a.ImageDigest, a.Limits, int64(a.Memory), a.Enforcement, a.MaxWorkspaces, a.Backend, a.KernelSHA256, a.Emulated)
	}
	if err != nil {
		return "", fmt.Errorf("decide on a job: %w", err)
	}
	return a.Answer, nil
}

// WithdrawOffers has the worker asked again about the classes that it answered at least age ago.
func (s *Store) WithdrawOffers(ctx context.Context, worker job.ID, age time.Duration) error {
	_, err := s.pool.Exec(ctx, "SELECT sandtrail.withdraw_offers($1, $2)", worker, age)
	return err
}
