package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

const (
	// readIdleTimeout is how long a response may send nothing before the request is cancelled. The API sends heartbeats
	// far more often.
	readIdleTimeout = 45 * time.Second
	// Only this much of an error response is read, because it may be a large page from some other server.
	maxProblemSize = 64 << 10
)

// problem is an error response of the API, in the format of RFC 9457.
type problem struct {
	Status   int    `json:"status"`
	Code     string `json:"code"`
	Detail   string `json:"detail"`
	Field    string `json:"field"`
	Reason   string `json:"reason"`
	Position *int   `json:"position"`
}

func (p *problem) Error() string { return p.Detail }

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
	return ok && p.Status < http.StatusInternalServerError && p.Status != http.StatusTooManyRequests
}

// bodyFunc returns a fresh reader of a request's body, and its media type. It is called once for each try.
type bodyFunc func() (io.Reader, string)

func jsonBody[T any](value T) bodyFunc {
	encoded, _ := json.Marshal(value) // All that is sent here can be encoded.
	return func() (io.Reader, string) { return bytes.NewReader(encoded), "application/json" }
}

// call sends a request and decodes its JSON response. body may be nil.
func call[T any](ctx context.Context, r *remote, method, path string, body bodyFunc) (answer T, err error) {
	content, err := r.open(ctx, method, path, body)
	if err != nil {
		return answer, err
	}
	defer content.Close()
	if err := json.NewDecoder(content).Decode(&answer); err != nil {
		return answer, fmt.Errorf("read the answer of %s: %w", r.base, err)
	}
	_, _ = io.Copy(io.Discard, content) // So that the connection can be used again.
	return answer, nil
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

// open sends a request and returns the body of a successful response. If the key is rate limited, it waits and retries
// for up to outageTimeout.
func (r *remote) open(ctx context.Context, method, path string, body bodyFunc) (*idleTimeoutBody, error) {
	for began := time.Now(); ; {
		ctx, cancel := context.WithCancel(ctx)
		response, err := r.send(ctx, method, path, body) //nolint:bodyclose // The caller closes it.
		if err != nil {
			cancel()
			return nil, err
		}
		content := &idleTimeoutBody{response, time.AfterFunc(readIdleTimeout, cancel), cancel}
		if response.StatusCode < http.StatusMultipleChoices {
			return content, nil
		}
		p := r.readProblem(response, content)
		if p.Code == "rate_limited" && time.Since(began) < outageTimeout {
			seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
			select {
			case <-time.After(min(time.Duration(cmp.Or(seconds, 1))*time.Second, readIdleTimeout)):
			case <-ctx.Done():
			}
			_ = content.Close()
			continue
		}
		if _ = content.Close(); p.Position != nil {
			return nil, &BatchError{Position: *p.Position, Err: p}
		}
		return nil, p
	}
}

func (r *remote) readProblem(response *http.Response, body io.Reader) *problem {
	var p problem
	if json.NewDecoder(io.LimitReader(body, maxProblemSize)).Decode(&p) != nil || p.Code == "" {
		return &problem{Status: response.StatusCode, Detail: fmt.Sprintf("%s answers %q, and not as Sandtrail's API does", r.base, response.Status)}
	}
	return &p
}

func (r *remote) send(ctx context.Context, method, path string, body bodyFunc) (*http.Response, error) {
	var (
		content   io.Reader
		mediaType string
	)
	if body != nil {
		content, mediaType = body()
	}
	request, err := http.NewRequestWithContext(ctx, method, r.base+path, content)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+r.key)
	if r.withBlobs {
		request.Header.Set("Prefer", "file-blobs")
	}
	if content != nil {
		request.Header.Set("Content-Type", mediaType)
	}
	if content != nil && request.ContentLength == 0 {
		request.Header.Set("Expect", "100-continue")
	}
	response, err := r.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no answer from the API at %s: %w", r.base, errors.Unwrap(err)) // The wrapper quotes the query.
	}
	return response, nil
}

// idleTimeoutBody cancels a request whose response sends nothing for readIdleTimeout, as happens when the server's host
// is lost.
type idleTimeoutBody struct {
	response *http.Response
	timer    *time.Timer
	cancel   context.CancelFunc
}

func (b *idleTimeoutBody) Read(p []byte) (int, error) {
	b.timer.Reset(readIdleTimeout)
	defer b.timer.Stop()
	return b.response.Body.Read(p)
}

func (b *idleTimeoutBody) Close() error {
	defer b.cancel()
	b.timer.Stop()
	return b.response.Body.Close()
}
