package worker

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/sandtrail/sandtrail/internal/lib/link"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

var errMoved = wscall.Errorf(wscall.Retry, "the workspace is being paused or moved")

// listen takes direct calls until ctx ends.
func (w *Worker) listen(ctx context.Context, tasks *sync.WaitGroup) (*link.Listener, error) {
	listener, err := w.Queue.ListenAsWorker(w.ID, func(stream *tunnel.Stream, purpose []byte) { w.serveCall(ctx, stream, purpose) })
	if err == nil {
		tasks.Go(func() {
			<-ctx.Done()
			listener.Close()
		})
	}
	return listener, err
}

// serveCall answers one direct call. Its purpose is a holding's id followed by that holding's secret. The first Reply
// says whether the call has been taken, and until then nothing has been done.
func (w *Worker) serveCall(ctx context.Context, stream *tunnel.Stream, purpose []byte) {
	var id job.ID
	secret := purpose[copy(id[:], purpose):]
	w.mu.Lock()
	held := w.workspaces[id]
	w.mu.Unlock()
	if held == nil || subtle.ConstantTimeCompare(secret, []byte(held.secret)) != 1 {
		_ = refuse(stream, errMoved)
		return
	}
	request, err := wscall.Receive[wscall.Request](stream)
	switch {
	case err != nil:
	case request.Op == wscall.Pause:
		if err = wscall.Send(stream, wscall.Reply{}); err == nil {
			err = w.answerSaved(stream, w.pauseWorkspace(ctx, held, pausedOnRequest, nil))
		}
	default:
		err = w.serveInWorkspace(ctx, held, request, stream)
	}
	if err == nil {
		_ = stream.CloseWrite()
	}
}

func refuse(stream io.Writer, refusal *wscall.Error) error {
	return wscall.Send(stream, wscall.Reply{Error: refusal})
}

func (w *Worker) answerSaved(stream io.Writer, failure error) error {
	switch {
	case failure == nil:
		return wscall.Send(stream, wscall.Reply{})
	case errors.Is(failure, errMoved) || errors.Is(failure, store.ErrFenced) || errors.Is(failure, context.Canceled):
		return refuse(stream, errMoved)
	}
	return refuse(stream, wscall.Errorf(wscall.Failed, "the workspace could not be saved; the log of the worker on %s says why", w.Host))
}

func (w *Worker) serveInWorkspace(ctx context.Context, held *workspace, request wscall.Request, stream *tunnel.Stream) error {
	mayWrite := slices.Contains([]wscall.Op{wscall.Write, wscall.Unpack, wscall.MakeFolder, wscall.Move, wscall.Remove}, request.Op)
	call, end, refusal := held.beginCall(ctx, mayWrite)
	if refusal != nil {
		return refuse(stream, refusal)
	}
	defer end()
	if !held.box.Alive() {
		return refuse(stream, errMoved)
	}
	switch request.Op {
	case wscall.Attach:
		return held.serveInput(call, request.Process, stream)
	case wscall.Dial:
		if held.Needs.Network.Mode == job.NetworkHost {
			return refuse(stream, wscall.Errorf(wscall.Failed, "the workspace has the host's network, so its ports are the host's and cannot be forwarded"))
		}
	case wscall.Watch:
		select {
		case held.watches <- struct{}{}:
			defer func() { <-held.watches }()
		default:
			return refuse(stream, wscall.Errorf(wscall.Failed, "the workspace has %d watches, which is the most that it may", cap(held.watches)))
		}
	case wscall.Snapshot:
		return cmp.Or(wscall.Send(stream, wscall.Reply{}), w.answerSaved(stream, w.save(ctx, held)))
	default:
		// Each of these takes a thread and memory of the guest's, which the workspace's limits count.
		select {
		case held.transfers <- struct{}{}:
			defer func() { <-held.transfers }()
		case <-call.Done():
			return refuse(stream, errMoved)
		}
	}
	if err := wscall.Send(stream, wscall.Reply{}); err != nil {
		return err
	}
	defer context.AfterFunc(call, func() { _ = stream.Close() })()
	return held.box.ServeCall(call, request, stream)
}

// serveInput passes a caller's inputs to a process, and answers each once it is on its way.
func (held *workspace) serveInput(ctx context.Context, process string, stream *tunnel.Stream) error {
	id, _ := job.ParseID(process)
	var input *processInput
	isProcess := true
	held.locked(func() {
		if o := held.jobs[id]; o != nil {
			input, isProcess = o.input, o.isProcess
		}
	})
	if !isProcess {
		return refuse(stream, wscall.Errorf(wscall.Failed, "the job is not a process, so it takes no input"))
	} else if input == nil {
		return refuse(stream, wscall.Errorf(wscall.Retry, "the process has not started"))
	}
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	// The first reply takes the call, and the second answers it.
	err := cmp.Or(wscall.Send(stream, wscall.Reply{}), wscall.Send(stream, wscall.Reply{}))
	for err == nil {
		var next job.Input
		if next, err = wscall.Receive[job.Input](stream); err != nil {
			break
		}
		var reply wscall.Reply
		if failure := input.send(ctx, next); failure != nil {
			reply.Error = wscall.Errorf(wscall.Failed, "%v", failure)
		}
		err = wscall.Send(stream, reply)
	}
	return err
}
