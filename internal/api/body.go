package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

const (
	// A body past smallBody waits in a temporary file until it is whole and there is memory for it. So a
	// slow sender holds neither memory nor a database connection.
	smallBody = job.MiB
	// largeAtOnce bounds the large bodies at work, each of which may hold a connection for long.
	largeAtOnce = 3
)

var byteOrderMark = []byte("\uFEFF")

// steadyReader gives up on a sender that has stopped, however long a steady one takes.
type steadyReader struct{ *call }

func (r steadyReader) Read(p []byte) (int, error) {
	controller := http.NewResponseController(r.call)
	_ = controller.SetReadDeadline(time.Now().Add(stall))
	n, err := r.request.Body.Read(p)
	if errors.Is(err, io.EOF) {
		_ = controller.SetReadDeadline(time.Time{})
	} else if err != nil {
		err = refuse(http.StatusBadRequest, "malformed", "the body did not arrive whole, so nothing was done")
	}
	return n, err
}

func tooLarge(what string, most job.Size) error {
	return refuse(http.StatusRequestEntityTooLarge, "too_large", "%s may be at most %v", what, most)
}

// receive passes the whole body to use.
func (c *call) receive(ctx context.Context, most job.Size, use func(*io.SectionReader) error) error {
	if job.Size(c.request.ContentLength) > most {
		return tooLarge("this request's body", most)
	} else if encoding := c.request.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return refuse(http.StatusUnsupportedMediaType, "malformed", "send the body without a Content-Encoding")
	}
	sender := io.LimitReader(steadyReader{c}, int64(most)+1)
	start, err := io.ReadAll(io.LimitReader(sender, int64(smallBody)))
	if err != nil {
		return err
	} else if job.Size(len(start)) < smallBody && job.Size(len(start)) <= most {
		return use(io.NewSectionReader(bytes.NewReader(start), 0, int64(len(start))))
	}
	file, err := os.CreateTemp("", "sandtrail-body-")
	if err != nil {
		return err
	}
	defer file.Close()
	_ = os.Remove(file.Name())
	var size int64
	if err := c.hold(ctx, func(context.Context) error {
		if size, err = io.Copy(file, io.MultiReader(bytes.NewReader(start), sender)); err == nil && job.Size(size) > most {
			return tooLarge("this request's body", most)
		}
		return err
	}); err != nil {
		return err
	}
	budget := int64(c.server.Settings.MaxBody)
	weight := min(max(size, budget/largeAtOnce), budget)
	if err := c.server.parsing.Acquire(ctx, weight); err != nil {
		return err
	}
	defer c.server.parsing.Release(weight)
	return use(io.NewSectionReader(file, 0, size))
}

// receiveBytes is receive for a body that is needed all at once.
func (c *call) receiveBytes(ctx context.Context, most job.Size, use func([]byte) error) error {
	return c.receive(ctx, min(most, c.server.Settings.MaxBody), func(body *io.SectionReader) error {
		content := make([]byte, body.Size())
		if _, err := io.ReadFull(body, content); err != nil {
			return err
		}
		return use(content)
	})
}

// receiveJSON reads a small body strictly.
func receiveJSON[T any](ctx context.Context, c *call) (value T, err error) {
	err = c.receiveBytes(ctx, 8*job.MiB, func(content []byte) error {
		decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(content, byteOrderMark)))
		decoder.DisallowUnknownFields()
		err := decoder.Decode(&value)
		if err == nil && decoder.More() {
			err = errors.New("more text follows the closing brace")
		}
		return badJSON(err)
	})
	return value, err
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
