// Package workspacefs lists, reads and writes a workspace's files. Each operation runs as a job, so it queues behind
// the workspace's other jobs, appears in the audit record, and has secrets masked.
package workspacefs

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
)

// ErrNoFile says that a file cannot be read from the workspace, and ErrFailed that the operation's job did not succeed.
var (
	ErrNoFile = errors.New("no such file")
	ErrFailed = errors.New("the workspace could not do it")
)

// listCommand prints each file's size and path, sorted and NUL-terminated. It prints one entry past the limit, so that
// truncation can be detected.
var listCommand = fmt.Sprintf(`find . -path './.sandtrail*' -prune -o -type f -printf '%%s %%P\0' | sort -z -k2 | head -z -n %d`, job.MaxFiles+1)

var globSyntax = regexp.MustCompile(`[*?\[\]{}\\]`)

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

// Exists returns client.ErrNoWorkspace if the workspace does not exist. Reads check this first, because their job would
// otherwise create it.
func Exists(ctx context.Context, c *client.Client, workspace string) error {
	all, err := c.Workspaces(ctx)
	if err == nil && !slices.ContainsFunc(all, func(w job.Workspace) bool { return w.Name == workspace }) {
		return fmt.Errorf("%w: %s", client.ErrNoWorkspace, workspace)
	}
	return err
}

// List lists the regular files under /sandbox.
func List(ctx context.Context, c *client.Client, workspace string) (Listing, error) {
	if err := Exists(ctx, c, workspace); err != nil {
		return Listing{}, err
	}
	r, err := run(ctx, c, job.Job{Cmd: listCommand, Workspace: workspace})
	if r.Truncated {
		r.Stdout = r.Stdout[:512<<10-4] // Only the head, whose last entry may be cut.
	}
	entries := strings.Split(r.Stdout, "\x00")
	l := Listing{Files: []File{}, Truncated: r.Truncated || len(entries)-1 > job.MaxFiles}
	for _, entry := range entries[:min(len(entries)-1, job.MaxFiles)] {
		digits, path, _ := strings.Cut(entry, " ")
		size, _ := strconv.ParseInt(digits, 10, 64)
		l.Files = append(l.Files, File{path, size})
	}
	return l, err
}

// Find copies one file to the store, from which the blob reads it.
func Find(ctx context.Context, c *client.Client, workspace, path string) (job.Blob, error) {
	clean, err := cleanPath(path)
	if err == nil {
		err = Exists(ctx, c, workspace)
	}
	if err != nil {
		return job.Blob{}, err
	}
	r, err := run(ctx, c.WithBlobs(), job.Job{Cmd: ":", Workspace: workspace, Outputs: []string{globSyntax.ReplaceAllString(clean, `\$0`)}})
	if file, found := r.AllFiles()[clean]; found || err != nil {
		return file, err
	} else if len(r.SkippedFiles) > 0 {
		return job.Blob{}, fmt.Errorf("%w: %s: %s", ErrNoFile, clean, r.SkippedFiles[0].Reason)
	}
	return job.Blob{}, fmt.Errorf("%w: %s", ErrNoFile, clean)
}

// Read returns the content of one file of up to job.MaxInput bytes.
func Read(ctx context.Context, c *client.Client, workspace, path string) ([]byte, error) {
	file, err := Find(ctx, c, workspace, path)
	if err != nil {
		return nil, err
	} else if job.Size(file.Size) > job.MaxInput {
		return nil, fmt.Errorf("%w: %s has %d bytes, and at most %v can be read at once", ErrFailed, path, file.Size, job.MaxInput)
	}
	return file.Bytes(ctx)
}

// SubmitWrite submits the job that writes one file; pass its id to Wait. If the job creates the workspace, runtime
// decides the image.
func SubmitWrite(ctx context.Context, c *client.Client, workspace, runtime, path string, content job.Blob) (job.ID, error) {
	clean, err := cleanPath(path)
	if err != nil {
		return job.ID{}, err
	} else if workspace == "" {
		return job.ID{}, &job.FieldError{Field: "workspace", Reason: "is required"}
	}
	return c.Submit(ctx, job.Job{Cmd: ":", Runtime: runtime, Workspace: workspace, FileBlobs: map[string]job.Blob{clean: content}})
}

func cleanPath(path string) (string, error) {
	clean, err := job.CleanPath(path)
	if err != nil {
		return "", &job.FieldError{Field: "path", Reason: err.Error()}
	}
	return clean, nil
}

func run(ctx context.Context, c *client.Client, j job.Job) (job.Result, error) {
	id, err := c.Submit(ctx, j)
	if err != nil {
		return job.Result{}, err
	}
	return Wait(ctx, c, id)
}

// Wait returns the result of an operation's job. If the wait fails it cancels the job, so that a write does not happen
// after its sender has given up.
func Wait(ctx context.Context, c *client.Client, id job.ID) (job.Result, error) {
	r, err := c.Wait(ctx, id)
	if err != nil {
		CancelDetached(ctx, c, id)
	} else if r.Status != job.Succeeded {
		err = fmt.Errorf("%w: %s: %s", ErrFailed, r.Status, r.Message)
	}
	return r, err
}

// CancelDetached tries to cancel a job that nobody waits for any more. It works even if ctx has ended.
func CancelDetached(ctx context.Context, c *client.Client, id job.ID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_, _ = c.Cancel(ctx, job.Filter{IDs: []job.ID{id}})
}
