package api_test

import (
	"archive/zip"
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

type judged struct {
	Token          string
	Stdout, Stderr *string
	Status         struct{ ID int }
}

type submission map[string]any

// asJudge0 sends the key as Judge0's clients do.
func (c caller) asJudge0(line, body string) reply {
	c.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	return caller{t: c.t, url: c.url}.do(method+" /judge0"+path, body, "X-Auth-Token", c.token)
}

// zipped takes files as names and contents. Those in the folder bin are executable.
func zipped(t *testing.T, files ...string) string {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for pair := range slices.Chunk(files, 2) {
		header := &zip.FileHeader{Name: pair[0]}
		if path.Base(path.Dir(pair[0])) == "bin" {
			header.SetMode(0o755)
		}
		file, err := w.CreateHeader(header)
		testenv.Must(t, err)
		_, _ = io.WriteString(file, pair[1])
	}
	testenv.Must(t, w.Close())
	return base64.StdEncoding.EncodeToString(archive.Bytes())
}

func judge0Verdicts(t *testing.T, r *rig) {
	c := r.caller()
	for _, want := range []struct {
		sent   submission
		status int
		part   string
	}{
		{submission{"source_code": "cat", "stdin": "a \r\nb\n\n", "expected_output": "a\nb", "cpu_time_limit": "20.5", "memory_limit": nil}, 3, `"stderr":null`},
		{submission{"source_code": "echo ' a'", "expected_output": "a"}, 4, `"description":"Wrong Answer"`},
		{submission{"source_code": "echo a", "expected_output": ""}, 4, `"stdout":"a\n"`},
		{submission{"source_code": "sleep 100", "wall_time_limit": 0.2}, 5, "wall time"},
		{submission{"source_code": "int main( {", "language_id": "50"}, 6, `"compile_output":"`},
		{submission{"source_code": "kill -SEGV $$"}, 7, "Runtime Error (SIGSEGV)"},
		{submission{"source_code": "yes", "max_file_size": 1}, 8, "output limit"},
		{submission{"source_code": "exit 3"}, 11, `"time":"`},
		{submission{"source_code": `cat "$2"`, "command_line_arguments": `-x "d/a b"`, "additional_files": zipped(t, "d/a b", "zipped")}, 3, `"stdout":"zipped"`},
		{submission{"source_code": "echo 1 >&2; echo $1", "command_line_arguments": "2", "redirect_stderr_to_stdout": true}, 3, `"stdout":"1\n2\n"`},
		// The difference lies where a result leaves output out.
		{submission{"source_code": "seq 200000", "max_file_size": 2048, "expected_output": strings.Replace(sequence(200000), "\n100000\n", "\n100001\n", 1)}, 4, `\n100000\n`},
	} {
		for name, value := range (submission{"language_id": 46, "wall_time_limit": 100}) {
			if _, given := want.sent[name]; !given {
				want.sent[name] = value
			}
		}
		got := c.asJudge0("POST /submissions?wait=true&base64_encoded=false", encode(want.sent)).is(201, want.part)
		equal(t, fmt.Sprint(want.sent["source_code"]), decode[judged](t, got.body).Status.ID, want.status)
	}

	callback := receive(t, func(int) int { return 200 })
	token := decode[judged](t, c.asJudge0("POST /submissions?base64_encoded=true",
		encode(submission{"language_id": 46, "source_code": "Y2\nF0\n", "stdin": "/w==", "wall_time_limit": 100, "callback_url": callback.url})).is(201).body).Token
	called := callback.next()
	equal(t, "the callback", fmt.Sprint(called.method, *decode[judged](t, called.body).Stdout, decode[judged](t, called.body).Token), "PUT/w=="+token)
	c.asJudge0("GET /submissions/"+token, "").is(400, "base64_encoded=true")
	c.asJudge0("GET /submissions/"+token+"?base64_encoded=true&fields=*", "").is(200, `"source_code":"Y2F0"`, `"language":{"id":46`, `"exit_code":0`, `"memory_limit":128000`)
	equal(t, "chosen fields", c.asJudge0("GET /submissions/"+token+"?fields=status_id,language_id", "").body, `{"language_id":46,"status_id":3}`+"\n")
	c.asJudge0("GET /submissions/"+token+"?fields=nothing", "").is(400, "invalid fields: [nothing]")
	c.asJudge0("GET /submissions/nope", "").is(404, `\"nope\" is not an id`)
}

// judge0Requests sends what real clients do.
func judge0Requests(t *testing.T, r *rig) {
	c := r.caller()
	const program = `#include <cstdio>
		int twice(int);
		int main() { int concept = N; printf("1"); fflush(stdout); fprintf(stderr, "%d", twice(concept)); printf("3"); }`
	c.asJudge0("POST /submissions/?wait=true&fields=*", encode(submission{
		"language_id": 105, "source_code": program, "compiler_options": "--std=c++17 -Werror -DN=4 twice.cpp", "redirect_stderr_to_stdout": true,
		"additional_files": zipped(t, "twice.cpp", "int twice(int n) { return 2 * n; }"), "user_id": 9, "metadata": submission{"a": []int{1}}, "wall_time_limit": 100,
	})).is(201, `"stdout":"183"`, `"stderr":null`, `"status_id":3`, `"source_code":"#include`)

	// Judge0's IDE sends its empty text boxes too.
	c.asJudge0("POST /extra/submissions?base64_encoded=true&wait=true", encode(submission{
		"language_id": 46, "source_code": base64.StdEncoding.EncodeToString([]byte("printf 1 >&2")), "stdin": "", "compiler_options": "",
		"command_line_arguments": "", "redirect_stderr_to_stdout": true, "wall_time_limit": 100,
	})).is(201, `"stdout":"MQ=="`)

	c.asJudge0("POST /submissions?wait=true&fields=status_id,message,post_execution_filesystem", encode(submission{
		"language_id": 46, "source_code": "head -c 65M /dev/zero > big", "memory_limit": 256000, "wall_time_limit": 100,
	})).is(201, `"post_execution_filesystem":null`, "larger than 64MiB", `"status_id":3`)
}

func judge0MultiFile(t *testing.T, r *rig) {
	c := r.caller()
	send := func(sent submission, files ...string) reply {
		sent["language_id"], sent["additional_files"], sent["wall_time_limit"] = 89, zipped(t, files...), 100
		return c.asJudge0("POST /submissions?wait=true", encode(sent))
	}
	const compile, run, tool = "set -e\necho built > made\n", "bin/tool\ncat made\necho $1\nls -A | grep -c 'MACOSX\\|DS_Store'\nexit 0\n", "echo tool"
	windows := func(script string) string { return "\uFEFF" + strings.ReplaceAll(script, "\n", "\r\n") }
	for name, files := range map[string][]string{
		"clean":   {"compile", compile, "run", run, "bin/tool", tool},
		"Windows": {"compile.sh", windows(compile), "run.sh", windows(run), "bin/tool", tool},
		"Mac":     {"p/", "", "p/compile", compile, "p/run", run, "p/bin/tool", tool, "p/.DS_Store", "x", "__MACOSX/p/._run", "x"},
	} {
		got := send(submission{"command_line_arguments": name}, files...).is(201, `"stdout":"tool\nbuilt\n`+name+`\n0\n"`, `"stderr":null`)
		equal(t, name, decode[judged](t, got.body).Status.ID, 3)
	}
	send(submission{}, "run", "echo alone").is(201, `"stdout":"alone\n"`)
	send(submission{}, "run", ":", "compile", "echo broken; false").is(201, "Compilation Error", `"compile_output":"broken\n"`)
	send(submission{}, "a/run", ":", "b/run", ":").is(422, "named run or run.sh at its top")
	send(submission{}, "run", ":", "run.sh", ":").is(422, "has both run.sh and")
	send(submission{"source_code": "x"}, "run", ":").is(422, `{"source_code":["must be blank`)
	send(submission{"compiler_options": "-O"}, "run", ":").is(422, `{"compiler_options":[`)
	c.asJudge0("POST /submissions", `{"language_id": 89}`).is(422, `{"additional_files":[`)
}

func sequence(to int) string {
	var text strings.Builder
	for i := range to {
		fmt.Fprintln(&text, i+1)
	}
	return text.String()
}

func judge0Batch(t *testing.T, r *rig) {
	c := r.caller()
	for field, value := range (submission{
		"compiler_options": "-D'open", "number_of_runs": 2, "enable_network": true, "stack_limit": 1, "language_id": 70, "command_line_arguments": "\x00",
		"memory_limit": "much", "source_code": " ", "callback_url": "file:///x", "additional_files": zipped(t, "../up", ""), "redirect_stderr_to_stdout": "2>&1",
	}) {
		sent := submission{"language_id": 50, "source_code": "int main() {}"}
		sent[field] = value
		faults := decode[map[string][]string](t, c.asJudge0("POST /submissions", encode(sent)).is(422).body)
		equal(t, fmt.Sprint(field, faults), len(faults) == 1 && len(faults[field]) == 1, true)
	}
	c.asJudge0("POST /submissions", `{"language_id": 71, "source_code": "1", "compiler_options": "-O"}`).is(422, `{"compiler_options":["is only allowed for compiled`)
	c.asJudge0("POST /submissions/batch", `{"submissions": [{}]}`).is(422, "can't be blank")
	c.do("GET /v1/jobs", "").is(200, `"jobs":[]`)

	answers := decode[[]judged](t, c.asJudge0("POST /submissions/batch", `{"submissions": [
		{"language_id": 71, "source_code": "print(1)", "wall_time_limit": 100}, {"language_id": 1, "source_code": "x"},
		{"language_id": 63, "source_code": "console.log(2)", "wall_time_limit": 100}]}`).is(201, "language with id 1 doesn't exist").body)
	var got []*judged
	testenv.Await(t, "the submissions", func() bool {
		path := "GET /submissions/batch?tokens=" + answers[2].Token + ",unknown," + answers[0].Token
		got = decode[struct{ Submissions []*judged }](t, c.asJudge0(path, "").is(200).body).Submissions
		return got[0].Status.ID > 2 && got[2].Status.ID > 2
	})
	equal(t, "the batch", fmt.Sprint(*got[0].Stdout, got[1], *got[2].Stdout), "2\n<nil>1\n")

	for path, part := range map[string]string{
		"/languages": `{"id":109,`, "/languages/54": `"source_file":"main.cpp"`, "/statuses": `{"id":13,"description":"Internal Error"}`,
		"/config_info": `"cpu_time_limit":5,`, "/about/": `"version":"1.14.0"`, "/extra/about/": `"version":"1.14.0-extra"`,
		"/extra/languages": `{"id":89,`, "//statuses/": `"Accepted"`, "/workers": `"available":16,`, "/system_info": `{"Hosts":"1","CPU(s)":"16","Mem":"64GiB"}`,
	} {
		c.asJudge0("GET "+path, "").is(200, part)
	}
	c.asJudge0("POST /authenticate", "").is(200)
	c.asJudge0("POST /authorize", "").is(200)
	r.exec("SELECT sandtrail.set_tenant($1, NULL, 0)", c.tenant)
	c.asJudge0("POST /submissions", "language_id=46&source_code=true").is(503, `{"error":"queue is full"}`)
}
