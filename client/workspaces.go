package client

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/sandtrail/sandtrail/internal/lib/wscall"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// openingCommand is that of the jobs that only open or resume a workspace.
	openingCommand = ":"
	// maxPreviewLifetime bounds how long a preview URL lasts.
	maxPreviewLifetime = 7 * 24 * time.Hour
)

// workspaceTransport is the part of a transport that concerns workspaces.
type workspaceTransport interface {
	workspaces(ctx context.Context) ([]job.Workspace, error)
	createWorkspace(ctx context.Context, spec job.WorkspaceSpec) (job.Result, error)
	closeWorkspace(ctx context.Context, name string) error
	pauseWorkspace(ctx context.Context, name string) error
	workspaceJobs(ctx context.Context, name string) ([]job.WorkspaceJob, error)

	snapshot(ctx context.Context, name string) (job.Snapshot, error)
	snapshots(ctx context.Context) ([]job.Snapshot, error)
	deleteSnapshot(ctx context.Context, id job.ID) error

	// fileCall makes any direct call on files but Watch. upload is nil unless the request uploads.
	fileCall(ctx context.Context, name string, r wscall.Request, upload io.Reader) (fileAnswer, error)
	watchFiles(ctx context.Context, name string, r wscall.Request) (*Watch, error)
	dial(ctx context.Context, name string, port uint16) (Conn, error)
	attach(ctx context.Context, id job.ID) (*Process, error)

	addPreview(ctx context.Context, name string, port uint16, lifetime time.Duration) (job.Preview, error)
	revokePreviews(ctx context.Context, name string) error
}

// Workspaces lists the tenant's workspaces by name. The first job that names one opens it.
func (c *Client) Workspaces(ctx context.Context) ([]job.Workspace, error) {
	return c.transport.workspaces(ctx)
}

// CreateWorkspace opens a workspace by a job that runs nothing but its setup, and returns that job's result. Unless
// the result is Succeeded, the name stays free.
func (c *Client) CreateWorkspace(ctx context.Context, spec job.WorkspaceSpec) (job.Result, error) {
	if spec.Name == "" {
		return job.Result{}, &job.FieldError{Field: "name", Reason: "is required"}
	}
	return c.transport.createWorkspace(ctx, spec)
}

// CloseWorkspace cancels a workspace's jobs, discards its files, and frees its name. Its kept snapshots stay.
func (c *Client) CloseWorkspace(ctx context.Context, name string) error {
	return c.transport.closeWorkspace(ctx, name)
}

// Snapshots lists those that the tenant keeps, oldest first.
func (c *Client) Snapshots(ctx context.Context) ([]job.Snapshot, error) {
	return c.transport.snapshots(ctx)
}

// DeleteSnapshot deletes a kept snapshot. The workspaces that started from it lose nothing.
func (c *Client) DeleteSnapshot(ctx context.Context, id job.ID) error {
	return c.transport.deleteSnapshot(ctx, id)
}

// Workspace makes direct calls on one of the tenant's workspaces. They wait for no job, and resume it if it is paused.
// A path is relative to /sandbox, or starts with /sandbox or /tmp.
type Workspace struct {
	client *Client
	name   string
}

// Workspace returns a handle, whether or not the workspace exists.
func (c *Client) Workspace(name string) Workspace { return Workspace{c, name} }

// Pause ends the workspace's jobs and processes, saves its files, and frees its host.
func (w Workspace) Pause(ctx context.Context) error {
	return w.client.transport.pauseWorkspace(ctx, w.name)
}

// Jobs lists those that are queued or running in the workspace, oldest first.
func (w Workspace) Jobs(ctx context.Context) ([]job.WorkspaceJob, error) {
	return w.client.transport.workspaceJobs(ctx, w.name)
}

// Snapshot saves the workspace's files as they are now, until the snapshot is deleted.
func (w Workspace) Snapshot(ctx context.Context) (job.Snapshot, error) {
	return w.client.transport.snapshot(ctx, w.name)
}

// Fork is CreateWorkspace from a snapshot that it takes, and deletes afterwards.
func (w Workspace) Fork(ctx context.Context, spec job.WorkspaceSpec) (job.Result, error) {
	if !spec.From.IsZero() {
		return job.Result{}, &job.FieldError{Field: "from", Reason: "a fork takes a snapshot of its own"}
	}
	snapshot, err := w.Snapshot(ctx)
	if err != nil {
		return job.Result{}, err
	}
	spec.From = snapshot.ID
	result, err := w.client.CreateWorkspace(ctx, spec)
	result.Notices = append(snapshot.Notices, result.Notices...)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), outageTimeout)
	defer cancel()
	return result, cmp.Or(err, w.client.DeleteSnapshot(ctx, snapshot.ID))
}

// Conn is a connection to a port in a workspace. Close, before both directions have ended, resets it.
type Conn = interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Dial connects to a port on the workspace's loopback. ctx bounds only the connecting.
func (w Workspace) Dial(ctx context.Context, port uint16) (Conn, error) {
	return w.client.transport.dial(ctx, w.name, port)
}

// Preview makes a URL at which anyone who has it reaches a port of the workspace, by HTTP or WebSocket.
func (w Workspace) Preview(ctx context.Context, port uint16, lifetime time.Duration) (job.Preview, error) {
	if port == 0 {
		return job.Preview{}, &job.FieldError{Field: "port", Reason: "must be from 1 to 65535"}
	} else if lifetime < time.Second || lifetime > maxPreviewLifetime {
		return job.Preview{}, &job.FieldError{Field: "lifetime", Reason: fmt.Sprintf("must be from 1s to %v", maxPreviewLifetime)}
	}
	return w.client.transport.addPreview(ctx, w.name, port, lifetime)
}

// RevokePreviews ends all of the workspace's preview URLs.
func (w Workspace) RevokePreviews(ctx context.Context) error {
	return w.client.transport.revokePreviews(ctx, w.name)
}

// Process sends input to a running job that has Process set. Follow gives its output. It must be closed, which does
// not end the process, and is not safe for concurrent use.
type Process struct {
	send  func(context.Context, job.Input) error
	close func() error
}

// Attach waits until a process has started.
func (c *Client) Attach(ctx context.Context, id job.ID) (*Process, error) {
	return c.transport.attach(ctx, id)
}

// Send waits while the process leaves much of its input unread. If ctx ends first, the Process is closed.
func (p *Process) Send(ctx context.Context, input job.Input) error {
	if err := input.Validate(); err != nil {
		return err
	}
	return p.send(ctx, input)
}

// Close ends the connection to the process.
func (p *Process) Close() error { return p.close() }
