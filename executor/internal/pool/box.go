package pool

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/job"
)

// Spec is all that is fixed when a box is made. Two boxes with equal specs are interchangeable.
type Spec struct {
	ImageDigest  string
	Memory, Disk job.Size
	Processes    int
	CPUs         float64
	// TreeID, if set, names a folder of packages that the box sees at TreeMount.
	TreeID, TreeMount string
	HostNetwork       bool
	// Resident keeps the boxes that hold an interpreter apart from those that do not.
	Resident bool
	// OnDisk keeps /sandbox on a disk of its own.
	OnDisk bool
	// Mounts encodes the read-only folders that the job has asked for.
	Mounts string
	// User, if set, names the box's user.
	User string
	// ImageUser, if set, has jobs run as that user of the image's, with a writable root.
	ImageUser string
}

// SpecFor returns the spec of a box with no packages and no network.
func SpecFor(imageDigest string, limits job.Limits) Spec {
	return Spec{ImageDigest: imageDigest, Memory: limits.Memory, Disk: limits.Disk, Processes: limits.Processes, CPUs: limits.CPUs}
}

// Instance is a box as its backend made it. executor.Box documents the methods.
type Instance interface {
	io.ReadWriteCloser
	Autopsy(ctx context.Context) (outOfMemory bool, cause string)
	Remove(ctx context.Context) error
}

// Box is a running box, and the connection to its guest.
type Box struct {
	*guestconn.Conn
	Spec     Spec
	instance Instance
	removed  sync.Once

	// The pool's mutex guards these.
	tenant    string
	used      bool
	idleSince time.Time
}

// ExitCause asks the backend why a box whose connection has ended died.
func (b *Box) ExitCause(ctx context.Context) (outOfMemory bool, cause string) {
	return b.instance.Autopsy(ctx)
}
