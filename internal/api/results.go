package api

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
)

func listResults(ctx context.Context, c *call, p *waitQuery) error {
	named, err := readJSONBody[jobIDs](ctx, c, map[string]int{"ids": maxIDsPerRequest})
	if err != nil {
		return err
	}
	found, err := c.client.Find(ctx, job.Filter{IDs: append([]job.ID{}, named.IDs...)})
	if err != nil {
		return err
	}
	for _, id := range named.IDs {
		if !containsID(found, id) {
			return fmt.Errorf("%w: %s", client.ErrNotFound, id)
		}
	}
	return c.streamResults(ctx, client.Batch{ID: named.Batch, Jobs: named.IDs}, p.Wait)
}

func containsID(sorted []job.ID, id job.ID) bool {
	_, exists := slices.BinarySearchFunc(sorted, id, func(a, b job.ID) int { return bytes.Compare(a[:], b[:]) })
	return exists
}

// streamResults writes the jobs' results as JSON Lines. The caller must have checked access to them. The heartbeat is a
// space, which JSON allows before a value.
func (c *call) streamResults(ctx context.Context, batch client.Batch, wait bool) error {
	return c.longRunning(ctx, func(ctx context.Context) error {
		c.beginStream(jsonLinesType, " ")
		results := c.client.Results(ctx, batch.Jobs)
		if wait && len(batch.Jobs) == 1 {
			if err := c.server.follower.waitForEnd(ctx, c.tenant, batch.Jobs[0]); err != nil {
				return err
			}
		} else if wait {
			results = c.client.WaitBatch(ctx, batch)
		}
		for result, err := range results {
			if err == nil {
				err = c.writeAndFlush(func() error { return c.encodeResult(ctx, result) })
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// encodeResult writes a result as one line. Its files are streamed into it, unless the caller prefers them as blobs.
func (c *call) encodeResult(ctx context.Context, result job.Result) error {
	if strings.Contains(strings.Join(c.request.Header.Values("Prefer"), ","), "file-blobs") {
		return json.NewEncoder(c).Encode(result)
	}
	return result.WriteJSON(ctx, c)
}

// sendResult answers with one result. The status is sent with the first byte, so a file that cannot be read is still
// answered as an error.
func (c *call) sendResult(ctx context.Context, status int, result job.Result) error {
	c.Header().Set("Content-Type", jsonType)
	c.pendingStatus = status
	return c.encodeResult(ctx, result)
}

// handleResult registers a route whose response is one result.
func handleResult[P any](s *Server, r route, serve func(context.Context, *call, *P) (job.Result, error)) {
	r.response = bodyOf[job.Result](jsonType)
	handle(s, r, func(ctx context.Context, c *call, parameters *P) error {
		result, err := serve(ctx, c, parameters)
		if err != nil {
			return err
		}
		return c.sendResult(ctx, http.StatusOK, result)
	})
}
