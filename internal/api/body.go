package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/internal/lib/jsonlimit"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// A body larger than maxInMemoryBody is kept in an encrypted file until it is complete and there is memory to
	// parse it. A slow sender therefore holds neither memory nor a database connection.
	maxInMemoryBody = job.MiB
	// maxLargeBodies limits how many large bodies are processed at once, because each may hold a database connection
	// for a long time.
	maxLargeBodies = 3
)

var byteOrderMark = []byte("\uFEFF")

// idleTimeoutReader fails if the client sends nothing for idleTimeout. It does not limit the total time.
type idleTimeoutReader struct{ *call }

func (r idleTimeoutReader) Read(p []byte) (int, error) {
	controller := http.NewResponseController(r.call)
	_ = controller.SetReadDeadline(time.Now().Add(idleTimeout))
	r.receiving.Store(true)
	n, err := r.request.Body.Read(p)
	if r.receiving.Store(err == nil); errors.Is(err, io.EOF) {
		_ = controller.SetReadDeadline(time.Time{})
	} else if err != nil {
		err = newProblem(http.StatusBadRequest, "malformed", "the body did not arrive whole, so nothing was done")
	}
	return n, err
}

// withIdleTimeout returns the request for a handler that reads the body by itself.
func (c *call) withIdleTimeout() *http.Request {
	r := c.request.WithContext(c.request.Context())
	r.Body = io.NopCloser(idleTimeoutReader{c})
	return r
}

func tooLarge(what string, limit job.Size) error {
	return newProblem(http.StatusRequestEntityTooLarge, "too_large", "%s may be at most %v", what, limit)
}

// openBody returns the request's body, cut off one byte past limit.
func (c *call) openBody(limit job.Size) (io.Reader, error) {
	if job.Size(c.request.ContentLength) > limit {
		return nil, tooLarge("this request's body", limit)
	} else if encoding := c.request.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, newProblem(http.StatusUnsupportedMediaType, "malformed", "send the body without a Content-Encoding")
	}
	return io.LimitReader(idleTimeoutReader{c}, int64(limit)+1), nil
}

// readBody waits for the complete body, which may be at most limit bytes, and passes it to use. The reader is valid
// only until use returns.
func (c *call) readBody(ctx context.Context, limit job.Size, use func(*io.SectionReader) error) error {
	sender, err := c.openBody(limit)
	if err != nil {
		return err
	}
	start, err := io.ReadAll(io.LimitReader(sender, int64(maxInMemoryBody)))
	if err != nil {
		return err
	} else if job.Size(len(start)) < maxInMemoryBody && job.Size(len(start)) <= limit {
		return use(io.NewSectionReader(bytes.NewReader(start), 0, int64(len(start))))
	}
	body := spool.New("", 0)
	defer body.Close()
	if err := c.longRunning(ctx, func(context.Context) error {
		size, err := spool.Copy(body, io.MultiReader(bytes.NewReader(start), sender))
		if err == nil && job.Size(size) > limit {
			return tooLarge("this request's body", limit)
		}
		return err
	}); err != nil {
		return err
	}
	budget := int64(c.server.Settings.MaxBody)
	weight := min(max(body.Size(), budget/maxLargeBodies), budget)
	if err := c.server.bodyMemory.Acquire(ctx, weight); err != nil {
		return err
	}
	defer c.server.bodyMemory.Release(weight)
	return use(io.NewSectionReader(body, 0, body.Size()))
}

// readBodyBytes is like readBody, but loads the body into memory, without a byte order mark. It does so only once all
// of the body has been read through limitLists.
func (c *call) readBodyBytes(ctx context.Context, limit job.Size, limitLists func(io.Reader) io.Reader, use func([]byte) error) error {
	return c.readBody(ctx, min(limit, c.server.Settings.MaxBody), func(body *io.SectionReader) error {
		if _, err := io.Copy(io.Discard, limitLists(io.NewSectionReader(body, 0, body.Size()))); err != nil {
			return err
		}
		content := make([]byte, body.Size())
		if _, err := io.ReadFull(body, content); err != nil {
			return err
		}
		return use(bytes.TrimPrefix(content, byteOrderMark))
	})
}

// readJSONBody decodes a small JSON body, and rejects unknown fields and trailing text. maxEntries bounds its long
// lists by name.
func readJSONBody[T any](ctx context.Context, c *call, maxEntries map[string]int) (value T, err error) {
	err = c.readBodyBytes(ctx, 8*job.MiB, jsonlimit.Limits{ByName: maxEntries, Refuse: invalid}.Reader, func(content []byte) error {
		return decodeJSON(content, &value)
	})
	return value, err
}

func decodeJSON[T any](content []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil && decoder.More() {
		err = errors.New("more text follows the closing brace")
	}
	return badJSON(err)
}

func badJSON(err error) error {
	if err == nil || problemOf(err) != nil {
		return err
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return invalid(mismatch.Field, "must not be a JSON %s", mismatch.Value)
	} else if name, unknown := strings.CutPrefix(err.Error(), "json: unknown field "); unknown {
		return invalid(strings.Trim(name, `"`), "unknown field")
	}
	return invalid("", "the body cannot be read as JSON: %v", err)
}
