package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/api/judge0"
	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func (c *call) judge0View(ctx context.Context, token string, params Judge0Params) (judge0.View, error) {
	fields, err := judge0.ParseFields(params.Fields)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	id, err := job.ParseID(token)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", client.ErrNotFound, err)
	}
	submission, err := c.server.judge0Submission(ctx, c.client, id)
	if err == nil && judge0.NeedsJob(fields) {
		if submission.Job, _, err = c.server.Store.Stored(ctx, id); err == nil {
			err = c.reader.recordRead(ctx, id, access.Code)
		}
	}
	if err == nil && slices.Contains(fields, judge0.FilesystemField) {
		err = submission.LoadFilesystem(ctx)
	}
	if err != nil {
		return nil, err
	}
	view, err := submission.View(fields, isTrue(params.Encoded))
	if err != nil {
		return nil, newProblem(http.StatusBadRequest, "not_text", "%v", err)
	}
	return view, nil
}

// judge0Submission loads a submission. The error is client.ErrNotFound for a job that was not submitted through the
// Judge0 routes, or has been erased.
func (s *Server) judge0Submission(ctx context.Context, c *client.Client, id job.ID) (sub judge0.Submission, err error) {
	if sub.Result, err = c.Result(ctx, id); err != nil {
		return sub, err
	}
	request, err := s.Store.Judge0Request(ctx, id)
	if err != nil {
		return sub, err
	}
	err = json.Unmarshal(request, &sub.Request)
	r := sub.Result
	sub.Stdout, sub.Stderr = cmp.Or(string(r.StdoutBase64), r.Stdout), cmp.Or(string(r.StderrBase64), r.Stderr)
	if err != nil || !r.Truncated {
		return sub, err
	}
	whole := map[job.Stream][]byte{}
	for event, err := range c.Events(ctx, id, 0) {
		if err != nil {
			return sub, err
		} else if event.Attempt == r.Attempt && event.Phase == job.PhaseRun {
			whole[event.Stream] = append(whole[event.Stream], event.Data...)
		}
	}
	sub.Stdout, sub.Stderr = string(whole[job.Stdout]), string(whole[job.Stderr])
	return sub, nil
}

func (s *Server) judge0Callback(ctx context.Context, hook store.WebhookClaim) ([]byte, error) {
	receiver := &reader{Reader: access.Reader{Actor: "the submission's callback"}, server: s}
	submission, err := s.judge0Submission(ctx, receiver.client(hook.Tenant).WithBlobs(), hook.Subject)
	if err != nil {
		return nil, err
	}
	view, _ := submission.View(judge0.DefaultFields, true) // Anything can be shown as base64.
	return json.Marshal(view)
}
