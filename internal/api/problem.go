package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/api/e2b"
	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const problemType = "application/problem+json"

// errClientGone marks a failure to write the response, which leaves nobody to send an error to.
var errClientGone = errors.New("the caller has gone")

var errUnavailable = newProblem(http.StatusServiceUnavailable, "unavailable",
	"the fleet did not answer, and may or may not have done what was asked; the server's log has the cause")

// problem is an error response in the format of RFC 9457.
type problem struct {
	Title    string `json:"title"`
	Status   int    `json:"status"`
	Code     string `json:"code" doc:"The kind of refusal, for programs, such as invalid, no_job or rate_limited"`
	Detail   string `json:"detail"`
	Field    string `json:"field,omitempty" doc:"The parameter or the job's field that is wrong, such as limits.wall"`
	Reason   string `json:"reason,omitempty" doc:"What is wrong with the field"`
	Position *int   `json:"position,omitempty" doc:"Which job was refused, from 0"`

	allow string
}

func (p *problem) Error() string { return p.Detail }

// GetStatus and ContentType let huma send a problem as its own error.
func (p *problem) GetStatus() int          { return p.Status }
func (*problem) ContentType(string) string { return problemType }

func newProblem(status int, code, format string, args ...any) *problem {
	return &problem{Title: http.StatusText(status), Status: status, Code: code, Detail: fmt.Sprintf(format, args...)}
}

func invalid(field, format string, args ...any) error {
	return &job.FieldError{Field: field, Reason: fmt.Sprintf(format, args...)}
}

// huma raises errors only when it checks parameters. This gives them the same format as all others.
func init() {
	huma.NewError = func(status int, message string, errs ...error) huma.StatusError {
		if detail, ok := errors.AsType[*huma.ErrorDetail](errors.Join(errs...)); ok {
			_, name, _ := strings.Cut(detail.Location, ".")
			return problemOf(invalid(name, "%s", detail.Message))
		}
		return newProblem(status, "malformed", "%s", message)
	}
}

var problemCodes = []struct {
	err    error
	status int
	code   string
}{
	{client.ErrNotFound, http.StatusNotFound, "no_job"},
	{client.ErrNoWorkspace, http.StatusNotFound, "no_workspace"},
	{client.ErrNoSnapshot, http.StatusNotFound, "no_snapshot"},
	{client.ErrNoFile, http.StatusNotFound, "no_file"},
	{client.ErrWorkspaceFailed, http.StatusConflict, "workspace_failed"},
	{client.ErrWorkspaceExists, http.StatusConflict, "workspace_exists"},
	{client.ErrNotDurable, http.StatusConflict, "not_durable"},
	{client.ErrDiskFull, http.StatusConflict, "disk_full"},
	{client.ErrQuota, http.StatusConflict, "quota"},
	{client.ErrKeyTaken, http.StatusConflict, "key_taken"},
	{client.ErrNoContent, http.StatusUnprocessableEntity, "no_content"},
	{client.ErrQueueFull, http.StatusTooManyRequests, "queue_full"},
}

// problemOf converts an error that the client caused into a response. It returns nil for any other error, whose text
// must not be shown because it may name servers or other tenants.
func problemOf(err error) (p *problem) {
	if known, ok := errors.AsType[*problem](err); ok {
		p = new(*known)
	} else if refusal, ok := errors.AsType[*e2b.Error](err); ok {
		p = newProblem(refusal.Status, "e2b", "%s", refusal.Message)
	} else if field, ok := errors.AsType[*job.FieldError](err); ok {
		p = newProblem(http.StatusUnprocessableEntity, "invalid", "%v", err)
		p.Field, p.Reason = field.Field, field.Reason
	} else if refusal, ok := errors.AsType[*audit.Refusal](err); ok {
		p = newProblem(http.StatusConflict, "refused", "%v", refusal)
	} else if store.Permanent(err) {
		p = problemOf(invalid("", "the request holds text or a number that cannot be stored"))
	}
	for _, r := range problemCodes {
		if errors.Is(err, r.err) {
			p = newProblem(r.status, r.code, "%v", err)
		}
	}
	if refused, ok := errors.AsType[*client.BatchError](err); ok && p != nil {
		p.Position = &refused.Position
	}
	return p
}

// explain returns what the client is told of an error, and logs one that is not the client's doing. It returns nil if
// the client has gone.
func (c *call) explain(err error) *problem {
	p := problemOf(err)
	if p == nil && errors.Is(context.Cause(c.request.Context()), errStalled) {
		p, err = problemOf(errStalled), errStalled
	}
	if errors.Is(err, errClientGone) || (errors.Is(err, context.Canceled) && c.request.Context().Err() != nil) {
		return nil //nolint:nilerr // Nobody is left to tell.
	} else if p != nil {
		return p
	}
	c.server.Logger.Error("a request failed", "operation", c.operation, "key", c.key.ID, "error", err)
	if store.IsServerError(err) {
		return newProblem(http.StatusInternalServerError, "internal", "the database refused the request; the server's log has the cause")
	}
	return errUnavailable
}

// fail sends an error response. If the response has already begun it aborts the connection, so that the client does not
// mistake a partial response for a complete one.
func (c *call) fail(err error) {
	p := c.explain(err)
	if p == nil || c.status != 0 {
		panic(http.ErrAbortHandler)
	}
	switch p.Status {
	case http.StatusUnauthorized:
		c.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusMethodNotAllowed:
		c.Header().Set("Allow", p.allow)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		c.Header().Set("Retry-After", "1")
	}
	if c.sendProblem != nil {
		c.sendProblem(p)
		return
	}
	c.Header().Del("Content-Disposition")
	c.Header().Del(cursorHeader)
	c.Header().Set("Content-Type", problemType)
	_ = writeJSON(c, p.Status, p)
}
