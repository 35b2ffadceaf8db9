package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2/maybe"
	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/cli"
)

func exportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "export [" + strings.Join(names(query.Views), "|") + "]",
		Short: "Stream a view as JSON Lines or CSV, or follow the events",
		Long: `Stream a view as JSON Lines or CSV: jobs, unless another is named. The export is recorded.

Events come in the log's order once they are sealed, so their export can resume without a gap. For
events and security_events, --since, --until and --event apply to the event and not to its job.

With --follow it goes on as events are sealed, also after an outage, and is recorded once.`,
		Example: `  audit export executions --since "March 2026" --until "March 2026" --format csv > march.csv
  audit export events --follow --format ocsf --cursor siem.cursor >> events.jsonl`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: names(query.Views),
	}
	flags := command.Flags()
	filter := addFilters(command)
	format := flags.String("format", "jsonl", "jsonl, csv or, for events, ocsf")
	flags.Bool("json", true, "the same as --format jsonl")
	after := flags.Int64("after", -1, "export the events after this log `index`")
	cursor := flags.String("cursor", "", "`file` that remembers the last event exported; it is made if missing")
	manifest := flags.String("manifest", "", "also write a manifest, sealed in the ledger, to this `file`; verify --export checks the rows against it")
	following := flags.Bool("follow", false, "go on as events are sealed")
	command.MarkFlagsMutuallyExclusive("follow", "manifest")
	cli.Choices(command, "format", "jsonl", "csv", "ocsf")
	command.MarkFlagsMutuallyExclusive("format", "json")
	command.RunE = withRecord(func(ctx context.Context, r record, args []string) (err error) {
		export := query.Export{View: "jobs", Filter: *filter, Format: query.Format(query.ParseName(*format)), After: query.Cursor{LogIndex: *after}}
		resumes := flags.Changed("after") || flags.Changed("cursor") || *following
		if len(args) > 0 {
			export.View = query.View(query.ParseName(args[0]))
		} else if resumes {
			export.View = query.Events
		}
		switch err = export.Check(); {
		case err != nil:
			return err
		case resumes && export.View != query.Events:
			return errors.New("only an export of events can resume or be followed, since the rows of other views change")
		case *following && export.Format == query.CSV:
			return errors.New("--follow writes jsonl or ocsf")
		case flags.Changed("cursor") && *cursor == "":
			return errors.New("--cursor: the file's name is empty")
		case flags.Changed("cursor") && !flags.Changed("after"):
			if export.After, err = readCursor(*cursor); err != nil {
				return err
			}
		}
		var next query.Cursor
		switch {
		case *following:
			return follow(ctx, r, export, *cursor)
		case flags.Changed("manifest"):
			next, err = exportWithManifest(ctx, r, export, *manifest)
		default:
			next, err = r.export(ctx, export, os.Stdout)
		}
		if err != nil {
			return err
		}
		return saveCursor(*cursor, next)
	})
	return command
}

func exportWithManifest(ctx context.Context, r record, export query.Export, file string) (query.Cursor, error) {
	// A mistyped name is found before the rows are written.
	if info, err := os.Stat(filepath.Dir(file)); file == "" || err != nil || !info.IsDir() {
		return query.Cursor{}, fmt.Errorf("--manifest: %q is not a file in a folder that exists", file)
	}
	next, manifest, err := r.exportWithManifest(ctx, export, os.Stdout)
	if err != nil {
		return next, err
	}
	return next, os.WriteFile(file, manifest, 0o600)
}

// saveCursor does nothing without a file.
func saveCursor(file string, cursor query.Cursor) error {
	if file == "" {
		return nil
	}
	text, _ := json.Marshal(cursor)
	return maybe.WriteFile(file, append(text, '\n'), 0o644)
}

func readCursor(file string) (query.Cursor, error) {
	cursor := query.Cursor{LogIndex: query.LogStart.LogIndex}
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return cursor, nil
	} else if err == nil && (json.Unmarshal(text, &cursor) != nil || cursor.Version != query.CursorVersion) {
		err = fmt.Errorf("%s is not a cursor that this program wrote", file)
	}
	return cursor, err
}
