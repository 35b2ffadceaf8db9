// Package wire is the protocol between a worker and the guest in a box.
//
// The guest greets with Hello, and then carries out commands in the order sent, so a worker can send a whole job in
// one write. Frames that steer a running program act at once. The end of its input ends the guest and the box.
package wire

import "github.com/sandtrail/sandtrail/internal/lib/tunnel"

// Version changes whenever a frame's meaning does. Worker and guest must agree on it.
const Version = 3

const (
	// MaxData bounds the payload of a frame of raw bytes.
	MaxData = tunnel.MaxData
	// MaxCommand bounds a frame to the guest: the most arguments a job may have.
	MaxCommand = 8 << 20
	// MaxReply bounds a frame from the guest, which the worker does not trust.
	MaxReply = MaxData
	// StdinWindow is how many Stdin frames may be unacknowledged.
	StdinWindow = 4
)

// The framing is that of package tunnel, whose streams share the connection.
type (
	// Kind says what a frame carries.
	Kind = tunnel.Kind
	// Frame is one message.
	Frame = tunnel.Frame
)

// Commands, which the guest carries out in order.
const (
	KindPut     Kind = iota + 1 // File, followed by its content in KindData frames
	KindExec                    // Exec; answered by KindExit
	KindGet                     // Get; answered by KindFile and KindSkipped frames, then KindDone
	KindReset                   // no payload; answered by KindDone
	KindNetwork                 // Network; a failure shows in the next Exit
)

// Frames to the guest that act at once.
const (
	KindStdin  Kind = iota + 16 // raw bytes; an empty frame closes the input
	KindKill                    // no payload
	KindExtend                  // Lease
	KindSignal                  // the name of a signal, such as SIGINT; only in a session
	KindResize                  // Window; only in a session
)

// Frames from the guest.
const (
	KindHello    Kind = iota + 32 // Hello
	KindStdout                    // raw bytes
	KindStderr                    // raw bytes
	KindStdinAck                  // no payload
	KindExit                      // Exit
	KindDenied                    // Denied
	KindFile                      // File, followed by its content in KindData frames and an empty one
	KindSkipped                   // Skipped
	KindDone                      // Done
	KindStarted                   // Started
)

// KindData carries a file's content, in either direction.
const KindData Kind = 64

// The frames of the snapshot services, in either direction.
const (
	KindEntry Kind = iota + 65 // Entry
	KindSeek                   // Seek; the KindData frames that follow go on from there
)

// StderrHead keeps the start of what a dying guest wrote to its standard error.
type StderrHead []byte

func (w *StderrHead) Write(p []byte) (int, error) {
	const limit = 300
	*w = append(*w, p[:min(len(p), limit-len(*w))]...)
	return len(p), nil
}
