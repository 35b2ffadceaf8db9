package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/apiclient"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// neededRoles names the least privileged database role that can run each command.
var neededRoles = map[string]string{
	"list": "auditor", "show": "auditor", "export": "auditor",
	"replay": "reader", "verify": "reader", "receipt": "reader",
	"rerun": "producer", "erase": "eraser", "hold": "eraser", "purge": "eraser",
	"access": "auditor", "changes": "auditor", "retention": "auditor", "set": "eraser", "unset": "eraser",
}

// withStore is like cli.WithStore, but adds the required role to a permission error.
func withStore(action func(context.Context, *settings.Settings, *store.Store, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		err := cli.WithStore(action)(command, args)
		if store.IsPermissionDenied(err) {
			return fmt.Errorf("%w; `%s` needs the role sandtrail_%s", err, command.CommandPath(), neededRoles[command.Name()])
		}
		return err
	}
}

// withRecord uses the database if the settings name one, and otherwise the API.
func withRecord(action func(context.Context, record, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		s, err := settings.Load(command.Flags())
		switch {
		case err != nil:
			return err
		case s.DatabaseURL != "":
			return withStore(func(ctx context.Context, s *settings.Settings, db *store.Store, args []string) error {
				return nameFlag(command, action(ctx, &database{db: db, settings: s}, args))
			})(command, args)
		case s.APIURL == "":
			return fmt.Errorf("%w, or SANDTRAIL_API_URL and SANDTRAIL_API_KEY", s.RequireDatabase())
		}
		client, err := apiclient.New(s.APIURL, s.APIKey)
		if err != nil {
			return err
		}
		return nameFlag(command, action(command.Context(), remote{client}, args))
	}
}

// nameFlag rewords the refusal of a request's field, if the command sets that field with a flag.
func nameFlag(command *cobra.Command, err error) error {
	refused, ok := errors.AsType[*job.FieldError](err)
	if problem, overHTTP := errors.AsType[*apiclient.Problem](err); overHTTP {
		refused, ok = &job.FieldError{Field: problem.Field, Reason: problem.Reason}, true
	}
	if !ok {
		return err
	} else if flag := command.Flags().Lookup(strings.ReplaceAll(refused.Field, "_", "-")); flag != nil {
		return fmt.Errorf("--%s: %s", flag.Name, refused.Reason)
	}
	return err
}

// forJob makes a command that takes one job's id.
func forJob(command *cobra.Command, action func(context.Context, record, job.ID) error) *cobra.Command {
	command.Args, command.ValidArgsFunction = cobra.ExactArgs(1), cobra.NoFileCompletions
	command.RunE = withRecord(func(ctx context.Context, r record, args []string) error {
		id, err := findJob(ctx, r, args[0])
		if err != nil {
			return err
		}
		return action(ctx, r, id)
	})
	return command
}

// findJob takes an id, or the last digits of only one.
func findJob(ctx context.Context, r record, text string) (job.ID, error) {
	var f query.Filter
	if id, err := job.ParseID(text); err == nil || f.Add(query.ByID, text) != nil {
		return id, err
	}
	var found []job.ID
	if err := r.jobs(ctx, f, 2, func(j query.Job) error { found = append(found, j.ID); return nil }); err != nil {
		return job.ID{}, err
	} else if len(found) != 1 {
		return job.ID{}, fmt.Errorf("%.40q is not an id, nor the end of exactly one", text)
	}
	return found[0], nil
}
