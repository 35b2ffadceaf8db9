package agents_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// bearer adds a key to each request.
type bearer string

func (key bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(key))
	return http.DefaultTransport.RoundTrip(r)
}

// mcpSession returns a function that calls a tool, by default in the workspace w, and returns its answer as text.
func (t *tenant) mcpSession(key string) func(tool, arguments string, parts ...string) string {
	transport := &sdk.StreamableClientTransport{Endpoint: t.apiURL + "/mcp", HTTPClient: &http.Client{Transport: bearer(key)}}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.patient(), transport, nil)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return func(tool, arguments string, parts ...string) (text string) {
		t.Helper()
		if !strings.HasPrefix(arguments, "{") {
			arguments = strings.Replace(`{"workspace": "w", `+arguments+"}", ", }", "}", 1)
		}
		result, err := session.CallTool(t.patient(), &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
		testenv.Must(t, err)
		for _, content := range result.Content {
			if image, isImage := content.(*sdk.ImageContent); isImage {
				text += fmt.Sprintf("<%s %s>", image.MIMEType, image.Data[1:4])
			} else {
				text += content.(*sdk.TextContent).Text
			}
		}
		if result.IsError {
			text = "error: " + text
		}
		t.mentions(text, parts...)
		return text
	}
}

func mcpOverHTTP(t *tenant) {
	t.mentions(t.send("POST /mcp", "{}"), "401 ")
	t.mentions(t.send("POST /mcp", "{}", "Authorization", "Bearer "+t.newKey(t.name, apikey.Read)), "403 ")
	call := t.mcpSession(t.key)
	call("grep", `"pattern": "a"`, "error: no such workspace")
	call("create_workspace", `"runtime": "python-data"`, `"status":"succeeded"`)
	call("run", `"runtime": "node", "code": "1"`, `error: {"id":`, `"status":"rejected"`, "asks for another (runtime node)")
	t.equal("the start of a program's own failure", call("run", `"cmd": "false"`, `"status":"failed"`)[:1], "{")

	call("write_file", `"path": "src/a b.py", "content": "one\r\ntwo\r\ntwo\r\n"`)
	call("edit_file", `"path": "src/a b.py", "old": "two", "new": "2"`, "error: ", "2 times")
	call("edit_file", `"path": "src/a b.py", "old": "absent", "new": ""`, "error: ", "not in the file")
	call("edit_file", `"path": "src/a b.py", "old": "one\ntwo", "new": "1\n$(2)"`, `"replaced":1`)
	call("run", `"cmd": "pwd; cat *; mkdir -p deep .git; seq 100000 > deep/n.txt; echo two > .git/x", "workdir": "src"`, `/sandbox/src\n1\r\n$(2)\r\ntwo\r\n`)
	call("grep", `"pattern": "TW\\w", "ignore_case": true`, `{"matches":["src/a b.py:3:two\r"]}`)
	call("grep", `"pattern": "^two$", "include": "*.{js,py}"`, `{"matches":["src/a b.py:3:two\r"]}`)
	call("grep", `"pattern": "$(2)", "include": "*.txt"`, `{"matches":[]}`)
	call("grep", `"pattern": "1", "path": "src/deep"`, `["src/deep/n.txt:1:1",`, `"truncated":true`)
	call("grep", `"pattern": "("`, "error: grep: ")
	call("glob", `"pattern": "**/*.{py,txt}"`, `{"matches":["src/a b.py","src/deep/n.txt"]}`)
	call("glob", `"pattern": "$(touch made)"`, `{"matches":[]}`)
	call("read_file", `"path": "made"`, "error: ")

	process := strings.TrimSuffix(call("start_process", `"cmd": "echo ready; cat; exit 3"`), "}")
	var seen struct{ Next int }
	testenv.Must(t, json.Unmarshal([]byte(call("process_output", process+`, "wait": true}`, `"status":"running"`, `"output":"ready\n"`)), &seen))
	call("list_processes", "", "echo ready")
	call("send_input", process+`, "text": "typed", "close": true}`, `"done":true`)
	call("result", process+`, "wait": true}`, `"exit_code":3`)
	call("process_output", fmt.Sprintf(`%s, "after": %d}`, process, seen.Next), `"output":"typed"`, `"exit_code":3`)

	call("run_cell", `"code": "import matplotlib.pyplot as plt; x = 6; plt.plot([1]); plt.savefig('p.png')"`, `"outputs":["[image 1, attached]"]`, "<image/png PNG>")
	call("run_cell", `"code": "display(x * 7); x / 0"`, `"outputs":["42"]`, "ZeroDivisionError")
	call("read_file", `"path": "p.png"`, "<image/png PNG>")
	call("run", `"cmd": "for n in 1 2 3 4 5; do cp p.png $n.png; done", "outputs": ["[1-5].png"]`, strings.Repeat("<image/png PNG>", 4), "at most 4")

	snapshot := call("snapshot", "")
	id := strings.Split(snapshot, `"`)[3]
	call("list_snapshots", "{}", id)
	stranger := t.mcpSession(t.newKey("stranger-"+t.name, apikey.Submit, apikey.Read))
	stranger("read_file", `"path": "p.png"`, "error: no such workspace")
	stranger("create_workspace", `"from": "`+id+`"`, "error: no such snapshot")
	stranger("process_output", process+"}", "error: no such job")
	stranger("send_input", process+`, "signal": "SIGKILL"}`, "error: no such job")
	call("create_workspace", `{"workspace": "copy", "from": "`+id+`"}`, `"status":"succeeded"`)
	call("glob", `{"workspace": "copy", "pattern": "p.*"}`, `["p.png"]`)
	call("delete_snapshot", snapshot, `"done":true`)

	// The mask of a secret must not be written back.
	t.summary(t.client(), job.Job{Cmd: "echo a $S > env", Workspace: "w", Secrets: map[string]string{"S": "a long secret"}})
	call("edit_file", `"path": "env", "old": "a ", "new": "b "`, "error: env holds a secret")
	t.equal("jobs without the label", t.query(`SELECT count(*) FROM sandtrail.jobs WHERE tenant = $1 AND labels->>'via' IS DISTINCT FROM 'mcp'`), "0")
	t.awaitReads("code output result workspace_file")
}
