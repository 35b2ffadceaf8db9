package fault

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// invariants are queries for the jobs that break each promise, once all have ended.
var invariants = map[string]string{
	"have no end": "SELECT job_id FROM audit.jobs WHERE finished_at IS NULL UNION SELECT job_id FROM sandtrail.live",
	"have not exactly one end in the ledger": `
		SELECT job_id FROM sandtrail.events WHERE job_id IS NOT NULL
		GROUP BY job_id HAVING count(*) FILTER (WHERE kind IN ('ended', 'rejected')) <> 1`,
	"have an attempt that is still open": "SELECT job_id FROM audit.executions WHERE status = 'running'",
	"have an attempt that began before the last was lost": `
		SELECT job_id FROM audit.executions next JOIN audit.executions last USING (job_id)
		WHERE next.attempt = last.attempt + 1 AND (last.status <> 'lost' OR last.finished_at > next.started_at)`,
	"have a gap in their output": "SELECT job_id FROM audit.output_chunks GROUP BY job_id HAVING max(seq) <> count(*)",
	"have output of an attempt after that of a later one": `
		SELECT job_id FROM (SELECT job_id, attempt, lag(attempt) OVER (PARTITION BY job_id ORDER BY seq) AS before
		FROM audit.output_chunks) AS c WHERE before > attempt`,
}

// CheckRecord fails the test unless every job has reached exactly one end, by an orderly way.
func CheckRecord(t testing.TB, db *store.Store) {
	t.Helper()
	for fault, query := range invariants {
		if ids := testenv.Query[[]string](t, db, "SELECT ARRAY(SELECT job_id::text FROM ("+query+") AS broken LIMIT 5)"); len(ids) > 0 {
			t.Errorf("jobs %v %s", ids, fault)
		}
	}
}

// Peak returns the most jobs, and the most memory by their limits, that ever ran at once among the
// rows of audit.executions whose column has the value.
func Peak(t testing.TB, db *store.Store, column, value string) (jobs int64, memory job.Size) {
	t.Helper()
	peaks := testenv.Query[[]int64](t, db, `
		SELECT ARRAY[coalesce(max(jobs), 0), coalesce(max(memory), 0)::bigint] FROM (
			SELECT sum(step) OVER timeline AS jobs, sum(step * pg_size_bytes(replace(limits->>'memory', 'i', ''))) OVER timeline AS memory
			FROM audit.executions, LATERAL (VALUES (started_at, 1), (finished_at, -1)) AS s(at, step)
			WHERE `+column+` = $1 WINDOW timeline AS (ORDER BY at, step)) AS moments`, value)
	return peaks[0], job.Size(peaks[1])
}

// Programs returns the /proc folders of the live processes whose name has the prefix, by name. A job
// names itself with `exec -a`, so this shows what really runs, whatever the record says.
func Programs(prefix string) map[string][]string {
	found := map[string][]string{}
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		line, _ := os.ReadFile(file)
		if name, _, _ := strings.Cut(string(line), "\x00"); strings.HasPrefix(name, prefix) {
			found[name] = append(found[name], filepath.Dir(file))
		}
	}
	return found
}
