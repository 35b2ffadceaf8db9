package api_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

// readsAreRecorded gives each request a key of its own. It has a replica of its own too, whose stop commits the last reads.
func readsAreRecorded(t *testing.T, r *rig) {
	var replica *testenv.Process
	r.url, replica = r.serve()
	owner := r.caller()
	batch := decode[struct {
		ID   string
		Jobs []string
	}](t, owner.do("POST /v1/batches", `{"cmd": "echo one; sleep 0.1; echo two | tee out", "outputs": ["out"]}`).is(202).body)
	token := decode[judged](t, owner.asJudge0("POST /submissions?wait=true", `{"language_id": 46, "source_code": "echo hi"}`).is(201).body).Token
	owner.do("PUT /v1/workspaces/w/files/notes", "notes").is(204)
	owner.do("GET /v1/batches/"+batch.ID+"?wait=true", "").is(200)

	names, wanted := strings.NewReplacer("JOB", batch.Jobs[0], "BATCH", batch.ID, "TOKEN", token), map[string]string{}
	request := func(c caller, line, body string) string {
		c.do(names.Replace(line), names.Replace(body))
		return strings.Split(c.token, "_")[1]
	}
	for line, want := range map[string]string{
		"GET /v1/jobs/JOB": "result", "GET /v1/jobs/JOB/output": "output", "GET /v1/jobs/JOB/events": "output", "GET /v1/jobs/JOB/code": "code",
		"GET /v1/jobs/JOB/files/out": "file", "POST /v1/jobs/JOB/cancel": "result", `POST /v1/jobs/results|{"ids": ["JOB"]}`: "result",
		`POST /v1/jobs?wait=true|{"cmd": "true"}`: "result", "GET /v1/batches/BATCH/results": "result",
		"GET /v1/audit/jobs/JOB/receipt?content=true": "receipt", "GET /judge0/submissions/TOKEN": "result",
		"GET /judge0/submissions/batch?tokens=TOKEN&fields=source_code": "code result",
		"GET /v1/workspaces/w/files/notes":                              "workspace_file", "GET /v1/workspaces/w/archive": "workspace_archive",
		"GET /v1/jobs": "", "GET /v1/jobs/JOB/files": "", "GET /v1/jobs/JOB/files/none": "", "GET /v1/audit/jobs/JOB/receipt": "", "GET /v1/workspaces/w/folder": "",
	} {
		line, body, _ := strings.Cut(line, "|")
		wanted[request(r.key(owner.tenant, apikey.Scopes...), line, body)+" "+line] = want
	}
	wanted[request(r.key(owner.tenant, apikey.Submit), "POST /v1/jobs/JOB/cancel", "")+" without the scope read"] = ""
	wanted[request(r.caller(), "GET /v1/jobs/JOB/output", "")+" of another tenant"] = ""
	wanted[request(r.key("*", apikey.Read), "GET /v1/jobs/JOB/output", "")+" of all tenants"] = "output"
	testenv.Must(t, owner.client().CloseWorkspace(t.Context(), "w"))
	replica.Signal(syscall.SIGTERM)
	replica.Wait()

	for request, want := range wanted {
		equal(t, request, testenv.Query[string](t, r.Store, `
			SELECT coalesce(string_agg(what, ' ' ORDER BY what), '') FROM audit.access WHERE key_id = $1 AND actor = 'ada' AND tenant = $2`,
			strings.Fields(request)[0], owner.tenant), want)
	}
	equal(t, "the job's key", testenv.Query[string](t, r.Store, "SELECT key_id FROM audit.jobs WHERE job_id = $1", batch.Jobs[0]), strings.Split(owner.token, "_")[1])
}
