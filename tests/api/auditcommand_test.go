package api_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func (r *rig) awaitSeal(tenant string) {
	testenv.Await(r.T, "the seal", func() bool {
		return testenv.Query[bool](r.T, r.Store, "SELECT count(*) = count(log_index) FROM audit.events JOIN audit.jobs USING (job_id) WHERE tenant = $1", tenant)
	})
}

func fails(t *testing.T, got testenv.Output, code int, message string) {
	t.Helper()
	if got.Code != code || !strings.Contains(got.Stderr, message) {
		t.Errorf("want %d and %q, got %+v", code, message, got)
	}
}

// auditWithAKey gives each command once with the database and once with a key, and wants the same answer.
func auditWithAKey(t *testing.T, r *rig) {
	c := r.caller()
	keyed, code := r.With(c.variables()...), "echo out "+c.tenant+"; echo err >&2"
	ran := c.run(job.Job{Runtime: "bash", Code: code, Labels: map[string]string{"k": "a=b&c"}, Workspace: "session"})
	had := c.run(job.Job{Cmd: "exit 3", Files: map[string]string{"data": code}})
	loud := c.run(job.Job{Cmd: "yes", Limits: job.Limits{Output: 7}})
	r.caller().run(job.Job{Runtime: "bash", Code: code})
	r.awaitSeal(c.tenant)
	own := func(args ...string) []string { return append(args, "--tenant", c.tenant) }

	for filter, want := range map[string][]job.ID{
		"--code " + ran.CodeSHA256[:8]:                                    {ran.ID},
		"--hash " + ran.CodeSHA256:                                        {had.ID, ran.ID},
		"--code " + ran.CodeSHA256 + " --code " + loud.CodeSHA256:         {loud.ID, ran.ID},
		"--status failed --status Output-Limit":                           {loud.ID, had.ID},
		"--workspace session --workspace other":                           {ran.ID},
		"--label k=a=b&c --until now --since 1h":                          {ran.ID},
		"--id " + had.ID.String()[28:] + " --id " + ran.ID.String():       {had.ID, ran.ID},
		"--event limit_exceeded --event lost":                             {loud.ID},
		"--runtime bash --runtime ruby --actor ada --actor bob --limit 2": {loud.ID, had.ID},
		"--key-id " + strings.Split(c.token, "_")[1] + " --limit 0":       {loud.ID, had.ID, ran.ID},
		"--runtime ruby": nil, "--until yesterday": nil, "--destination *.example.com --destination example.org": nil,
	} {
		args := append([]string{"list", "--json"}, strings.Fields(filter)...)
		listed := keyed.OK("audit", args...)
		equal(t, filter+" with the database", r.OK("audit", own(args...)...), listed)
		var got []job.ID
		for line := range strings.Lines(listed) {
			got = append(got, decode[query.Job](t, line).ID)
		}
		equal(t, filter, fmt.Sprint(got), fmt.Sprint(want))
	}

	for _, args := range [][]string{
		{"show", ran.ID.String()}, {"show", ran.ID.String(), "--json"}, {"replay", ran.ID.String()}, {"replay", had.ID.String(), "--input"},
		own("export", "jobs", "--format", "csv"), own("export", "executions"), own("export", "security_events"), own("export", "files", "--status", "failed"),
		own("changes", "--json"), own("export", "changes"),
	} {
		got := keyed.Run("audit", args...)
		equal(t, strings.Join(args, " "), got, r.Run("audit", args...))
		equal(t, strings.Join(args, " ")+": the exit code", got.Code, 0)
	}
	equal(t, "the replay", keyed.Run("audit", "replay", ran.ID.String()), testenv.Output{Stdout: "out " + c.tenant + "\n", Stderr: "err\n"})
	fails(t, keyed.Run("audit", "replay", had.ID.String(), "--input"), 0, "was sent nothing while it ran")
	read := decode[query.Read](t, keyed.OK("audit", "access", ran.ID.String(), "--what", "output", "--actor", "ada", "--limit", "1", "--json"))
	equal(t, "the reader's key", read.KeyID, strings.Split(c.token, "_")[1])
	equal(t, "by a short id", keyed.OK("audit", "show", ran.ID.String()[28:]), keyed.OK("audit", "show", ran.ID.String()))
	fails(t, keyed.Run("audit", "replay", ran.ID.String(), "--attempt", "2"), 1, "has no attempt 2")
	fails(t, keyed.Run("audit", "list", "--tenant", "other"), 1, "has only the tenant")
	fails(t, r.With(r.key(c.tenant, apikey.Audit).variables()...).Run("audit", "replay", ran.ID.String()), 1, "scope read")

	if again := keyed.OK("audit", "rerun", had.ID.String()); !strings.Contains(again, "is identical") {
		t.Errorf("the rerun: %s", again)
	}
	fails(t, keyed.Run("audit", "rerun", ran.ID.String()), 2, "it ran in a workspace")

	dir := t.TempDir()
	outsider := keyed.With("SANDTRAIL_LEDGER_PUBLIC_KEY=" + r.publicKey)
	rows := outsider.OK("audit", "export", "jobs", "--format", "csv", "--status", "failed", "--manifest", dir+"/manifest.json")
	testenv.Must(t, os.WriteFile(dir+"/rows.csv", []byte(rows), 0o600))
	outsider.OK("audit", "verify", "--export", dir+"/rows.csv", "--manifest", dir+"/manifest.json")
	testenv.Must(t, os.WriteFile(dir+"/rows.csv", []byte(strings.Replace(rows, "failed", "succeeded", 1)), 0o600))
	fails(t, outsider.Run("audit", "verify", "--export", dir+"/rows.csv", "--manifest", dir+"/manifest.json"), 1, "not the same ones")
	outsider.OK("audit", "receipt", had.ID.String(), "-o", dir+"/receipt.json")
	outsider.OK("audit", "verify", "--receipt", dir+"/receipt.json")
	fails(t, outsider.Run("audit", "verify"), 2, "needs SANDTRAIL_DATABASE_URL")
}

func erasureWithAKey(t *testing.T, r *rig) {
	c := r.caller()
	gone := c.run(job.Job{Cmd: "echo " + c.tenant, Labels: map[string]string{"subject": "x"}}).ID.String()
	kept := c.run(job.Job{Cmd: ":", Labels: map[string]string{"subject": "y"}}).ID.String()
	fails(t, r.With(c.variables()...).Run("audit", "hold", kept, "--reason", "r"), 1, "GRANT sandtrail_eraser")
	fails(t, r.With(c.variables()...).Run("audit", "erase", kept, "--reason", "r"), 1, "GRANT sandtrail_eraser")

	r.logInAs("sandtrail_api, sandtrail_eraser")
	r.url, _ = r.serve()
	fails(t, r.With(r.key(c.tenant, apikey.Audit, apikey.Admin).variables()...).Run("audit", "erase", gone, "--reason", "r"), 1, "scope erase")
	eraser := r.key(c.tenant, apikey.Erase, apikey.Audit)
	keyed := r.With(eraser.variables()...)
	for body, complaint := range map[string]string{
		`{"reason": "r"}`: "name the jobs", `{"actor": "ada"}`: `"field":"reason"`, `{"reason": "r", "actor": "ada", "workspace": ""}`: "must not be empty",
		`{"reason": "r", "actor": "ada", "label": {"subject": "x"}}`: "unknown field", `{"reason": "r", "actor": "ada", "tenant": ""}`: "must not be empty",
	} {
		eraser.do("POST /v1/audit/erasures", body).is(422, complaint)
	}
	fails(t, keyed.Run("audit", "erase", gone), 1, "--reason: say why")
	eraser.do("POST /v1/audit/erasures?dry_run=true", `{"reason": "r", "actor": "ada"}`).is(422, "unknown query parameter")

	equal(t, "held", keyed.OK("audit", "hold", "--label", "subject=y", "--reason", "case"), kept+"\n")
	equal(t, "a dry run", keyed.OK("audit", "erase", "--label", "subject=x", "--dry-run"), gone+"  would be erased\n")
	fails(t, keyed.Run("audit", "erase", "--actor", "ada", "--reason", "request"), 1, "1 held")
	equal(t, "who erased", testenv.Query[string](t, r.Store, "SELECT actor || ' ' || reason FROM audit.events WHERE kind = 'erased' AND job_id = $1", gone), "ada request")
	fails(t, r.With(c.variables()...).Run("audit", "replay", gone), 1, "has been erased")
	equal(t, "purged", keyed.OK("audit", "purge", "--older-than", "1ms"), gone+"  purged\n"+kept+"  kept: it is held\n")

	keyed.OK("audit", "retention", "set", c.tenant, "--purge-after", "7y")
	keyed.OK("audit", "retention", "set", c.tenant, "--erase-content-after", "90d")
	equal(t, "the policy", keyed.OK("audit", "retention", "--json"), `{"tenant":"`+c.tenant+`","erase_content_after":"90d","purge_after":"7y"}`+"\n")
	fails(t, keyed.Run("audit", "retention", "set", "*", "--purge-after", "1d"), 1, "only the tenant")
	fails(t, keyed.Run("audit", "retention", "set", c.tenant, "--purge-after", "soon"), 1, `--purge-after: "soon" is not an age`)
	keyed.OK("audit", "retention", "unset", c.tenant)
	eraser.do("GET /v1/audit/changes?what=retention_unset", "").is(200, `"actor":"ada"`)
	// The tenant's events outlast its jobs.
	testenv.Await(t, "the purge among the events", func() bool {
		return strings.Contains(eraser.do("GET /v1/audit/export/events?event=purged", "").is(200).body, gone)
	})
}

func searchPages(t *testing.T, r *rig) {
	c := r.caller()
	var ids []job.ID
	for range 5 {
		ids = slices.Insert(ids, 0, c.run(job.Job{Cmd: ":"}).ID)
	}
	type page struct {
		Jobs     []query.Job
		Next     string `json:"next_cursor"`
		Previous string `json:"previous_cursor"`
		Total    int
	}
	get := func(place string, want []job.ID, hasPrevious, hasNext bool) page {
		p := decode[page](t, c.do("GET /v1/audit/jobs?limit=2&"+place, "").is(200).body)
		var got []job.ID
		for _, j := range p.Jobs {
			got = append(got, j.ID)
		}
		equal(t, place, fmt.Sprint(got, p.Previous != "", p.Next != "", p.Total), fmt.Sprint(want, hasPrevious, hasNext, len(ids)))
		return p
	}
	last := get("cursor="+get("cursor="+get("", ids[:2], false, true).Next, ids[2:4], true, true).Next, ids[4:], true, false)
	get("newer_than="+get("newer_than="+last.Previous, ids[2:4], true, true).Previous, ids[:2], false, true)

	c.do("GET /v1/audit/export/jobs?lable=a=b", "").is(422, "unknown query parameter")
	c.do("GET /v1/audit/export/contents", "").is(422, "cannot be exported")
	c.do("GET /v1/audit/export/jobs?format=ocsf", "").is(422, "only events")
	c.do("GET /v1/audit/jobs?id=abc", "").is(422, `"field":"id"`)

	// A period applies to a security event, however long before it its job was submitted.
	slow := c.run(job.Job{Cmd: "sleep 0.1; yes", Limits: job.Limits{Output: 7}}).ID.String()
	since := testenv.Query[time.Time](t, r.Store, "SELECT submitted_at + interval '1 ms' FROM audit.jobs WHERE job_id = $1", slow)
	c.do("GET /v1/audit/security-events?since="+since.UTC().Format(time.RFC3339Nano), "").is(200, slow)
}
