package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/job"
)

func workspaceCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "workspace",
		Short: "Work in a box whose files and processes last",
		Long: `A workspace is a box whose files and background processes last between jobs. create opens one, and so does the
first job that names one (enqueue run --workspace NAME). That fixes its image, network, memory, disk, processes and cpus.
Its jobs run one at a time. The commands here do not wait for them, and resume the workspace if it is paused.`,
	}
	command.AddCommand(
		workspaceCreateCommand(), workspaceListCommand(), workspaceForkCommand(), workspaceSnapshotCommand(), workspaceSnapshotsCommand(),
		workspacePutCommand(), workspaceGetCommand(), workspaceLsCommand(), workspaceRmCommand(), workspaceMvCommand(), workspaceWatchCommand(),
		workspaceStartCommand(), workspacePsCommand(), workspaceSendCommand(), workspaceShellCommand(),
		workspaceForwardCommand(), workspacePreviewCommand(),
		&cobra.Command{
			Use: "pause NAME", Short: "End a workspace's processes, save its files, and free its host", Args: cobra.ExactArgs(1),
			RunE: withClient(func(ctx context.Context, c *client.Client, args []string) error {
				return c.Workspace(args[0]).Pause(ctx)
			}),
		},
		&cobra.Command{
			Use: "close NAME", Short: "Cancel a workspace's jobs, discard its files, and free its name", Args: cobra.ExactArgs(1),
			RunE: withClient(func(ctx context.Context, c *client.Client, args []string) error {
				return c.CloseWorkspace(ctx, args[0])
			}),
		},
	)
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

// addSpecFlags adds those of a job's flags that describe a workspace. The function that it returns reads them.
func addSpecFlags(command *cobra.Command) func(name string) (job.WorkspaceSpec, error) {
	f := addJobFlags(&cobra.Command{})
	command.Flags().SortFlags = false
	for name := range strings.FieldsSeq("runtime image package mount user isolation network allow deny memory disk processes cpus label setup setup-file setup-limit env secret " + repoFlagNames) {
		command.Flags().AddFlag(f.flags.Lookup(name))
	}
	for name, usage := range map[string]string{
		"runtime": "runtime's `name` (default bash)", "setup": "a bash `script` to run once", "memory": "limit on memory (default 512MiB; 2GiB with --repo)",
		"disk": "size of /sandbox (default 2GiB)", "env": "a variable for the setup script; can be repeated",
		"isolation": "vm for a microVM, with sudo and a writable root",
	} {
		command.Flags().Lookup(name).Usage = usage
	}
	command.MarkFlagsMutuallyExclusive("setup", "setup-file")
	return func(name string) (job.WorkspaceSpec, error) {
		j := f.normalised()
		err := f.attach(&j)
		if err == nil && j.Setup == "" && len(j.Repos) == 0 && len(j.Env)+len(j.Secrets) > 0 {
			err = errors.New("--env and --secret are for --setup and --repo; each job in the workspace has its own")
		}
		return job.WorkspaceSpec{
			Name: name, Runtime: j.Runtime, Image: j.Image, Packages: j.Packages, Mounts: j.Mounts, Network: j.Network, Limits: j.Limits,
			Labels: j.Labels, Setup: j.Setup, Env: j.Env, Secrets: j.Secrets, User: j.User, Isolation: j.Isolation,
			Repos: j.Repos, Environment: j.Environment,
		}, err
	}
}

func workspaceCreateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "create NAME",
		Short:   "Open a workspace",
		Example: "  enqueue workspace create review --runtime python --allow github.com --memory 2GiB --label ticket=42",
		Args:    cobra.ExactArgs(1),
	}
	var from job.ID
	command.Flags().Var(cli.Text{Into: &from, Kind: "snapshot"}, "from", "start with a snapshot's files, and by default with its workspace's settings")
	readSpec := addSpecFlags(command)
	command.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		spec, err := readSpec(args[0])
		if spec.From = from; err != nil {
			return err
		}
		return reportOpening(ctx, c.CreateWorkspace, spec)
	})
	return command
}

func workspaceForkCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "fork NAME NEW", Short: "Open a workspace with a copy of another's files, and by default its settings", Args: cobra.ExactArgs(2),
	}
	readSpec := addSpecFlags(command)
	command.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		spec, err := readSpec(args[1])
		if err != nil {
			return err
		}
		return reportOpening(ctx, c.Workspace(args[0]).Fork, spec)
	})
	return command
}

func reportOpening(ctx context.Context, open func(context.Context, job.WorkspaceSpec) (job.Result, error), spec job.WorkspaceSpec) error {
	defer time.AfterFunc(2*queuedHintDelay, func() {
		cli.Notify("the workspace is not open yet; if it waits for a worker, `worker status` says why")
	}).Stop()
	result, err := open(ctx, spec)
	if printNotices(result.Notices); err != nil || result.Status == job.Succeeded {
		return err
	} else if result.SetupOutput != "" {
		cli.Notify("%s", strings.TrimSuffix(result.SetupOutput, "\n"))
	}
	return fmt.Errorf("%s: %s", result.Status, result.Message)
}

func workspaceSnapshotCommand() *cobra.Command {
	return &cobra.Command{
		Use: "snapshot NAME", Short: "Keep a snapshot of a workspace's files, and print its id", Args: cobra.ExactArgs(1),
		RunE: withClient(func(ctx context.Context, c *client.Client, args []string) error {
			snapshot, err := c.Workspace(args[0]).Snapshot(ctx)
			if printNotices(snapshot.Notices); err == nil {
				_, err = fmt.Println(snapshot.ID)
			}
			return err
		}),
	}
}

func workspaceSnapshotsCommand() *cobra.Command {
	command := &cobra.Command{Use: "snapshots", Short: "List or delete the tenant's snapshots", Args: cobra.NoArgs}
	asJSON := command.Flags().Bool("json", false, "print one JSON object for each snapshot")
	command.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		all, err := c.Snapshots(ctx)
		if err != nil {
			return err
		}
		return cli.List(all, *asJSON, []string{"ID", "WORKSPACE", "CREATED", "FILES", "SIZE", "ENCRYPTED"}, func(s job.Snapshot) []string {
			return []string{s.ID.String(), s.Workspace, s.CreatedAt.Format(time.RFC3339), fmt.Sprint(s.Files), humanize.IBytes(uint64(s.Bytes)), fmt.Sprint(s.Encrypted)}
		})
	})
	command.AddCommand(&cobra.Command{
		Use: "delete ID...", Short: "Delete snapshots; the workspaces that started from them lose nothing", Args: cobra.MinimumNArgs(1),
		RunE: withClient(func(ctx context.Context, c *client.Client, args []string) (failures error) {
			for _, text := range args {
				id, err := job.ParseID(text)
				if err == nil {
					err = c.DeleteSnapshot(ctx, id)
				}
				failures = errors.Join(failures, err)
			}
			return failures
		}),
	})
	return command
}
