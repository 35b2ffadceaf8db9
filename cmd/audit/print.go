package main

import (
	"encoding/json"
	"os"
	"slices"
	"time"

	"github.com/sandtrail/sandtrail/internal/cli"
)

// printJSON prints a value on one line that is safe to show on a terminal.
func printJSON(value any) error {
	line, err := json.Marshal(value)
	if err == nil {
		_, err = os.Stdout.Write(append(cli.PlainJSON(line), '\n'))
	}
	return err
}

// printFields takes names and values in turn, and leaves out those that are empty.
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
