package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/dev/devstack"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

type finding struct {
	Part   string `json:"part"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
}

type findings []finding

// add records the result of one check, and reports whether it passed.
func (f *findings) add(part, detail string, err error) bool {
	if err != nil {
		detail = err.Error()
	}
	*f = append(*f, finding{part, err == nil, detail})
	return err == nil
}

func doctorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check each part, and say how to mend what is wrong",
		Args:  cobra.NoArgs,
	}
	asJSON := command.Flags().Bool("json", false, "print one JSON object for each part")
	addWorkerFlags(command)
	command.RunE = cli.Run(func(ctx context.Context, s *settings.Settings, _ []string) error {
		var found findings
		if s.DatabaseURL == "" {
			dir, err := devstack.PostgresBin("")
			found.add("postgres", "no fleet is named; `worker dev` will use "+dir, err)
			server, err := devstack.RedisServer()
			found.add("redis", "no fleet is named; `worker dev` will use "+server, err)
		} else {
			found.add("postgres", "answers, commits durably and has the current schema", checkPostgres(ctx, s))
			found.add("redis", "answers and evicts nothing", checkRedis(ctx, s))
			if s.Blobs.URL != "" {
				found.add("blobs", "answers and is the fleet's blob store", checkBlobStore(ctx, s))
			}
		}
		if s.DatabaseURL == "" {
			chooseBackend(ctx, s)
		}
		checkSandbox(ctx, s, &found)
		err := cli.List(found, *asJSON, nil, func(f finding) []string {
			return []string{map[bool]string{true: "ok", false: "FAIL"}[f.OK], f.Part, f.Detail}
		})
		if slices.ContainsFunc(found, func(f finding) bool { return !f.OK }) {
			return &cli.ExitError{Code: 1, Err: err}
		}
		return err
	})
	return command
}

// withCure adds what to do about a failure to connect to the server whose URL is in the variable.
func withCure(err error, variable string) error {
	if _, unreachable := errors.AsType[net.Error](err); unreachable {
		return fmt.Errorf("%w; start it, or correct %s", err, variable)
	}
	return fmt.Errorf("%w; correct %s", err, variable)
}

func checkPostgres(ctx context.Context, s *settings.Settings) error {
	db, err := store.Open(ctx, s.DatabaseURL)
	if err != nil {
		return withCure(err, "SANDTRAIL_DATABASE_URL")
	}
	defer db.Close()
	durable, err := db.CommitsDurably(ctx)
	if err == nil && !durable {
		return errors.New("a crash could lose committed results; turn fsync and synchronous_commit on")
	}
	return errors.Join(err, db.CheckSchema(ctx))
}

func checkBlobStore(ctx context.Context, s *settings.Settings) error {
	db, err := store.Open(ctx, s.DatabaseURL)
	if err != nil {
		return err
	}
	defer db.Close()
	return cmp.Or(db.UseBlobStore(s.Blobs.URL), db.CheckBlobStore(ctx))
}

func checkRedis(ctx context.Context, s *settings.Settings) error {
	if err := s.RequireFleet(); err != nil {
		return err
	}
	q, err := queue.Open(s.RedisURL)
	if err != nil {
		return withCure(err, "SANDTRAIL_REDIS_URL")
	}
	defer q.Close()
	if err := q.Ping(ctx); err != nil {
		return withCure(err, "SANDTRAIL_REDIS_URL")
	}
	return q.Check(ctx)
}

func checkSandbox(ctx context.Context, s *settings.Settings, found *findings) {
	guest, err := findGuest(s)
	if !found.add("guest", guest, err) {
		return
	}
	for _, name := range s.Backends() {
		checkBackend(ctx, s, name, found)
	}
}

func checkBackend(ctx context.Context, s *settings.Settings, kind settings.Backend, found *findings) {
	suffix := ""
	if kind != s.Backends()[0] {
		suffix = " " + string(kind)
	}
	backend, err := openBackend(s, kind, job.NewID(), job.NewID())
	if err != nil {
		found.add("backend"+suffix, "", err)
		return
	}
	defer backend.Close(context.WithoutCancel(ctx))
	if err := backend.Check(ctx); !found.add("backend"+suffix, backend.Describe()+": "+backend.Enforcement(), err) {
		return
	}
	// A further backend's images are the first one's, unless that has the host's programs.
	if kind == s.Backends()[0] || s.Backends()[0] == settings.Bubblewrap {
		checkRuntimes(ctx, s, backend, kind == settings.Bubblewrap, found)
	}
	if digest, err := backend.Resolve(ctx, s.Runtimes["bash"].Image); err == nil {
		found.add("box"+suffix, "a job ran, and was stopped at its memory limit", checkMemoryLimit(ctx, backend, digest))
	}
}

func checkRuntimes(ctx context.Context, s *settings.Settings, backend executor.Backend, hostPrograms bool, found *findings) {
	for _, name := range slices.Sorted(maps.Keys(s.Runtimes)) {
		image := s.Runtimes[name].Image
		_, err := backend.Resolve(ctx, image)
		switch missing := errors.Is(err, executor.ErrNoImage); {
		case !hostPrograms && missing && s.Runtimes[name].Optional:
			image, err = fmt.Sprintf("not built; `worker images build %s` builds it", name), nil
		case !hostPrograms && missing:
			err = fmt.Errorf("the image %s is missing; `worker images build` makes the standard ones", image)
		case missing && name != "bash":
			image, err = "not installed on this host, so its jobs wait for another", nil
		case hostPrograms:
			image = "the host's own"
		}
		found.add("runtime "+name, image, err)
	}
}

// checkMemoryLimit runs a job that exceeds its memory limit, to show that a box starts and that the limit is enforced.
func checkMemoryLimit(ctx context.Context, backend executor.Backend, digest string) error {
	boxes := executor.New(backend, executor.Options{Logger: slog.New(slog.DiscardHandler)})
	defer boxes.Close()
	outcome, err := boxes.Try(ctx, digest, job.Job{Cmd: "printf -v filler %200000000s x", Limits: job.Limits{Memory: 32 * job.MiB, Wall: job.Duration(time.Minute)}})
	if err == nil && outcome.Status != job.OutOfMemory {
		return fmt.Errorf("a job far past its memory limit ended as %s (%s); check the host's cgroups", outcome.Status, outcome.Message)
	}
	return err
}
