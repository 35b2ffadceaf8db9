package executor_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
	"github.com/sandtrail/sandtrail/job"
)

func TestBoxesAreReusedOnlyWithinATenant(t *testing.T) {
	t.Parallel()
	r := newRig(t, dockerBackend(t), executor.Options{})
	// Each box has a user of its own.
	box := func(tenant string, isolation job.Isolation) string {
		task := r.task(t, job.Job{Cmd: "id -u", Isolation: isolation})
		task.Tenant = tenant
		return r.runTask(t, task).stdout()
	}
	first := box("a", job.Pooled)
	if again := box("a", job.Pooled); again != first || r.backend.started.Load() != 1 {
		t.Errorf("a warm job went to box %q after %q, with %d boxes started", again, first, r.backend.started.Load())
	}
	seen := map[string]bool{first: true}
	for _, next := range []string{box("b", job.Pooled), box("a", job.Fresh), box("a", job.Fresh), box("c", job.Pooled)} {
		if seen[next] {
			t.Errorf("box %q was used again", next)
		}
		seen[next] = true
	}
	if again := box("a", job.Pooled); again != first {
		t.Errorf("tenant a came back to box %q, not its own %q", again, first)
	}
}

func TestPoolIsBoundedAndRetiresIdleBoxes(t *testing.T) {
	t.Parallel()
	r := newRig(t, dockerBackend(t), executor.Options{PoolSize: 2, IdleTimeout: 2 * time.Second})
	for processes := range 4 {
		r.run(t, job.Job{Cmd: "true", Limits: job.Limits{Processes: 10 + processes}}).want(t, job.Succeeded, "")
		if idle := r.Stats().Idle; idle > 2 {
			t.Errorf("%d boxes wait in a pool of 2", idle)
		}
	}
	testenv.Await(t, "idle boxes to retire", func() bool { return r.backend.alive.Load() == 0 })
}

func TestPoolRefillsInTheBackground(t *testing.T) {
	t.Parallel()
	r := newRig(t, dockerBackend(t), executor.Options{})
	task := r.task(t, job.Job{Cmd: "true", Isolation: job.Fresh})
	r.KeepWarm(task.Plan)
	for range 2 {
		testenv.Await(t, "a spare box", func() bool { return r.Stats().Idle == 1 })
		r.runTask(t, task).want(t, job.Succeeded, "")
	}
	if stats := r.Stats(); stats.Hits != 2 || stats.Misses != 0 {
		t.Errorf("got %+v", stats)
	}
}

func TestGuestRunsInAForeignImage(t *testing.T) {
	t.Parallel()
	// Nothing but bash and its libraries: no /etc, no /tmp, and a user, an entry point and a volume of its own.
	const script = `docker run --rm --network none sandtrail/bash sh -c 'tar -ch /usr/bin/bash $(ldd /usr/bin/bash | grep -o "/[^ ]*")' 2> /dev/null |
		docker import -c 'USER 1234' -c 'ENTRYPOINT ["/missing"]' -c 'VOLUME /data' -c 'ENV PATH=/usr/bin GREETING=hello' -`
	made, err := exec.CommandContext(t.Context(), "sh", "-c", script).Output()
	testenv.Must(t, err)
	digest := string(bytes.TrimSpace(made))
	t.Cleanup(func() { testenv.Must(t, exec.CommandContext(context.Background(), "docker", "rmi", digest).Run()) })

	r := newRig(t, dockerBackend(t), executor.Options{})
	task := r.task(t, job.Job{Cmd: `echo $GREETING ~sandbox > /tmp/a; read a < /tmp/a; echo $a; : > /data/a || echo refused`})
	task.ImageDigest = digest
	r.runTask(t, task).want(t, job.Succeeded, "hello /sandbox\nrefused\n")
}

// rogue is a backend whose guest greets properly and then says whatever it likes.
type rogue struct {
	executor.Backend
	says func(*tunnel.Writer)
}

type rogueBox struct{ net.Conn }

func (rogueBox) Autopsy(context.Context) (bool, string) { return false, "rogue" }
func (rogueBox) Remove(context.Context) error           { return nil }

func (rogue) SingleUse() bool { return false }

func (r rogue) Start(context.Context, executor.BoxSpec) (executor.Box, error) {
	ours, theirs := net.Pipe()
	go func() {
		out := tunnel.NewWriter(theirs)
		_ = out.Send(wire.Encode(wire.KindHello, wire.Hello{Version: wire.Version}))
		_, _ = tunnel.NewReader(theirs, wire.MaxCommand).Next()
		go func() { _, _ = io.Copy(io.Discard, theirs) }()
		r.says(out)
		_ = out.Flush()
	}()
	return rogueBox{ours}, nil
}

func TestGuestIsNotTrusted(t *testing.T) {
	t.Parallel()
	send := func(frame wire.Frame) func(*tunnel.Writer) { return func(out *tunnel.Writer) { out.Queue(frame) } }
	for want, says := range map[string]func(*tunnel.Writer){
		"passes the limit":       send(wire.Frame{Kind: wire.KindStdout, Payload: make([]byte, wire.MaxReply+1)}),
		"output past the limit":  send(wire.Frame{Kind: wire.KindStdout, Payload: make([]byte, 101)}),
		"in place of":            send(wire.Frame{Kind: 200}),
		"decode frame":           send(wire.Frame{Kind: wire.KindExit, Payload: []byte("{")}),
		"did not answer in time": func(*tunnel.Writer) {},
	} {
		boxes := executor.New(rogue{says: says}, executor.Options{})
		limits := job.Limits{Wall: job.Duration(time.Millisecond), Output: 100}.WithDefaults(job.Limits{})
		task := executor.Task{Plan: executor.Plan{Limits: limits}, Job: job.Job{Cmd: "true"}, Lease: time.Now}
		_, err := boxes.Run(t.Context(), task, new(transcript))
		if err == nil || errors.Is(err, executor.ErrNotStarted) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a lost box with %q", err, want)
		}
		boxes.Close()
	}
}
