package erasure

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// findCalls returns the workspaces in which the filter's actors made calls that stay on the record, since each is
// attached to a job of somebody else's. An upload is such a call.
func findCalls(ctx context.Context, db *store.Store, f query.Filter, going []job.ID) ([]Remnant, error) {
	args := f.Args()
	args["actors"], args["going"] = f.Any[query.ByActor], going
	if f.Any[query.ByActor] == nil {
		return nil, nil
	}
	rows, _ := db.DB().Query(ctx, `
		SELECT j.tenant, coalesce(j.workspace, ''), count(*) FROM audit.events e JOIN (SELECT * FROM audit.jobs WHERE `+f.Without(query.ByActor).Where()+`) AS j USING (job_id)
		WHERE e.kind = 'workspace' AND e.actor = ANY (@actors) AND job_id NOT IN (SELECT unnest(@going::uuid[])) GROUP BY 1, 2 ORDER BY 1, 2`,
		pgx.QueryExecModeCacheDescribe, args)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (Remnant, error) {
		r, count := Remnant{Kind: Calls}, 0
		err := row.Scan(&r.Tenant, &r.Workspace, &count)
		r.Reason = fmt.Sprintf("the actor's calls (%d) in the workspace %s, with their paths and any files that they wrote", count, r.Workspace)
		return r, err
	})
}
