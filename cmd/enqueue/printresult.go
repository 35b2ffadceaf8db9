package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/job"
)

// printCell prints the text form of what a cell displayed, and its traceback.
func printCell(cell *job.CellResult) {
	if cell == nil {
		return
	}
	for _, output := range cell.Outputs {
		fmt.Println(output.Text)
	}
	if cell.Error != nil {
		fmt.Fprintln(os.Stderr, cell.Error.Traceback)
	}
}

func printNotices(notices []string) {
	for _, notice := range notices {
		cli.Notify("enqueue: %s", notice)
	}
}

// printChecks lists a job's checks, with the output of those that failed.
func printChecks(checks []job.CheckResult) {
	for _, check := range checks {
		if check.Status == job.Succeeded {
			cli.Notify("enqueue: check passed: %s", check.Name)
			continue
		}
		cli.Notify("enqueue: check failed: %s: %s", check.Name, check.Message)
		for line := range strings.Lines(check.Output) {
			cli.Notify("  %s", strings.TrimRight(line, "\r\n"))
		}
	}
}
