package main

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/escape"
	"github.com/sandtrail/sandtrail/job"
)

// printJSON prints a value on one line that is safe to show on a terminal.
func printJSON(value any) error {
	line, err := json.Marshal(value)
	if err == nil {
		_, err = os.Stdout.Write(append(escape.JSON(line), '\n'))
	}
	return err
}

// printFields prints alternating names and values as a table, leaving out the empty values.
func printFields(pairs ...string) error {
	table := cli.NewTable()
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			table.Row(pair...)
		}
	}
	return table.Flush()
}

func showTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}

func showStatus(j query.Job) string {
	status := string(j.Status)
	if !j.ErasedAt.IsZero() && j.DatabaseRole != "" {
		status += ", content erased"
	} else if !j.ErasedAt.IsZero() {
		status += ", erased"
	}
	if j.Held {
		status += ", held"
	}
	return status
}

func showLabels(labels map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name+"="+labels[name])
	}
	return strings.Join(pairs, " ")
}

func showID(id job.ID) string {
	if id.IsZero() {
		return ""
	}
	return id.String()
}
