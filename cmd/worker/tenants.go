package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	noCap        = "none"
	anyIsolation = "any"
	maxWeight    = 1000
)

func tenantsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "tenants",
		Short: "List and set each tenant's weight and fleet-wide caps",
		Long: `List each tenant's running and queued jobs, its fleet-wide caps on them, and its weight.

The caps and the weight of the name * hold for each tenant that has none of its own.`,
		Args: cobra.NoArgs,
	}
	asJSON := command.Flags().Bool("json", false, "print one JSON object a line")
	command.RunE = cli.WithStore(func(ctx context.Context, _ *settings.Settings, db *store.Store, _ []string) error {
		tenants, err := db.Tenants(ctx)
		if err != nil {
			return err
		}
		return cli.List(tenants, *asJSON, []string{"TENANT", "RUNNING", "MAX RUNNING", "QUEUED", "MAX QUEUED", "WEIGHT", "SNAPSHOTS", "ISOLATION"}, func(t store.Tenant) []string {
			return []string{
				t.Name, fmt.Sprint(t.Running), capText(t.MaxRunning), fmt.Sprint(t.Queued), capText(t.MaxQueued), fmt.Sprint(t.Weight),
				fmt.Sprintf("%s of %v", humanize.IBytes(uint64(t.SnapshotBytes)), job.Size(t.SnapshotQuota)), isolationText(t),
			}
		})
	})
	command.AddCommand(setTenantCommand(), unsetTenantCommand(), confineCommand())
	return command
}

func setTenantCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "set TENANT",
		Short:   "Give a tenant caps, a weight, a quota or an isolation of its own; what is not named stays as it is",
		Example: "  worker tenants set '*' --max-running 20\n  worker tenants set evals --max-running none --max-queued 100000\n  worker tenants set exams --weight 3",
		Args:    cobra.ExactArgs(1),
	}
	var running, queued capFlag
	command.Flags().Var(&running, "max-running", "most jobs that run at once; further ones wait")
	command.Flags().Var(&queued, "max-queued", "most jobs that wait; a submission past it is refused")
	weightText := command.Flags().String("weight", "1", "`number` that is its share of the slots, against other tenants with jobs of the same priority queued")
	var quota job.Size
	command.Flags().Var(cli.Text{Into: &quota, Kind: "size"}, "snapshot-quota", "most that its workspaces' snapshots take in the content store (default 100GiB)")
	isolation := command.Flags().String("isolation", "", "vm to run all of its jobs in microVMs, or any to let each job choose")
	cli.Choices(command, "isolation", string(job.VM), anyIsolation)
	command.MarkFlagsOneRequired("max-running", "max-queued", "weight", "snapshot-quota", "isolation")
	command.RunE = administering(func(ctx context.Context, _ *settings.Settings, db *store.Store, args []string) error {
		name := args[0]
		if err := job.ValidateName("tenant", name); err != nil && name != store.AnyTenant {
			return err
		}
		weight, err := strconv.ParseInt(*weightText, 10, 32)
		if err != nil || weight < 1 || weight > maxWeight {
			return fmt.Errorf("--weight: give a whole number from 1 to %d", maxWeight)
		}
		vm := strings.EqualFold(*isolation, string(job.VM))
		if command.Flags().Changed("isolation") && !vm && !strings.EqualFold(*isolation, anyIsolation) {
			return fmt.Errorf("--isolation: give %s or %s", job.VM, anyIsolation)
		}
		tenants, err := db.Tenants(ctx)
		if err != nil {
			return err
		}
		// The first is AnyTenant.
		t := tenants[max(slices.IndexFunc(tenants, func(t store.Tenant) bool { return t.Name == name }), 0)]
		if running.given || queued.given {
			t.MaxRunning, t.MaxQueued = running.or(t.MaxRunning), queued.or(t.MaxQueued)
			err = db.SetCaps(ctx, name, t.Caps)
		}
		if err == nil && command.Flags().Changed("weight") {
			t.Weight, err = int32(weight), db.SetWeight(ctx, name, int32(weight))
		}
		if err == nil && quota != 0 {
			t.SnapshotQuota, err = int64(quota), db.SetSnapshotQuota(ctx, name, quota)
		}
		if err == nil && *isolation != "" {
			t.RequiresVM, err = vm, db.RequireVM(ctx, name, vm)
		}
		if err != nil {
			return err
		}
		cli.Notify("%s: max running %s, max queued %s, weight %d, snapshot quota %v, isolation %s",
			name, capText(t.MaxRunning), capText(t.MaxQueued), t.Weight, job.Size(t.SnapshotQuota), isolationText(t))
		return nil
	})
	return command
}

func unsetTenantCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "unset TENANT",
		Short: "Remove a tenant's own settings, so that those of * hold for it",
		Args:  cobra.ExactArgs(1),
		RunE: administering(func(ctx context.Context, _ *settings.Settings, db *store.Store, args []string) error {
			had, err := db.UnsetCaps(ctx, args[0])
			if err == nil && !had {
				return fmt.Errorf("tenant %q has no caps or weight of its own", args[0])
			}
			return err
		}),
	}
}

func confineCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "confine TENANT ROLE",
		Short: "Make a database role a producer for one tenant only",
		Long: `Make a database role a producer for one tenant only. Run this as the database's owner.

The role must be a login in the role sandtrail_tenant, with no other of Sandtrail's roles.`,
		Example: `  psql -c "CREATE ROLE cs101 LOGIN PASSWORD '...' IN ROLE sandtrail_tenant"
  worker tenants confine course-101 cs101`,
		Args: cobra.ExactArgs(2),
		RunE: administering(func(ctx context.Context, _ *settings.Settings, db *store.Store, args []string) error {
			if err := job.ValidateName("tenant", args[0]); err != nil {
				return err
			} else if err := db.ConfineRole(ctx, args[1], args[0]); err != nil {
				return err
			}
			cli.Notify("the role %s is confined to the tenant %s", args[1], args[0])
			return nil
		}),
	}
}

func isolationText(t store.Tenant) string {
	if t.RequiresVM {
		return string(job.VM)
	}
	return anyIsolation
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
