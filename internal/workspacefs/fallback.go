package workspacefs

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
)

// listCommand prints each file's size and path, sorted and NUL-terminated. It prints one entry past the limit, so that
// truncation can be detected.
var listCommand = fmt.Sprintf(`find . -path './.sandtrail*' -prune -o -type f -printf '%%s %%P\0' 2>/dev/null | sort -z -k2 | head -z -n %d`, job.MaxFiles+1)

var globSyntax = regexp.MustCompile(`[*?\[\]{}\\]`)

func listByJob(ctx context.Context, c *client.Client, workspace string) (Listing, error) {
	r, err := RunJob(ctx, c, job.Job{Cmd: listCommand, Workspace: workspace})
	if r.Truncated {
		r.Stdout = r.Stdout[:min(len(r.Stdout), 512<<10-4)] // Only the head, whose last entry may be cut.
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

func readByJob(ctx context.Context, c *client.Client, workspace, path string) (*client.Content, error) {
	clean, _ := job.CleanPath(path)
	r, err := RunJob(ctx, c.WithBlobs(), job.Job{Cmd: ":", Workspace: workspace, Outputs: []string{globSyntax.ReplaceAllString(path, `\$0`)}})
	if err != nil {
		return nil, err
	} else if file, found := r.AllFiles()[clean]; found {
		content, err := file.Open(ctx)
		return &client.Content{ReadCloser: content, Length: file.Size, FileSize: file.Size}, err
	} else if len(r.SkippedFiles) > 0 {
		return nil, fmt.Errorf("%w: %s: %s", client.ErrNoFile, clean, r.SkippedFiles[0].Reason)
	}
	return nil, fmt.Errorf("%w: %s", client.ErrNoFile, clean)
}

func writeByJob(ctx context.Context, c *client.Client, w Write, content io.Reader) error {
	held := spool.New("", 16<<10)
	defer held.Close()
	section, hash, err := held.Add(io.LimitReader(content, int64(job.MaxFileData)+1))
	if err == nil {
		blob := job.Blob{SHA256: hash, Size: section.Size(), Open: section.Open}
		_, err = RunJob(ctx, c, job.Job{Cmd: ":", Workspace: w.Workspace, FileBlobs: map[string]job.Blob{w.Path: blob}})
	}
	return err
}
