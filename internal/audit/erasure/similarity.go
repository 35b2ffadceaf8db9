package erasure

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// findSimilarityJobs returns the jobs of `enqueue grade --similarity` that may hold the code of the going jobs. Such a job
// has every student's code in files of its own, and only the problem's name links it to theirs.
func findSimilarityJobs(ctx context.Context, db *store.Store, going []job.ID) ([]Remnant, error) {
	rows, _ := db.DB().Query(ctx, `
		WITH going AS MATERIALIZED (SELECT unnest($1::uuid[]) AS job_id),
		graded AS MATERIALIZED (
			SELECT DISTINCT tenant, labels->>'problem' AS problem FROM audit.jobs JOIN going USING (job_id) WHERE labels ?& '{problem,submission}')
		SELECT j.job_id, j.tenant, problem FROM graded JOIN audit.jobs j ON j.tenant = graded.tenant AND j.labels @> jsonb_build_object('similarity', problem)
		WHERE j.job_id NOT IN (SELECT job_id FROM going) ORDER BY 1`, pgx.QueryExecModeCacheDescribe, going)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (Remnant, error) {
		r, problem := Remnant{Kind: SimilarityJob}, ""
		err := row.Scan(&r.Job, &r.Tenant, &problem)
		r.Reason = fmt.Sprintf("job %s compared the submissions to %s, and holds the code of each", r.Job, problem)
		return r, err
	})
}
