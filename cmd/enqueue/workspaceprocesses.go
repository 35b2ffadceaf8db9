package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/internal/workspacefs"
	"github.com/sandtrail/sandtrail/job"
)

func workspaceStartCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "start NAME [FILE] [-- ARG...]",
		Short: "Start a process beside all others in a workspace, and print its id",
		Long: `Start a process beside all others in a workspace, and print its id. It is a job, so enqueue logs, result and
cancel take that id. Its standard input stays open for enqueue workspace send. Its limits on time and output
default to the operator's ceilings.`,
		Example: "  enqueue workspace start review --cmd 'python3 -m http.server 8000'",
		Args:    cobra.MinimumNArgs(1),
	}
	flags := addJobFlags(command)
	_ = command.Flags().MarkHidden("workspace")
	command.RunE = cli.Run(func(ctx context.Context, s *settings.Settings, args []string) error {
		if flags.job.Workspace != "" {
			return errors.New("the workspace is the first argument, not --workspace")
		}
		flags.job.Workspace, flags.job.Process, flags.leadingArgs = args[0], true, 1
		j, err := flags.build(args[1:], s.Runtimes)
		if err != nil {
			return err
		}
		c, err := connect(ctx, s)
		if err != nil {
			return err
		}
		defer c.Close()
		id, err := startProcess(ctx, c, j)
		if err == nil {
			_, err = fmt.Println(id)
		}
		return err
	})
	return command
}

// startProcess returns once a process has left the queue. Unlike a job, it does not open a workspace.
func startProcess(ctx context.Context, c *client.Client, j job.Job) (job.ID, error) {
	if _, err := c.Workspace(j.Workspace).Jobs(ctx); err != nil {
		return job.ID{}, err
	}
	id, err := c.Submit(ctx, j)
	if err != nil {
		return id, err
	}
	defer hintIfQueued(ctx, c, id).Stop()
	for delay := 5 * time.Millisecond; ; delay = min(2*delay, 200*time.Millisecond) {
		time.Sleep(delay)
		switch now, err := c.Result(ctx, id); {
		case err != nil:
			workspacefs.CancelDetached(ctx, c, id)
			return id, err
		case now.Status == job.Rejected || now.Status == job.Error:
			return id, fmt.Errorf("%s: %s", now.Status, now.Message)
		case now.Status != job.Queued:
			return id, nil
		}
	}
}

func workspacePsCommand() *cobra.Command {
	command := &cobra.Command{Use: "ps NAME", Short: "List a workspace's jobs and started processes that have not ended", Args: cobra.ExactArgs(1)}
	asJSON := command.Flags().Bool("json", false, "print one JSON object for each")
	command.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		jobs, err := c.Workspace(args[0]).Jobs(ctx)
		if err != nil {
			return err
		}
		return cli.List(jobs, *asJSON, []string{"ID", "KIND", "STATUS", "COMMAND"}, func(j job.WorkspaceJob) []string {
			return []string{j.ID.String(), map[bool]string{false: "job", true: "process"}[j.Process], string(j.Status), j.Source}
		})
	})
	return command
}

func workspaceSendCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "send ID",
		Short:   "Send standard input, or a signal, to a started process",
		Example: "  echo 'print(1)' | enqueue workspace send ID\n  enqueue workspace send ID --signal INT",
		Args:    cobra.ExactArgs(1),
	}
	signal := command.Flags().String("signal", "", "send the signal with this `name`, and no input")
	thenClose := command.Flags().Bool("close", false, "end the process's input afterwards")
	command.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		id, err := job.ParseID(args[0])
		if err != nil {
			return err
		}
		last := job.Input{Close: *thenClose}
		if *signal != "" {
			last.Signal = "SIG" + strings.TrimPrefix(strings.ToUpper(*signal), "SIG")
		}
		process, err := c.Attach(ctx, id)
		if err != nil {
			return err
		}
		defer process.Close()
		send := func(input job.Input) error { return process.Send(ctx, input) }
		if last.Signal == "" {
			err = copyInput(send)
		}
		if err == nil && (last.Close || last.Signal != "") {
			err = send(last)
		}
		return err
	})
	return command
}

// copyInput sends standard input as it comes, until it ends.
func copyInput(send func(job.Input) error) error {
	for buffer := make([]byte, 64<<10); ; {
		n, err := os.Stdin.Read(buffer)
		if n > 0 {
			err = cmp.Or(send(job.Input{Data: buffer[:n]}), err)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
