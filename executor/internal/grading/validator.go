package grading

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/layout"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/job"
)

var definesMain = regexp.MustCompile(`\bmain\s*\(|__main__`)

// validator is a custom validator, built and ready to run.
type validator struct {
	runner  *attempt.Runner
	attempt *attempt.Attempt
	files   []guestconn.File
	args    []string
	limits  job.Limits
	// passes is zero unless the validator may ask for further ones.
	passes int
	// secrets are the job's. The validator may repeat them, since it reads the program's output.
	secrets *mask.Secrets
}

// buildLog keeps what a validator's compiler writes out of the job's output.
type buildLog struct {
	mask.Sink
	text strings.Builder
}

func (l *buildLog) Output(_ job.Phase, _ job.Stream, data []byte) { l.text.Write(data) }

// validatorJob says how to run a validator as if it were a job.
func validatorJob(v job.Validator, language layout.Language) (job.Job, error) {
	// Checker.Program has layout compile it from all of its sources.
	j := job.Job{Code: v.Code, Files: maps.Clone(v.Files), Args: v.Args, Checker: job.Checker{Program: &v}}
	_, build := v.Files["build"]
	_, run := v.Files["run"]
	switch {
	case v.Code != "":
		return j, nil
	case build:
		j.Setup = "chmod +x build && ./build && chmod +x run"
		fallthrough
	case run:
		j.Cmd = `chmod +x run && exec ./run "$@"`
		return j, nil
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(v.Files)), func(name string) bool { return strings.Contains(name, "/") || !language.IsSource(name) })
	if len(names) == 0 {
		return j, judgeError("the validator has no code, no script named run, and no source file of the runtime %s", v.Runtime)
	}
	entry := slices.IndexFunc(names, func(name string) bool { return name == language.FileName || name == "__main__.py" })
	if entry < 0 {
		entry = max(slices.IndexFunc(names, func(name string) bool { return definesMain.MatchString(v.Files[name]) }), 0)
	}
	j.FileName, j.Code = names[entry], v.Files[names[entry]]
	delete(j.Files, j.FileName)
	return j, nil
}

// buildValidator compiles the job's validator, unless one of this tenant's jobs has done so lately.
func (g *Grader) buildValidator(ctx context.Context, task Task) (v *validator, err error) {
	graded, config := task.Program, task.Validator
	if config.Job, err = validatorJob(*graded.Job.Checker.Program, config.Runtime.Language); err != nil {
		return nil, err
	}
	if config.Job.Isolation = graded.Job.Isolation; len(graded.Job.Secrets) > 0 {
		config.Job.Isolation = job.Fresh
	}
	config.Tenant, config.Lease, config.Secondary = graded.Tenant, graded.Lease, true
	log := &buildLog{Sink: task.Sink}
	v = &validator{runner: g.runner, attempt: g.runner.New(config, new(mask.Set).Masker(), log), args: config.Job.Args, limits: config.Limits, secrets: task.Secrets}
	v.passes = graded.Job.Checker.Passes

	sources, recipe := v.attempt.Layout(), sha256.New()
	fmt.Fprintf(recipe, "%q %q %q", config.ImageDigest, sources.Setups, sources.Compile)
	for _, f := range sources.Files {
		text, err := guestconn.ReadText(ctx, f.Content, f.Content.Size())
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(recipe, "%q %d %s", f.Path, len(text), text)
	}
	key := cacheKey{graded.Tenant, fmt.Sprintf("validator %x", recipe.Sum(nil))}
	v.files, err = g.cache.get(ctx, key, func() ([]guestconn.File, error) { return v.build(ctx) })
	if early, ok := errors.AsType[attempt.Ended](err); ok && early.Status != job.Cancelled {
		return nil, judgeError("%s", shorten(task.Secrets, withLastError("the validator could not be built: "+early.Message, log.text.String())))
	}
	return v, err
}

// build returns the validator's files in memory, so that they can outlast this job.
func (v *validator) build(ctx context.Context) ([]guestconn.File, error) {
	defer v.attempt.Close()
	files, err := v.attempt.Build(ctx)
	if err != nil {
		return nil, err
	}
	files = slices.Clone(files)
	for i, f := range files {
		text, err := guestconn.ReadText(ctx, f.Content, f.Content.Size())
		if err != nil {
			return nil, err
		}
		files[i].Content = guestconn.Text(text)
	}
	return files, nil
}
