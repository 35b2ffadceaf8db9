package network_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/job"
)

const key = "sk-canary-4f1d9c"

// scriptedModel speaks OpenAI's chat API. It has the agent search its box for the key, and then ends.
func scriptedModel(t *testing.T, prompt string) site {
	return serve(t, true, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path != "/v1/chat/completions" || r.Header.Get("Authorization") != "Bearer "+key {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		for _, part := range []string{prompt, "and the input", `"model":"scripted"`, "Your commands have no network", "match: found.txt"} {
			if !strings.Contains(string(body), part) {
				t.Errorf("the request lacks %q: %s", part, body)
			}
		}
		delta, reason := `{"role": "assistant", "content": "done"}`, "stop"
		if !strings.Contains(string(body), `"role":"tool"`) {
			arguments, _ := json.Marshal(map[string]string{
				"command": `cat /proc/[0-9]*/{environ,cmdline} $(find /sandbox /tmp /etc -type f) 2> /dev/null | grep -ac 'sk-cana[r]y' > found.txt; echo $MODEL_BASE_URL >> found.txt`,
			})
			delta = fmt.Sprintf(`{"role": "assistant", "tool_calls": [{"index": 0, "id": "1", "type": "function", "function": {"name": "bash", "arguments": %q}}]}`, arguments)
			reason = "tool_calls"
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: {\"choices\": [{\"index\": 0, \"delta\": %s, \"finish_reason\": %q}]}\n\ndata: [DONE]\n\n", delta, reason)
	})
}

func TestAgent(t *testing.T) {
	t.Parallel()
	const prompt = "--help me find the @key"
	model := scriptedModel(t, prompt)
	f := working(t, fmt.Sprintf(`credentials:
  model: {url: "https://example.com:%s/v1", header: Authorization, prefix: Bearer, value_file: %q, tenants: [default], ca: %q}
  theirs: {url: "https://example.com:%[1]s", header: X-Key, value: other, tenants: [other]}`,
		model.port, write(t, "\ufeff"+key+"\r\n"), write(t, model.certificate)))

	j := job.Job{Runtime: "agent", Code: prompt, Stdin: "and the input", Args: []string{"--model", "scripted"}, Outputs: []string{"found.txt"}}
	if _, err := f.Client.Submit(t.Context(), j); err == nil || !strings.Contains(err.Error(), "name a credential") {
		t.Errorf("an agent with no way to its model: got %v", err)
	}
	j.Credentials = []string{"theirs"}
	want(t, f.Do(j), job.Rejected, "", `no credential "theirs"`)

	j.Credentials = []string{"model"}
	got := f.Do(j)
	if want(t, got, job.Succeeded, "done\n"); got.Files["found.txt"] != "0\nhttp://127.0.1.1:61080\n" || len(got.SecurityEvents) != 0 {
		t.Errorf("got the files %q and the events %+v", got.Files, got.SecurityEvents)
	}
	if log := logOf(f, got.ID, "destination, decision, credential"); !strings.HasPrefix(log, "example.com allowed model") {
		t.Errorf("the log is %s", log)
	}
	nowhere(f, key)
	verified(f)
}
