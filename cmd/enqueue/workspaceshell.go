package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/workspacefs"
	"github.com/sandtrail/sandtrail/job"
)

// resizeInterval is how often the terminal's size is looked at, since not every system signals a change.
const resizeInterval = 200 * time.Millisecond

func workspaceShellCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "shell NAME",
		Short: "Open a terminal in a workspace",
		Long: `Open a terminal in a workspace. All that is typed and shown is recorded, and audit replay plays it.
The exit code is that of enqueue run.`,
		Args:        cobra.ExactArgs(1),
		Annotations: cli.FailsWith(exitOther),
	}
	j := job.Job{Process: true}
	command.Flags().StringVar(&j.Cmd, "cmd", "HISTFILE=/tmp/.bash_history exec bash", "the bash `command` to run in it")
	command.Flags().Var(cli.Pairs{Into: &j.Env}, "env", "a variable; can be repeated")
	cli.SecretFlag(command.Flags(), &j.Secrets)
	command.Flags().StringSliceVar(&j.Credentials, "credential", nil, "`name` of one of the operator's credentials to use; can be repeated")
	command.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		j.Workspace, j.Terminal = args[0], terminalSize()
		id, err := startProcess(ctx, c, j)
		if err != nil {
			return err
		}
		cli.Notify("enqueue: this terminal is recorded as job %s", id)
		result, err := runTerminal(ctx, c, id, j.Terminal)
		if err != nil {
			workspacefs.CancelDetached(ctx, c, id)
			return fmt.Errorf("job %s: %w", id, err)
		}
		printNotices(result.Notices)
		return exitFor(result)
	})
	return command
}

func terminalSize() job.Terminal {
	columns, rows, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || columns < 1 || rows < 1 {
		return job.Terminal{Rows: 24, Columns: 80}
	}
	return job.Terminal{Rows: rows, Columns: columns}
}

// runTerminal connects the user's terminal to a process's, until the process ends.
func runTerminal(ctx context.Context, c *client.Client, id job.ID, size job.Terminal) (job.Result, error) {
	if cli.IsTerminal(os.Stdin) {
		before, err := term.MakeRaw(int(os.Stdin.Fd()))
		if err != nil {
			return job.Result{}, err
		}
		defer term.Restore(int(os.Stdin.Fd()), before) //nolint:errcheck // Nobody can be told.
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		err := steerTerminal(ctx, c, id, size)
		// Input also fails once the process has ended, and then its result is what counts.
		select {
		case <-ctx.Done():
		case <-time.After(cancelTimeout):
			cancel(err)
		}
	}()
	err := printOutput(c.Follow(ctx, id, 0), 0, true)
	if err != nil {
		return job.Result{}, cmp.Or(context.Cause(ctx), err)
	}
	return c.Wait(ctx, id)
}

// steerTerminal passes on keys and sizes until that fails.
func steerTerminal(ctx context.Context, c *client.Client, id job.ID, size job.Terminal) error {
	process, err := c.Attach(ctx, id)
	if err != nil {
		return err
	}
	defer process.Close()
	var sending sync.Mutex
	send := func(input job.Input) error {
		sending.Lock()
		defer sending.Unlock()
		return process.Send(ctx, input)
	}
	inputEnded := make(chan error, 1)
	go func() { inputEnded <- copyInput(send) }()
	// A terminal has no lasting end of input, so Ctrl-D is sent again for each program that reads on.
	var repeatEnd <-chan time.Time
	for resizes := time.Tick(resizeInterval); err == nil; {
		select {
		case err = <-inputEnded:
			repeatEnd = time.Tick(500 * time.Millisecond)
		case <-repeatEnd:
			err = send(job.Input{Close: true})
		case <-resizes:
			if now := terminalSize(); now != size {
				size, err = now, send(job.Input{Resize: now})
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}
