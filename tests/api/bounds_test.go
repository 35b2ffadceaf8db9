package api_test

import (
	"io"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

func TestLongListsAreRefusedInLittleMemory(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var api *testenv.Process
	r.url, api = r.serve()
	c := r.caller()
	peak := func() job.Size {
		process, err := procfs.NewProc(api.Pid())
		testenv.Must(t, err)
		status, err := process.NewStatus()
		testenv.Must(t, err)
		return job.Size(status.VmHWM)
	}
	before := peak()
	empty := strings.Repeat(`"",`, 20<<20)
	few, args := empty[:3<<20], `{"cmd": ":", "args": [`+empty+`""]}`
	c.do("POST /v1/jobs", args).is(422, `"field":"args"`, "limit")
	c.do("POST /v1/batches", `{"cmd": ":"}`+"\n"+args).is(422, `"field":"args"`, "limit", `"position":1`)
	c.do("POST /v1/batches", `{"jobs": [{"cmd": ":"}, `+args+"]}", "Content-Type", "application/json").is(422, `"field":"args"`, "limit", `"position":1`)
	for line, field := range map[string]string{
		"POST /v1/jobs/find": "statuses", "POST /v1/jobs/cancel": "ids", "POST /v1/jobs/results": "ids", "POST /v1/contents/missing": "contents",
	} {
		c.do(line, `{"`+field+`": [`+few+`""]}`).is(422, `"field":"`+field+`"`, "limit")
	}
	c.asJudge0("POST /submissions/batch", `{"submissions": [`+empty+`""]}`).is(400, "less than or equal to 1000")
	c.asJudge0("POST /submissions", "{"+strings.Repeat(`"a":1,`, 1000)+`"a":1}`).is(400, "limit of 100")
	if grown := peak() - before; grown > 50*job.MiB {
		t.Errorf("the API grew by %d bytes", grown)
	}

	for field, value := range map[string]string{"command_line_arguments": strings.Repeat("a ", 1<<20+1), "additional_files": strings.Repeat("UEsBAgAA", 100_001)} {
		c.asJudge0("POST /submissions", encode(submission{"language_id": 71, "source_code": "1", field: value})).is(422, field, "limit")
	}
	c.do("POST /v1/batches", `{"jobs": [`+strings.Repeat(`{"cmd": ":"},`, 200)+`{"cmd": ":"}]}`, "Content-Type", "application/json").is(202)
	equal(t, "accepted jobs", testenv.Query[int](t, r.Store, "SELECT count(*) FROM audit.jobs"), 201)
}

func TestADownloadCountsAsSeveralStreams(t *testing.T) {
	t.Parallel()
	r := newRig(t, "SANDTRAIL_API_STREAMS=16")
	r.url, _ = r.serve()
	c := r.caller()
	// The file is larger than the sockets' buffers, so a download that is not read stays open.
	path := "GET /v1/jobs/" + c.submit(job.Job{Cmd: ":", Files: map[string]string{"in": strings.Repeat("x", 16<<20)}}) + "/files/in?role=input"
	first, second := c.open(path, nil), c.open(path, nil)
	defer second.Close()
	equal(t, "the first two", [2]int{first.status, second.status}, [2]int{200, 200})
	c.do(path, "").is(429, "too_many_streams")
	c.do(strings.Replace(path, "files/in?role=input", "code", 1), "").is(429, "too_many_streams")
	testenv.Must(t, first.Close())
	testenv.Await(t, "room for a download", func() bool { return c.do(path, "").status == 200 })
	reads := func(what string) int {
		return testenv.Query[int](t, r.Store, "SELECT count(*) FROM audit.access WHERE what = $1", what)
	}
	testenv.Await(t, "the record of the downloads", func() bool { return reads("file") >= 3 })
	equal(t, "the recorded reads of the file and the code", [2]int{reads("file"), reads("code")}, [2]int{3, 0})
}

// Nothing else would end these requests before the test's patience does. `make bench` measures how soon they end.
func TestAFrozenDatabaseIsAnswered(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	login, err := url.Parse(r.login)
	testenv.Must(t, err)
	link := fault.NewLink(t, "tcp", "127.0.0.1:0", login.Host)
	login.Host = link.Address
	r.login = login.String()
	r.url, _ = r.serve()
	c, content := r.caller(), strings.Repeat("0123456789", 3<<20)
	id := decode[job.Result](t, c.do("POST /v1/jobs", encode(job.Job{Cmd: ":", Files: map[string]string{"in": content}})).is(202).body).ID.String()

	var requests sync.WaitGroup
	expect := func(line string, body io.Reader, status int, text string) {
		requests.Go(func() {
			got := c.open(line, body)
			if answer, _ := io.ReadAll(got); got.status != status || !strings.Contains(string(answer), text) {
				t.Errorf("%s: got %d %s", line, got.status, answer)
			}
		})
	}
	const stalled = "the database does not answer"
	expect("GET /v1/jobs/"+id+"?wait=true", nil, 503, stalled)
	download, events := c.open("GET /v1/jobs/"+id+"/files/in?role=input", nil), c.open("GET /v1/jobs/"+id+"/events", nil)
	rest, upload := io.Pipe()
	uploaded := make(chan int)
	go func() { uploaded <- c.open("POST /v1/contents", rest, "Expect", "100-continue").status }()
	_, err = io.WriteString(upload, content)
	testenv.Must(t, err)

	link.Stall()
	expect("POST /v1/jobs", strings.NewReader(`{"cmd": ":"}`), 503, stalled)
	expect("POST /v1/batches", strings.NewReader(strings.Repeat(`{"cmd": ":"}`+"\n", 3000)), 503, stalled)
	expect("POST /v1/contents", strings.NewReader(content[:100_000]), 503, stalled)
	expect("GET /judge0/submissions/"+id, nil, 503, stalled)
	expect("GET /readyz", nil, 503, "does not answer")
	expect("GET /healthz", nil, 200, "ok")
	for range 20 { // More than the pool has connections.
		expect("GET /v1/jobs", nil, 503, stalled)
	}
	requests.Wait()

	// What was under way before the freeze goes on after it.
	link.Mend()
	testenv.Must(t, upload.Close())
	equal(t, "the upload", <-uploaded, 201)
	got, err := io.ReadAll(download)
	equal(t, "the download is whole", err == nil && string(got) == content, true)
	c.do("POST /v1/jobs/"+id+"/cancel", "").is(200)
	got, err = io.ReadAll(events)
	equal(t, "the stream reaches its end", err == nil && strings.Contains(string(got), "event: end"), true)
}
