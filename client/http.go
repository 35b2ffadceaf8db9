package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/sandtrail/sandtrail/internal/lib/apiclient"
	"github.com/sandtrail/sandtrail/job"
)

// problem is an error response of the API.
type problem struct{ *apiclient.Problem }

// Unwrap returns the error that a direct client would have got, so that errors.Is works alike for both.
func (p *problem) Unwrap() error {
	if p.Code == "invalid" {
		return &job.FieldError{Field: p.Field, Reason: p.Reason}
	}
	return map[string]error{
		"no_job": ErrNotFound, "no_workspace": ErrNoWorkspace, "key_taken": ErrKeyTaken, "queue_full": ErrQueueFull,
		"no_content": ErrNoContent, "no_snapshot": ErrNoSnapshot, "quota": ErrQuota, "workspace_exists": ErrWorkspaceExists,
		"not_durable": ErrNotDurable, "no_file": ErrNoFile, "disk_full": ErrDiskFull, "workspace_failed": ErrWorkspaceFailed,
	}[p.Code]
}

// isPermanent reports whether the API rejected a request in a way that retrying cannot change.
func isPermanent(err error) bool {
	p, ok := errors.AsType[*problem](err)
	return ok && p.Permanent()
}

// call sends a request and decodes its JSON response. body may be nil.
func call[T any](ctx context.Context, r *remote, method, path string, body apiclient.Body) (answer T, err error) {
	response, err := r.open(ctx, method, path, body)
	if err != nil {
		return answer, err
	}
	return apiclient.Decode[T](r.api, response)
}

// postStream is call for a body that write makes while it is sent. If write fails, the body stays incomplete, so the API
// takes none of it.
func postStream[T any](ctx context.Context, r *remote, path, mediaType string, write func(io.Writer) error) (answer T, writeErr, err error) {
	var (
		writing sync.WaitGroup
		reader  *io.PipeReader
	)
	stop := func() {
		if reader != nil {
			_ = reader.Close()
		}
		writing.Wait()
	}
	answer, err = call[T](ctx, r, http.MethodPost, path, func() (io.Reader, string) {
		stop()
		var writer *io.PipeWriter
		reader, writer = io.Pipe()
		writing.Go(func() {
			writeErr = write(writer)
			writer.CloseWithError(writeErr)
		})
		return reader, mediaType
	})
	if stop(); errors.Is(writeErr, io.ErrClosedPipe) {
		writeErr = nil
	}
	return answer, writeErr, err
}

// open sends a request and returns a successful response.
func (r *remote) open(ctx context.Context, method, path string, body apiclient.Body) (*apiclient.Response, error) {
	response, err := r.api.Open(ctx, method, path, body)
	if p, ok := errors.AsType[*apiclient.Problem](err); ok && p.Position != nil {
		return nil, &BatchError{Position: *p.Position, Err: &problem{p}}
	} else if ok {
		return nil, &problem{p}
	}
	return response, err
}
