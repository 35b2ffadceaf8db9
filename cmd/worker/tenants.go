package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const noCap = "none"

func tenantsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "tenants",
		Short: "List and set each tenant's fleet-wide caps",
		Long: `List each tenant's running and queued jobs, and its fleet-wide caps on them.

The caps of the name * hold for each tenant that has none of its own.`,
		Args: cobra.NoArgs,
	}
	asJSON := command.Flags().Bool("json", false, "print one JSON object a line")
	command.RunE = cli.WithStore(func(ctx context.Context, _ *settings.Settings, db *store.Store, _ []string) error {
		tenants, err := db.Tenants(ctx)
		if err != nil {
			return err
		}
		return cli.List(tenants, *asJSON, []string{"TENANT", "RUNNING", "MAX RUNNING", "QUEUED", "MAX QUEUED"}, func(t store.Tenant) []string {
			return []string{t.Name, fmt.Sprint(t.Running), capText(t.MaxRunning), fmt.Sprint(t.Queued), capText(t.MaxQueued)}
		})
	})
	command.AddCommand(setTenantCommand(), unsetTenantCommand())
	return command
}

func setTenantCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "set TENANT",
		Short:   "Give a tenant caps of its own; one that is not named stays as it is",
		Example: "  worker tenants set '*' --max-running 20\n  worker tenants set evals --max-running none --max-queued 100000",
		Args:    cobra.ExactArgs(1),
	}
	var running, queued capFlag
	command.Flags().Var(&running, "max-running", "most jobs that run at once; further ones wait")
	command.Flags().Var(&queued, "max-queued", "most jobs that wait; a submission past it is refused")
	command.MarkFlagsOneRequired("max-running", "max-queued")
	command.RunE = cli.WithStore(func(ctx context.Context, _ *settings.Settings, db *store.Store, args []string) error {
		name := args[0]
		if err := job.ValidateName("tenant", name); err != nil && name != store.AnyTenant {
			return err
		}
		tenants, err := db.Tenants(ctx)
		if err != nil {
			return err
		}
		// The first is AnyTenant.
		caps := tenants[max(slices.IndexFunc(tenants, func(t store.Tenant) bool { return t.Name == name }), 0)].Caps
		caps.MaxRunning, caps.MaxQueued = running.or(caps.MaxRunning), queued.or(caps.MaxQueued)
		if err := db.SetCaps(ctx, name, caps); err != nil {
			return err
		}
		cli.Notify("%s: max running %s, max queued %s", name, capText(caps.MaxRunning), capText(caps.MaxQueued))
		return nil
	})
	return command
}

func unsetTenantCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "unset TENANT",
		Short: "Remove a tenant's own caps, so that those of * hold for it",
		Args:  cobra.ExactArgs(1),
		RunE: cli.WithStore(func(ctx context.Context, _ *settings.Settings, db *store.Store, args []string) error {
			had, err := db.UnsetCaps(ctx, args[0])
			if err == nil && !had {
				return fmt.Errorf("tenant %q has no caps of its own", args[0])
			}
			return err
		}),
	}
}

func capText(limit *int32) string {
	if limit == nil {
		return noCap
	}
	return fmt.Sprint(*limit)
}

// capFlag is a count or noCap.
type capFlag struct {
	given bool
	limit *int32
}

func (f *capFlag) Set(text string) error {
	if *f = (capFlag{given: true}); strings.EqualFold(text, noCap) {
		return nil
	}
	count, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return errors.New("give a whole number from 0 to 2147483647, or " + noCap)
	}
	f.limit = new(int32(count))
	return nil
}

func (*capFlag) String() string { return "" }
func (*capFlag) Type() string   { return "N|" + noCap }

func (f *capFlag) or(current *int32) *int32 {
	if f.given {
		return f.limit
	}
	return current
}
