package api

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sandtrail/sandtrail/store"
)

// historyBuckets is the number of intervals that a history is divided into.
const historyBuckets = 60

type fleetState struct {
	store.Status
	Waiting []store.Wait `json:"waiting" doc:"Why the tenant's own jobs wait"`
}

type historyQuery struct {
	Minutes int `query:"minutes" default:"15" minimum:"1" maximum:"1440"`
}

type history struct {
	Seconds int                   `json:"bucket_seconds"`
	Buckets []store.HistoryBucket `json:"buckets"`
}

func (s *Server) fleetRoutes() {
	handleJSON(s, route{pattern: "GET /v1/fleet", id: "get-fleet", summary: "Get the fleet's hosts and queues", scopes: scopeAdmin},
		func(ctx context.Context, c *call, _ *noParams) (state fleetState, err error) {
			if state.Status, err = s.Store.Status(ctx); err == nil {
				state.Waiting, err = s.Store.Waiting(ctx, state.Hosts)
			}
			state.Waiting = slices.DeleteFunc(state.Waiting, func(w store.Wait) bool { return c.tenant != "" && w.Tenant != c.tenant })
			return state, err
		})
	handleJSON(s, route{pattern: "GET /v1/fleet/history", id: "get-history", summary: "Get the fleet's recent throughput and waits", scopes: scopeAdmin},
		func(ctx context.Context, _ *call, q *historyQuery) (history, error) {
			return sharedRead(ctx, &s.sharedReads, fmt.Sprint("history ", q.Minutes), func(ctx context.Context) (history, error) { return s.history(ctx, q.Minutes) })
		})
}

func (s *Server) history(ctx context.Context, minutes int) (h history, err error) {
	h.Seconds = minutes * 60 / historyBuckets
	h.Buckets, err = s.Store.History(ctx, time.Duration(h.Seconds)*time.Second, historyBuckets)
	return h, err
}
