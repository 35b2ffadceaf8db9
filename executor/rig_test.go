package executor_test

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/bubblewrap"
	"github.com/sandtrail/sandtrail/executor/docker"
	"github.com/sandtrail/sandtrail/executor/microvm"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// slow stretches time limits, for a machine under emulation.
var slow = func() time.Duration {
	factor, _ := strconv.Atoi(os.Getenv("SANDTRAIL_TEST_SLOW"))
	return time.Duration(max(factor, 1))
}()

func guest(t *testing.T) string { return testenv.Program(t, "guest") }

func dockerBackend(t *testing.T, mounts ...executor.Mount) executor.Backend {
	return onEngine(t, "", mounts)
}

func gvisorBackend(t *testing.T, mounts ...executor.Mount) executor.Backend {
	return onEngine(t, "sandtrail-runsc", mounts)
}

func bubblewrapBackend(t *testing.T, mounts ...executor.Mount) executor.Backend {
	return bubblewrap.New(bubblewrap.Options{Guest: guest(t), Runtimes: executor.BuiltinRuntimes(), Mounts: mounts})
}

// microVMBackend has no mounts, since a VM sees none of the host's folders.
func microVMBackend(t *testing.T, _ ...executor.Mount) executor.Backend {
	backend, err := microvm.New(microvm.Options{
		Guest: guest(t), Fleet: job.NewID().String(), Owner: job.NewID().String(), Dir: testenv.MicroVMDir(t), Emulate: true,
	})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, backend.Close(context.Background())) })
	return backend
}

func onEngine(t *testing.T, runtime string, mounts []executor.Mount) executor.Backend {
	backend, err := docker.New(docker.Options{
		Guest: guest(t), Fleet: job.NewID().String(), Owner: job.NewID().String(), Runtime: runtime, Mounts: mounts,
	})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, backend.Close(context.Background())) })
	return backend
}

// counted notes how many boxes a backend has made, and how many it still has.
type counted struct {
	executor.Backend
	started, alive atomic.Int64
}

func (c *counted) Start(ctx context.Context, spec executor.BoxSpec) (executor.Box, error) {
	box, err := c.Backend.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	c.started.Add(1)
	c.alive.Add(1)
	return countedBox{box, c}, nil
}

func (c *counted) SeparatesBoxes() bool {
	separator, ok := c.Backend.(executor.Separator)
	return ok && separator.SeparatesBoxes()
}

type countedBox struct {
	executor.Box
	of *counted
}

func (b countedBox) Remove(ctx context.Context) error {
	defer b.of.alive.Add(-1)
	return b.Box.Remove(ctx)
}

// rig is an executor on a real backend.
type rig struct {
	*executor.Executor
	backend *counted
	// warm runs Python's jobs as python-warm.
	warm bool
}

func newRig(t *testing.T, backend executor.Backend, options executor.Options) rig {
	testenv.Must(t, backend.Check(t.Context()))
	r := rig{backend: &counted{Backend: backend}}
	options.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	r.Executor = executor.New(r.backend, options)
	t.Cleanup(func() {
		if r.Close(); r.backend.alive.Load() != 0 {
			t.Errorf("%d boxes outlived the executor", r.backend.alive.Load())
		}
	})
	return r
}

func (r rig) task(t *testing.T, j job.Job) executor.Task {
	t.Helper()
	j.Runtime = cmp.Or(j.Runtime, "bash")
	if r.warm && j.Runtime == "python" {
		j.Runtime = "python-warm"
	}
	runtime := executor.BuiltinRuntimes()[j.Runtime]
	digest, err := r.backend.Resolve(t.Context(), runtime.Image)
	testenv.Must(t, err)
	j.Limits.Wall = cmp.Or(j.Limits.Wall, job.Duration(slow*time.Minute))
	return executor.Task{
		Plan: executor.Plan{Runtime: runtime, ImageDigest: digest, Limits: j.Limits.WithDefaults(runtime.Limits)},
		Job:  j, Tenant: "tenant", Lease: func() time.Time { return time.Now().Add(time.Hour) },
	}
}

// ran is an outcome and all that came with it.
type ran struct {
	job.Outcome
	*transcript
}

func (r rig) run(t *testing.T, j job.Job) ran { t.Helper(); return r.runTask(t, r.task(t, j)) }

func (r rig) runTask(t *testing.T, task executor.Task) ran {
	t.Helper()
	out := ran{transcript: new(transcript)}
	var err error
	out.Outcome, err = r.Run(t.Context(), task, out.transcript)
	testenv.Must(t, err)
	return out
}

// want fails unless the job had the status and printed exactly stdout.
func (r ran) want(t *testing.T, status job.Status, stdout string) {
	t.Helper()
	if r.Status != status || r.stdout() != stdout {
		t.Errorf("got %s (%s), stdout %.300q, stderr %.300q; want %s, stdout %.300q", r.Status, r.Message, r.stdout(), r.stderr(), status, stdout)
	}
}

// transcript is an executor.Sink that keeps everything.
type transcript struct {
	mu       sync.Mutex
	texts    map[string]*strings.Builder
	security []job.SecurityEvent
	files    map[string]string
	// onOutput, if set, is called at each piece.
	onOutput func()
}

func (s *transcript) Output(phase job.Phase, stream job.Stream, data []byte) {
	s.mu.Lock()
	s.builder(phase, stream).Write(data)
	s.mu.Unlock()
	if s.onOutput != nil {
		s.onOutput()
	}
}

func (s *transcript) builder(phase job.Phase, stream job.Stream) *strings.Builder {
	name := string(phase) + string(stream)
	if s.texts == nil {
		s.texts = map[string]*strings.Builder{}
	}
	if s.texts[name] == nil {
		s.texts[name] = new(strings.Builder)
	}
	return s.texts[name]
}

func (s *transcript) Security(event job.SecurityEvent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.security = append(s.security, event)
}

func (s *transcript) File(path, content string) {
	if s.files == nil {
		s.files = map[string]string{}
	}
	s.files[path] = content
}

func (s *transcript) text(phase job.Phase, stream job.Stream) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.builder(phase, stream).String()
}

func (s *transcript) stdout() string { return s.text(job.PhaseRun, job.Stdout) }
func (s *transcript) stderr() string { return s.text(job.PhaseRun, job.Stderr) }

func python(code string) job.Job { return job.Job{Runtime: "python", Code: code} }

func limited(j job.Job, limits job.Limits) job.Job {
	j.Limits = limits
	return j
}
