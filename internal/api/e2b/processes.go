package e2b

import (
	"context"
	"errors"
	"math"
	"net/http"
	"slices"

	"connectrpc.com/connect"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// selector names a running process by one of its fields.
type selector struct {
	PID int    `json:"pid"`
	Tag string `json:"tag"`
}

type processRequest struct {
	Process selector `json:"process"`
}

type processInfo struct {
	Config processConfig `json:"config"`
	PID    int           `json:"pid"`
	Tag    string        `json:"tag,omitempty"`
}

type processList struct {
	Processes []processInfo `json:"processes,omitempty"`
}

func (c *call) runningProcesses(ctx context.Context) ([]job.WorkspaceJob, error) {
	jobs, err := c.server.Store.WorkspaceJobs(ctx, c.by.Tenant, c.sandbox.ID)
	return slices.DeleteFunc(jobs, func(j job.WorkspaceJob) bool { return j.PID == 0 }), err
}

func listProcesses(ctx context.Context, c *call, _ *empty) (list processList, err error) {
	running, err := c.runningProcesses(ctx)
	for _, process := range running {
		j, _, err := c.server.Store.Stored(ctx, process.ID)
		if err == nil && j.Cell == nil {
			err = c.RecordCodeRead(ctx, process.ID)
		}
		if err != nil {
			return list, err
		} else if j.Cell == nil {
			list.Processes = append(list.Processes, processInfo{configOf(j), process.PID, j.Labels[tagLabel]})
		}
	}
	return list, err
}

func (c *call) findProcess(ctx context.Context, wanted selector) (job.WorkspaceJob, error) {
	running, err := c.runningProcesses(ctx)
	for _, process := range running {
		if wanted.Tag == "" && process.PID == wanted.PID {
			return process, nil
		} else if wanted.Tag == "" {
			continue
		} else if result, err := c.Client().Result(ctx, process.ID); err != nil || result.Labels[tagLabel] == wanted.Tag {
			return process, err
		}
	}
	if err != nil {
		return job.WorkspaceJob{}, err
	}
	return job.WorkspaceJob{}, notRunning(wanted)
}

func notRunning(wanted selector) error {
	if wanted.Tag != "" {
		return refuse(http.StatusNotFound, "no process with the tag %.100q is running", wanted.Tag)
	}
	return refuse(http.StatusNotFound, "no process with the pid %d is running", wanted.PID)
}

// attach returns a process that must be closed, and its job's id.
func (c *call) attach(ctx context.Context, wanted selector) (*client.Process, job.ID, error) {
	found, err := c.findProcess(ctx, wanted)
	if err != nil {
		return nil, found.ID, err
	}
	process, err := c.Client().Attach(ctx, found.ID)
	if errors.Is(err, client.ErrWorkspaceFailed) { // It has ended since.
		err = notRunning(wanted)
	}
	return process, found.ID, err
}

// control sends a process inputs, and returns its job's id.
func (c *call) control(ctx context.Context, wanted selector, inputs ...job.Input) (job.ID, error) {
	process, id, err := c.attach(ctx, wanted)
	if err != nil {
		return id, err
	}
	defer process.Close()
	return id, sendAll(ctx, process, inputs)
}

func sendAll(ctx context.Context, process *client.Process, inputs []job.Input) error {
	for _, input := range inputs {
		if err := process.Send(ctx, input); err != nil {
			return err
		}
	}
	return nil
}

type processInput struct {
	Stdin []byte `json:"stdin"`
	PTY   []byte `json:"pty"`
}

func (p processInput) inputs() (inputs []job.Input) {
	for part := range slices.Chunk(append(p.Stdin, p.PTY...), int(job.MaxInputData)) {
		inputs = append(inputs, job.Input{Data: part})
	}
	return inputs
}

type inputRequest struct {
	Process selector     `json:"process"`
	Input   processInput `json:"input"`
}

func sendInput(ctx context.Context, c *call, r *inputRequest) (empty, error) {
	_, err := c.control(ctx, r.Process, r.Input.inputs()...)
	return empty{}, err
}

func closeStdin(ctx context.Context, c *call, r *processRequest) (empty, error) {
	_, err := c.control(ctx, r.Process, job.Input{Close: true})
	return empty{}, err
}

type resizeRequest struct {
	Process selector `json:"process"`
	PTY     *pty     `json:"pty"`
}

func resize(ctx context.Context, c *call, r *resizeRequest) (empty, error) {
	size, err := r.PTY.terminal()
	if err == nil {
		_, err = c.control(ctx, r.Process, job.Input{Resize: size})
	}
	return empty{}, err
}

type signalRequest struct {
	Process selector `json:"process"`
	Signal  string   `json:"signal"`
}

var signalNames = map[string]string{"SIGNAL_SIGKILL": "SIGKILL", "SIGNAL_SIGTERM": "SIGTERM"}

// sendSignal returns from a kill only once the process is gone, so that no later call finds it.
func sendSignal(ctx context.Context, c *call, r *signalRequest) (empty, error) {
	name, known := signalNames[r.Signal]
	if !known {
		return empty{}, invalid("the signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM, not %.40q", r.Signal)
	}
	id, err := c.control(ctx, r.Process, job.Input{Signal: name})
	if errors.Is(err, client.ErrWorkspaceFailed) {
		err = notRunning(r.Process)
	} else if err == nil && name == "SIGKILL" {
		err = c.Follow(ctx, id, math.MaxInt64, func(store.Page) error { return nil })
	}
	return empty{}, err
}

type inputEvent struct {
	Start *processRequest `json:"start"`
	Data  *struct {
		Input processInput `json:"input"`
	} `json:"data"`
	KeepAlive *empty `json:"keepalive"`
}

func streamInput(ctx context.Context, stream *connect.ClientStream[inputEvent]) (*empty, error) {
	return &empty{}, serveRPC(ctx, func(ctx context.Context, c *call) error {
		if !stream.Receive() {
			return stream.Err()
		} else if stream.Msg().Start == nil {
			return invalid("the first message must be start")
		}
		process, _, err := c.attach(ctx, stream.Msg().Start.Process)
		if err != nil {
			return err
		}
		defer process.Close()
		for stream.Receive() {
			if event := stream.Msg(); event.Start != nil {
				return invalid("a stream of input is for one process")
			} else if event.Data == nil {
				continue
			} else if err := sendAll(ctx, process, event.Data.Input.inputs()); err != nil {
				return err
			}
		}
		return stream.Err()
	})
}
