package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/internal/workspacefs"
	"github.com/sandtrail/sandtrail/job"
)

func workspaceCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "workspace",
		Short: "List, fill, read and close workspaces",
		Long: `A workspace is a box whose files and background processes last between jobs. The first job that
names one (enqueue run --workspace NAME) opens it, and fixes its image, memory, disk, processes and cpus.

put and get are jobs too: they wait their turn, are on the record, and have secrets masked.`,
	}
	command.AddCommand(workspaceListCommand(), workspacePutCommand(), workspaceGetCommand(), &cobra.Command{
		Use:   "close NAME",
		Short: "Cancel a workspace's jobs, discard its files, and free its name",
		Args:  cobra.ExactArgs(1),
		RunE: withClient(func(ctx context.Context, c *client.Client, args []string) error {
			return c.CloseWorkspace(ctx, args[0])
		}),
	})
	return command
}

func workspaceListCommand() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List the tenant's workspaces", Args: cobra.NoArgs}
	asJSON := command.Flags().Bool("json", false, "print one JSON object for each workspace")
	command.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		all, err := c.Workspaces(ctx)
		if err != nil {
			return err
		}
		return cli.List(all, *asJSON, []string{"NAME", "STATE", "HOST", "RUNTIME", "MEMORY", "LAST USED"}, func(w job.Workspace) []string {
			return []string{w.Name, string(w.State), w.Host, w.Runtime, w.Limits.Memory.String(), w.UsedAt.Format(time.RFC3339)}
		})
	})
	return command
}

func workspacePutCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "put NAME LOCAL [PATH]",
		Short:   "Copy a file, or a folder's files, into a workspace",
		Example: "  enqueue workspace put --runtime python review ./project\n  enqueue workspace put review notes.txt docs/notes.txt",
		Args:    cobra.RangeArgs(2, 3),
	}
	j := job.Job{Cmd: ":"}
	command.Flags().StringVarP(&j.Runtime, "runtime", "r", "", "the runtime's `name`, if this opens the workspace (default bash)")
	addLimitFlags(command.Flags(), &j.Limits)
	command.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		local, target := args[1], strings.Join(args[2:], "")
		info, err := os.Stat(local)
		if err != nil {
			return err
		}
		b := newFileSet()
		switch {
		case info.IsDir():
			err = b.addFolder(local)
		case target == "" || strings.HasSuffix(target, "/"):
			err = b.add(filepath.Base(local), local)
		default:
			err, target = b.add(target, local), ""
		}
		if err != nil {
			return err
		}
		j.Workspace, j.Files, j.FileBlobs = args[0], map[string]string{}, map[string]job.Blob{}
		for name, content := range b.files {
			j.Files[path.Join(target, name)] = content
		}
		for name, blob := range b.blobs {
			j.FileBlobs[path.Join(target, name)] = blob
		}
		_, err = moveFiles(ctx, c, j)
		return err
	})
	return command
}

func workspaceGetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "get NAME PATH...",
		Short:   "Print a workspace's file, or save those that match",
		Example: "  enqueue workspace get review report.txt\n  enqueue workspace get review 'out/**' --out results",
		Args:    cobra.MinimumNArgs(2),
	}
	out := command.Flags().String("out", "", "save the files in this `folder`")
	command.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		if err := workspacefs.Exists(ctx, c, args[0]); err != nil {
			return err
		}
		r, err := moveFiles(ctx, c, job.Job{Cmd: ":", Workspace: args[0], Outputs: args[1:]})
		files := r.AllFiles()
		switch n := len(files); {
		case err != nil:
			return err
		case n == 0 && len(r.SkippedFiles) > 0:
			return fmt.Errorf("%s: %s", r.SkippedFiles[0].Path, r.SkippedFiles[0].Reason)
		case *out != "":
			return saveFiles(ctx, *out, r)
		case n+len(r.SkippedFiles) != 1:
			return fmt.Errorf("%d paths match; give --out to save them", n+len(r.SkippedFiles))
		}
		content, err := slices.Collect(maps.Values(files))[0].Open(ctx)
		if err != nil {
			return err
		}
		defer content.Close()
		_, err = spool.Copy(os.Stdout, content)
		return err
	})
	return command
}

// moveFiles runs a job that only moves files.
func moveFiles(ctx context.Context, c *client.Client, j job.Job) (job.Result, error) {
	id, err := c.Submit(ctx, j)
	if err != nil {
		return job.Result{}, err
	}
	r, err := waitOrCancel(ctx, c.WithBlobs(), id, false)
	if err == nil && r.Status != job.Succeeded {
		err = fmt.Errorf("%s: %s", r.Status, r.Message)
	}
	return r, err
}
