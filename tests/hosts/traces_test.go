package hosts_test

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/hibiken/asynq"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// spanCollector takes OTLP over HTTP.
type spanCollector struct {
	mu    sync.Mutex
	spans []*otlp.Span
}

func (c *spanCollector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request collector.ExportTraceServiceRequest
	if body, err := io.ReadAll(r.Body); r.URL.Path != "/v1/traces" || cmp.Or(err, proto.Unmarshal(body, &request)) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range request.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			c.spans = append(c.spans, scope.Spans...)
		}
	}
}

// beneath describes a span's descendants, as in "job(commit run wait)". With two empty ids, it describes the roots.
func (c *spanCollector) beneath(trace, parent string) string {
	var children []string
	for _, span := range c.spans {
		if own := hex.EncodeToString(span.TraceId); (trace == "" || own == trace) && hex.EncodeToString(span.ParentSpanId) == parent {
			children = append(children, strings.TrimSuffix(span.Name+"("+c.beneath(own, hex.EncodeToString(span.SpanId))+")", "()"))
		}
	}
	slices.Sort(children)
	return strings.Join(children, " ")
}

func TestTraces(t *testing.T) {
	t.Parallel()
	var collected spanCollector
	server := httptest.NewServer(&collected)
	defer server.Close()
	r := newRig(t, testenv.Database(t), "OTEL_EXPORTER_OTLP_ENDPOINT="+server.URL)
	worker := r.Join("a", "2")
	url, api := r.API()
	key := strings.TrimSpace(r.OK("worker", "keys", "create", "--actor", "tester"))
	overHTTP := r.With("SANDTRAIL_DATABASE_URL=", "SANDTRAIL_REDIS_URL=", "SANDTRAIL_API_URL="+url, "SANDTRAIL_API_KEY="+key)

	const caller, attempt = "00f067aa0ba902b7", "job(commit run wait)"
	trace := func(n int) string { return fmt.Sprintf("%032x", n) }
	parent := func(n int, flags string) string { return "00-" + trace(n) + "-" + caller + "-" + flags }
	overHTTP.With("TRACEPARENT="+parent(1, "01")).OK("enqueue", "run", "--cmd", "echo private")
	r.With("TRACEPARENT="+parent(2, "01")).OK("enqueue", "run", "--workspace", "w", "--cmd", "true")
	r.With("TRACEPARENT="+parent(3, "00")).OK("enqueue", "run", "--cmd", "true")
	redis, err := asynq.ParseRedisURI(r.RedisURL)
	testenv.Must(t, err)
	producer := asynq.NewClient(redis)
	defer producer.Close()
	task, err := producer.Enqueue(asynq.NewTaskWithHeaders("sandtrail:job", []byte(`{"cmd": "true"}`), map[string]string{"traceparent": parent(4, "01")}), asynq.Queue("normal"))
	testenv.Must(t, err)
	testenv.Await(t, "the task's job", func() bool {
		return testenv.Query[bool](t, r.Store, "SELECT EXISTS (SELECT FROM audit.jobs WHERE key = $1 AND status = 'succeeded')", task.ID)
	})
	untraced := r.Do(job.Job{Cmd: "exit 1"})
	for _, p := range []*testenv.Process{worker.Process, api} {
		p.Signal(syscall.SIGTERM)
		p.Wait()
	}

	collected.mu.Lock()
	defer collected.mu.Unlock()
	for n, want := range map[int]string{1: "submit(" + attempt + ")", 2: attempt, 3: "", 4: attempt} {
		if got := collected.beneath(trace(n), caller); got != want {
			t.Errorf("trace %d is %q, want %q", n, got, want)
		}
	}
	all := fmt.Sprint(collected.spans)
	if mentions(t, all, untraced.ID.String(), string(job.Failed)); collected.beneath("", "") != attempt || strings.Contains(all, "private") {
		t.Errorf("the spans are %s", all)
	}
}
