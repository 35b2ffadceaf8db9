package e2b

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/kballard/go-shellquote"

	"github.com/sandtrail/sandtrail/internal/workspacefs"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// tagLabel is the label that keeps a process's tag.
	tagLabel = "e2b.tag"
	// execPrefix starts the command of a job that runs a program with its arguments, and not a script.
	execPrefix = "exec "
)

// loginShell is how E2B's clients run a script.
var loginShell = []string{"/bin/bash", "-l", "-c"}

func routeProcesses(routes *http.ServeMux) {
	const service = "/process.Process/"
	keepAlive := processResponse{processEvent{KeepAlive: &empty{}}}
	serverStream(routes, service+"Start", keepAlive, startProcess)
	serverStream(routes, service+"Connect", keepAlive, connectToProcess)
	unary(routes, service+"List", listProcesses)
	unary(routes, service+"Update", resize)
	unary(routes, service+"SendInput", sendInput)
	unary(routes, service+"SendSignal", sendSignal)
	unary(routes, service+"CloseStdin", closeStdin)
	routes.Handle(service+"StreamInput", connect.NewClientStreamHandlerSimple(service+"StreamInput", streamInput, rpcOptions))
}

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

type pty struct {
	Size struct {
		Cols int `json:"cols"`
		Rows int `json:"rows"`
	} `json:"size"`
}

func (p *pty) terminal() (job.Terminal, error) {
	if p == nil || p.Size.Rows == 0 || p.Size.Cols == 0 {
		return job.Terminal{}, invalid("a terminal needs rows and cols")
	}
	return job.Terminal{Rows: p.Size.Rows, Columns: p.Size.Cols}, nil
}

type startRequest struct {
	Process processConfig `json:"process"`
	PTY     *pty          `json:"pty"`
	Tag     string        `json:"tag"`
	// Stdin, which is true by default, keeps the input open.
	Stdin *bool `json:"stdin"`
}

type processResponse struct {
	Event processEvent `json:"event"`
}

type processEvent struct {
	Start     *processStart `json:"start,omitempty"`
	Data      *processData  `json:"data,omitempty"`
	End       *processEnd   `json:"end,omitempty"`
	KeepAlive *empty        `json:"keepalive,omitempty"`
}

type processStart struct {
	PID int `json:"pid"`
}

type processData struct {
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
	PTY    []byte `json:"pty,omitempty"`
}

type processEnd struct {
	ExitCode int    `json:"exitCode"`
	Exited   bool   `json:"exited"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}

// jobOf returns the job that runs a process. A script is the job's own command, so the record has the script's hash.
func jobOf(r *startRequest, sandbox store.Sandbox) (j job.Job, err error) {
	j = job.Job{Workspace: sandbox.ID, Process: true, Env: merge(sandbox.Settings.Env, r.Process.Envs), Workdir: absolute(r.Process.Cwd)}
	words := append([]string{r.Process.Cmd}, r.Process.Args...)
	if script := words[len(words)-1]; slices.Equal(words[:len(words)-1], loginShell) {
		j.Cmd, j.Login = cmp.Or(script, " "), true
	} else {
		j.Cmd = execPrefix + shellquote.Join(words...)
	}
	if r.Tag != "" {
		j.Labels = map[string]string{tagLabel: r.Tag}
	}
	if j.CloseStdin = r.PTY == nil && r.Stdin != nil && !*r.Stdin; r.PTY != nil {
		j.Terminal, err = r.PTY.terminal()
	}
	return j, err
}

// configOf undoes jobOf. It also describes a process that was started in another way.
func configOf(j job.Job) processConfig {
	words := []string{"/bin/bash", "-c", j.Source()}
	if quoted, isProgram := strings.CutPrefix(j.Cmd, execPrefix); j.Login {
		words = append(slices.Clone(loginShell), j.Cmd)
	} else if split, _ := shellquote.Split(quoted); isProgram && len(split) > 0 {
		words = split
	}
	return processConfig{Cmd: words[0], Args: words[1:], Envs: j.Env, Cwd: j.Workdir}
}

// startProcess leaves the process running if its client goes. As in E2B, the call's time-out is the process's too.
func startProcess(ctx context.Context, c *call, r *startRequest, send func(processResponse) error) error {
	j, err := jobOf(r, c.sandbox)
	if err != nil {
		return err
	}
	// The header is used, and not the deadline, so that like commands have the same requirements.
	if milliseconds, _ := strconv.ParseInt(c.request.Header.Get("Connect-Timeout-Ms"), 10, 64); milliseconds > 0 {
		j.Limits.Wall = min(job.Duration(time.Duration(milliseconds)*time.Millisecond), c.server.Ceilings.Wall)
	}
	id, err := c.Client().Submit(ctx, j)
	if err != nil {
		return err
	}
	stream := processStream{send: send, terminal: r.PTY != nil}
	if err = stream.follow(ctx, c, id, 0); err != nil && !stream.started {
		workspacefs.CancelDetached(ctx, c.Client(), id) // Its client has no way to name it.
	}
	return err
}

// connectToProcess sends the output from now on.
func connectToProcess(ctx context.Context, c *call, r *processRequest, send func(processResponse) error) error {
	found, err := c.findProcess(ctx, r.Process)
	if err != nil {
		return err
	}
	j, _, err := c.server.Store.Stored(ctx, found.ID)
	if err != nil {
		return err
	}
	after, err := c.server.Store.LastSeq(ctx, found.ID)
	stream := processStream{send: send, terminal: j.Terminal != job.Terminal{}}
	if err == nil {
		err = stream.start(found.PID)
	}
	if err != nil {
		return err
	}
	return stream.follow(ctx, c, found.ID, after)
}

// processStream turns a job's events into a process's.
type processStream struct {
	send              func(processResponse) error
	terminal, started bool
}

func (s *processStream) start(pid int) error {
	s.started = true
	return s.send(processResponse{processEvent{Start: &processStart{pid}}})
}

func (s *processStream) pass(event job.Event) error {
	var data processData
	switch {
	case event.Stream == job.PID:
		pid, _ := strconv.Atoi(string(event.Data)) // The worker wrote it.
		return s.start(pid)
	case event.Phase != job.PhaseRun || !s.started:
		return nil
	case event.Stream == job.Stdout && s.terminal:
		data.PTY = event.Data
	case event.Stream == job.Stdout:
		data.Stdout = event.Data
	case event.Stream == job.Stderr:
		data.Stderr = event.Data
	default:
		return nil
	}
	return s.send(processResponse{processEvent{Data: &data}})
}

func (s *processStream) follow(ctx context.Context, c *call, id job.ID, after int64) error {
	result, err := c.followJob(ctx, id, after, s.pass)
	switch {
	case err != nil:
		return err
	case !s.started:
		return invalid("the process could not be started: %s", result.Message)
	}
	end := processEnd{ExitCode: -1, Status: string(result.Status), Error: result.Message}
	if result.ExitCode != nil && result.Limit == "" {
		end.ExitCode, end.Exited = *result.ExitCode, true
	}
	return s.send(processResponse{processEvent{End: &end}})
}

// followJob passes each a job's events, and returns its result. The error is errGone if the sandbox ended first.
func (c *call) followJob(ctx context.Context, id job.ID, after int64, each func(job.Event) error) (job.Result, error) {
	if err := c.Follow(ctx, id, after, func(page store.Page) error {
		for _, event := range page.Events {
			if err := each(event); err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return job.Result{}, err
	}
	result, err := c.Client().Result(ctx, id)
	if err == nil && (result.Status == job.Cancelled || result.Status == job.Rejected) {
		if sandbox, _ := c.server.Store.Sandbox(ctx, c.sandbox.ID); sandbox.State != store.SandboxRunning {
			return result, errGone
		}
	}
	return result, err
}
