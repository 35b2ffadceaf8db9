package worker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/environment"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// buildPoll is how often a job looks whether the build that it waits for has ended.
const buildPoll = 200 * time.Millisecond

// awaitBuild gives the job the image of a build with its key: an earlier one, one under way, or else its own. A build is a
// job, which runs in the slot of the one that needs it, so jobs that wait cannot keep it from starting.
func (p *preparation) awaitBuild(ctx context.Context, e environment.Environment) error {
	claim := store.BuildClaim{For: p.attempt, Job: p.buildJob(e), Key: e.Stage.Key(), ImageDigest: e.Stage.Root().Digest}
	claim.Inputs = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, claim.Job.Network, claim.Job.Limits, p.Asked.Secrets)))
	for awaited := map[job.ID]bool{}; ; {
		builds, err := p.worker.Store.Builds(ctx, p.attempt.Tenant, claim.Key)
		if err != nil {
			return err
		}
		waiting := false
		for _, b := range builds {
			switch usable, err := p.useBuild(ctx, b, claim); {
			case usable || err != nil:
				return err
			case awaited[b.Job] && b.Status == job.SetupFailed && b.Inputs == claim.Inputs:
				return p.buildFailed(b.Job, job.Outcome{Message: b.Message})
			case b.Running && (b.Host == p.worker.Host || p.worker.Images.Registry != ""):
				if waiting = true; !awaited[b.Job] {
					p.sink.Output(job.PhaseSetup, job.Stderr, fmt.Appendf(nil, "waiting for the build %s\n", b.Job))
				}
				awaited[b.Job] = true
			case !slices.Contains(claim.Seen, b.Job):
				claim.Seen = append(claim.Seen, b.Job)
			}
		}
		if !waiting {
			if started, err := p.build(ctx, e, claim); started || err != nil && !errors.Is(err, store.ErrQueueFull) {
				return err
			}
		}
		select {
		case <-time.After(buildPoll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// useBuild takes a build's image, if it made one that this host has or can pull.
func (p *preparation) useBuild(ctx context.Context, b store.Build, claim store.BuildClaim) (usable bool, err error) {
	if b.ImageDigest == "" || slices.Contains(claim.Seen, b.Job) {
		return false, nil
	}
	if _, err = p.worker.Images.Use(ctx, b.ImageDigest); err == nil {
		p.Environment.ImageDigest, p.Environment.Build = b.ImageDigest, b.Job
		p.worker.imageSync.publish(b.ImageDigest)
	} else if !errors.Is(err, executor.ErrNoImage) {
		p.worker.Logger.Warn("an image could not be had, and is built again", "error", err)
	}
	return err == nil, ctx.Err()
}

// buildJob returns a build as the record shows it.
func (p *preparation) buildJob(e environment.Environment) job.Job {
	repo, limits := p.Repos[0], p.worker.Policy.helperLimits(p.task.Limits)
	repo.Ref, repo.Credential = p.trees[0].Commit, ""
	limits.Disk, limits.Wall, limits.CPU = p.worker.Policy.Ceilings.Disk, limits.Setup, 0
	network := job.Network{Mode: job.NetworkFiltered, Allow: p.allowed(), Deny: p.task.Job.Network.Deny}
	// Toolchains come from many hosts, and their build has nothing to give away but the pins.
	if e.From == job.FromToolchains && len(p.Asked.Secrets) == 0 {
		network.Allow = append(network.Allow, "*")
	}
	if len(network.Allow) == 0 {
		network = job.Network{}
	}
	slices.Sort(network.Allow)
	network.Allow = slices.Compact(network.Allow)
	return job.Job{
		Runtime: store.BuildRuntime, Code: e.Stage.String(), Repos: []job.Repo{repo}, Network: network, Limits: limits,
		Secrets: p.namedSecrets(), Priority: p.attempt.Priority, Attempts: 1,
	}
}

// build starts the build and runs it to its end. It does neither if another job has just started one.
func (p *preparation) build(ctx context.Context, e environment.Environment, claim store.BuildClaim) (started bool, err error) {
	w := p.worker
	claim.Token = job.NewID()
	w.lease.track(claim.Token) // If the claim's answer is lost, the heartbeat closes the attempt.
	defer w.lease.untrack(claim.Token)
	a, err := w.Store.StartBuild(ctx, claim)
	if _, invalid := errors.AsType[*job.FieldError](err); invalid {
		return false, environment.Failure("%v", err)
	} else if a == nil {
		return false, err
	}
	var last store.Report
	w.runAttempt(lifetimes{ctx, p.sink.ctx}, &slot{attempt: a, work: func(ctx context.Context, own sink) store.Report {
		last = p.runBuild(ctx, e, claim.Job, own)
		return last
	}})
	w.wakeWaiters(p.sink.ctx, store.Change{ID: a.ID})
	signal(w.imageSync.due)
	if last.Outcome == nil {
		return true, fmt.Errorf("its build %s was lost: %s", a.ID, last.Loss.Reason)
	} else if last.Outcome.Status != job.Succeeded {
		return true, p.buildFailed(a.ID, *last.Outcome)
	}
	p.Environment.ImageDigest, p.Environment.Build = last.Outcome.Environment.ImageDigest, a.ID
	p.notices = append(p.notices, last.Outcome.Notices...)
	return true, nil
}

func (p *preparation) buildFailed(build job.ID, outcome job.Outcome) error {
	p.Environment.Build = build
	message := fmt.Sprintf("the environment could not be built: %s; the job %s has the log", outcome.Message, build)
	if p.Environment.From == job.FromToolchains {
		message += withoutEnvironment
	}
	return executor.Ended{Outcome: job.Outcome{Status: job.SetupFailed, Limit: outcome.Limit, Message: message}}
}

// runBuild returns the report that closes a build's attempt.
func (p *preparation) runBuild(ctx context.Context, e environment.Environment, j job.Job, own sink) store.Report {
	w, a, began := p.worker, own.attempt, time.Now()
	a.Job.Secrets = j.Secrets
	log := w.beginNetworkLog(a, own.recorder, nil)
	checkouts := []job.Checkout{{URL: j.Repos[0].URL, Commit: j.Repos[0].Ref, Path: j.Repos[0].Dir()}}
	outcome := job.Outcome{Status: job.Succeeded}
	err := w.retry(ctx, func(ctx context.Context) error { return w.Store.RecordCheckouts(ctx, a, checkouts, nil, nil) })
	if err == nil {
		err = p.makeImage(ctx, e, j, buildLog{own, p.sink}, log, &outcome)
	}
	switch ended, failed := errors.AsType[executor.Ended](err); {
	case err == nil:
	case errors.Is(context.Cause(ctx), errCancelled):
		outcome = job.Outcome{Status: job.Cancelled, Message: errCancelled.Error()}
	case errors.Is(err, executor.ErrNoDisk):
		w.Logger.Warn("a build has no disk", "error", err)
		outcome = job.Outcome{Status: job.SetupFailed, Message: "a build needs a disk, and " + executor.ErrNoDisk.Error() + "; the worker's log says why"}
	case failed && ctx.Err() == nil:
		outcome = ended.Outcome
	default:
		log.finish(nil)
		return lost(fmt.Sprintf("the worker on %s could not finish the build: %v", w.Host, err), true)
	}
	outcome.Repos, outcome.ExitCode, outcome.Usage = checkouts, nil, &job.Usage{WallMS: time.Since(began).Milliseconds()}
	if log.finish(&outcome); outcome.Limit != "" {
		own.Security(job.SecurityEvent{Type: job.LimitExceeded, Limit: outcome.Limit})
	}
	return store.Report{Outcome: &outcome}
}

// makeImage builds, and adds the image to the outcome.
func (p *preparation) makeImage(ctx context.Context, e environment.Environment, j job.Job, output buildLog, log *networkLog, outcome *job.Outcome) error {
	w, a, rules := p.worker, output.attempt, p.rules()
	rules.Allow = j.Network.Allow
	egress, err := log.NewEgress(rules)
	if err != nil {
		return environment.Failure("%v", err)
	}
	defer egress.Close()
	connect, disconnect := p.connector(log)
	defer disconnect()
	image, err := (&environment.Builder{
		Job: a.ID, Images: w.Images, Connect: connect, Env: w.Policy.Repos.Env, Secrets: j.Secrets, Log: output, Dir: w.Pool.CacheDir, Room: j.Limits.Disk,
		Open: func(ctx context.Context, imageDigest string) (*executor.Helper, error) {
			task := p.helperTask(imageDigest)
			task.Limits, task.ForWorkspace, task.Egress, task.Repos.ImageUser, task.Job.Secrets = j.Limits, true, egress, "0", j.Secrets
			return p.backend.executor.OpenHelper(ctx, task, output)
		},
	}).Build(ctx, e.Stage)
	if err != nil {
		return err
	}
	outcome.Environment = &job.EnvironmentResult{From: e.From, ImageDigest: image.Digest, Build: a.ID}
	// Jobs that wait on other hosts look for it in the registry as soon as the build has ended.
	if err := w.Images.Publish(ctx, image.Digest); err != nil {
		w.Logger.Warn("an image was not pushed", "error", err)
		outcome.Notices = []string{"the image could not be pushed to the fleet's registry, so other hosts may build it again; the worker's log says why"}
		w.imageSync.publish(image.Digest)
	}
	return w.retry(ctx, func(ctx context.Context) error { return w.Store.FinishBuild(ctx, a, image.Digest) })
}

// buildLog makes a build's output its own, and also the setup output of the job that needs it.
type buildLog struct {
	sink
	waiting sink
}

func (l buildLog) Output(_ job.Phase, stream job.Stream, data []byte) {
	l.sink.Output(job.PhaseRun, stream, data)
	l.waiting.Output(job.PhaseSetup, stream, data)
}

func (l buildLog) Write(data []byte) (int, error) {
	l.Output(job.PhaseRun, job.Stdout, data)
	return len(data), nil
}
