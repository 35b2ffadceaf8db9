package main

import (
	"context"
	"errors"
	"io"
	"iter"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/escape"
	"github.com/sandtrail/sandtrail/job"
)

func replayCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "replay ID",
		Short: "Play a job's recorded output; nothing is run",
		Long: `Play a job's recorded output: its stdout to stdout, and all else to stderr. Nothing is run.

A file or a pipe gets the exact bytes. On a terminal, control characters are spelled out.`,
	}
	flags := command.Flags()
	speed := flags.Float64("pace", 0, "play at the pace at which it was written; --pace=`N` is N times as fast")
	flags.Lookup("pace").NoOptDefVal = "1"
	attempt := flags.Int("attempt", 0, "play the attempt with this `number` (default the last)")
	raw := flags.Bool("raw", false, "send the exact bytes to a terminal too, so that a recorded terminal looks as it did")
	input := flags.Bool("input", false, "play what a process was sent instead: its input to stdout, and its signals and sizes to stderr")
	return forJob(command, func(ctx context.Context, r record, id job.ID) error {
		if *speed < 0 {
			return errors.New("--pace must not be negative")
		}
		return r.replay(ctx, query.Replay{Job: id, Attempt: *attempt, Input: *input}, func(recording query.Recording) error {
			if !recording.Started {
				cli.Notify("job %s is %s and has not run, so it has no output", id, recording.Status)
			} else if !recording.Status.Ended() {
				cli.Notify("job %s has not ended; this is its output so far", id)
			}
			played, err := play(ctx, recording.Events, *speed, *raw)
			if err == nil && *input && recording.Started && !played {
				cli.Notify("job %s was sent nothing while it ran; its receipt holds any standard input that it was submitted with", id)
			}
			return err
		})
	})
}

// play writes events at once, or if speed is above zero, that many times as fast as they were recorded.
// It reports whether there were any.
func play(ctx context.Context, events iter.Seq2[job.Event, error], speed float64, raw bool) (played bool, err error) {
	streams := [2]io.Writer{os.Stdout, os.Stderr}
	for i, file := range []*os.File{os.Stdout, os.Stderr} {
		if cli.IsTerminal(file) && !raw {
			plain := &escape.Writer{Out: file}
			defer plain.Close()
			streams[i] = plain
		}
	}
	var first, began time.Time
	for e, err := range events {
		if err != nil {
			return played, err
		}
		if !played {
			played, first, began = true, e.Time, time.Now()
		} else if speed > 0 {
			select {
			case <-time.After(time.Duration(float64(e.Time.Sub(first))/speed) - time.Since(began)):
			case <-ctx.Done():
				return played, ctx.Err()
			}
		}
		out := streams[1]
		if e.Phase == job.PhaseRun && (e.Stream == job.Stdout || e.Stream == job.Stdin) {
			out = streams[0]
		}
		if _, err := out.Write(e.Data); err != nil {
			return played, err
		}
	}
	return played, nil
}
