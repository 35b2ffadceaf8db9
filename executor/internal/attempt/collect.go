package attempt

import (
	"context"
	"io"
	"slices"

	"github.com/sandtrail/sandtrail/executor/internal/layout"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// endsWithProgram reports whether the box is of no more use once the job's program has ended.
func (a *Attempt) endsWithProgram() bool {
	return a.layout.Outputs == nil && !a.layout.Transcript && !a.config.Job.Diff && len(a.config.Job.Checks) == 0
}

// afterProgram takes what the program left in the box, and then runs the checks on it.
func (a *Attempt) afterProgram(ctx context.Context, s *Session, outcome *job.Outcome) (err error) {
	if a.config.Job.Cell != nil && s.box.Alive() {
		err = a.collectCell(s, outcome)
	}
	if err == nil && a.layout.Transcript && s.box.Alive() {
		err = a.collectFiles(s, wire.Get{In: a.layout.Private, Globs: []string{job.TranscriptFile}}, outcome)
	}
	if err == nil && a.config.Job.Diff && ctx.Err() == nil {
		err = a.collectPatches(ctx, s, outcome)
	}
	if err == nil && ctx.Err() == nil {
		err = a.runChecks(ctx, s, outcome)
	}
	return err
}

func (a *Attempt) collectOutputs(s *Session, outcome *job.Outcome) error {
	err := a.collectFiles(s, wire.Get{Globs: a.layout.Outputs, Except: layout.Reserved}, outcome)
	if err != nil && !s.box.Alive() && outcome.Limit == job.LimitMemory {
		outcome.SkippedFiles, err = append(outcome.SkippedFiles, job.SkippedFile{Path: ".", Reason: "the box died with the program"}), nil
	}
	return err
}

func (a *Attempt) collectFiles(s *Session, request wire.Get, outcome *job.Outcome) error {
	request.Bytes = int64(a.config.OutputBytes)
	skipped, err := s.Get(request, func(f wire.File, content io.Reader) error { return a.sink.WriteFile(f.Path, content) })
	outcome.SkippedFiles = slices.Concat(outcome.SkippedFiles, skipped)
	return err
}
