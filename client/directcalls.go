package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// reachTimeout is how long a call waits for a worker to take its workspace, and dialTimeout for one that has it to answer.
	reachTimeout = 5 * time.Minute
	dialTimeout  = 20 * time.Second
	// maxReachDelay is the longest pause between two looks at where a workspace is.
	maxReachDelay = 250 * time.Millisecond
)

// errPaused says that a call which does not resume its workspace found that paused.
var errPaused = errors.New("the workspace is paused")

// callError has the words of a workspace's own, and the identity of one of this package's errors.
type callError struct {
	kind    error
	message string
}

func (e callError) Error() string { return e.message }
func (e callError) Unwrap() error { return e.kind }

func explainRefusal(e *wscall.Error) error {
	switch e.Code {
	case wscall.NoFile, wscall.IsFolder:
		return callError{ErrNoFile, e.Message}
	case wscall.DiskFull:
		return callError{ErrDiskFull, e.Message}
	case wscall.BadPath:
		return &job.FieldError{Field: "path", Reason: e.Message}
	case wscall.BadArchive:
		return &job.FieldError{Reason: e.Message}
	case wscall.Retry:
		return e
	default:
		return callError{ErrWorkspaceFailed, e.Message}
	}
}

func explainCut(err error) error {
	if errors.Is(err, tunnel.ErrReset) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return callError{ErrWorkspaceFailed, "the call was cut off: the workspace was paused, closed or lost, or a file changed while it was read"}
	}
	return err
}

// directCall is a call that a worker has taken. It is cut off when its context ends, and must be closed.
type directCall struct {
	*tunnel.Stream
	ctx    context.Context //nolint:containedctx // Read takes none.
	detach func() bool
}

func (c *directCall) Read(p []byte) (int, error) {
	n, err := c.Stream.Read(p)
	if errors.Is(err, tunnel.ErrReset) {
		err = cmp.Or(c.ctx.Err(), explainCut(err))
	}
	return n, err
}

func (c *directCall) Close() error {
	c.detach()
	return c.Stream.Close()
}

func (c *directCall) reply() (wscall.Reply, error) {
	reply, err := wscall.Receive[wscall.Reply](c)
	if err != nil {
		return reply, explainCut(err)
	} else if reply.Error != nil {
		return reply, explainRefusal(reply.Error)
	}
	return reply, nil
}

// caller finds the worker that holds a workspace.
type caller struct {
	*direct
	name    string
	request wscall.Request
	// leavePaused has a paused workspace give errPaused. Otherwise it is resumed by a job, which is resuming until it ends.
	leavePaused bool
	resuming    job.ID
	// giveUp, if set, is asked before each further try.
	giveUp func() error
}

// begin returns once a worker has taken the call. Until then nothing has been done, so it can try again.
func (c *caller) begin(ctx context.Context) (_ *directCall, err error) {
	defer func() {
		if err != nil && !c.resuming.IsZero() {
			c.abandon(ctx, c.resuming)
		}
	}()
	recorded, _ := json.Marshal(c.request) // A Request can be encoded.
	answered := time.Now()
	for began, delay := answered, 2*time.Millisecond; time.Since(began) < reachTimeout; delay = min(delay+delay/2, maxReachDelay) {
		route, err := c.store.Reach(ctx, c.origin(), c.name, recorded)
		switch {
		case err != nil:
		case route.State == store.RouteOld:
			err = fmt.Errorf("%w: %s", ErrNotDurable, c.name)
		case route.State == store.RoutePaused && c.leavePaused:
			err = errPaused
		case route.State != store.RouteOpen:
			answered, err = time.Now(), c.resume(ctx, route.State != store.RouteBusy)
		default:
			call, refusal, failure := c.offer(ctx, route)
			if call != nil || refusal != nil {
				return call, refusal
			} else if failure != nil && time.Since(answered) > dialTimeout {
				err = fmt.Errorf("reach the worker that holds the workspace %s: %w", c.name, failure)
			}
		}
		if err == nil && c.giveUp != nil {
			err = c.giveUp()
		}
		if err != nil {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(delay):
		}
	}
	return nil, fmt.Errorf("%w: no worker has taken the workspace %s in %v; `worker status` says why", ErrWorkspaceFailed, c.name, reachTimeout)
}

// offer returns the call if the worker takes it, a refusal that is final, or a failure to reach the worker. With none
// of them, the worker has asked for another try.
func (c *caller) offer(ctx context.Context, route store.Route) (_ *directCall, refusal, failure error) {
	stream, err := c.queue.DialWorker(ctx, route.Worker, route.Certificate, append(route.Holding[:], route.Secret...))
	if err != nil {
		return nil, nil, err
	}
	call := &directCall{stream, ctx, context.AfterFunc(ctx, func() { _ = stream.Close() })}
	_ = wscall.Send(call, c.request) // The answer says what matters.
	reply, err := wscall.Receive[wscall.Reply](call)
	if err == nil && reply.Error == nil {
		return call, nil, nil
	}
	if _ = call.Close(); err == nil && reply.Error.Code != wscall.Retry {
		return nil, explainRefusal(reply.Error), nil
	}
	return nil, nil, err
}

// resume fails if the job that was to resume the workspace has failed, and submits one if that is needed.
func (c *caller) resume(ctx context.Context, needed bool) (err error) {
	if !c.resuming.IsZero() {
		result, err := firstResult(c.resuming, c.results(ctx, []job.ID{c.resuming}))
		if err != nil || !result.Status.Ended() {
			return err
		} else if c.resuming = (job.ID{}); result.Status != job.Succeeded {
			return fmt.Errorf("%w: it was not resumed: %s: %s", ErrWorkspaceFailed, result.Status, result.Message)
		}
	} else if needed {
		c.resuming, err = c.submit(ctx, job.Job{Cmd: openingCommand, Workspace: c.name, Priority: job.High, Attempts: 3})
	}
	return err
}

// abandon tries to cancel a job that nobody waits for any more.
func (d *direct) abandon(ctx context.Context, id job.ID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_, _ = d.cancel(ctx, job.Filter{IDs: []job.ID{id}})
}

// open returns a call that has been answered without an error, and what follows the answer.
func (c *caller) open(ctx context.Context, upload io.Reader) (*directCall, wscall.Reply, error) {
	for {
		call, err := c.begin(ctx)
		if err != nil {
			return nil, wscall.Reply{}, err
		}
		if c.request.Uploads() {
			if err := send(call, upload); err != nil {
				return nil, wscall.Reply{}, errors.Join(err, call.Close())
			}
		}
		reply, err := call.reply()
		if err == nil {
			return call, reply, nil
		} else if _ = call.Close(); reply.Error == nil || reply.Error.Code != wscall.Retry {
			return nil, reply, err
		}
	}
}

// send fails only if the upload cannot be read. If the workspace stops taking it, its reply says why.
func send(call *directCall, upload io.Reader) error {
	for buffer := make([]byte, 240<<10); ; {
		n, err := upload.Read(buffer)
		if _, refused := call.Write(buffer[:n]); refused != nil {
			return nil //nolint:nilerr // See above.
		} else if err == io.EOF { //nolint:errorlint // Only the bare value is the end.
			_ = call.CloseWrite()
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (d *direct) fileCall(ctx context.Context, name string, r wscall.Request, upload io.Reader) (answer fileAnswer, err error) {
	call, reply, err := (&caller{direct: d, name: name, request: r}).open(ctx, upload)
	if err != nil {
		return answer, err
	}
	answer.Entries, answer.Next = make([]job.FileInfo, len(reply.Entries)), reply.Next
	for i, e := range reply.Entries {
		answer.Entries[i] = fileInfo(e)
	}
	switch {
	case r.Op == wscall.Read && !reply.Masked:
		answer.Content = &Content{call, min(max(reply.Size-r.Offset, 0), cmp.Or(r.Length, reply.Size)), reply.Size}
	case r.Op == wscall.Read || r.Op == wscall.Pack:
		answer.Content = &Content{call, -1, reply.Size}
	default:
		_ = call.Close()
	}
	return answer, nil
}

func (d *direct) watchFiles(ctx context.Context, name string, r wscall.Request) (*Watch, error) {
	call, _, err := (&caller{direct: d, name: name, request: r}).open(ctx, nil)
	if err != nil {
		return nil, err
	}
	return &Watch{func() (wscall.Event, error) { return wscall.Receive[wscall.Event](call) }, call}, nil
}

func (d *direct) dial(ctx context.Context, name string, port uint16) (Conn, error) {
	call, _, err := (&caller{direct: d, name: name, request: wscall.Request{Op: wscall.Dial, Port: port}}).open(ctx, nil)
	if err != nil {
		return nil, err
	}
	call.detach()
	return call.Stream, nil
}

func (d *direct) attach(ctx context.Context, id job.ID) (*Process, error) {
	var result job.Result
	ended := func() (err error) {
		if result, err = firstResult(id, d.results(ctx, []job.ID{id})); err == nil && result.Status.Ended() {
			return callError{ErrWorkspaceFailed, fmt.Sprintf("the job has ended, as %s", result.Status)}
		} else if err == nil && result.Workspace == "" {
			return callError{ErrWorkspaceFailed, "the job is not a process, so it takes no input"}
		}
		return err
	}
	for err := ended(); result.Status != job.Running || err != nil; err = ended() {
		if err != nil {
			return nil, err
		}
		time.Sleep(20 * time.Millisecond)
	}
	request := wscall.Request{Op: wscall.Attach, Process: id.String()}
	call, _, err := (&caller{direct: d, name: result.Workspace, request: request, leavePaused: true, giveUp: ended}).open(ctx, nil)
	if errors.Is(err, errPaused) {
		return nil, callError{ErrWorkspaceFailed, "the process has ended, since its workspace is paused"}
	} else if err != nil {
		return nil, err
	}
	call.detach()
	return &Process{close: call.Close, send: func(ctx context.Context, input job.Input) error {
		call.ctx = ctx
		defer context.AfterFunc(ctx, func() { _ = call.Close() })()
		_ = wscall.Send(call, input) // The reply says what matters.
		_, err := call.reply()
		return err
	}}, nil
}
