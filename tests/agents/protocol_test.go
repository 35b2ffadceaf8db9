package agents_test

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// send takes a request as "METHOD /path", and headers as names and values. It returns the status, a space and the body.
func (t *tenant) send(line, body string, headers ...string) string {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(t.patient(), method, t.apiURL+path, strings.NewReader(body))
	testenv.Must(t, err)
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return fmt.Sprint(response.StatusCode, " ", string(content))
}

func (t *tenant) control(line, body string) string {
	t.Helper()
	return t.send(strings.Replace(line, " ", " /e2b", 1), body, "X-API-Key", t.key)
}

type sandbox struct {
	t                                              *tenant
	SandboxID, EnvdAccessToken, TrafficAccessToken string
}

func (t *tenant) sandboxOf(answer string) sandbox {
	t.Helper()
	s := sandbox{t: t}
	if err := json.Unmarshal([]byte(answer[len("200 "):]), &s); err != nil || s.SandboxID == "" {
		t.Fatalf("no sandbox: %s", answer)
	}
	return s
}

func (s sandbox) call(line, body string, headers ...string) string {
	s.t.Helper()
	return s.t.send(strings.Replace(line, " ", " /e2b/envd", 1), body, append([]string{"E2b-Sandbox-Id", s.SandboxID, "X-Access-Token", s.EnvdAccessToken}, headers...)...)
}

func (s sandbox) start(request string) string {
	s.t.Helper()
	envelope := string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(request)))) + request
	return s.call("POST /process.Process/Start", envelope, "Content-Type", "application/connect+json")
}

func record(t *tenant) {
	const script = "cat notes"
	s := t.sandboxOf(t.control("POST /sandboxes", `{"timeout": 1800, "metadata": {"subject": "`+t.name+`"}, "envVars": {"NAME": "personal"}}`))
	t.mentions(s.call("POST /files?path=notes", "personal", "Content-Type", "application/octet-stream"), "200 ")
	t.mentions(s.start(`{"process": {"cmd": "/bin/bash", "args": ["-l", "-c", "`+script+`"]}, "stdin": false}`), `"stdout":"cGVyc29uYWw="`, `"exited":true`)
	t.mentions(s.start(`{"process": {"cmd": "printf", "args": ["%s", "a  $b'"]}}`), `"stdout":"YSAgJGIn"`)
	t.mentions(t.control("POST /sandboxes/"+s.SandboxID+"/timeout", `{"timeout": 1700}`), "204 ")
	t.mentions(t.control("POST /sandboxes/"+s.SandboxID+"/snapshots", `{"name": "personal"}`), "201 ")

	t.equal("the command", t.query(fmt.Sprintf(`SELECT actor || ' ' || (labels->>'via') FROM audit.executions WHERE tenant = $1 AND code_sha256 = '%x'`, sha256.Sum256([]byte(script)))), "ada e2b")
	t.equal("the calls", t.query(`SELECT string_agg(actor || ' ' || (convert_from(body, 'UTF8')::json->>'action'), ', ' ORDER BY id) FROM sandtrail.events
		WHERE kind = 'workspace' AND job_id IN (SELECT id FROM sandtrail.jobs WHERE tenant = $1)`),
		"ada change_sandbox, ada write, ada change_sandbox, ada snapshot, ada keep_snapshot")

	t.equal("jobs without their key", t.query("SELECT count(*) FROM audit.jobs WHERE tenant = $1 AND key_id IS NULL"), "0")
	t.awaitReads("output result")

	t.fleet.OK("audit", "erase", "--label", "subject="+t.name, "--reason", "asked")
	t.mentions(s.call("GET /files?path=notes", ""), "502 ", "was not found")
	t.equal("what is left", t.query(`SELECT (SELECT count(*) FROM sandtrail.sandboxes WHERE tenant = $1) + (SELECT count(*) FROM sandtrail.sandbox_snapshots WHERE tenant = $1)
		+ (SELECT count(*) FROM sandtrail.snapshots WHERE tenant = $1)`), "0")

	late := t.fleet.Tenant(t.name)
	result, err := late.Run(t.patient(), job.Job{Cmd: ":", Workspace: s.SandboxID, Process: true})
	testenv.Must(t, err)
	t.equal("a command after the end", result.Message, "there is no sandbox "+s.SandboxID)
}

func tokens(t *tenant) {
	const settings = `{"timeout": 1800, "templateID": "python-data", "allow_internet_access": false}`
	s, other := t.sandboxOf(t.control("POST /sandboxes", settings)), t.sandboxOf(t.control("POST /sandboxes", settings))
	t.mentions(s.call("GET /health", ""), "204 ")
	for _, token := range []string{"", other.EnvdAccessToken, s.TrafficAccessToken, t.key} {
		t.mentions(s.call("GET /health", "", "X-Access-Token", token), "502 ")
	}
	// The token for ports runs no code.
	t.mentions(s.call("GET /contexts", "", "X-Access-Token", "", "E2B-Traffic-Access-Token", s.TrafficAccessToken), "200 ")
	t.mentions(s.call("POST /execute", `{"code": "1"}`, "X-Access-Token", "", "E2B-Traffic-Access-Token", s.TrafficAccessToken), "502 ")
	t.mentions(s.call("GET /contexts", "", "X-Access-Token", ""), "502 ")

	t.mentions(t.send("GET /e2b/v2/sandboxes", ""), "401 ", "X-API-Key")
	for scope, lacking := range map[apikey.Scope]string{apikey.Read: "submit", apikey.Submit: "read"} {
		t.mentions(t.send("POST /e2b/sandboxes/"+s.SandboxID+"/connect", "", "X-API-Key", t.newKey(t.name, scope)), "403 ", lacking)
	}

	second := t.newKey(t.name, apikey.Submit, apikey.Read)
	same := t.sandboxOf(t.send("POST /e2b/sandboxes/"+s.SandboxID+"/connect", "", "X-API-Key", second))
	t.mentions(same.call("GET /health", ""), "204 ")
	t.fleet.OK("worker", "keys", "revoke", strings.Split(second, "_")[1])
	testenv.Await(t, "the refusal of a revoked key's token", func() bool { return strings.HasPrefix(same.call("GET /health", ""), "401 ") })
	t.mentions(s.call("GET /health", ""), "204 ")
}

func badRequests(t *tenant) {
	s := t.sandboxOf(t.control("POST /v2/sandboxes", `{"timeout": 1800, "templateID": "bash"}`))
	for request, want := range map[[2]string]string{
		{"POST /sandboxes", `{"gpu": 1}`}:                                     `400 {"code":400,"message":"Sandtrail does not support the field \"gpu\""}`,
		{"POST /sandboxes", `{"timeout": "5"}`}:                               "timeout cannot be a JSON string",
		{"POST /sandboxes", `{"timeout": -1}`}:                                "timeout must be from 0",
		{"POST /sandboxes", `{"envVars": {"A=B": ""}}`}:                       "must not be empty or hold =",
		{"POST /sandboxes", `{"metadata": {"a": "\u0000"}}`}:                  "labels",
		{"POST /sandboxes", `{"network": {"denyOut": ["a b"]}}`}:              "network.deny[0]",
		{"POST /sandboxes", `{"templateID": "a\u0000"}`}:                      "400 ",
		{"POST /sandboxes", `{`}:                                              "cannot be read as JSON",
		{"GET /v2/sandboxes?state=gone", ""}:                                  "running or paused",
		{"GET /v2/sandboxes?colour=red", ""}:                                  `the parameter \"colour\"`,
		{"GET /v2/sandboxes?nextToken=x", ""}:                                 "nextToken",
		{"POST /v3/templates", ""}:                                            "501 ",
		{"POST /sandboxes/" + s.SandboxID + "/fork", `{"count": 101}`}:        "count must be from 1 to 100",
		{"POST /sandboxes/" + s.SandboxID + "/snapshots", `{"name": "base"}`}: "would be taken for a runtime",
	} {
		t.mentions(t.control(request[0], request[1]), want)
	}
	t.equal("sandboxes", t.query("SELECT count(*) FROM sandtrail.sandboxes WHERE tenant = $1"), "1")
	t.mentions(s.call("POST /filesystem.Filesystem/Stat", `{"path": "a", "follow": true}`), "400 ", `the field \"follow\"`)
	t.mentions(s.call("POST /filesystem.Filesystem/Stat", "\n\x01a", "Content-Type", "application/proto"), "binary Protobuf")
	t.mentions(s.call("POST /filesystem.Filesystem/Remove", `{"path": "/home/user"}`), "400 ")
	t.mentions(s.call("POST /filesystem.Filesystem/GetWatcherEvents", `{"watcherId": "none"}`), "404 ", "no watcher")
	t.mentions(s.call("GET /files?path=../../etc/passwd", ""), "400 ", "/etc/passwd")
	t.mentions(s.start(`{"process": {"cmd": "sh"}, "pty": {}}`), "rows and cols")

	// An upload that is cut short leaves the file as it was.
	s.call("POST /files?path=f", "whole", "Content-Type", "application/octet-stream")
	const cut = "--b\r\nContent-Disposition: form-data; name=file; filename=f\r\n\r\nha"
	t.mentions(s.call("POST /files", cut, "Content-Type", "multipart/form-data; boundary=b"), "400 ", "cannot be read")
	t.equal("the file", s.call("GET /files?path=f", ""), "200 whole")
}
