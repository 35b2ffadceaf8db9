package testenv

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Root is the top of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// programs builds the commands, with coverage if the test has it. The worker also gets the race detector if the test has
// that; it would make each of the many calls of the other commands five times as slow. Packages share the folder, so
// only the first pays for linking. Where there is no compiler, SANDTRAIL_TEST_BIN names a folder that has them.
var programs = sync.OnceValues(func() (string, error) {
	if dir := os.Getenv("SANDTRAIL_TEST_BIN"); dir != "" {
		return dir, nil
	}
	info, _ := debug.ReadBuildInfo()
	race := fmt.Sprint("-race=", slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))
	cover := fmt.Sprint("-cover=", testing.CoverMode() != "")
	dir := filepath.Join(Root(), ".tools", "test"+race+cover)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	const script = `set -e
		CGO_ENABLED=0 go build -o "$0/" ./cmd/guest
		CGO_ENABLED=0 go build "$2" -o "$0/" ./cmd/enqueue ./cmd/audit
		go build "$1" "$2" -o "$0/" ./cmd/worker`
	build := exec.CommandContext(context.Background(), "flock", dir, "sh", "-c", script, dir, race, cover)
	build.Dir = Root()
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the commands: %w\n%s", err, output)
	}
	return dir, nil
})

// Program returns the path of one of the commands, built from this checkout.
func Program(t testing.TB, name string) string {
	t.Helper()
	dir, err := programs()
	Must(t, err)
	return filepath.Join(dir, name)
}

// Shell runs the commands with variables of its own, and none of the user's settings.
type Shell struct {
	T   testing.TB
	Env []string
	// dir holds the programs, if they are not those of this checkout.
	dir string
}

// NewShell takes variables as NAME=value.
func NewShell(t testing.TB, variables ...string) Shell {
	t.Helper()
	own := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "SANDTRAIL_") })
	state := t.TempDir()
	own = append(own, "XDG_STATE_HOME="+state, "XDG_CACHE_HOME="+filepath.Join(state, "cache"), "SANDTRAIL_CONFIG="+os.DevNull, "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	if dir := flag.Lookup("test.gocoverdir").Value.String(); dir != "" {
		own = append(own, "GOCOVERDIR="+dir)
	}
	if *InMicroVMs {
		own = append(append(own, "SANDTRAIL_BACKEND=microvm"), MicroVMVariables(t)...)
	}
	return Shell{T: t, Env: append(own, variables...)}
}

// With returns a Shell with further variables.
func (s Shell) With(variables ...string) Shell {
	s.Env = slices.Concat(s.Env, variables)
	return s
}

// From returns a Shell that runs the programs in a folder, such as those of an earlier release.
func (s Shell) From(dir string) Shell {
	s.dir = dir
	return s
}

// Output is what came of a command.
type Output struct {
	Code           int
	Stdout, Stderr string
}

// Run waits for a command's end.
func (s Shell) Run(name string, args ...string) Output {
	s.T.Helper()
	return s.Pipe("", name, args...)
}

// Pipe is Run with standard input.
func (s Shell) Pipe(stdin, name string, args ...string) Output {
	s.T.Helper()
	return s.start(stdin, name, args).Wait()
}

// OK runs a command that must succeed, and returns its standard output.
func (s Shell) OK(name string, args ...string) string {
	s.T.Helper()
	out := s.Run(name, args...)
	if out.Code != 0 {
		s.T.Fatalf("%s %q: exit %d: %s", name, args, out.Code, out.Stderr)
	}
	return out.Stdout
}

// Start leaves a command running. If it still is when the test ends, it is asked to stop at once.
func (s Shell) Start(name string, args ...string) *Process {
	s.T.Helper()
	return s.start("", name, args)
}

// Worker starts a command of worker, and returns once it takes jobs.
func (s Shell) Worker(args ...string) *Process {
	s.T.Helper()
	p := s.Start("worker", args...)
	p.AwaitStderr("worker ready")
	return p
}

var servedAt = regexp.MustCompile(`api ready.* url=(\S+)`)

// API starts a replica of the API on a free port, and returns its URL.
func (s Shell) API(flags ...string) (string, *Process) {
	s.T.Helper()
	p := s.Start("worker", append([]string{"api", "--listen", "127.0.0.1:0"}, flags...)...)
	p.AwaitStderr("api ready")
	return servedAt.FindStringSubmatch(p.Stderr())[1], p
}

// Process is a command under way.
type Process struct {
	t              testing.TB
	command        *exec.Cmd
	stdout, stderr lockedBuffer
	exited         chan struct{}
}

func (s Shell) start(stdin, name string, args []string) *Process {
	s.T.Helper()
	path := filepath.Join(s.dir, name)
	if s.dir == "" {
		path = Program(s.T, name)
	}
	p := &Process{t: s.T, command: exec.Command(path, args...), exited: make(chan struct{})} //nolint:noctx // The clean-up ends it.
	p.command.Env, p.command.Stdout, p.command.Stderr = s.Env, &p.stdout, &p.stderr
	if stdin != "" {
		p.command.Stdin = strings.NewReader(stdin)
	}
	Must(s.T, p.command.Start())
	go func() {
		defer close(p.exited)
		_ = p.command.Wait()
	}()
	s.T.Cleanup(func() {
		// Two different signals, since two of one kind can arrive as one.
		for _, signal := range []syscall.Signal{syscall.SIGCONT, syscall.SIGTERM, syscall.SIGINT} {
			p.Signal(signal)
		}
		if log := p.Wait().Stderr; strings.Contains(log, "DATA RACE") || strings.Contains(log, "\npanic: ") {
			s.T.Errorf("%s %q:\n%s", name, args, log)
		} else if s.T.Failed() && name == "worker" {
			s.T.Logf("%s %q:\n%s", name, args, log[max(len(log)-4000, 0):])
		}
	})
	return p
}

// Pid is the process's id.
func (p *Process) Pid() int { return p.command.Process.Pid }

// Signal does nothing to a process that has ended.
func (p *Process) Signal(signal syscall.Signal) {
	if err := p.command.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		Must(p.t, err)
	}
}

// Stdout is what the process has written so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr is what the process has written so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// AwaitStderr returns once the process has said something, and fails if it ends without.
func (p *Process) AwaitStderr(text string) {
	p.t.Helper()
	Await(p.t, text, func() bool {
		select {
		case <-p.exited:
			if !strings.Contains(p.Stderr(), text) {
				p.t.Fatalf("%q ended without saying %q:\n%s", p.command.Args, text, p.Stderr())
			}
		default:
		}
		return strings.Contains(p.Stderr(), text)
	})
}

// Wait returns once the process has ended.
func (p *Process) Wait() Output {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.Signal(syscall.SIGQUIT)
		<-p.exited
		p.t.Errorf("%q did not end:\n%s", p.command.Args, p.Stderr())
	}
	return Output{p.command.ProcessState.ExitCode(), p.Stdout(), p.Stderr()}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
