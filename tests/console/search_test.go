package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

const jobCells = "[data-heading=Job]"

// backdate makes a job look as if it was submitted some days ago. Its events keep their times.
func (r *rig) backdate(id job.ID, days int) {
	_, err := r.Store.DB().Exec(r.T.Context(), fmt.Sprintf(`SET LOCAL session_replication_role = replica;
		UPDATE sandtrail.jobs SET submitted_at = submitted_at - interval '%d days' WHERE id = '%s'`, days, id))
	testenv.Must(r.T, err)
}

func search(t *testing.T, r *rig) {
	long := strings.Repeat("long", 40) + "-end"
	jobs := []job.Job{{Cmd: "exit 1", Labels: map[string]string{"note": long}}, {Runtime: "python", Code: "pass"}, {Cmd: "yes", Limits: job.Limits{Output: 1}}}
	for range 100 {
		jobs = append(jobs, job.Job{Runtime: "absent", Code: "rejected"})
	}
	ids := r.batch(jobs...).Jobs
	failed, python, limited := short(ids[0]), short(ids[1]), short(ids[2])
	r.backdate(ids[0], 9)
	r.backdate(ids[1], 5)
	r.backdate(ids[2], 2)

	b := r.signedIn()
	for _, scope := range []apikey.Scope{apikey.Read, apikey.Audit} {
		b.next(func() { b.eval("location.hash = %s", "#key="+r.key(scope)) })
		// The pages are turned from above the rows.
		b.counts(jobCells, 50)
		equal(t, "stops before Older", b.eval(`$$("main :is(a, button, input, select, summary)").filter((e) => e.checkVisibility()).findIndex((e) => e.textContent === "Older") < 20`), "true")
		b.follow("Older")
		b.counts(jobCells, 50)
		second := b.eval(`$$(%s).map((e) => e.textContent).join("|")`, jobCells)
		b.follow("Older")
		b.lists(jobCells, limited, python, failed)
		b.follow("Newer")
		b.lists(jobCells, second)

		b.visit("jobs?since=7d&until=1d")
		b.lists(jobCells, limited, python)
		b.fill("[name=runtime]", "python")
		b.follow("Search")
		b.lists(jobCells, python)
		equal(t, "the address", b.eval("location.hash"), "#/jobs?runtime=python&since=7d&until=1d")

		b.visit("jobs?status=failed&status=succeeded")
		b.lists(jobCells, python, failed)
		b.use("Add a value for Status")
		b.fill(`[aria-label="Status 3"]`, "output_limit")
		b.follow("Search")
		b.lists(jobCells, limited, python, failed)
		equal(t, "the form", b.eval(`$$("[name=status]").map((e) => e.value)`), "failed,succeeded,output_limit")

		b.visit("jobs?id=" + failed)
		b.lists(jobCells, failed)
		b.visit("jobs/" + failed)
		b.awaits("#/jobs/"+ids[0].String(), "location.hash")
		b.visit("jobs?since=whenever")
		b.shows("[role=alert]", "since")
	}

	b.visit("jobs?until=1d")
	b.shows(panel("Results"), "3 in all", long)
	b.inspect("jobs")
	b.visit("jobs?status=rejected")
	equal(t, "exported lines", strings.Count(b.download("Export CSV", "jobs.csv"), "\n"), 101)

	// Searching again finds what is new.
	b.visit("jobs?label=round%3D2")
	b.shows("main", "No job matches")
	added := r.Do(job.Job{Cmd: ":", Labels: map[string]string{"round": "2"}})
	b.follow("Search")
	b.lists(jobCells, short(added.ID))
	equal(t, "where / leads", b.eval(`(dispatchEvent(new KeyboardEvent("keydown", { key: "/" })), document.activeElement.name)`), "id")

	// The event is inside the range, though its job was submitted before.
	b.visit("security?since=1d&type=limit_exceeded")
	b.lists(jobCells, limited)
	b.inspect("security")
	exported := b.download("Export JSON Lines", "security_events.jsonl")
	equal(t, exported, strings.Count(exported, "\n") == 1 && strings.Contains(exported, limited), true)
}

func record(t *testing.T, r *rig) {
	id := r.Do(job.Job{Cmd: "echo private"}).ID
	b := r.signedIn()
	b.visit("jobs/" + id.String())
	b.shows(".terminal", "private")
	b.follow("Keys")
	b.shows("tbody", "operator", "active", "submit, read, audit")
	b.inspect("keys")
	b.next(func() { b.press(`tbody a[href^="#/changes"]`, "\r") })
	b.lists("[data-heading=Change]", "key_created")
	b.inspect("changes")

	testenv.Await(t, "the read to be on the record", func() bool {
		return testenv.Query[bool](t, r.Store, "SELECT EXISTS (SELECT FROM audit.access WHERE job_id = $1 AND what = 'output')", id)
	})
	b.visit("reads?what=output")
	b.shows("tbody", "operator", short(id))
	b.inspect("reads")
	b.visit("reads")
	contains(t, "the export", b.download("Export CSV", "access.csv"), id.String())
	b.follow("Ledger")
	b.shows(panel("Witnesses"), witnessName, "unreachable")
	b.inspect("ledger")
}
