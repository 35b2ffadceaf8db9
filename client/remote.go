package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/sandtrail/sandtrail/internal/lib/apiclient"
	"github.com/sandtrail/sandtrail/internal/lib/checked"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// maxIDsPerRequest is the most ids that the API takes or finds in one request.
	maxIDsPerRequest = 10000
	// heartbeatInterval is well within the time for which the API lets a sender be silent.
	heartbeatInterval = 5 * time.Second
)

// remote reaches the fleet through the HTTP API.
type remote struct{ api apiclient.Client }

// filterJSON is the JSON form of job.Filter.
type filterJSON struct {
	IDs      []job.ID          `json:"ids,omitzero"`
	Batch    job.ID            `json:"batch,omitzero"`
	Key      string            `json:"key,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Statuses []job.Status      `json:"statuses,omitempty"`
	After    job.ID            `json:"after,omitzero"`
	Limit    int               `json:"limit,omitempty"`
}

type idsJSON struct {
	IDs   []job.ID `json:"ids"`
	Batch job.ID   `json:"batch,omitzero"`
}

func openRemote(ctx context.Context, config Config) (*remote, error) {
	api, err := apiclient.New(config.APIURL, config.APIKey)
	if err != nil {
		return nil, err
	}
	r := &remote{api}
	if config.Tenant == "" && config.Actor == "" {
		return r, nil
	}
	own, err := call[struct{ Tenant, Actor string }](ctx, r, http.MethodGet, "/v1/key", nil)
	if err == nil && (cmp.Or(config.Tenant, own.Tenant) != own.Tenant || cmp.Or(config.Actor, own.Actor) != own.Actor) {
		err = fmt.Errorf("over HTTP the key decides the tenant and the actor, and this key's are %q and %q", own.Tenant, own.Actor)
	}
	if err != nil {
		return nil, errors.Join(err, r.close())
	}
	return r, nil
}

func (r *remote) preferBlobs() transport {
	api := r.api
	api.Prefer = "file-blobs"
	return &remote{api}
}

func (r *remote) close() error {
	r.api.HTTP.CloseIdleConnections()
	return nil
}

func (r *remote) submit(ctx context.Context, j job.Job) (job.ID, error) {
	// Validate first, because encoding to JSON would silently repair some errors, such as a label that is not UTF-8.
	if err := j.Validate(); err != nil {
		return job.ID{}, &BatchError{Err: err}
	}
	return submitUploading(r, func(u *uploader) (job.ID, error) {
		sent := u.add(j)
		if err := u.flush(ctx); err != nil {
			return job.ID{}, err
		}
		accepted, err := call[struct{ ID job.ID }](ctx, r, http.MethodPost, "/v1/jobs", apiclient.JSON(sent))
		return accepted.ID, explainLostResponse(err)
	})
}

func (r *remote) submitBatch(ctx context.Context, jobs iter.Seq2[job.Job, error], options batchOptions) (Batch, error) {
	path := "/v1/batches"
	if options.webhook != "" {
		path += "?webhook=" + url.QueryEscape(options.webhook)
	}
	return submitUploading(r, func(u *uploader) (Batch, error) {
		batch, writeErr, err := postStream[Batch](ctx, r, path, "application/x-ndjson", func(body io.Writer) error { return writeJobs(ctx, body, u, jobs) })
		return batch, cmp.Or(writeErr, explainLostResponse(err))
	})
}

// writeJobs returns once the jobs' contents have been uploaded too. The API looks for them only at the body's end.
func writeJobs(ctx context.Context, to io.Writer, u *uploader, jobs iter.Seq2[job.Job, error]) error {
	out, position := bufio.NewWriterSize(to, 64<<10), 0
	for j, err := range jobs {
		if err != nil {
			return err
		}
		if err := j.Validate(); err != nil {
			return &BatchError{Position: position, Err: err}
		}
		if err = writeLine(out, u.add(j)); err == nil && u.isFull() {
			err = flushWithHeartbeat(ctx, out, u)
		}
		if err != nil {
			return err
		}
		position++
	}
	return flushWithHeartbeat(ctx, out, u)
}

// flushWithHeartbeat sends empty lines while contents are uploaded, since the API drops a sender that is silent.
func flushWithHeartbeat(ctx context.Context, out *bufio.Writer, u *uploader) error {
	uploaded := make(chan error)
	go func() { uploaded <- u.flush(ctx) }()
	for {
		select {
		case err := <-uploaded:
			return cmp.Or(err, out.Flush())
		case <-time.After(heartbeatInterval):
			_, _ = out.WriteByte('\n'), out.Flush() // The last Flush returns the first error.
		}
	}
}

func writeLine(out *bufio.Writer, j job.Job) error {
	line, err := j.MarshalJSON()
	if err != nil {
		return err
	}
	_, _ = out.Write(line)
	return out.WriteByte('\n')
}

// explainLostResponse adds a warning to the error of a submission that was sent but not answered, because it may have
// been accepted.
func explainLostResponse(err error) error {
	_, answered := errors.AsType[*problem](err)
	if failed, ok := errors.AsType[*net.OpError](err); err == nil || answered || (ok && failed.Op == "dial") {
		return err
	}
	return fmt.Errorf("%w; it may have accepted the submission, which is safe to repeat only for jobs with a key", err)
}

func (r *remote) results(ctx context.Context, ids []job.ID) iter.Seq2[job.Result, error] {
	return r.readResults(ctx, Batch{Jobs: ids}, false)
}

func (r *remote) endedResults(ctx context.Context, batch Batch) iter.Seq2[job.Result, error] {
	return r.readResults(ctx, batch, true)
}

// readResults yields results in order. With wait it stops after one request or a broken connection, and the caller asks
// again for the rest.
func (r *remote) readResults(ctx context.Context, batch Batch, wait bool) iter.Seq2[job.Result, error] {
	return func(yield func(job.Result, error) bool) {
		read := func(ids []job.ID) (whole bool, err error) {
			lines, err := r.open(ctx, http.MethodPost, fmt.Sprint("/v1/jobs/results?wait=", wait), apiclient.JSON(idsJSON{ids, batch.ID}))
			if err != nil {
				return false, err
			}
			defer lines.Close()
			decoder := json.NewDecoder(lines)
			for range ids {
				var result job.Result
				if err := decoder.Decode(&result); err != nil && wait {
					return false, nil
				} else if err != nil {
					return false, fmt.Errorf("read results from %s: %w", r.api.URL, err)
				}
				if r.attachFiles(&result); !yield(result, nil) {
					return false, nil
				}
			}
			_, _ = io.Copy(io.Discard, lines)
			return true, nil
		}
		for ids := range slices.Chunk(batch.Jobs, maxIDsPerRequest) {
			if whole, err := read(ids); err != nil {
				yield(job.Result{}, err)
				return
			} else if !whole || wait {
				return
			}
		}
	}
}

// attachFiles lets the blobs of a result be opened.
func (r *remote) attachFiles(result *job.Result) {
	for name, blob := range result.FileBlobs {
		path := (&url.URL{Path: fmt.Sprintf("/v1/jobs/%s/files/%s", result.ID, name)}).EscapedPath()
		blob.Open = func(ctx context.Context) (io.ReadCloser, error) {
			content, err := r.open(ctx, http.MethodGet, path, nil)
			if err != nil {
				return nil, err
			}
			return checked.NewReader(content, blob.SHA256, blob.Size), nil
		}
		result.FileBlobs[name] = blob
	}
}

func (r *remote) events(ctx context.Context, id job.ID, after int64, follow bool, yield func(job.Event) bool) (bool, error) {
	stream, err := r.open(ctx, http.MethodGet, fmt.Sprintf("/v1/jobs/%s/events?after=%d&follow=%t", id, max(after, 0), follow), nil)
	if err != nil {
		return false, err
	}
	defer stream.Close()
	for lines, kind := bufio.NewReader(stream), ""; ; {
		line, err := lines.ReadBytes('\n')
		if err != nil && (follow || errors.Is(err, io.EOF)) {
			return false, nil
		} else if err != nil {
			return false, fmt.Errorf("read the output of %s: %w", id, err)
		}
		switch field, value, _ := bytes.Cut(bytes.TrimSpace(line), []byte(": ")); {
		case string(field) == "event":
			kind = string(value)
		case string(field) != "data":
		case kind == "end":
			_, _ = io.Copy(io.Discard, lines)
			return true, nil
		case kind == "output":
			var event job.Event
			if err := json.Unmarshal(value, &event); err != nil {
				return false, fmt.Errorf("read the output of %s: %w", id, err)
			} else if !yield(event) {
				return true, nil
			}
		}
	}
}

// watch returns a channel that is ready once. The API does the waiting, so only a broken connection needs another
// request, which the caller's poll makes.
func (*remote) watch(job.ID) (<-chan struct{}, func()) {
	ready := make(chan struct{}, 1)
	ready <- struct{}{}
	return ready, func() {}
}

func (r *remote) find(ctx context.Context, filter job.Filter) (ids []job.ID, err error) {
	for limit := filter.Limit; ; filter.After = ids[len(ids)-1] {
		if filter.Limit = maxIDsPerRequest; limit > 0 {
			filter.Limit = min(limit-len(ids), maxIDsPerRequest)
		}
		page, err := call[idsJSON](ctx, r, http.MethodPost, "/v1/jobs/find", apiclient.JSON(filterJSON(filter)))
		if ids = append(ids, page.IDs...); len(page.IDs) < maxIDsPerRequest || len(ids) == limit {
			return ids, err
		}
	}
}

func (r *remote) cancel(ctx context.Context, filter job.Filter) ([]job.ID, error) {
	cancelled, err := call[idsJSON](ctx, r, http.MethodPost, "/v1/jobs/cancel", apiclient.JSON(filterJSON(filter)))
	return cancelled.IDs, err
}
