package api_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

func mcpTools(t *testing.T, r *rig) {
	server := exec.CommandContext(t.Context(), testenv.Program(t, "enqueue"), "mcp", "--max-output", "2KiB")
	server.Env = r.With(r.caller().variables()...).Env
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(patient(t), &sdk.CommandTransport{Command: server}, nil)
	testenv.Must(t, err)
	defer session.Close()
	call := func(tool, arguments string, parts ...string) string {
		t.Helper()
		result, err := session.CallTool(patient(t), &sdk.CallToolParams{Name: tool, Arguments: decode[map[string]any](t, arguments)})
		testenv.Must(t, err)
		text := result.Content[0].(*sdk.TextContent).Text
		if result.IsError {
			text = "error: " + text
		}
		for _, part := range parts {
			if !strings.Contains(text, part) {
				t.Errorf("%s %s: want %s in %s", tool, arguments, part, text)
			}
		}
		return text
	}

	call("run", `{"cmd": "cat; echo f > f; exit 2", "stdin": "in", "outputs": ["f"]}`, `"stdout":"in"`, `"exit_code":2`, `"files":{"f":"f\n"}`)
	loud := call("run", `{"cmd": "seq 300000; echo short >&2"}`, `"stdout":"1\n2\n`, `\n300000\n"`, `"stderr":"short\n"`, `"truncated":true`)
	zeros := call("run", `{"cmd": "head -c 2000 /dev/zero"}`, `"truncated":true`)
	equal(t, fmt.Sprint(len(loud), len(zeros), " bytes are within the bound"), max(len(loud), len(zeros)) <= 4096, true)
	call("run", `{"cmd": ":", "limits": {"wall": "5"}}`, "error: limits.wall")

	id := call("submit", `{"cmd": "sleep 1000", "limits": {"wall": "10m"}}`)
	call("cancel", id, `"status"`)
	call("result", strings.Replace(id, "}", `, "wait": true}`, 1), `"status":"cancelled"`)

	call("read_file", `{"workspace": "w", "path": "a"}`, "error: no such workspace")
	content := "x" + strings.Repeat("é", 1500)
	call("write_file", `{"workspace": "w", "path": "d/a", "content": "`+content+`"}`, `"done":true`)
	call("list_files", `{"workspace": "w"}`, `{"path":"d/a","size":3001}`)
	type piece struct {
		Content string
		Next    int `json:"next_offset"`
	}
	head := decode[piece](t, call("read_file", `{"workspace": "w", "path": "d/a"}`))
	tail := decode[piece](t, call("read_file", fmt.Sprintf(`{"workspace": "w", "path": "/sandbox/d/a", "offset": %d}`, head.Next)))
	equal(t, "the pieces", fmt.Sprint(head.Content+tail.Content, head.Next, tail.Next), content+"2047 0")
	call("close_workspace", `{"workspace": "w"}`, `"done":true`)
}
