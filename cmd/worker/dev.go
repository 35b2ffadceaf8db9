package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"sync"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/dev/devstack"
	"github.com/sandtrail/sandtrail/internal/settings"
)

func devCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "dev",
		Short: "Run a whole private stack: Postgres, Redis, a worker and the API",
		Long: `Run a whole private stack in the foreground: Postgres, Redis, a worker and the API, on free loopback ports.

Its data lasts across restarts. When it is ready it writes DIR/env, which a shell can source.
With the default DIR, the other commands find the stack by themselves.`,
		Args: cobra.NoArgs,
	}
	dir := command.Flags().String("dir", settings.DevDir(), "`folder` for the stack's data")
	addWorkerFlags(command)
	addListenFlag(command, "a free port on loopback")
	command.RunE = cli.Run(func(ctx context.Context, s *settings.Settings, _ []string) error {
		abort, stop := secondSignal(ctx)
		defer stop()
		if chooseBackend(ctx, s); s.Slots > 0 && s.UsesImages() {
			if err := buildImages(ctx, s, []string{"bash", "python"}, io.Discard); err != nil {
				return err
			}
		}
		stack, err := devstack.Start(ctx, *dir)
		if err != nil {
			return err
		}
		defer stack.Stop()
		s.DatabaseURL, s.RedisURL = stack.DatabaseURL, stack.RedisURL
		s.Images.OnDemand, s.Packages.CacheDir = true, cmp.Or(s.Packages.CacheDir, filepath.Join(stack.Dir, "packages"))
		return runDevStack(ctx, abort, s, stack)
	})
	return command
}

// runDevStack runs a worker and the API on the stack, until it is told to stop or Postgres or Redis dies.
func runDevStack(drain, abort context.Context, s *settings.Settings, stack *devstack.Stack) error {
	abort, fail := context.WithCancelCause(abort)
	defer fail(nil)
	drain, stop := context.WithCancel(drain)
	defer stop()
	context.AfterFunc(abort, stop)
	go func() {
		select {
		case <-stack.Postgres.Exited():
			fail(stack.Postgres.Failure())
		case <-stack.Redis.Exited():
			fail(stack.Redis.Failure())
		case <-abort.Done():
		}
	}()
	variables := map[string]string{"SANDTRAIL_DATABASE_URL": s.DatabaseURL, "SANDTRAIL_REDIS_URL": s.RedisURL}
	if s.Backend != "" {
		variables["SANDTRAIL_BACKEND"] = s.Backend
	}
	if s.MicroVM.Emulate {
		variables["SANDTRAIL_MICROVM_EMULATE"] = "true"
	}
	if s.Blobs.URL != "" {
		variables["SANDTRAIL_BLOBS_URL"] = s.Blobs.URL
	}
	if err := requireDevSignatures(drain, s, stack.Dir); err != nil {
		return err
	}
	if err := cmp.Or(useDevLedger(s, stack.Dir, variables), useDevSecrets(s, stack.Dir, variables), useDevWebhookKey(s, stack.Dir, variables)); err != nil {
		return err
	}
	// The API outlasts the worker's drain, so that followers see their jobs end.
	serving, stopServing := context.WithCancel(abort)
	var api sync.WaitGroup
	defer api.Wait()
	defer stopServing()
	err := runWorker(drain, abort, s, func() {
		ready := make(chan struct{})
		api.Go(func() { fail(serveDevAPI(serving, s, stack.Dir, variables, func() { close(ready) })) })
		select {
		case <-ready:
		case <-abort.Done():
			return
		}
		if err := settings.WriteEnvFile(stack.EnvFile(), variables); err != nil {
			fail(err)
			return
		}
		printConsoleURL(variables)
		if stack.Dir != settings.DevDir() {
			cli.Notify("In another shell, first run:  . '%s'", stack.EnvFile())
		}
		cli.Notify("Ready. Try:  enqueue run -r python -e 'print(6 * 7)'")
	})
	if cause := context.Cause(abort); cause != nil && !errors.Is(cause, context.Canceled) {
		return cause
	}
	return err
}
