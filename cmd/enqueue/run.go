package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
)

const (
	exitTimedOut = 124
	exitOther    = 125
	exitSignal   = 128
	exitMemory   = 137
	// queuedHintDelay is how long a job may wait before the user is told why nothing happens.
	queuedHintDelay = 5 * time.Second
)

func runCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run [FILE] [-- ARG...]",
		Short: "Run one job and stream its output",
		Long: `Run one job and stream its output. Ctrl-C cancels it.

The exit code is the program's own, or 1 if that is 0 and a check failed; or 124 if it timed out, 130 if it was cancelled, 137 if it
ran out of memory, 128+n if signal n killed it, and 125 for anything else.`,
		Example: `  enqueue run hello.py
  enqueue run -r node -e 'console.log(process.argv[2])' -- hello
  echo 3 4 | enqueue run --cmd 'read a b; echo $((a + b))' --wall 2s --memory 64MiB`,
		Annotations: cli.FailsWith(exitOther),
	}
	flags := addJobFlags(command)
	asJSON := command.Flags().Bool("json", false, "print the result as JSON instead of the output")
	detach := command.Flags().Bool("detach", false, "print the job's id and do not wait")
	out := command.Flags().String("out", "", "save the job's outputs in this `folder`; without --output, all of /sandbox")
	diff := command.Flags().String("diff", "", "bring back the changes to the repository as a patch: print it, or with --diff=`FILE` save it")
	command.Flags().Lookup("diff").NoOptDefVal = "-"
	transcript := command.Flags().String("transcript", "", "save an agent's transcript in this `file`")
	command.MarkFlagsMutuallyExclusive("out", "detach")
	command.MarkFlagsMutuallyExclusive("transcript", "detach")
	command.RunE = cli.Run(func(ctx context.Context, s *settings.Settings, args []string) error {
		if flags.job.Diff = *diff != ""; *diff != "-" && *diff != "" && *detach {
			return errors.New("with --detach, give --diff no file; `enqueue result ID --out DIR` saves the patch")
		}
		if _, err := os.Stat(filepath.Dir(*diff)); err != nil {
			return fmt.Errorf("--diff: %w", err)
		}
		j, err := flags.build(args, s.Runtimes)
		if err != nil {
			return err
		}
		if *out != "" && len(j.Outputs) == 0 {
			j.Outputs = []string{"**"}
		}
		c, err := connect(ctx, s)
		if err != nil {
			return err
		}
		defer c.Close()
		id, err := c.Submit(ctx, j)
		if err != nil {
			return err
		}
		if *detach {
			_, err = fmt.Println(id)
			return err
		}
		if !*asJSON {
			c = c.WithBlobs()
		}
		result, err := waitOrCancel(ctx, c, id, !*asJSON)
		if err != nil {
			return fmt.Errorf("job %s: %w", id, err)
		}
		if *asJSON {
			if err := cli.JSONLines(os.Stdout).Encode(result); err != nil {
				return err
			}
		} else {
			printCell(result.Cell)
			printNotices(result.Notices)
			printChecks(result.Checks)
		}
		if *diff != "" && (*diff != "-" || !*asJSON) {
			err = savePatch(ctx, *diff, result)
		}
		if *transcript != "" {
			err = errors.Join(err, saveTranscript(ctx, *transcript, result))
		}
		if err != nil {
			return fmt.Errorf("job %s: %w", id, err)
		}
		if *out != "" {
			if err := saveFiles(ctx, *out, result); err != nil {
				return fmt.Errorf("job %s: %w", id, err)
			}
		} else if n := len(result.AllFiles()); n > 0 && len(j.Outputs) > 0 && !*asJSON {
			cli.Notify("enqueue: `enqueue result %s --out DIR` saves the job's %d files", id, n)
		}
		return exitFor(result)
	})
	return command
}

func hintIfQueued(ctx context.Context, c *client.Client, id job.ID) *time.Timer {
	return time.AfterFunc(queuedHintDelay, func() {
		if now, err := c.Result(ctx, id); err == nil && now.Status == job.Queued {
			cli.Notify("job %s is still queued; `worker status` says why", id)
		}
	})
}

// waitOrCancel waits for a job, and cancels it if ctx ends first.
func waitOrCancel(ctx context.Context, c *client.Client, id job.ID, stream bool) (job.Result, error) {
	defer hintIfQueued(ctx, c, id).Stop()
	var err error
	if stream {
		err = printOutput(c.Follow(ctx, id, 0), 0, true)
	}
	var result job.Result
	if err == nil {
		result, err = c.Wait(ctx, id)
	}
	if ctx.Err() == nil || err == nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer cancel()
	if _, err := c.Cancel(ctx, job.Filter{IDs: []job.ID{id}}); err != nil {
		return result, err
	}
	return c.Wait(ctx, id)
}

// linuxSignals lists Linux's signals in order of number. The local numbers cannot be used, because the job ran on Linux
// and this command may not.
var linuxSignals = strings.Fields(`HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT
	CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`)

func exitFor(r job.Result) error {
	code := exitOther
	switch r.Status {
	case job.Succeeded:
		if slices.ContainsFunc(r.Checks, func(c job.CheckResult) bool { return c.Status != job.Succeeded }) {
			return &cli.ExitError{Code: 1}
		}
		return nil
	case job.Failed:
		if r.ExitCode != nil && *r.ExitCode != 0 {
			return &cli.ExitError{Code: *r.ExitCode}
		}
		name := strings.TrimPrefix(r.Signal, "SIG")
		realtime, _ := strconv.Atoi(name)
		if number := cmp.Or(slices.Index(linuxSignals, name)+1, realtime); number > 0 {
			code = exitSignal + number
		}
	case job.TimedOut:
		code = exitTimedOut
	case job.Cancelled:
		code = cli.ExitInterrupted
	case job.OutOfMemory:
		code = exitMemory
	default:
	}
	return &cli.ExitError{Code: code, Err: errors.New(string(r.Status) + ": " + r.Message)}
}
