package agents_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func (t *tenant) client() *client.Client {
	c, err := client.Open(t.Context(), client.Config{APIURL: t.apiURL, APIKey: t.key})
	testenv.Must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func cell(code string) job.Job {
	return job.Job{Runtime: "python-data", Workspace: "w", Cell: &job.Cell{}, Code: code, Limits: job.Limits{Wall: job.Duration(testenv.Patience)}}
}

// summary has a result's status, its standard output and the JSON of its cell.
func (t *tenant) summary(c *client.Client, j job.Job) string {
	t.Helper()
	r, err := c.Run(t.patient(), j)
	testenv.Must(t, err)
	encoded, _ := json.Marshal(r.Cell)
	return fmt.Sprint(r.Status, " ", r.Message, " ", r.Stdout, r.Stderr, string(encoded))
}

func cells(t *tenant) {
	c := t.client()
	const first = "\uFEFFx = 20\r\nprint('set')\r\n!echo shell\r\nx + 1"
	t.equal("the first", t.summary(c, cell(first)), "succeeded  set\nshell\n"+`{"execution_count":1,"outputs":[{"main":true,"text":"21"}]}`)
	t.equal("its hash", t.query("SELECT code_sha256 FROM audit.executions WHERE tenant = $1"), fmt.Sprintf("%x", sha256.Sum256([]byte(first))))
	t.mentions(t.summary(c, cell("x / 0")), "failed ", `"execution_count":2`, `"name":"ZeroDivisionError"`, "1 x / 0")
	t.mentions(t.summary(c, cell("def broken(:")), "failed ", `"name":"SyntaxError"`)
	t.mentions(t.summary(c, cell("import asyncio, os; await asyncio.sleep(0); os.chdir('/tmp')")), "succeeded ")
	t.mentions(t.summary(c, cell("x, os.getcwd()")), `(20, '/tmp')`)
	t.mentions(t.summary(c, cell("import pandas; pandas.DataFrame({'n': range(100_001)})")), `"columns":["n"]`, `[99999]],"total_rows":100001`)
	t.mentions(t.summary(c, cell("'x' * 9_000_000")), "succeeded ", "bytes was cut", "characters left out")

	// JSON escapes the first secret, and the second can be a number.
	secretive := cell("display({'a': os.environ['A'], 'n': int(os.environ['N'])}); display(pandas.DataFrame({os.environ['A']: [os.environ['A']]})); raise Exception(os.environ['A'])")
	secretive.Secrets = map[string]string{"A": `hid"dén`, "N": "987654321"}
	if got := t.summary(c, secretive); strings.Contains(got, "hid") || strings.Contains(got, "987654321") {
		t.Errorf("a secret shows in %s", got)
	} else {
		t.mentions(got, `"json":{"a":"***","n":"***"}`, `"rows":[["***"]]`, `"value":"***"`)
	}
	t.mentions(t.summary(c, cell("'A' in os.environ")), `"text":"False"`)

	other := cell("x")
	other.Cell.Context = "other"
	t.mentions(t.summary(c, other), `"name":"NameError"`)
	restarted := cell("x")
	restarted.Cell.Restart = true
	t.mentions(t.summary(c, restarted), `"execution_count":1`, `"name":"NameError"`)
	t.equal("the workspace's files", t.summary(c, job.Job{Cmd: "ls -A", Workspace: "w"}), "succeeded  null")

	shell := t.fleet.With("SANDTRAIL_TENANT=" + t.name)
	t.equal("enqueue", shell.OK("enqueue", "run", "--workspace", "w", "--cell", "-e", "6 * 7"), "42\n")
	wrong := cell("1")
	wrong.Runtime, wrong.Workspace = "python", "plain"
	t.mentions(t.summary(c, wrong), "rejected the runtime python runs no cells")
	limited := cell("1")
	limited.Limits.CPU = job.Duration(time.Second)
	_, err := c.Submit(t.Context(), limited)
	t.mentions(fmt.Sprint(err), "limits.cpu: cannot be enforced")
}

func stoppedCells(t *tenant) {
	c := t.client()
	cancelled := func(code string) {
		t.Helper()
		id, err := c.Submit(t.Context(), cell(code))
		testenv.Must(t, err)
		t.fleet.AwaitOutput(id)
		_, err = c.Cancel(t.Context(), job.Filter{IDs: []job.ID{id}})
		testenv.Must(t, err)
		t.equal("the status", string(t.fleet.Result(id).Status), "cancelled")
	}
	t.summary(c, cell("import os, signal, time; kept = 1"))
	cancelled("print('running'); time.sleep(1000)")
	t.mentions(t.summary(c, cell("kept")), `"text":"1"`)

	cancelled("signal.signal(signal.SIGINT, signal.SIG_IGN); print('deaf'); time.sleep(1000)")
	t.mentions(t.summary(c, cell("kept")), `"execution_count":1`, `"name":"NameError"`)

	t.mentions(t.summary(c, cell("import os; display('before'); os._exit(3)")), "failed ", `"text":"'before'"`, `"name":"InterpreterDied"`)
	t.mentions(t.summary(c, cell("1")), "succeeded ", `"execution_count":1`)
	testenv.Must(t, c.Workspace("w").Pause(t.patient()))
	t.mentions(t.summary(c, cell("1")), "succeeded ", `"execution_count":1`)
}
