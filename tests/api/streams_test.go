package api_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

type event struct{ id, kind, data string }

// events yields only whole events, as a browser does.
func events(stream io.Reader) iter.Seq[event] {
	return func(yield func(event) bool) {
		lines := bufio.NewReader(stream)
		for e := (event{}); ; {
			line, err := lines.ReadString('\n')
			name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
			if field := map[string]*string{"id": &e.id, "event": &e.kind, "data": &e.data}[name]; field != nil {
				*field = value
			}
			if err != nil || (line == "\n" && e.kind != "" && !yield(e)) {
				return
			} else if line == "\n" {
				e = event{}
			}
		}
	}
}

func counting(to int) string {
	var text strings.Builder
	for i := range to {
		fmt.Fprintf(&text, "é%d\xff\n", i+1)
	}
	return text.String()
}

// resume cuts the stream at random bytes and goes on at another replica, during the run and after it.
// A Go client meanwhile follows through a replica that is killed.
func resume(t *testing.T, r *rig) {
	here := r.caller()
	there, replica := here, (*testenv.Process)(nil)
	there.url, replica = r.serve()
	want := counting(20000)
	id := here.submit(here.endless(`for i in {1..20000}; do printf 'é%d\xff\n' $i; ((i % 1000)) || sleep 0.05; done`))

	random := rand.New(rand.NewPCG(1, 2))
	follow := func(stop func(got int, e event) bool) string {
		var got bytes.Buffer
		for last, cuts := "0", 0; ; cuts++ {
			stream := []caller{here, there}[cuts%2].open("GET /v1/jobs/"+id+"/events", nil, "Last-Event-ID", last)
			for e := range events(io.LimitReader(stream, 1+random.Int64N(2<<min(10+cuts%12, 18)))) {
				if e.kind == "output" {
					got.Write(decode[job.Event](t, e.data).Data)
					last = e.id
				}
				if stop(got.Len(), e) {
					return got.String()
				}
			}
			testenv.Must(t, stream.Close())
		}
	}
	equal(t, "during the run", follow(func(got int, _ event) bool { return got >= len(want) }), want)

	var got bytes.Buffer
	parsed, _ := job.ParseID(id)
	for e, err := range there.client().Follow(patient(t), parsed, 0) {
		testenv.Must(t, err)
		if got.Write(e.Data); e.Seq == 1 {
			replica.Signal(syscall.SIGKILL)
			replica.Wait()
			r.serve("--listen", strings.TrimPrefix(there.url, "http://"))
			here.do("POST /v1/jobs/"+id+"/cancel", "").is(200)
		}
	}
	equal(t, "through a restart", got.String(), want)
	equal(t, "after the run", follow(func(_ int, e event) bool { return e.kind == "end" && strings.Contains(e.data, "cancelled") }), want)
}

// slowReader reads nothing until the job, which writes more than any buffer holds, has ended.
func slowReader(t *testing.T, r *rig) {
	c := r.caller()
	const size = 12 << 20
	id := c.submit(job.Job{Cmd: fmt.Sprint("head -c ", size, " /dev/zero"), Limits: job.Limits{Wall: job.Duration(testenv.Patience)}})
	stalled := c.open("GET /v1/jobs/"+id+"/events", nil)
	for e := range events(c.open("GET /v1/jobs/"+id+"/events?after=1000000", nil)) {
		equal(t, "the only event past the last", e.kind+e.data, `end{"id":"`+id+`","status":"succeeded"}`)
	}
	testenv.Must(t, stalled.Close())
	copied, err := io.Copy(io.Discard, c.open("GET /v1/jobs/"+id+"/output", nil))
	equal(t, "the output", fmt.Sprint(copied, err), fmt.Sprint(size, nil))
}

// example runs the pipeline through a proxy that cuts its first stream in the middle of an event.
func example(t *testing.T, r *rig) {
	c := r.caller()
	target, err := url.Parse(c.url)
	testenv.Must(t, err)
	var once sync.Once
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(response *http.Response) error {
		if strings.HasSuffix(response.Request.URL.Path, "/events") {
			once.Do(func() {
				response.Body = struct {
					io.Reader
					io.Closer
				}{io.LimitReader(response.Body, 300), response.Body}
			})
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	defer server.Close()
	c.url = server.URL

	var stderr bytes.Buffer
	folder := t.TempDir()
	pipeline := exec.CommandContext(patient(t), "python3", "-I", filepath.Join(testenv.Root(), "examples", "pipeline.py"), folder)
	pipeline.Env, pipeline.Stderr = append(c.variables(), "PATH="+os.Getenv("PATH"), "no_proxy=*"), &stderr
	stdout, err := pipeline.Output()
	if err != nil || !strings.Contains(stderr.String(), "resuming") {
		t.Fatalf("%v: %s", err, &stderr)
	}
	lines := strings.Split(string(stdout), "\n")
	equal(t, "the output", fmt.Sprint(len(lines), lines[:2], lines[11]), "13 [53 primes from 0 to 250 95 primes from 0 to 500]127 primes from 2000 to 3000")
	for name, primes := range map[string]int{"primes-0.txt": 168, "primes-1000.txt": 135, "primes-2000.txt": 127} {
		content, err := os.ReadFile(filepath.Join(folder, name))
		equal(t, name, fmt.Sprint(bytes.Count(content, []byte("\n")), err), fmt.Sprint(primes, nil))
	}
}

func TestStoppingEndsStreamsAndTellsWaitersTheirJob(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var replica *testenv.Process
	r.url, replica = r.serve()
	c := r.caller()
	follower := c.open("GET /v1/jobs/"+c.submit(job.Job{Cmd: ":"})+"/events", nil)
	go func() {
		testenv.Await(t, "the second job", func() bool { return testenv.Query[int](t, r.Store, "SELECT count(*) FROM audit.jobs") == 2 })
		// The submission's answer may still be on its way, and must not be lost.
		replica.Signal(syscall.SIGTERM)
	}()
	c.do("POST /v1/jobs?wait=true", `{"cmd": ":"}`).is(202, `"status":"queued"`)
	for e := range events(follower) {
		t.Errorf("got %+v", e)
	}
	equal(t, "the exit code", replica.Wait().Code, 0)
}
