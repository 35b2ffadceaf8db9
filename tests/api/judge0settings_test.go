package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func TestJudge0FollowsTheOperatorsSettings(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serveWith(`
ceilings: {wall: 7s, cpu: 20s, memory: 100MiB, processes: 70, output: 2MiB}
blobs: {ceiling: 3MiB}
runtimes:
  zig: {image: example/zig, file_name: main.zig, compile: [zig, "{file}"], run: ["{out}/main"]}
api:
  webhook_retries: [1s, 2s]
  judge0_languages:
    500: {runtime: zig, name: Zig (nightly)}
    71: {runtime: python-warm}`)
	c, other := r.caller(), r.caller()
	r.exec("SELECT sandtrail.set_tenant($1, NULL, 12)", c.tenant)
	c.asJudge0("GET /config_info", "").is(200,
		`"wall_time_limit":7,`, `"max_wall_time_limit":7,`, `"cpu_time_limit":5,`, `"max_cpu_time_limit":20,`, `"memory_limit":102400,`,
		`"max_memory_limit":102400,`, `"max_max_processes_and_or_threads":70,`, `"max_max_file_size":2048,`, `"max_extract_size":3072,`,
		`"max_queue_size":12,`, `"callbacks_max_tries":3,`, `"callbacks_timeout":10,`, `"C++"`, `"Zig"]`)
	other.asJudge0("GET /config_info", "").is(200, `"max_queue_size":2147483647,`)
	c.asJudge0("GET /languages", "").is(200, `{"id":71,"name":"python-warm"}`, `{"id":113,"name":"Python (3)"}`, `{"id":500,"name":"Zig (nightly)"}]`)
	c.asJudge0("GET /languages/500", "").is(200, `"source_file":"main.zig"`)

	token := decode[judged](t, c.asJudge0("POST /submissions", `{"language_id": 500, "source_code": "x", "compiler_options": "-a 'b c'"}`).is(201).body).Token
	id, err := job.ParseID(token)
	testenv.Must(t, err)
	stored, _, err := r.Store.Stored(t.Context(), id)
	testenv.Must(t, err)
	equal(t, "the job", fmt.Sprintf("%s %q %v", stored.Runtime, stored.CompileArgs, stored.Limits.Wall), `zig ["-a" "b c"] 7s`)
	other.asJudge0("GET /workers", "").is(200, `"size":1,"available":0,`)

	// A submission keeps its language on a replica that has no such id.
	c.url, _ = r.serve()
	c.asJudge0("GET /languages/500", "").is(404)
	c.asJudge0("GET /submissions/"+token+"?fields=*", "").is(200, `"language":{"id":500,"name":"Zig (nightly)"}`, `"compiler_options":"-a 'b c'"`)
}

func TestJudge0AndCORSSettingsAreChecked(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for setting, want := range map[string]string{
		"judge0_languages: {81: {runtime: scalla}}": `api.judge0_languages.81.runtime: there is no runtime "scalla"`,
		"judge0_languages: {81: {name: Scala}}":     "api.judge0_languages.81.runtime",
		"judge0_languages: {81: bash}":              "api.judge0_languages[81]",
		"judge0_languages: {0: {runtime: bash}}":    "api.judge0_languages.0: an id must be above zero",
		"judge0_languages: {sh: {runtime: bash}}":   "api.judge0_languages[sh]",
		"cors_origins: ['*', 'https://a.test/']":    `api.cors_origins[1]: "https://a.test/"`,
		"cors_origins: ['https://a.test:443']":      "api.cors_origins[0]",
		"cors_origins: [a.test]":                    "api.cors_origins[0]",
	} {
		got := r.Run("worker", "api", "--listen", "127.0.0.1:0", "--config", r.configFile("api: {"+setting+"}"))
		if got.Code == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: got %+v, want %s", setting, got, want)
		}
	}
}

// Version 1 of a stored request goes with a job that merged the streams in a shell.
func TestJudge0ShowsASubmissionOfTheFirstRelease(t *testing.T) {
	r := idle(t)
	c := r.key("default", apikey.Read)
	id := r.Submit(job.Job{
		Runtime: "python", Cmd: `exec python3 /sandbox/judge0-main.py "$@" 2>&1`, Files: map[string]string{"judge0-main.py": "print(1)", "data": "other"},
	})
	request := []byte(`{"v":1,"language_id":71,"cpu_time_limit":5,"redirect_stderr_to_stdout":true,"expected_output":"MQ=="}`)
	testenv.Must(t, r.Store.AddJudge0Submissions(t.Context(), []store.Judge0Submission{{Job: id, Request: request}}))
	c.asJudge0("GET /submissions/"+id.String()+"?fields=*", "").is(200, `"source_code":"print(1)"`, `"language":{"id":71,"name":"Python (3)"}`,
		`"redirect_stderr_to_stdout":true`, `"expected_output":"1"`, `"compiler_options":null`, `"post_execution_filesystem":null`)
}
