package executor

import (
	"context"
	"errors"
	"io"

	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// endOfTransmission is the character by which a terminal's input is ended.
const endOfTransmission = "\x04"

// Control steers the program of a task whose job is a Process. It is safe for concurrent use, from before the
// task is run.
type Control struct {
	program  *guestconn.Control
	terminal bool
}

// NewControl returns the Control for a job. It must be closed once the job's task has been run.
func NewControl(j job.Job) *Control {
	c := &Control{program: guestconn.NewControl(), terminal: j.Terminal != job.Terminal{}}
	if c.program.Input.Send([]byte(j.Stdin)); j.CloseStdin {
		c.program.Input.Close()
	}
	return c
}

// Send waits while the program leaves much of its input unread.
func (c *Control) Send(ctx context.Context, input job.Input) (err error) {
	if input.Resize != (job.Terminal{}) && !c.terminal {
		return errors.New("the process has no terminal to resize")
	} else if input.Resize != (job.Terminal{}) {
		err = c.program.Send(ctx, wire.Encode(wire.KindResize, wire.Window{Rows: uint16(input.Resize.Rows), Columns: uint16(input.Resize.Columns)}))
	}
	if err == nil && len(input.Data) > 0 {
		err = c.program.Write(ctx, input.Data)
	}
	if err == nil && input.Close && c.terminal {
		err = c.program.Write(ctx, []byte(endOfTransmission))
	} else if err == nil && input.Close {
		c.program.Input.Close()
	}
	if err == nil && input.Signal != "" {
		err = c.program.Send(ctx, wire.Frame{Kind: wire.KindSignal, Payload: []byte(input.Signal)})
	}
	return err
}

// Close fails all further calls of Send.
func (c *Control) Close() { c.program.End() }

// InputRecorder returns a writer that passes input on to a sink as the stream job.Stdin, with the workspace's secrets
// masked. Closing it passes on what it held back as the possible start of one.
func (w *Workspace) InputRecorder(sink Sink) io.WriteCloser {
	streams, _ := streaming(sink, 0)
	return inputRecorder{w.secrets.Masker().Filter(streams)}
}

type inputRecorder struct{ filter *mask.Filter }

func (r inputRecorder) Write(data []byte) (int, error) {
	r.filter.Output(job.PhaseRun, job.Stdin, data)
	return len(data), nil
}

func (r inputRecorder) Close() error {
	r.filter.Flush(false)
	return nil
}
