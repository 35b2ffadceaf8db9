// Package workspacefs lists, reads and writes a workspace's files. It makes direct calls, and falls back to jobs if the
// workspace is on a worker of the first release, which has no direct calls.
package workspacefs

import (
	"context"
	"errors"
	"io"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
)

// File is an entry of a workspace's listing.
type File struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
}

// Listing is a workspace's files in order of path. Truncated is true if there are more.
type Listing struct {
	Files     []File `json:"files"`
	Truncated bool   `json:"truncated"`
}

// List lists the regular files under /sandbox.
func List(ctx context.Context, c *client.Client, workspace string) (Listing, error) {
	files, truncated, err := c.Workspace(workspace).Files(ctx)
	if errors.Is(err, client.ErrNotDurable) {
		return listByJob(ctx, c, workspace)
	}
	l := Listing{Files: make([]File, len(files)), Truncated: truncated}
	for i, f := range files {
		l.Files[i] = File{f.Path, f.Size}
	}
	return l, err
}

// Read is client.Workspace.Read.
func Read(ctx context.Context, c *client.Client, workspace, path string, offset, length int64) (*client.Content, error) {
	content, err := c.Workspace(workspace).Read(ctx, path, offset, length)
	if errors.Is(err, client.ErrNotDurable) && offset == 0 && length == 0 {
		return readByJob(ctx, c, workspace, path)
	}
	return content, err
}

// Write is the writing of one file.
type Write struct {
	Workspace, Path string
	Mode            job.FileMode
	// Open has the workspace opened, with Runtime, if there is none.
	Open    bool
	Runtime string
}

// Do is client.Workspace.Write.
func (w Write) Do(ctx context.Context, c *client.Client, content io.Reader) error {
	// Neither of the errors that are handled here comes after any content has been read.
	err := c.Workspace(w.Workspace).Write(ctx, w.Path, w.Mode, content)
	if errors.Is(err, client.ErrNoWorkspace) && w.Open {
		if w.Workspace == "" {
			return &job.FieldError{Field: "workspace", Reason: "is required"}
		} else if _, err = RunJob(ctx, c, job.Job{Cmd: ":", Runtime: w.Runtime, Workspace: w.Workspace}); err == nil {
			err = c.Workspace(w.Workspace).Write(ctx, w.Path, w.Mode, content)
		}
	}
	if errors.Is(err, client.ErrNotDurable) && w.Mode == 0 {
		return writeByJob(ctx, c, w, content)
	}
	return err
}
