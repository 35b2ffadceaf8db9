package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/executor/internal/pkgcache"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// installation is a box in which packages are being installed. It holds nothing of the job, since packages
// run code of their own.
type installation struct {
	executor *Executor
	task     Task
	key      string
	wanted   []string
	sink     mask.Sink
}

// install fills a set with the wanted packages, for a job's task.
func (e *Executor) install(ctx context.Context, forJob Task, key string, wanted []string, set *pkgcache.Set, sink mask.Sink) error {
	installer := forJob.Runtime.OnDemand
	i := &installation{executor: e, task: installerTask(forJob), key: key, wanted: wanted, sink: sink}
	defer e.CloseWorkspace(i.task.Workspace)

	var indexes strings.Builder
	if err := i.run(ctx, installer.Indexes, &indexes); err != nil {
		return err
	}
	egress, closeEgress, err := forJob.Install.Open(strings.Fields(indexes.String()))
	if err != nil {
		return setupFailed("%s could not be installed: %v", strings.Join(wanted, ", "), err)
	}
	i.task.Egress = egress
	err = i.run(ctx, installer.Script, nil, wanted...)
	if closeEgress(); err != nil {
		return err
	}
	i.task.Egress = nil
	return i.store(ctx, set)
}

func installerTask(forJob Task) Task {
	const trust = wire.Sandbox + "/ca.pem"
	limits := forJob.Runtime.OnDemand.BoxLimits()
	limits.Wall, limits.CPU = forJob.Limits.Setup, 4*forJob.Limits.Setup
	task := Task{
		Plan: Plan{ImageDigest: forJob.ImageDigest, Limits: limits}, Tenant: forJob.Tenant, Workspace: new(Workspace), Lease: forJob.Lease,
		Job: job.Job{Env: forJob.Install.Env, Files: map[string]string{"tmp/.keep": ""}},
	}
	task.Runtime.Env = []string{"TMPDIR=" + wire.Sandbox + "/tmp", "NO_COLOR=1"}
	if len(forJob.Install.CA) > 0 {
		task.Job.Files["ca.pem"] = string(forJob.Install.CA)
		task.Runtime.Env = append(task.Runtime.Env, wire.CertificateEnv(trust)...)
	}
	return task
}

// run runs one script in the box, which must succeed.
func (i *installation) run(ctx context.Context, script string, stdout io.Writer, args ...string) error {
	i.task.Job.Cmd, i.task.Job.Args = script, args
	sink := &installSink{Sink: i.sink, stdout: stdout}
	outcome, err := i.executor.runMasked(ctx, i.task, sink)
	if i.task.Job.Files = nil; err != nil || outcome.Status == job.Succeeded {
		return err
	} else if outcome.Status == job.Cancelled {
		return attempt.Ended{Outcome: job.Outcome{Status: job.Cancelled, Message: outcome.Message}}
	}
	cause := strings.Replace(outcome.Message, "the program", "the installer", 1)
	return setupFailed("%s could not be installed: %s; see setup_output", failedPackages(i.wanted, sink.tail), cause)
}

// store packs what was installed, hands it to the backend, and saves it.
func (i *installation) store(ctx context.Context, set *pkgcache.Set) error {
	i.task.Limits.Output = 2 * i.task.Limits.Disk
	maxBytes, image := int64(i.task.Limits.Output), i.task.ImageDigest
	raw, rawWriter := io.Pipe()
	draft := i.executor.saved.NewDraft(i.key)
	defer draft.Close()
	stored := make(chan error)
	go func() {
		err := i.executor.addTree(ctx, set, image, io.TeeReader(raw, draft), maxBytes)
		raw.CloseWithError(err)
		stored <- err
	}()
	err := i.run(ctx, "exec tar --create --hard-dereference --directory tree .", rawWriter)
	rawWriter.CloseWithError(err)
	switch failure := <-stored; {
	case err != nil:
		return err
	case failure == nil:
		if err := draft.Commit(); err != nil {
			i.executor.logger.Warn("the packages will not outlast this worker", "error", err)
		}
		return nil
	case errors.Is(failure, pkgcache.ErrBadArchive):
		return setupFailed("%s could not be stored: %v", strings.Join(i.wanted, ", "), failure)
	default:
		return fmt.Errorf("%w: store the packages: %w", ErrNotStarted, failure)
	}
}

// addTree checks an archive on its way to the backend, and notes the versions in it.
func (e *Executor) addTree(ctx context.Context, set *pkgcache.Set, image string, archive io.Reader, maxBytes int64) (err error) {
	clean, cleanWriter := io.Pipe()
	added := make(chan error)
	go func() {
		err := e.backend.AddTree(ctx, set.TreeID, image, io.NopCloser(clean))
		if err == nil {
			_, err = io.Copy(io.Discard, clean)
		}
		clean.CloseWithError(err)
		added <- err
	}()
	set.Versions, err = pkgcache.CleanArchive(cleanWriter, archive, maxBytes)
	cleanWriter.CloseWithError(err)
	return cmp.Or(err, <-added)
}

// restorePackages fills a set from its saved archive, and reports whether it could.
func (e *Executor) restorePackages(ctx context.Context, key, image string, set *pkgcache.Set) bool {
	archive, err := e.saved.Open(key)
	if err != nil {
		return false
	}
	defer archive.Close()
	if err = e.addTree(ctx, set, image, archive, math.MaxInt64); err != nil {
		e.logger.Warn("saved packages cannot be used, and are installed again", "error", errors.Join(err, e.backend.RemoveTree(ctx, set.TreeID)))
	}
	return err == nil
}

func setupFailed(format string, args ...any) error {
	return attempt.Ended{Outcome: job.Outcome{Status: job.SetupFailed, Message: fmt.Sprintf(format, args...)}}
}

// failedPackages names the packages that an installer's error lines mention, or else all of them.
func failedPackages(wanted []string, output []byte) string {
	var errorLines string
	for line := range strings.Lines(strings.ToLower(string(output))) {
		if strings.Contains(line, "err") {
			errorLines += line
		}
	}
	named := slices.DeleteFunc(slices.Clone(wanted), func(request string) bool {
		version := strings.IndexAny(request[1:]+"@", "@=<>!~[")
		return !strings.Contains(errorLines, strings.ToLower(request[:1+version]))
	})
	if len(named) == 0 {
		named = wanted
	}
	return strings.Join(named, ", ")
}

// installSink shows an installer's output as the job's setup output. If stdout is set, it gets that stream instead.
type installSink struct {
	mask.Sink
	stdout io.Writer
	tail   []byte
}

func (s *installSink) Output(_ job.Phase, stream job.Stream, data []byte) {
	if stream == job.Stdout && s.stdout != nil {
		_, _ = s.stdout.Write(data) // Its reader reports its own failure.
		return
	}
	s.tail = append(s.tail[max(len(s.tail)-8<<10, 0):], data...)
	s.Sink.Output(job.PhaseSetup, stream, data)
}
