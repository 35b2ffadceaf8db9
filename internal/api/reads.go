package api

import (
	"context"
	"slices"
	"sync"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// reader puts one request's reads of content on the record. Whatever sends content that it did not get from the
// reader's client must call recordRead first.
type reader struct {
	access.Reader
	server *Server

	mu sync.Mutex
	// outputs has the jobs whose output has been recorded, so that a stream counts as one read.
	outputs []job.ID
}

// client returns a client that acts as the reader, within a tenant.
func (r *reader) client(tenant string) *client.Client {
	return client.ForCaller(r.server.Store, r.server.Queue, client.Caller{Tenant: tenant, Actor: r.Actor, KeyID: r.KeyID, BeforeRead: r.recordRead})
}

func (r *reader) recordRead(ctx context.Context, id job.ID, what access.What) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if what == access.Output && slices.Contains(r.outputs, id) {
		return nil
	}
	err := r.server.reads.Add(ctx, r.Reader, id, what)
	if err == nil && what == access.Output {
		r.outputs = append(r.outputs, id)
	}
	return err
}

// followOutput is jobFollower.follow for a caller who is sent the output.
func (c *call) followOutput(ctx context.Context, id job.ID, after int64, each func(store.Page) (bool, error)) error {
	return c.server.follower.follow(ctx, c.tenant, id, after, func(page store.Page) (bool, error) {
		if len(page.Events) > 0 {
			if err := c.reader.recordRead(ctx, id, access.Output); err != nil {
				return false, err
			}
		}
		return each(page)
	})
}
