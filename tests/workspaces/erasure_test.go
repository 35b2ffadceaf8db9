package workspaces_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// eraser runs `audit` within one user's tenant.
type eraser struct {
	*user
	shell testenv.Shell
}

func (r *rig) eraser(u *user) eraser {
	shell := r.With("SANDTRAIL_DATABASE_URL=" + testenv.Login(u.t, r.Store, r.DatabaseURL, "eraser"))
	shell.T = u.t
	return eraser{u, shell}
}

func (e eraser) audit(code int, command string, texts ...string) {
	e.t.Helper()
	out := e.shell.Run("audit", append(strings.Fields(command), "--tenant", e.tenant, "--reason", "asked")...)
	equal(e.t, fmt.Sprintf("the exit code of %s, after %s%s", command, out.Stdout, out.Stderr), out.Code, code)
	mentions(e.t, out.Stdout+out.Stderr, texts...)
}

// left names the tenant's workspaces, snapshots and jobs that have not been erased.
func (u *user) left() string {
	return testenv.Query[string](u.t, u.store, `SELECT concat_ws(' ', VARIADIC ARRAY(
		SELECT 'workspace:' || coalesce(name, 'box') FROM sandtrail.workspaces WHERE tenant = $1
		UNION SELECT 'snapshot:' || name FROM sandtrail.snapshots WHERE tenant = $1 AND kept
		UNION SELECT 'pack' FROM sandtrail.packs WHERE tenant = $1
		UNION SELECT 'content' FROM audit.contents WHERE tenant = $1
		UNION SELECT 'job:' || workspace FROM audit.jobs WHERE tenant = $1 AND erased_at IS NULL ORDER BY 1))`, u.tenant)
}

func erasure(e eraser) {
	e.enqueue("workspace", "create", "w", "--label", "person=p")
	e.must(e.write("diary", "private\n"))
	first := e.do(job.Job{Cmd: "cat diary"})
	e.audit(1, "erase "+first.ID.String(), "stays: the workspace w keeps its files")
	equal(e.t, "the file after one job's erasure", e.read("diary", 0, 0), "private\n")

	relabelled := e.do(job.Job{Cmd: "cat diary", Labels: map[string]string{"person": "other"}})
	terminal := e.start(job.Job{Cmd: "echo ready; cat", Terminal: job.Terminal{Rows: 24, Columns: 80}})
	e.enqueue("workspace", "snapshot", "w")
	e.enqueue("workspace", "fork", "w", "alike")
	e.enqueue("workspace", "fork", "w", "between", "--label", "person=q")
	e.enqueue("workspace", "fork", "between", "fork")
	e.enqueue("workspace", "close", "between")
	listed := e.shell.OK("audit", "list", "--tenant", e.tenant, "--workspace", "w", "--json")
	equal(e.t, "the jobs in w", strings.Count(listed, `"workspace":"w"`), 3)

	e.audit(0, "hold "+relabelled.ID.String())
	for _, flag := range []string{"--dry-run", ""} {
		e.audit(1, "erase --label person=p "+flag, relabelled.ID.String()+"  kept: it is held", terminal.String()+"  kept: it has not ended",
			"stays: the workspace w keeps", "stays: the workspace fork is a fork", "stays: the workspace between is a fork", "the workspace alike of the tenant")
	}
	e.audit(0, "hold --release "+relabelled.ID.String())
	e.enqueue("cancel", terminal.String())
	e.wait(terminal)
	e.audit(1, "erase --label person=p --json", `"stays":"fork"`, `"workspace":"fork"`, "2 erased", "the workspace w of the tenant")
	equal(e.t, "what is left", e.left(), "content job:between job:fork pack workspace:fork")

	e.audit(1, "erase --workspace between", "stays: the workspace fork is a fork")
	e.audit(0, "erase --workspace fork --content-only")
	equal(e.t, "what is left", e.left(), "")
	equal(e.t, "the events and output that still show the file", testenv.Query[int](e.t, e.store, `
		SELECT (SELECT count(*) FROM audit.events JOIN audit.jobs USING (job_id) WHERE tenant = $1 AND position('diary' IN private) > 0)
			+ (SELECT count(*) FROM audit.output_chunks JOIN audit.jobs USING (job_id) WHERE tenant = $1)`, e.tenant), 0)
}

// oldWorkspaces has workspaces that outlive their jobs.
func oldWorkspaces(e eraser) {
	for _, name := range []string{"purged", "unused", "w"} {
		e.enqueue("workspace", "create", name, "--label", "name="+name)
		e.enqueue("workspace", "snapshot", name)
	}
	e.sh("true")
	e.enqueue("workspace", "pause", "unused")
	// A day far ahead stands for a use within the period, however slow this test is.
	_, err := e.store.DB().Exec(e.ctx, "UPDATE sandtrail.snapshots SET taken_at = now() + interval '1 day' WHERE tenant = $1 AND name IN ('w', 'purged')", e.tenant)
	e.must(err)
	e.shell.OK("audit", "retention", "set", e.tenant, "--purge-after", "1us")
	testenv.Await(e.t, "retention", func() bool {
		more, err := e.store.ApplyRetention(e.ctx)
		e.must(err)
		return !more && !strings.Contains(e.left(), "workspace:unused")
	})
	equal(e.t, "what is left", e.left(), "content job:purged job:w pack snapshot:purged snapshot:w workspace:purged workspace:w")
	e.shell.OK("audit", "retention", "unset", e.tenant)

	e.audit(0, "purge --older-than 0s", "2 purged")
	e.audit(0, "erase --label name=purged", "the workspace purged of the tenant")
	equal(e.t, "what is left", e.left(), "pack snapshot:w workspace:w")
}

// visitorsUpload has a person upload to a workspace in which they ran no job.
func visitorsUpload(e eraser) {
	e.enqueue("workspace", "create", "w", "--label", "owner=o")
	e.do(job.Job{Cmd: "true", Labels: map[string]string{"owner": "other"}})
	file := filepath.Join(e.t.TempDir(), "essay")
	e.must(os.WriteFile(file, []byte("mine"), 0o600))
	e.enqueue("workspace", "put", "w", file, "essay", "--actor", "visitor")
	e.read("essay", 0, 0)
	mentions(e.t, e.shell.OK("audit", "access", "--tenant", e.tenant, "--label", "owner=o"), "workspace_file")
	e.audit(1, "erase --actor visitor", "stays: the actor's calls", "in the workspace w,")
	e.audit(0, "erase --workspace w")
	e.audit(1, "erase --actor visitor", "no job matches")
}
