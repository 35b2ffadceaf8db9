package agents_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

func (t *tenant) currentSDKs() string {
	return testenv.Python(t, "e2b-python", "python/requirements-e2b.txt")
}

func pythonSDK(t *tenant) {
	stranger := "TEST_STRANGER_KEY=" + t.newKey("stranger", apikey.Submit, apikey.Read)
	t.Log(t.program("python", []string{stranger}, t.currentSDKs(), "-B", "-m", "pytest", "-q", "--timeout", "180", "-p", "no:cacheprovider"))
	testenv.Await(t, "the end of every sandbox", func() bool {
		return t.query("SELECT count(*) FROM sandtrail.workspaces WHERE tenant = $1 AND name IS NOT NULL") == "0"
	})
	t.equal("sandboxes", t.query("SELECT count(*) FROM sandtrail.sandboxes WHERE tenant = $1"), "0")
	t.equal("connections", t.query(`SELECT string_agg(DISTINCT destination, ' ') FROM audit.network_log
		WHERE decision = 'allowed' AND job_id IN (SELECT id FROM sandtrail.jobs WHERE tenant = $1)`), "one.test two.test")
}

func javaScriptSDK(t *tenant) {
	project := t.TempDir()
	testenv.Must(t, os.CopyFS(project, os.DirFS("node")))
	testenv.Must(t, os.Symlink(testenv.NodeModules(t, "e2b-node", "node/package.json"), filepath.Join(project, "node_modules")))
	t.mentions(t.program(project, nil, "node", "--test", "--test-reporter", "tap", "e2b.test.js"), "# pass 6\n# fail 0\n")
}

// toolCall is a tool's name, and the JSON of its arguments.
type toolCall struct{ name, arguments string }

// scriptedModel serves OpenAI's Responses API. It makes each call in turn, and then answers with the last one's output.
// It returns the variables that point OpenAI's SDKs at it.
func (t *tenant) scriptedModel(calls ...toolCall) []string {
	var (
		mu   sync.Mutex
		turn int
	)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		var item string
		if turn++; turn <= len(calls) {
			item = fmt.Sprintf(`{"type": "function_call", "id": "fc_%d", "call_id": "call_%[1]d", "name": %q, "arguments": %q}`, turn, calls[turn-1].name, calls[turn-1].arguments)
		} else {
			var request struct {
				Input []struct{ Output json.RawMessage }
			}
			if err := json.NewDecoder(r.Body).Decode(&request); err != nil || len(request.Input) == 0 {
				t.Errorf("the model got no tool's output: %v", err)
				return
			}
			item = fmt.Sprintf(`{"type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": [{"type": "output_text", "annotations": [], "text": %s}]}`,
				request.Input[len(request.Input)-1].Output)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"id": "resp_%d", "object": "response", "status": "completed", "model": "scripted", "output": [%s]}`, turn, item)
	}))
	t.Cleanup(server.Close)
	return []string{"OPENAI_BASE_URL=" + server.URL, "OPENAI_API_KEY=none", "OPENAI_AGENTS_DISABLE_TRACING=1"}
}

// commandsOf returns the code of the jobs that have a label, in order.
const commandsOf = `SELECT string_agg(convert_from(c.data, 'UTF8'), E'\n' ORDER BY j.id)
	FROM sandtrail.jobs j JOIN sandtrail.contents c ON (c.tenant, c.sha256) = (j.tenant, j.code_sha256) WHERE j.tenant = $1 AND j.labels->>'agent' = `

func e2bExample(t *tenant) {
	model := t.scriptedModel(toolCall{"run_python", `{"code": "numbers = [12, 30]"}`}, toolCall{"run_python", `{"code": "sum(numbers)"}`})
	t.equal("the answer", t.program(testenv.Root(), model, t.currentSDKs(), "-B", "examples/agents/e2b_agent.py", "scripted", "Add."), "42\n")
	t.equal("the record", t.query(commandsOf+"'analyst'"), ":\nnumbers = [12, 30]\nsum(numbers)")
}

func openAIExample(t *tenant) {
	python := testenv.Python(t, "openai-agents", "python/requirements-openai.txt")
	model := t.scriptedModel(toolCall{"exec_command", `{"cmd": "echo $(( $(paste -sd+ numbers.txt) )) > total"}`}, toolCall{"exec_command", `{"cmd": "echo total=$(cat /workspace/total)"}`})
	t.mentions(t.program(testenv.Root(), append(model, "E2B_VALIDATE_API_KEY=false"), python, "-B", "examples/agents/openai_agent.py", "scripted", "Add."), "total=42")
	t.mentions(t.query(commandsOf+"'assistant'"), "paste -sd+ numbers.txt")
	t.equal("sandboxes", t.query("SELECT count(*) FROM sandtrail.sandboxes WHERE tenant = $1"), "0")
}
