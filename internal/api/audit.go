package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/job"
)

type receiptQuery struct {
	ID      job.ID `path:"id"`
	Content bool   `query:"content" doc:"Include the code, input and output, which needs the scope read"`
}

type connectionList struct {
	Connections []query.Connection `json:"connections"`
}

func (s *Server) auditRoutes() {
	db := s.Store
	handleJSON(s, route{pattern: "GET /v1/audit/jobs/{id}", id: "get-timeline", summary: "Get a job's record and timeline", scopes: scopeAudit},
		func(ctx context.Context, c *call, p *byID) (query.Timeline, error) {
			if _, err := c.checkAuditAccess(ctx, p.ID); err != nil {
				return query.Timeline{}, err
			}
			return query.JobTimeline(ctx, db, p.ID)
		})
	handleJSON(s, route{pattern: "GET /v1/audit/jobs/{id}/network", id: "list-connections", summary: "List a job's connections and refusals", scopes: scopeAudit},
		func(ctx context.Context, c *call, p *byID) (list connectionList, err error) {
			if _, err := c.checkAuditAccess(ctx, p.ID); err != nil {
				return list, err
			}
			list.Connections, err = query.Connections(ctx, db, p.ID)
			return list, err
		})
	handle(s, route{
		pattern: "GET /v1/audit/jobs/{id}/receipt", id: "get-receipt", summary: "Get the proof of a job that has ended", scopes: scopeAudit,
		description: "`audit verify` checks it with only the ledger's public key.", response: bodyOf[*ledger.Receipt](jsonType),
	}, sendReceipt)
	handleJSON(s, route{pattern: "GET /v1/audit/ledger", id: "get-ledger", summary: "Get the newest checkpoint, and what waits for the next", scopes: scopeAudit},
		func(ctx context.Context, _ *call, _ *noParams) (ledger.State, error) {
			return ledger.ReadState(ctx, db)
		})
}

// checkAuditAccess is like checkAccess, but looks in the ledger, so it also finds purged jobs. It reports whether the
// job has ended.
func (c *call) checkAuditAccess(ctx context.Context, id job.ID) (ended bool, err error) {
	return query.HasEnded(ctx, c.server.Store, c.tenant, id)
}

func sendReceipt(ctx context.Context, c *call, q *receiptQuery) error {
	receipt, err := makeReceipt(ctx, c, q)
	if err == nil && receipt.Content != nil {
		err = c.reader.recordRead(ctx, q.ID, access.Receipt)
	}
	if err != nil {
		return err
	}
	c.Header().Set("Content-Type", jsonType)
	return c.transfer(func() error { return receipt.WriteJSON(ctx, c) })
}

func makeReceipt(ctx context.Context, c *call, q *receiptQuery) (receipt *ledger.Receipt, err error) {
	ended, err := c.checkAuditAccess(ctx, q.ID)
	switch {
	case err != nil:
		return nil, err
	case q.Content && !c.key.HasScope(apikey.Read):
		return nil, c.requireScopes(apikey.Read)
	case !ended:
		return nil, newProblem(http.StatusConflict, "not_ended", "job %s has not ended", q.ID)
	}
	err = c.longRunning(ctx, func(ctx context.Context) error {
		receipt, err = ledger.MakeReceipt(ctx, c.server.Store, q.ID, q.Content)
		return err
	})
	if errors.Is(err, ledger.ErrUnsealed) {
		err = newProblem(http.StatusServiceUnavailable, "unsealed", "%v", err)
	}
	return receipt, err
}
