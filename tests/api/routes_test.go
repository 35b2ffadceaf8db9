package api_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

type page struct {
	Jobs []struct {
		ID    string
		JobID string `json:"job_id"`
	}
	Next string `json:"next_cursor"`
}

// walk follows a list's cursors, and returns the ids that it met.
func (c caller) walk(line string) (ids []string) {
	c.t.Helper()
	for cursor := ""; ; {
		p := decode[page](c.t, c.do(line+cursor, "").is(200).body)
		for _, j := range p.Jobs {
			ids = append(ids, j.ID+j.JobID)
		}
		if cursor = "&cursor=" + p.Next; p.Next == "" {
			return ids
		}
	}
}

func batches(t *testing.T, r *rig) {
	c := r.caller()
	slow := c.endless("echo slow")
	slow.Key = "slow"
	lines := "\uFEFF" + encode(slow) + "\r\n\r\n" + `{"cmd": "echo 1", "key": "one"}` + "\r\n" + `{"cmd": "exit 1"}`
	first := decode[client.Batch](t, c.do("POST /v1/batches", lines).is(202).body)
	equal(t, "the pages", fmt.Sprint(c.walk("GET /v1/jobs?limit=2&batch="+first.ID.String())), fmt.Sprint(first.Jobs))
	equal(t, "newest first", fmt.Sprint(c.walk("GET /v1/jobs?limit=1&order=newest")), fmt.Sprint([]job.ID{first.Jobs[2], first.Jobs[1], first.Jobs[0]}))

	// Sent again, a batch waits for the jobs that it finds under their keys too.
	again := decode[client.Batch](t, c.do("POST /v1/batches",
		fmt.Sprintf(`{"jobs": [{"cmd": "echo new"}, {"cmd": "echo 1", "key": "one"}, %s]}`, encode(slow)), "Content-Type", "application/json").is(202).body)
	equal(t, "found under their keys", [2]job.ID(again.Jobs[1:]), [2]job.ID{first.Jobs[1], first.Jobs[0]})
	path, ends := "/v1/batches/"+again.ID.String(), 0
	equal(t, "its jobs", fmt.Sprint(c.walk("GET "+path+"/jobs?skip=0")), fmt.Sprint(again.Jobs))
	for event := range events(c.open("GET "+path+"/events", nil)) {
		if strings.Contains(event.data, `"total":3,"ended":2,"done":false`) {
			c.do("POST "+path+"/cancel", "").is(200)
		} else if event.kind == "end" {
			ends++
		}
	}
	equal(t, "signals of the end", ends, 1)
	c.do("GET "+path+"?wait=true", "").is(200, `"done":true`, `"cancelled":1`, `"succeeded":2`)
	rest := strings.Split(c.do("GET "+path+"/results?wait=true&skip=1", "").is(200).body, "\n")
	equal(t, "results after the first", fmt.Sprint(len(rest), decode[job.Result](t, rest[0]).Stdout, decode[job.Result](t, rest[1]).Status), "31\ncancelled")
}

func files(t *testing.T, r *rig) {
	c := r.caller()
	const name, content = "a dir/50% [é]*?.html", "<script>\xff\x00"
	escaped := (&url.URL{Path: name}).EscapedPath()
	made := c.run(job.Job{Cmd: "printf '\\377'; echo e >&2", Files: map[string]string{name: content}, Outputs: []string{"**"}})
	path := "GET /v1/jobs/" + made.ID.String()
	got := c.do(path+"/files/"+escaped, "").is(200)
	equal(t, "an output", got.body+got.header.Get("Content-Type"), content+"application/octet-stream")
	c.do(path+"/files", "").is(200, `"role":"input"`, `"role":"output"`, made.CodeSHA256)
	c.do(path+"/files/absent", "").is(404, "no_file")
	c.do(path+"/code", "").is(200, "echo e")
	equal(t, "the streams", c.do(path+"/output", "").body+c.do(path+"/output?stream=stderr", "").body, "\xffe\n")

	c.do("GET /v1/workspaces/w/files/x", "").is(404, "no_workspace")
	c.do("PUT /v1/workspaces/w/files/"+escaped, content).is(204)
	c.do("PUT /v1/workspaces/w/files/.sandtrail/x", "").is(422, `"field":"path"`)
	c.run(job.Job{Cmd: "cp a*/* copy", Workspace: "w"})
	equal(t, "a workspace's file", c.do("GET /v1/workspaces/w/files/"+escaped, "").is(200).body, content)
	c.do("GET /v1/workspaces/w/files/c*", "").is(404, "no_file")
	c.do("GET /v1/workspaces/w/files", "").is(200, `[{"path":"`+name+`","size":10},{"path":"copy","size":10}]`)
	c.do("DELETE /v1/workspaces/w", "").is(204)
	c.do("GET /v1/workspaces", "").is(200, `"workspaces":[]`)
}

func policy(t *testing.T, r *rig) {
	c := r.caller()
	for reason, asked := range map[string]job.Job{
		"ceiling": {Limits: job.Limits{Memory: 4 * job.GiB}}, "host": {Network: job.Network{Mode: job.NetworkHost}},
		"image": {Image: "other/image"}, "credential": {Credentials: []string{"unknown"}},
	} {
		asked.Cmd = "echo ran"
		if got := c.run(asked); got.Status != job.Rejected || got.Attempt != 0 || !strings.Contains(got.Message, reason) {
			t.Errorf("%s: got %+v", reason, got)
		}
	}
	for _, field := range []string{"tenant", "actor", "mounts"} {
		c.do("POST /v1/jobs", `{"cmd": ":", "`+field+`": "other"}`).is(422, `"field":"`+field+`"`)
	}
	c.do("POST /judge0/submissions?wait=true", `{"language_id": 46, "source_code": ":", "memory_limit": 4000000}`).is(201, "Internal Error", "ceiling")
}

func auditRecord(t *testing.T, r *rig) {
	c := r.caller()
	loud := c.run(job.Job{Cmd: "echo private " + c.tenant, Limits: job.Limits{Output: 7}, Labels: map[string]string{"k": "v"}})
	quiet, id := c.run(job.Job{Cmd: ":"}), loud.ID.String()
	auditor := r.key(c.tenant, apikey.Audit)
	equal(t, "all", fmt.Sprint(auditor.walk("GET /v1/audit/jobs?limit=1&since=1d")), fmt.Sprint([]job.ID{quiet.ID, loud.ID}))
	for _, query := range []string{"label=k=v", "status=Output-Limit,error", "event=limit_exceeded", "hash=" + loud.CodeSHA256[:8]} {
		equal(t, query, fmt.Sprint(auditor.walk("GET /v1/audit/jobs?actor=ada&"+query)), "["+id+"]")
	}
	auditor.do("GET /v1/audit/jobs?since=soon", "").is(422, `"field":"since"`)
	auditor.do("GET /v1/audit/security-events?type=limit_exceeded", "").is(200, id, `"limit":"output"`)
	auditor.do("GET /v1/audit/jobs/"+id, "").is(200, `"actor":"ada"`, `"kind":"ended"`)
	auditor.do("GET /v1/audit/jobs/"+id+"/receipt?content=true", "").is(403, "scope read")
	equal(t, "for every tenant", fmt.Sprint(r.key("*", apikey.Audit).walk("GET /v1/audit/jobs?hash="+loud.CodeSHA256)), "["+id+"]")

	receipt := filepath.Join(t.TempDir(), "receipt.json")
	path := "GET /v1/audit/jobs/" + id + "/receipt?content=true"
	testenv.Await(t, "the seal", func() bool { return c.do(path, "").status != 503 })
	testenv.Must(t, os.WriteFile(receipt, []byte(c.do(path, "").is(200, "contents_base64").body), 0o644))
	r.With("SANDTRAIL_DATABASE_URL=", "SANDTRAIL_LEDGER_PUBLIC_KEY="+r.publicKey).OK("audit", "verify", "--receipt", receipt)
	auditor.do("GET /v1/audit/ledger", "").is(200, `"checkpoint":"sandtrail/v1/`)
	c.do("GET /v1/fleet", "").is(200, `"slots":16`)
	c.do("GET /metrics", "").is(200, `sandtrail_api_requests_total{operation="get-receipt",status="200"}`)
}

func TestBadInputIsNamed(t *testing.T) {
	r := idle(t)
	c := r.caller()
	for _, bad := range []struct {
		line, body string
		status     int
		want       string
	}{
		{"POST /v1/jobs", `{"cmd": ":", "limits": {"wall": 5}}`, 422, `"field":"limits.wall"`},
		{"POST /v1/jobs", `{"cmd": ":", "cmd": ":"}`, 422, `"field":"cmd"`},
		{"POST /v1/jobs", `{"cmd": ":"`, 422, "not valid JSON"},
		{"POST /v1/jobs?wiat=true", `{"cmd": ":"}`, 422, `"field":"wiat"`},
		{"POST /v1/batches", `{"cmd": ":"}` + "\n\n" + `{"cmd": ":", "stdn": ""}`, 422, `"field":"stdn","reason":"unknown field","position":1`},
		{"POST /v1/batches", "\n", 422, "has none"},
		{"POST /v1/jobs/cancel", `{}`, 422, "name the jobs"},
		{"POST /v1/jobs/cancel", `{"label": {"a": "b"}}`, 422, `"field":"label"`},
		{"POST /v1/jobs/find", `{"key": "\u0000"}`, 422, "cannot be stored"},
		{"GET /v1/jobs/17", "", 422, `"field":"id"`},
		{"GET /v1/jobs?limit=0", "", 422, `"field":"limit"`},
		{"GET /v1/jobs?status=done", "", 422, `"field":"status"`},
		{"GET /v1/jobs?label=a", "", 422, `"field":"label"`},
		{"GET /v1/jobs?key=%ff", "", 422, `"field":"key"`},
		{"GET /v1/jobs?key=a;b", "", 400, "malformed"},
		{"GET /v1/nothing", "", 404, "openapi.json"},
		{"DELETE /v1/jobs", "", 405, "GET or POST"},
	} {
		equal(t, bad.line, c.do(bad.line, bad.body).is(bad.status, bad.want).header.Get("Content-Type"), "application/problem+json")
	}
	c.do("POST /v1/batches", `{"jobs": [{"cmd": ":"}]`, "Content-Type", "application/json").is(422)
	c.do("GET /v1/jobs", "").is(200, `"jobs":[]`)

	// The document has the fields that the job's own parser adds.
	type schema struct{ Properties map[string]struct{} }
	schemas := decode[struct {
		Components struct{ Schemas map[string]schema }
	}](t, c.do("GET /openapi.json", "").is(200).body).Components.Schemas
	for name, property := range map[string]string{"Job": "files_base64", "Test": "expected", "Result": "verdict", "Problem": "field"} {
		if _, has := schemas[name].Properties[property]; !has {
			t.Errorf("the schema %s lacks %s", name, property)
		}
	}
}

func runtimeVersions(t *testing.T, r *rig) {
	c := r.caller()
	version := strings.TrimSpace(c.run(job.Job{Runtime: "python", Cmd: "python3 --version"}).Stdout)
	testenv.Await(t, "the worker's "+version, func() bool {
		return strings.Contains(c.do("GET /v1/runtimes", "").is(200, `"name":"rust"`).body, `{"name":"python","extensions":[".py"],"versions":["`+version+`"]}`)
	})
}
