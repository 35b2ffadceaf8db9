package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func showCommand() *cobra.Command {
	command := &cobra.Command{Use: "show ID", Short: "Show one job and its timeline"}
	asJSON := command.Flags().Bool("json", false, "print JSON")
	return forJob(command, func(ctx context.Context, r record, id job.ID) error {
		t, err := r.timeline(ctx, id)
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(t)
		}
		fields := []string{"job", id.String()}
		if j := t.Job; j != nil {
			fields = append(fields, "tenant", j.Tenant, "actor", j.Actor, "batch", showID(j.Batch), "key", j.Key, "rerun of", showID(j.RerunOf),
				"workspace", j.Workspace, "API key", j.KeyID, "runtime", j.Runtime, "network", j.NetworkMode, "labels", showLabels(j.Labels), "status", showStatus(*j), "verdict", j.Verdict,
				"exit code", cli.FormatExitCode(j.ExitCode), "signal", j.Signal, "message", j.Message, "spec", j.SpecSHA256)
		}
		for _, f := range t.Files {
			fields = append(fields, string(f.Role), fmt.Sprintf("%s  %d bytes  %s", f.SHA256, f.Size, f.Path))
		}
		for _, rerun := range t.Reruns {
			fields = append(fields, "run again as", rerun.String())
		}
		if err := printFields(fields...); err != nil {
			return err
		}
		fmt.Println()
		return cli.List(t.Events, false, []string{"TIME", "LOG INDEX", "EVENT", "DETAIL"}, func(e query.Event) []string {
			index := "unsealed"
			if e.LogIndex != nil {
				index = strconv.FormatInt(*e.LogIndex, 10)
			}
			return []string{showTime(e.OccurredAt), index, string(e.Kind), describe(e)}
		})
	})
}

// describe summarises the fields of an event that a reader most needs; --json shows them all.
func describe(e query.Event) string {
	var parts []string
	for _, name := range strings.Fields("attempt action type status exit_code signal limit tenant host backend kernel_sha256 emulated image_digest actor key_id database_role content_only reason message detail code_sha256 packages") {
		raw, ok := e.Facts[name]
		if !ok {
			raw, ok = e.Detail[name]
		}
		if text := string(raw); ok {
			_ = json.Unmarshal(raw, &text) // Only a string loses its quotes.
			if strings.Contains(text, " ") {
				text = string(raw)
			}
			parts = append(parts, name+"="+text)
		}
	}
	var connections []store.Connection
	_ = json.Unmarshal(e.Detail["connections"], &connections) // Most events have none.
	for _, c := range connections {
		part := fmt.Sprintf("%s=%s", c.Decision, strings.TrimSuffix(fmt.Sprintf("%s:%d", c.Destination, c.Port), ":0"))
		if c.BytesIn+c.BytesOut > 0 {
			part += fmt.Sprintf(" bytes_in=%d bytes_out=%d", c.BytesIn, c.BytesOut)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}
