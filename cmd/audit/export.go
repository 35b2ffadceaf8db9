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

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/store"
)

func exportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "export [" + strings.Join(names(query.Views), "|") + "]",
		Short: "Stream a view as JSON Lines or CSV",
		Long: `Stream a view as JSON Lines or CSV: jobs, unless another is named. The export is recorded.

Events come in the log's order once they are sealed, so their export can resume without a gap. For
events and security_events, --since, --until and --event apply to the event and not to its job.`,
		Example: `  audit export executions --since "March 2026" --until "March 2026" --format csv > march.csv
  audit export events --cursor siem.cursor >> events.jsonl`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: names(query.Views),
	}
	flags := command.Flags()
	filter := addFilters(command)
	format := flags.String("format", "jsonl", "jsonl or csv")
	flags.Bool("json", true, "the same as --format jsonl")
	after := flags.Int64("after", -1, "export the events after this log `index`")
	cursor := flags.String("cursor", "", "`file` that remembers the last event exported; it is made if missing")
	manifest := flags.String("manifest", "", "also write a manifest, sealed in the ledger, to this `file`; verify --export checks the rows against it")
	cli.Choices(command, "format", "jsonl", "csv")
	command.MarkFlagsMutuallyExclusive("format", "json")
	command.RunE = withStore(func(ctx context.Context, s *settings.Settings, db *store.Store, args []string) (err error) {
		export := query.Export{View: "jobs", Filter: *filter, CSV: strings.EqualFold(*format, "csv"), After: query.Cursor{LogIndex: *after}}
		resumes := flags.Changed("after") || flags.Changed("cursor")
		if len(args) > 0 {
			export.View = query.View(query.ParseName(args[0]))
		} else if resumes {
			export.View = query.Events
		}
		switch {
		case !export.CSV && !strings.EqualFold(*format, "jsonl"):
			return fmt.Errorf("--format: %.40q is neither jsonl nor csv", *format)
		case resumes && export.View != query.Events:
			return errors.New("only an export of events can resume, since the rows of other views change")
		case flags.Changed("cursor") && !flags.Changed("after"):
			if export.After, err = readCursor(*cursor); err != nil {
				return err
			}
		}
		if export.Actor, err = audit.ResolveActor(s.Actor); err != nil {
			return err
		}
		var next query.Cursor
		if flags.Changed("manifest") {
			next, err = exportWithManifest(ctx, db, export, *manifest)
		} else {
			next, err = export.Run(ctx, db, os.Stdout)
		}
		if err != nil || !flags.Changed("cursor") {
			return err
		}
		text, _ := json.Marshal(next)
		return maybe.WriteFile(*cursor, append(text, '\n'), 0o644)
	})
	return command
}

func exportWithManifest(ctx context.Context, db *store.Store, export query.Export, file string) (query.Cursor, error) {
	// A mistyped name is found before the rows are written.
	if info, err := os.Stat(filepath.Dir(file)); file == "" || err != nil || !info.IsDir() {
		return query.Cursor{}, fmt.Errorf("--manifest: %q is not a file in a folder that exists", file)
	}
	next, manifest, err := export.RunWithManifest(ctx, db, os.Stdout)
	if err != nil {
		return next, err
	}
	return next, os.WriteFile(file, manifest.JSON(), 0o600)
}

func readCursor(file string) (query.Cursor, error) {
	cursor := query.Cursor{LogIndex: -1}
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return cursor, nil
	} else if err == nil && (json.Unmarshal(text, &cursor) != nil || cursor.Version != query.CursorVersion) {
		err = fmt.Errorf("%s is not a cursor that this program wrote", file)
	}
	return cursor, err
}
