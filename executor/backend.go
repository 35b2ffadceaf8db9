package executor

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

// ErrNoImage is what Backend.Resolve returns for an image that this host lacks.
var ErrNoImage = errors.New("no such image on this host")

// Backend makes boxes, each with the guest as its first process.
type Backend interface {
	// Describe names the backend for the audit record, such as "docker".
	Describe() string
	// Enforcement says, for the audit record, by what means the limits are held.
	Enforcement() string
	// SingleUse says that a box may serve only one job.
	SingleUse() bool
	// Images lists those that were built for Sandtrail, newest first.
	Images(ctx context.Context) ([]Image, error)
	// Check reports why no box can be started just now, or why one could not hold a job to its limits.
	Check(ctx context.Context) error
	// Resolve turns an image's name or digest into its digest.
	Resolve(ctx context.Context, image string) (string, error)
	// AddTree keeps the content of a tar archive, which is safe to unpack, for boxes of an image to show.
	AddTree(ctx context.Context, id, imageDigest string, archive io.Reader) error
	RemoveTree(ctx context.Context, id string) error
	// Start returns a running box. On failure it leaves nothing behind.
	Start(ctx context.Context, shape Shape) (Box, error)
}

// Image is an image, and what was baked into it.
type Image struct {
	Digest string   `json:"digest"`
	Names  []string `json:"names"`
	// Runtime is set for an image that was baked from that runtime's.
	Runtime  string   `json:"runtime,omitempty"`
	Packages []string `json:"packages,omitempty"`
	// Setup is a bash script that runs before each job's own.
	Setup   string    `json:"setup,omitempty"`
	Bytes   int64     `json:"bytes"`
	Created time.Time `json:"created"`
}

// Shape is all that is fixed when a box is made.
type Shape struct {
	ImageDigest  string
	Memory, Disk job.Size
	Processes    int
	CPUs         float64
	// Tree, if set, is shown read-only.
	Tree        Tree
	HostNetwork bool
	// Resident keeps the boxes that hold an interpreter apart from those that do not.
	Resident bool
}

// Box is the stream to a guest. Closing it ends the guest, and unblocks Read and Write.
type Box interface {
	io.ReadWriteCloser
	// Autopsy says why a box whose stream has ended died. It is called before Remove.
	Autopsy(ctx context.Context) (outOfMemory bool, cause string)
	// Remove returns once no process of the box is alive.
	Remove(ctx context.Context) error
}
