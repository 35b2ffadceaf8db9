package executor

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/layout"
	"github.com/sandtrail/sandtrail/job"
)

// Plan is where and under what limits a job runs.
type Plan struct {
	Runtime     Runtime
	ImageDigest string
	// ImageSetup is the image's own setup script, if it has one.
	ImageSetup string
	// Limits has every default filled in.
	Limits job.Limits
	// ForWorkspace has KeepWarm keep a box for OpenWorkspace.
	ForWorkspace bool
}

// Blob names content by its hex SHA-256 hash and its size in bytes.
type Blob struct {
	SHA256 string
	Size   int64
}

// Task is one attempt at a job.
type Task struct {
	Plan
	Job    job.Job
	Tenant string
	// Workspace, if set, is the box to use and keep.
	Workspace *Workspace
	// Control is set for a job that is a Process.
	Control *Control
	// Alone has the processes that a job in a workspace leaves killed at its end.
	Alone bool
	// Prepared, if set, is called once the setup scripts of a job without tests have succeeded. An error loses the attempt.
	Prepared func() error
	// Mounts are read-only, and for this job's boxes only.
	Mounts []Mount
	// Egress, if set, is the job's network, and serves its Credentials.
	Egress      Egress
	Credentials []Credential
	// Repos stands for the job's repositories, whose preparation has taken SetupUsed of the setup limit.
	Repos     Repos
	SetupUsed time.Duration
	// Install, if set, asks for packages on demand.
	Install *Install
	// Checker is where the job's custom validator runs, if it has one.
	Checker Plan
	// TestData, if set, says that the job's tests hold hex SHA-256 hashes in place of their contents, and
	// returns a content. The Executor checks it, and keeps it for the tenant's next jobs.
	TestData func(ctx context.Context, hash string) (string, error)
	// Content streams a blob of Inputs, Stdin or the tests. The Executor checks its size and hash before a
	// program can see it, and closes the reader. It may be called from several goroutines at once.
	Content func(ctx context.Context, blob Blob) (io.ReadCloser, error)
	// Inputs are further input files by path, beside Job.Files.
	Inputs map[string]Blob
	// Stdin, if set, takes the place of Job.Stdin.
	Stdin *Blob
	// TestSizes, if not nil, says that the job's tests hold hashes as they do with TestData, and gives the size
	// of each content, which is read through Content.
	TestSizes map[string]int64
	// MaxOutputFiles bounds the total size of the files that the job's outputs bring back. The default is 1 GiB for
	// a FileSink. Any other Sink gets at most job.MaxInput.
	MaxOutputFiles job.Size
	// Borrow, if set, asks for one more slot on this host, for one test of a graded job that has shown itself slow.
	// It must not block for long. The Executor calls release, from any goroutine, when that test ends.
	Borrow func(ctx context.Context) (release func(), ok bool)
	// Lease returns the time by which the program must be dead. It is asked again while the program
	// runs, and the guest enforces the last answer even if this process freezes.
	Lease func() time.Time
}

// Sink takes what a job produces while it runs, with its secrets masked.
type Sink interface {
	// Output must not keep data. It may block, which holds the program back.
	Output(phase job.Phase, stream job.Stream, data []byte)
	// Security may be called from several goroutines at once.
	Security(event job.SecurityEvent)
	// File takes one of the files that the job's outputs matched.
	File(path, content string)
}

// FileSink is an optional interface of a Sink. Output files are then streamed to WriteFile, one at a time, in
// place of Sink.File.
type FileSink interface {
	// WriteFile reads content to its end, or returns an error, which loses the attempt. If reading fails, the
	// file is incomplete and must not be kept.
	WriteFile(path string, content io.Reader) error
}

// Conn is a program's end of a network connection.
type Conn = interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Egress decides on a job's connections and carries them. Its arguments come from the box, and are untrusted.
type Egress interface {
	// Ports returns those on which a name may be reached. With none, the name does not resolve.
	Ports(name string) []uint16
	// Carry connects the program to a host, and Broker to a credential's upstream. Each returns when the
	// connection has ended.
	Carry(conn Conn, name string, port uint16)
	Broker(conn Conn, credential string)
}

// Credential is one that an Egress serves, and the variable that gives the job its local base URL.
type Credential struct{ Name, Variable string }

func (p Plan) config() attempt.Config {
	r := p.Runtime
	runtime := attempt.Runtime{
		Language:      layout.Language{FileName: r.FileName, Extensions: r.Extensions, Compile: r.Compile, Run: r.Run, Cell: r.Cell, JudgeArgs: r.JudgeArgs},
		CompileLimits: r.CompileLimits, Env: r.Env, DeepStack: r.DeepStack, ImportPath: r.ImportPath,
	}
	if len(r.Resident) > 0 {
		runtime.Resident = slices.Concat(r.Resident, r.Preload)
	}
	return attempt.Config{Runtime: runtime, ImageDigest: p.ImageDigest, ImageSetup: p.ImageSetup, Limits: p.Limits}
}

func (t Task) config() attempt.Config {
	c := t.Plan.config()
	c.Job, c.Tenant, c.Lease, c.Egress = t.Job, t.Tenant, t.Lease, t.Egress
	c.OutputBytes, c.Alone, c.Prepared, c.Mounts = t.MaxOutputFiles, t.Alone, t.Prepared, newMountSet(t.Mounts).encoded
	if c.Repos, c.SetupUsed = t.Repos, t.SetupUsed; t.Control != nil {
		c.Control = t.Control.program
	}
	if t.Workspace != nil {
		c.Workspace = &t.Workspace.held
	}
	for _, credential := range t.Credentials {
		c.Credentials = append(c.Credentials, attempt.Credential(credential))
	}
	return c
}
