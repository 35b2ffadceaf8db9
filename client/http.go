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
	"time"

	"github.com/sandtrail/sandtrail/job"
)

const (
	// silence is how long an answer under way may bring nothing. The API sends a heartbeat far more often.
	silence = 45 * time.Second
	// Only this much of a refusal is read, since it may be some other server's page.
	longestProblem = 64 << 10
)

// problem is the API's refusal of a request, as RFC 9457 has it.
type problem struct {
	Status   int    `json:"status"`
	Code     string `json:"code"`
	Detail   string `json:"detail"`
	Field    string `json:"field"`
	Reason   string `json:"reason"`
	Position *int   `json:"position"`
}

func (p *problem) Error() string { return p.Detail }

// Unwrap gives the error that a client with a database URL would have met.
func (p *problem) Unwrap() error {
	if p.Code == "invalid" {
		return &job.FieldError{Field: p.Field, Reason: p.Reason}
	}
	return map[string]error{"no_job": ErrNotFound, "no_workspace": ErrNoWorkspace, "key_taken": ErrKeyTaken, "queue_full": ErrQueueFull}[p.Code]
}

// refused reports whether asking again cannot help.
func refused(err error) bool {
	p, ok := errors.AsType[*problem](err)
	return ok && p.Status < http.StatusInternalServerError && p.Status != http.StatusTooManyRequests
}

// source opens a request's body, once for each try.
type source func() io.Reader

func jsonOf[T any](value T) source {
	encoded, _ := json.Marshal(value) // All that is sent here can be encoded.
	return func() io.Reader { return bytes.NewReader(encoded) }
}

// call decodes the answer to a request. A nil body is none.
func call[T any](ctx context.Context, r *remote, method, path string, body source) (answer T, err error) {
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

// open returns the body of a request's answer. It keeps to the key's rate.
func (r *remote) open(ctx context.Context, method, path string, body source) (io.ReadCloser, error) {
	for began := time.Now(); ; {
		ctx, cancel := context.WithCancel(ctx)
		response, err := r.send(ctx, method, path, body) //nolint:bodyclose // The caller closes it.
		if err != nil {
			cancel()
			return nil, err
		}
		content := &watchedBody{response.Body, time.AfterFunc(silence, cancel), cancel}
		if response.StatusCode < http.StatusMultipleChoices {
			return content, nil
		}
		var p problem
		if json.NewDecoder(io.LimitReader(content, longestProblem)).Decode(&p) != nil || p.Code == "" {
			p = problem{Status: response.StatusCode, Detail: fmt.Sprintf("%s answers %q, and not as Sandtrail's API does", r.base, response.Status)}
		}
		if p.Code == "rate_limited" && time.Since(began) < outage {
			seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
			select {
			case <-time.After(min(time.Duration(cmp.Or(seconds, 1))*time.Second, silence)):
			case <-ctx.Done():
			}
			_ = content.Close()
			continue
		}
		if _ = content.Close(); p.Position != nil {
			return nil, &BatchError{Position: *p.Position, Err: &p}
		}
		return nil, &p
	}
}

func (r *remote) send(ctx context.Context, method, path string, body source) (*http.Response, error) {
	var content io.Reader
	if body != nil {
		content = body()
	}
	request, err := http.NewRequestWithContext(ctx, method, r.base+path, content)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+r.key)
	if _, streamed := content.(*io.PipeReader); streamed {
		request.Header.Set("Content-Type", "application/x-ndjson")
		request.Header.Set("Expect", "100-continue")
	} else if content != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := r.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no answer from the API at %s: %w", r.base, errors.Unwrap(err)) // The wrapper quotes the query.
	}
	return response, nil
}

// watchedBody ends a request whose answer has gone silent, as that of a lost host does.
type watchedBody struct {
	body   io.ReadCloser
	timer  *time.Timer
	cancel context.CancelFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(silence)
	defer b.timer.Stop()
	return b.body.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.cancel()
	b.timer.Stop()
	return b.body.Close()
}
