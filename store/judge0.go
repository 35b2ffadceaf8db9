package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// Judge0Submission is what is stored beside a job that was submitted through the Judge0-compatible API.
type Judge0Submission struct {
	Job job.ID
	// Request holds the fields that are not part of the job, such as the expected output. The API owns its format.
	Request json.RawMessage
	// CallbackURL, if set, gets a webhook when the job ends.
	CallbackURL string
}

// AddJudge0Submissions stores submissions whose jobs have been accepted. It skips jobs that have been erased since.
func (s *Store) AddJudge0Submissions(ctx context.Context, submissions []Judge0Submission) error {
	n := len(submissions)
	ids, requests, callbacks := make([]job.ID, n), make([][]byte, n), make([]string, n)
	for i, submission := range submissions {
		ids[i], requests[i], callbacks[i] = submission.Job, submission.Request, submission.CallbackURL
	}
	_, err := s.pool.Exec(ctx, "SELECT sandtrail.describe_judge0($1, $2, $3)", ids, requests, callbacks)
	return err
}

// Judge0Request returns the Request that was stored for a job. The error is ErrNotFound if the job was submitted
// in another way or has been erased. It does not check whose job it is.
func (s *Store) Judge0Request(ctx context.Context, id job.ID) (json.RawMessage, error) {
	var request []byte
	err := s.pool.QueryRow(ctx, "SELECT request FROM sandtrail.judge0_submissions WHERE job_id = $1", id).Scan(&request)
	if errors.Is(err, pgx.ErrNoRows) {
		err = fmt.Errorf("%w: %s", ErrNotFound, id)
	}
	return request, err
}
