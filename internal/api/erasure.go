package api

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"github.com/sandtrail/sandtrail/internal/audit/erasure"
	"github.com/sandtrail/sandtrail/internal/audit/retention"
	"github.com/sandtrail/sandtrail/store"
)

const maxSelectedIDs = 10000

type erasureReport struct {
	erasure.Report
	Complete bool   `json:"complete" doc:"Whether something matched, and nothing of it stays"`
	Error    string `json:"error,omitempty" doc:"Why the erasure stopped after what the report lists"`
}

type byTenant struct {
	Tenant string `path:"tenant" doc:"* stands for each tenant that has no policy of its own"`
}

type retentionQuery struct {
	Tenant string `query:"tenant" doc:"Only the policy that holds for this tenant"`
}

type retentionList struct {
	Policies []retention.Policy `json:"policies"`
}

func (s *Server) erasureRoutes() {
	handleJSON(s, route{
		pattern: "POST /v1/audit/erasures", id: "erase", summary: "Erase jobs and workspaces", scopes: scopeErase,
		request: bodyOf[erasure.EraseOrder](jsonType),
	}, erase)
	handleJSON(s, route{
		pattern: "POST /v1/audit/holds", id: "hold", summary: "Keep jobs from being erased or purged, or release them", scopes: scopeErase,
		request: bodyOf[erasure.HoldOrder](jsonType),
	}, hold)
	handle(s, route{
		pattern: "POST /v1/audit/purges", id: "purge", summary: "Delete the jobs that ended long ago", scopes: scopeErase,
		request: bodyOf[erasure.PurgeOrder](jsonType), response: bodyOf[erasure.Removal](jsonLinesType),
	}, purge)
	handleJSON(s, route{pattern: "GET /v1/audit/retention", id: "list-retention", summary: "List how long jobs are kept", scopes: scopeAudit},
		func(ctx context.Context, c *call, q *retentionQuery) (list retentionList, err error) {
			tenant, err := c.confine(q.Tenant)
			if err == nil {
				list.Policies, err = retention.List(ctx, s.Store, tenant)
			}
			return list, err
		})
	handleJSON(s, route{
		pattern: "PUT /v1/audit/retention/{tenant}", id: "set-retention", summary: "Set how long a tenant's jobs are kept", scopes: scopeErase,
		request: bodyOf[retention.Change](jsonType),
	}, func(ctx context.Context, c *call, p *byTenant) (policy retention.Policy, err error) {
		if _, err := c.confine(p.Tenant); err != nil {
			return policy, err
		}
		change, err := readJSONBody[retention.Change](ctx, c, nil)
		if err == nil {
			policy, err = change.Apply(ctx, s.Store, p.Tenant, c.key.Actor)
		}
		return policy, explainMissingRole(err)
	})
	handle(s, route{
		pattern: "DELETE /v1/audit/retention/{tenant}", id: "unset-retention", summary: "Remove a tenant's own policy", scopes: scopeErase, status: http.StatusNoContent,
	}, func(ctx context.Context, c *call, p *byTenant) error {
		if _, err := c.confine(p.Tenant); err != nil {
			return err
		} else if err := retention.Unset(ctx, s.Store, p.Tenant, c.key.Actor); err != nil {
			return explainMissingRole(err)
		}
		c.WriteHeader(http.StatusNoContent)
		return nil
	})
}

// confineOrder sets an order's tenant to the key's, unless it names another.
func (c *call) confineOrder(tenant **string) error {
	if *tenant != nil {
		_, err := c.confine(**tenant)
		return err
	} else if c.tenant != "" {
		*tenant = &c.tenant
	}
	return nil
}

// The API's own role cannot erase, so that an operator who does not want this need do nothing.
func explainMissingRole(err error) error {
	if store.IsPermissionDenied(err) {
		return newProblem(http.StatusForbidden, "role", "this server may not erase; its operator can allow it with GRANT sandtrail_eraser TO the API's database user")
	}
	return err
}

func erase(ctx context.Context, c *call, _ *noParams) (erasureReport, error) {
	order, err := readJSONBody[erasure.EraseOrder](ctx, c, map[string]int{"ids": maxSelectedIDs})
	if err = cmp.Or(err, c.confineOrder(&order.Tenant)); err != nil {
		return erasureReport{}, err
	}
	var answer erasureReport
	err = explainMissingRole(c.transfer(func() (err error) {
		// An erasure that stopped halfway could not be found again by the labels that it has removed.
		answer.Report, err = order.Run(context.WithoutCancel(ctx), c.server.Store, c.key.Actor)
		return err
	}))
	if err != nil && !answer.Empty() {
		answer.Error = cmp.Or(c.explain(err), errUnavailable).Detail
		return answer, nil
	}
	answer.Complete = !answer.Empty() && answer.Report.Complete()
	return answer, err
}

func hold(ctx context.Context, c *call, _ *noParams) (report erasure.HoldReport, err error) {
	order, err := readJSONBody[erasure.HoldOrder](ctx, c, map[string]int{"ids": maxSelectedIDs})
	if err = cmp.Or(err, c.confineOrder(&order.Tenant)); err == nil {
		report, err = order.Run(ctx, c.server.Store, c.key.Actor)
	}
	return report, explainMissingRole(err)
}

func purge(ctx context.Context, c *call, _ *noParams) error {
	order, err := readJSONBody[erasure.PurgeOrder](ctx, c, nil)
	if err = cmp.Or(err, c.confineOrder(&order.Tenant)); err != nil {
		return err
	}
	return explainMissingRole(c.longRunning(ctx, func(ctx context.Context) error {
		return order.Run(ctx, c.server.Store, c.key.Actor, func(r erasure.Removal) error {
			c.beginStream(jsonLinesType, "\n")
			return c.writeAndFlush(func() error { return json.NewEncoder(c).Encode(r) })
		})
	}))
}
