package executor

import (
	"context"
	"errors"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// leaseBeat is how often a running program's lease is passed on to the guest.
	leaseBeat = 500 * time.Millisecond
	// grace is how long past a program's due end the worker waits before it destroys the box.
	grace = 5 * time.Second
)

// exchange is one program's run, as the worker sees it.
type exchange struct {
	request wire.Exec
	stdin   string
	// relay, if set, brings the input as another program writes it.
	relay  *relay
	output func(job.Stream, []byte)
	lease  func() time.Time
	// tick is called now and then while the program runs.
	tick func()
	// thenReset sends the clean-up along with the program, to save a round trip.
	thenReset bool

	acks     chan struct{}
	received int64
	// watchdog stands still while output waits for the store, which is not the guest's fault.
	watchdog *time.Timer
	due      time.Time
}

// run returns the program's Exit, or an error if the box was lost. If ctx ends, the program is killed.
func (b *box) run(ctx context.Context, e *exchange) (wire.Exit, error) {
	e.acks = make(chan struct{}, wire.StdinWindow)
	e.due = time.Now().Add(e.request.Wall + grace)
	e.watchdog = b.deadline(time.Until(e.due))
	defer e.watchdog.Stop()
	b.setRunning(e)

	lease := func() wire.Lease { return wire.Lease{Until: e.lease().Sub(b.greeted)} }
	e.request.Lease = lease()
	b.out.Queue(wire.Encode(wire.KindExec, e.request))
	if e.thenReset {
		b.out.Queue(wire.Frame{Kind: wire.KindReset})
	}
	open, room := true, wire.StdinWindow
	feed := func() {
		for open && room > 0 {
			data, last := e.nextInput()
			if len(data) > 0 {
				b.out.Queue(wire.Frame{Kind: wire.KindStdin, Payload: data})
				room--
			}
			if open = !last; last {
				b.out.Queue(wire.Frame{Kind: wire.KindStdin})
			} else if len(data) == 0 {
				return
			}
		}
	}
	feed()
	var relayed <-chan struct{}
	if e.relay != nil {
		relayed = e.relay.ready
	}

	beat := time.NewTicker(leaseBeat)
	defer beat.Stop()
	for cancelled := ctx.Done(); ; {
		if err := b.out.Flush(); err != nil {
			b.hangUp(err)
		}
		select {
		case frame := <-b.replies:
			return expect[wire.Exit](b, frame, wire.KindExit)
		case <-b.dead:
			return wire.Exit{}, b.cause
		case <-e.acks:
			room++
			feed()
		case <-relayed:
			feed()
		case <-beat.C:
			b.out.Queue(wire.Encode(wire.KindExtend, lease()))
			e.tick()
		case <-cancelled:
			cancelled = nil
			b.out.Queue(wire.Frame{Kind: wire.KindKill})
			defer b.deadline(grace).Stop() //nolint:gocritic // This case is taken once.
		}
	}
}

// nextInput returns what fits in a frame, and whether that is the end.
func (e *exchange) nextInput() (data []byte, last bool) {
	if e.relay != nil {
		return e.relay.take()
	}
	data = []byte(e.stdin[:min(len(e.stdin), wire.MaxData)])
	e.stdin = e.stdin[len(data):]
	return data, e.stdin == ""
}

// receive runs on the box's reader, so a slow store holds the program back instead of filling memory.
func (e *exchange) receive(frame wire.Frame) error {
	if frame.Kind == wire.KindStdinAck {
		select {
		case e.acks <- struct{}{}:
			return nil
		default:
			return errors.New("the guest acknowledged input that was never sent")
		}
	}
	if e.received += int64(len(frame.Payload)); e.received > e.request.Output {
		return errors.New("the guest sent output past the limit")
	}
	stream := job.Stdout
	if frame.Kind == wire.KindStderr {
		stream = job.Stderr
	}
	if e.watchdog.Stop() {
		left := time.Until(e.due)
		defer func() {
			e.due = time.Now().Add(left)
			e.watchdog.Reset(left)
		}()
	}
	e.output(stream, frame.Payload)
	return nil
}
