// Package cli holds what the commands share: start-up, flags, exit codes and printing.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/lib/escape"
	"github.com/sandtrail/sandtrail/internal/lib/traceparent"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// ExitInterrupted is the shell's code for Ctrl-C.
	ExitInterrupted = 130
	// failureCode is the key of the annotation that FailsWith sets.
	failureCode = "failure-code"
)

// ExitError ends a command with a code, and with a message if Err is set.
type ExitError struct {
	Code int
	Err  error
}

func (e *ExitError) Error() string { return fmt.Sprint(e.Err) }
func (e *ExitError) Unwrap() error { return e.Err }

// FailsWith returns the annotation that makes a command exit with code instead of 1 on any error, including a bad flag.
func FailsWith(code int) map[string]string { return map[string]string{failureCode: strconv.Itoa(code)} }

// Main runs a command and exits. The first SIGINT or SIGTERM ends its context.
func Main(root *cobra.Command) {
	queue.Silence()
	root.Version, root.SilenceErrors, root.SilenceUsage = Version(), true, true
	root.PersistentFlags().String("config", "", "YAML `file` of settings")
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w (see `%s --help`)", err, command.CommandPath())
	})
	checkArguments(root)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		os.Exit(0)
	}
	exit, explicit := errors.AsType[*ExitError](err)
	switch {
	case explicit:
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		exit = &ExitError{Code: ExitInterrupted}
	default:
		code, _ := strconv.Atoi(command.Annotations[failureCode])
		exit = &ExitError{Code: max(code, 1), Err: err}
	}
	if exit.Err != nil {
		fmt.Fprintf(os.Stderr, "%s: %s\n", root.Name(), escape.Lines(exit.Err.Error()))
	}
	os.Exit(exit.Code)
}

// Action is the body of a command.
type Action func(ctx context.Context, s *settings.Settings, args []string) error

// Run adapts an Action to cobra, and loads the settings before calling it.
func Run(action Action) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		s, err := settings.Load(command.Flags())
		if err != nil {
			return err
		}
		return action(traceparent.With(command.Context(), os.Getenv("TRACEPARENT")), s, args)
	}
}

// Notify prints a message for the user to standard error, with control characters escaped.
func Notify(format string, args ...any) {
	fmt.Fprintln(os.Stderr, escape.Lines(fmt.Sprintf(format, args...)))
}

// version is set by the Makefile; `go install` supplies the module's.
var version string

// Version names this build.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

// WithStore is Run for a command that works on the database.
func WithStore(action func(ctx context.Context, s *settings.Settings, db *store.Store, args []string) error) func(*cobra.Command, []string) error {
	return Run(func(ctx context.Context, s *settings.Settings, args []string) error {
		if err := s.RequireDatabase(); err != nil {
			return err
		}
		db, err := store.Open(ctx, s.DatabaseURL)
		if err != nil {
			return err
		}
		defer db.Close()
		if err := cmp.Or(db.CheckSchema(ctx), db.UseBlobStore(s.Blobs.URL)); err != nil {
			return err
		}
		return action(ctx, s, db, args)
	})
}
