package attempt

import (
	"context"
	_ "embed"
	"fmt"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

//go:embed diff.sh
var diffScript string

// noteLifecycleChanges keeps out of later patches what the lifecycle steps wrote to a new checkout. If git fails here, it
// does so for the patch too, which reports it.
func (a *Attempt) noteLifecycleChanges(ctx context.Context, s *Session) error {
	for _, c := range a.config.Repos.Checkouts {
		if c.Archive == nil {
			continue
		}
		command, _ := a.diffCommand(s, c, "note")
		command.Output = func(job.Stream, []byte) {}
		if _, err := s.Exec(ctx, command, false); err != nil {
			return err
		}
	}
	return nil
}

func (a *Attempt) diffCommand(s *Session, c Checkout, args ...string) (guestconn.Command, job.Limits) {
	command := a.baseCommand(s, job.PhaseSetup, append([]string{"bash", "-c", diffScript, "diff", c.Commit}, args...))
	limits := s.limits
	limits.Wall, limits.CPU, limits.Output = limits.Setup, 4*limits.Setup, a.config.OutputBytes
	limit(&command.Exec, limits)
	command.Exec.Dir, command.Exec.Env, command.Exec.Private = wire.Absolute(c.Dir), nil, ""
	return command, limits
}

// collectPatches gives the sink each checkout's changes. One that cannot be had is listed as skipped.
func (a *Attempt) collectPatches(ctx context.Context, s *Session, outcome *job.Outcome) error {
	for _, c := range a.config.Repos.Checkouts {
		skipped, err := a.collectPatch(ctx, s, c)
		if err != nil {
			return err
		} else if skipped != "" {
			outcome.SkippedFiles = append(outcome.SkippedFiles, job.SkippedFile{Path: job.PatchFile(c.Dir), Reason: skipped})
		}
	}
	return nil
}

func (a *Attempt) collectPatch(ctx context.Context, s *Session, c Checkout) (skipped string, err error) {
	if !s.box.Alive() {
		return "the box died with the program", nil
	}
	patch, complaint := a.runner.NewSpool(), new(tail)
	defer patch.Close()
	command, limits := a.diffCommand(s, c)
	command.Output = func(stream job.Stream, data []byte) {
		if stream == job.Stdout {
			_, _ = patch.Write(data) // Opening it reports a failure.
		} else {
			complaint.Output(job.PhaseSetup, stream, data)
		}
	}
	exit, err := s.Exec(ctx, command, false)
	if err != nil {
		return "", err
	} else if result := OutcomeOf(exit, limits); result.Status != job.Succeeded {
		said, _ := complaint.text()
		return a.secrets.Text(fmt.Sprintf("%s %.300s", strings.Replace(result.Message, "the program", "git", 1), strings.TrimSpace(said))), nil
	}
	content, err := patch.Open(ctx)
	if err != nil {
		return "", err
	}
	defer content.Close()
	return "", a.sink.WriteFile(job.PatchFile(c.Dir), content)
}
