package repos_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

// agent follows docs/agents.md, with a scripted model that speaks OpenAI's chat API.
func agent(u *user) {
	t, dir := u.t, u.t.TempDir()
	u.rig.HandleFunc("/model/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mentions(t, string(body), "Make the tests pass", "How this project likes its fixes", "development container")
		delta, reason := `{"role": "assistant", "content": "Fixed."}`, "stop"
		if !strings.Contains(string(body), `"role":"tool"`) {
			arguments, _ := json.Marshal(map[string]string{"command": "sed -i 's/a - b/a + b/' calc.py; cat /marker"})
			delta = fmt.Sprintf(`{"role": "assistant", "tool_calls": [{"index": 0, "id": "1", "type": "function", "function": {"name": "bash", "arguments": %q}}]}`, arguments)
			reason = "tool_calls"
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: {\"choices\": [{\"index\": 0, \"delta\": %s, \"finish_reason\": %q}]}\n\ndata: [DONE]\n\n", delta, reason)
	})
	app := u.publish(files{
		config: built, dockerfile: "FROM sandtrail/python\nRUN echo in-its-own-image > /marker\n", "calc.py": "def add(a, b):\n    return a - b\n",
		"test_calc.py": "import unittest, calc\nclass Test(unittest.TestCase):\n    def test_add(self):\n        self.assertEqual(calc.add(2, 3), 5)\n",
	})
	write(t, dir+"/skills/fixing/SKILL.md", "---\nname: fixing\ndescription: How this project likes its fixes\n---\nChange little.\n")

	out := u.Shell.Run("enqueue", "run", "-r", "agent", "--repo", app.URL, "--credential", "model", "--skills", dir+"/skills", "-e", "Make the tests pass",
		"--check", "python -m unittest", "--diff="+dir+"/fix.patch", "--transcript", dir+"/transcript.jsonl", "--", "--model", "scripted")
	if out.Code != 0 || out.Stdout != "Fixed.\n" {
		t.Fatalf("got %+v", out)
	}
	mentions(t, out.Stderr, "check passed: python -m unittest")
	app.git("apply", dir+"/fix.patch")
	equal(t, "the patch", app.git("diff", "--numstat")+app.git("ls-files", "--others"), "1\t1\tcalc.py")
	transcript, err := os.ReadFile(dir + "/transcript.jsonl")
	testenv.Must(t, err)
	mentions(t, string(transcript), "Make the tests pass", "in-its-own-image", "Fixed.")
	equal(t, "the transcript on the record", query[int](u, `SELECT size FROM audit.files JOIN audit.jobs USING (job_id)
		WHERE tenant = $1 AND path = '.sandtrail/transcript.jsonl'`, u.tenant), len(transcript))
}
