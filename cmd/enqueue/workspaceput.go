package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/tartree"
	"github.com/sandtrail/sandtrail/job"
)

func workspacePutCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "put NAME LOCAL [PATH]",
		Short: "Copy a file, or what is in a folder, into a workspace",
		Long: `Copy a file, or what is in a folder, into a workspace, with modes, links and empty folders.
If there is no such workspace, this opens it.`,
		Example: "  enqueue workspace put --all review ./project\n  enqueue workspace put review notes.txt docs/notes.txt",
		Args:    cobra.RangeArgs(2, 3),
	}
	opening := job.Job{Cmd: ":"}
	all := command.Flags().Bool("all", false, "also copy .git, node_modules and the like")
	command.Flags().StringVarP(&opening.Runtime, "runtime", "r", "", "the runtime's `name`, if this opens the workspace (default bash)")
	addLimitFlags(command.Flags(), &opening.Limits)
	command.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		local, target := args[1], strings.Join(args[2:], "")
		info, err := os.Stat(local)
		if err != nil {
			return err
		} else if !info.IsDir() && (target == "" || strings.HasSuffix(target, "/")) {
			target += filepath.Base(local)
		}
		opening.Workspace = args[0]
		_, err = c.Workspace(args[0]).Jobs(ctx)
		// A job also checks the flags against a workspace that exists.
		if missing := errors.Is(err, client.ErrNoWorkspace); missing || opening.Runtime != "" || opening.Limits != (job.Limits{}) {
			if _, err = runFileJob(ctx, c, opening); err == nil && missing {
				cli.Notify("enqueue: opened the new workspace %s", args[0])
			}
		}
		if err == nil && info.IsDir() {
			err = putFolder(ctx, c.Workspace(args[0]), local, target, *all)
		} else if err == nil {
			err = putFile(ctx, c.Workspace(args[0]), local, target)
		}
		if errors.Is(err, client.ErrNotDurable) && !*all {
			return putByJob(ctx, c, opening, local, target, info.IsDir())
		}
		return err
	})
	return command
}

func putFile(ctx context.Context, w client.Workspace, local, target string) error {
	file, err := os.Open(local)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	mode := modeOf(info)
	if _, err := w.Stat(ctx, target); err == nil {
		mode = 0 // A file that exists keeps its own.
	}
	return w.Write(ctx, target, mode, file)
}

func putFolder(ctx context.Context, w client.Workspace, local, target string, all bool) error {
	root, err := os.OpenRoot(local)
	if err != nil {
		return err
	}
	defer root.Close()
	archive, out := io.Pipe()
	defer archive.Close()
	go func() {
		out.CloseWithError(tartree.Pack(out, root, func(name string, kind fs.FileMode) tartree.Choice {
			if !all && slices.Contains(ignoredNames, path.Base(name)) {
				notifyLeftOut(filepath.Join(local, name), "such are copied only with --all")
				return tartree.Leave
			} else if kind&^(fs.ModeDir|fs.ModeSymlink) != 0 {
				notifyLeftOut(filepath.Join(local, name), "it is not a file, a folder or a link")
				return tartree.Leave
			}
			return tartree.Take
		}))
	}()
	return w.Upload(ctx, target, archive)
}

// putByJob is for a workspace that a worker of the first release holds. That keeps neither modes nor links.
func putByJob(ctx context.Context, c *client.Client, j job.Job, local, target string, isFolder bool) (err error) {
	set := newFileSet()
	if isFolder {
		err = set.addFolder(local)
	} else {
		err, target = set.add(target, local), ""
	}
	if err != nil {
		return err
	}
	j.Files, j.FileBlobs = map[string]string{}, map[string]job.Blob{}
	for name, content := range set.files {
		j.Files[path.Join(target, name)] = content
	}
	for name, blob := range set.blobs {
		j.FileBlobs[path.Join(target, name)] = blob
	}
	for name := range set.links {
		notifyLeftOut(filepath.Join(local, name), "it is a symbolic link")
	}
	_, err = runFileJob(ctx, c, j)
	return err
}

// runFileJob runs a job that only opens a workspace or moves files.
func runFileJob(ctx context.Context, c *client.Client, j job.Job) (job.Result, error) {
	id, err := c.Submit(ctx, j)
	if err != nil {
		return job.Result{}, err
	}
	r, err := waitOrCancel(ctx, c.WithBlobs(), id, false)
	if printNotices(r.Notices); err == nil && r.Status != job.Succeeded {
		err = fmt.Errorf("%s: %s", r.Status, r.Message)
	}
	return r, err
}
