package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func statusCommand() *cobra.Command {
	command := &cobra.Command{Use: "status", Short: "List the fleet's hosts, slots and queues, and say why jobs wait", Args: cobra.NoArgs}
	asJSON := command.Flags().Bool("json", false, "print one JSON object")
	command.RunE = cli.WithStore(func(ctx context.Context, _ *settings.Settings, db *store.Store, _ []string) error {
		status, err := db.Status(ctx)
		if err != nil {
			return err
		}
		waits, err := db.Waiting(ctx, status.Hosts)
		if err != nil {
			return err
		}
		if *asJSON {
			return cli.JSONLines(os.Stdout).Encode(struct {
				store.Status
				Waiting []store.Wait `json:"waiting"`
			}{status, waits})
		}
		return printStatus(status, waits)
	})
	return command
}

func printStatus(status store.Status, waits []store.Wait) (err error) {
	if len(status.Hosts) == 0 {
		fmt.Println("No worker is running.")
	} else {
		err = cli.List(status.Hosts, false, []string{"HOST", "SLOTS", "MEMORY", "WORKERS", "VERSION", "STATE"}, hostCells)
	}
	fmt.Println()
	err = errors.Join(err, cli.List(status.Queues, false, []string{"QUEUE", "JOBS", "OLDEST"}, func(q store.Queue) []string {
		return []string{string(q.Priority), fmt.Sprint(q.Depth), age(q.Age)}
	}))
	if len(waits) > 0 {
		fmt.Println()
		heading := []string{"WAITING", "TENANT", "QUEUE", "RUNTIME", "OLDEST", "WHY"}
		err = errors.Join(err, cli.List(waits, false, heading, func(w store.Wait) []string {
			return []string{fmt.Sprint(w.Jobs), w.Tenant, string(w.Priority), w.Runtime, age(w.Age), w.Reason}
		}))
	}
	if status.Unsealed > 0 {
		fmt.Printf("\nEvents not yet sealed: %d, the oldest for %s.\n", status.Unsealed, age(status.SealingLag))
	}
	return err
}

func hostCells(h store.Host) []string {
	var versions, states []string
	for _, w := range h.Workers {
		state := "ready"
		switch {
		case !w.Alive:
			state = "the worker has stopped answering"
		case w.Pause != "":
			state = w.Pause
		case w.Slots == 0:
			state = "runs no jobs"
		}
		versions, states = append(versions, w.Version), append(states, state)
	}
	distinct := func(words []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(words))), ", ")
	}
	return []string{
		h.Name, fmt.Sprintf("%d/%d", h.Running, h.Slots), fmt.Sprintf("%v/%v", job.Size(h.MemoryUsed), job.Size(h.Memory)),
		fmt.Sprint(len(h.Workers)), distinct(versions), distinct(states),
	}
}

func age(seconds float64) string {
	if seconds == 0 {
		return "-"
	}
	return (time.Duration(seconds) * time.Second).String()
}
