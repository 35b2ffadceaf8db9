package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// call is one request and the key that made it. It wraps the request's http.ResponseWriter.
type call struct {
	http.ResponseWriter
	server  *Server
	request *http.Request
	key     store.APIKey
	digest  apikey.Digest
	// tenant limits the call to one tenant's jobs. It is empty for a key that reads the jobs of all tenants.
	tenant string
	// client reports the content that it returns to reader.
	client *client.Client
	reader *reader
	// operation is the route's id, for logs and metrics. status is the response's status, or 0 before it is sent.
	operation     string
	status        int
	inLongRunning bool
	// sendProblem, if set, answers a refusal in the form of another protocol.
	sendProblem func(*problem)
	// pendingStatus, if set, is the status that the first Write sends.
	pendingStatus int
	// receiving is true between the first read of the request's body and its end, and answering once status is set.
	receiving, answering atomic.Bool
	// writing guards the rest, and keeps a heartbeat from being written in the middle of an item of a stream.
	writing   sync.Mutex
	heartbeat string
	// upgraded says that the connection is a WebSocket's.
	upgraded bool
}

type callKey struct{}

func (c *call) requireScopes(scopes ...apikey.Scope) error {
	for _, scope := range scopes {
		if !c.key.HasScope(scope) {
			return newProblem(http.StatusForbidden, "scope", "this needs a key with the scope %s", scope)
		}
	}
	return nil
}

// Unwrap lets http.ResponseController reach the underlying writer.
func (c *call) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *call) WriteHeader(status int) {
	c.status = status
	c.answering.Store(true)
	c.ResponseWriter.WriteHeader(status)
}

// Write fails if the client stops reading for idleTimeout. It does not limit the total time.
func (c *call) Write(p []byte) (written int, err error) {
	if c.status == 0 {
		c.WriteHeader(cmp.Or(c.pendingStatus, http.StatusOK))
	}
	for part := range slices.Chunk(p, 64<<10) {
		_ = http.NewResponseController(c).SetWriteDeadline(time.Now().Add(idleTimeout))
		n, err := c.ResponseWriter.Write(part)
		if written += n; err != nil {
			return written, errors.Join(errClientGone, err)
		}
	}
	return written, nil
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) error {
	if w.Header().Get("Content-Type") == "" {
		w.Header().Set("Content-Type", "application/json")
	}
	w.WriteHeader(status)
	return json.NewEncoder(w).Encode(value)
}

// checkAccess returns store.ErrNotFound if the job does not exist or belongs to a tenant that the key cannot see.
func (c *call) checkAccess(ctx context.Context, id job.ID) error {
	found, err := c.client.Find(ctx, job.Filter{IDs: []job.ID{id}})
	if err == nil && len(found) == 0 {
		return fmt.Errorf("%w: %s", store.ErrNotFound, id)
	}
	return err
}
