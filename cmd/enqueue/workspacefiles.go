package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/job"
)

func workspaceLsCommand() *cobra.Command {
	command := &cobra.Command{Use: "ls NAME [PATH]", Short: "List a folder of a workspace, or describe one file", Args: cobra.RangeArgs(1, 2)}
	asJSON := command.Flags().Bool("json", false, "print one JSON object for each entry")
	command.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		w, name := c.Workspace(args[0]), strings.Join(args[1:], "")
		page, err := w.List(ctx, name, "", 0)
		entries := page.Entries
		for err == nil && page.Next != "" {
			page, err = w.List(ctx, name, page.Next, 0)
			entries = append(entries, page.Entries...)
		}
		if errors.Is(err, client.ErrNoFile) {
			entries = make([]job.FileInfo, 1)
			entries[0], err = w.Stat(ctx, name)
		}
		if err != nil {
			return err
		}
		return cli.List(entries, *asJSON, []string{"TYPE", "MODE", "SIZE", "MODIFIED", "PATH"}, func(f job.FileInfo) []string {
			if f.Type == job.SymbolicLink {
				f.Path += " -> " + f.Target
			}
			return []string{string(f.Type), f.Mode.String(), fmt.Sprint(f.Size), f.ModifiedAt.Format(time.RFC3339), f.Path}
		})
	})
	return command
}

func workspaceRmCommand() *cobra.Command {
	return &cobra.Command{
		Use: "rm NAME PATH...", Short: "Remove files, links or whole folders of a workspace", Args: cobra.MinimumNArgs(2),
		RunE: withClient(func(ctx context.Context, c *client.Client, args []string) (err error) {
			for _, name := range args[1:] {
				err = errors.Join(err, c.Workspace(args[0]).Remove(ctx, name, true))
			}
			return err
		}),
	}
}

func workspaceMvCommand() *cobra.Command {
	return &cobra.Command{
		Use: "mv NAME PATH NEW", Short: "Rename a file, link or folder of a workspace", Args: cobra.ExactArgs(3),
		RunE: withClient(func(ctx context.Context, c *client.Client, args []string) error {
			return c.Workspace(args[0]).Move(ctx, args[1], args[2])
		}),
	}
}

func workspaceWatchCommand() *cobra.Command {
	return &cobra.Command{
		Use: "watch NAME [PATH]", Short: "Print a JSON object for each change in or beneath a folder, until interrupted", Args: cobra.RangeArgs(1, 2),
		RunE: withClient(func(ctx context.Context, c *client.Client, args []string) error {
			watch, err := c.Workspace(args[0]).Watch(ctx, strings.Join(args[1:], ""), true)
			if err != nil {
				return err
			}
			defer watch.Close()
			cli.Notify("watching")
			for encoder := cli.JSONLines(os.Stdout); err == nil; {
				var event job.FileEvent
				if event, err = watch.Next(); err == nil {
					err = encoder.Encode(event)
				}
			}
			return err
		}),
	}
}
