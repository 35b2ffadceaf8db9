package executor

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/pool"
	"github.com/sandtrail/sandtrail/job"
)

// ErrNoImage is what Backend.Resolve returns for an image that this host lacks.
var ErrNoImage = errors.New("no such image on this host")

// ErrNoDisk marks a failure of Backend.Start that a box whose BoxSpec is not OnDisk would not have.
var ErrNoDisk = errors.New("this host could not make a disk for it")

// MaxFilesOn is how many files, folders and links fit in a folder with a size limit: one for each 4 KiB.
func MaxFilesOn(size job.Size) int64 { return max(int64(size/(4*job.KiB)), 256) }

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
	// Check returns an error if no box can be started just now, or if one could not enforce a job's limits.
	Check(ctx context.Context) error
	// Resolve turns an image's name or digest into its digest.
	Resolve(ctx context.Context, image string) (string, error)
	// AddTree unpacks a tar archive, which has been checked, into a folder that boxes of the image can mount.
	AddTree(ctx context.Context, id, imageDigest string, archive io.Reader) error
	RemoveTree(ctx context.Context, id string) error
	// Start returns a running box. On failure it leaves nothing behind.
	Start(ctx context.Context, spec BoxSpec) (Box, error)
}

// Separator is an optional interface of a Backend. Without it, a job's tests always run one at a time.
type Separator interface {
	// SeparatesBoxes reports whether boxes without a network have nothing in common that a job can change.
	SeparatesBoxes() bool
}

// Image is an image, and what was baked into it.
type Image struct {
	Digest string   `json:"digest"`
	Names  []string `json:"names"`
	// Version names the image's language and its version, such as "Go 1.26.3".
	Version string `json:"version,omitempty"`
	// Runtime is set for an image that was baked from that runtime's.
	Runtime  string   `json:"runtime,omitempty"`
	Packages []string `json:"packages,omitempty"`
	// Setup is a bash script that runs before each job's own.
	Setup   string    `json:"setup,omitempty"`
	Bytes   int64     `json:"bytes"`
	Created time.Time `json:"created"`
}

// BoxSpec is all that is fixed when a box is made.
type BoxSpec struct {
	ImageDigest  string
	Memory, Disk job.Size
	Processes    int
	CPUs         float64
	// Tree, if set, is mounted read-only.
	Tree        Tree
	HostNetwork bool
	// Resident keeps the boxes that hold an interpreter apart from those that do not.
	Resident bool
	// OnDisk keeps /sandbox on a disk, so that its files do not count as memory.
	OnDisk bool
	// Mounts are for this box only.
	Mounts MountSet
	// User, if set, names the box's user. The box must then show /sandbox at /home/USER and /workspace too.
	User string
	// ImageUser, if set, is the user of the image's that jobs run as, who may be root. The root is then writable, and
	// changes to it count against Disk. Such a box sees none of the host's folders.
	ImageUser string
}

// Shape is the earlier name of BoxSpec.
//
// Deprecated: Use BoxSpec.
type Shape = BoxSpec

func boxSpecOf(spec pool.Spec) BoxSpec {
	return BoxSpec{
		ImageDigest: spec.ImageDigest, Memory: spec.Memory, Disk: spec.Disk, Processes: spec.Processes, CPUs: spec.CPUs,
		Tree: Tree{spec.TreeID, spec.TreeMount}, HostNetwork: spec.HostNetwork, Resident: spec.Resident,
		OnDisk: spec.OnDisk, Mounts: MountSet{spec.Mounts}, User: spec.User, ImageUser: spec.ImageUser,
	}
}

// Tree is a folder of packages that a backend holds, and where a box sees it.
type Tree struct{ ID, Mount string }

// Box is the stream to a guest. Closing it ends the guest, and unblocks Read and Write.
type Box interface {
	io.ReadWriteCloser
	// Autopsy says why a box whose stream has ended died. It is called before Remove.
	Autopsy(ctx context.Context) (outOfMemory bool, cause string)
	// Remove returns once no process of the box is alive.
	Remove(ctx context.Context) error
}
