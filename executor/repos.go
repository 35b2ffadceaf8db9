package executor

import (
	"context"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/job"
)

type (
	// Repos is what a job's repositories add to its task: checkouts, variables, a user and lifecycle commands.
	Repos = attempt.Repos
	// Checkout is a repository in a folder under /sandbox.
	Checkout = attempt.Checkout
	// Remote has git reach a URL through one of the Egress's brokers.
	Remote = attempt.Remote
	// Step is a program that prepares a job.
	Step = attempt.Step
	// Content is bytes that can be read any number of times.
	Content = guestconn.Content
	// Text is Content in memory.
	Text = guestconn.Text
	// Ended is the error of a Step that did not succeed. It carries the outcome for the job.
	Ended = attempt.Ended
)

// runAlone runs a job in a workspace of its own, so that the servers which its lifecycle commands start last until its end.
func (e *Executor) runAlone(ctx context.Context, config attempt.Config, run func(attempt.Config) (job.Outcome, error)) (job.Outcome, error) {
	config.Workspace, config.Alone = new(attempt.Workspace), true
	defer func() {
		if box := config.Workspace.Box(); box == nil {
			return
		} else if _, err := box.KillProcesses(); err != nil || ctx.Err() != nil {
			e.pool.Destroy(box)
		} else {
			e.pool.Discard(box)
		}
	}()
	return run(config)
}
