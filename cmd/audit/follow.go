package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"time"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/apiclient"
	"github.com/sandtrail/sandtrail/store"
)

const outageInterval = 2 * time.Second

// follow writes events until it is interrupted or refused. The cursor moves only after a page has been written, so a
// crash may repeat a page, and never skips one.
func follow(ctx context.Context, r record, export query.Export, cursorFile string) error {
	var page bytes.Buffer
	for connected, failing := false, false; ; {
		page.Reset()
		next, err := r.nextEvents(ctx, export, &page)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil && (!connected || isRefusal(err)):
			return err
		case err != nil:
			if !failing {
				cli.Notify("trying again until this passes: %v", err)
			}
			failing = true
			time.Sleep(outageInterval)
			continue
		}
		connected, failing = true, false
		if _, err := page.WriteTo(os.Stdout); err != nil {
			return err
		} else if next.LogIndex == export.After.LogIndex {
			continue
		} else if err := saveCursor(cursorFile, next); err != nil {
			return err
		}
		export.After = next
	}
}

func isRefusal(err error) bool {
	if problem, ok := errors.AsType[*apiclient.Problem](err); ok {
		return problem.Permanent()
	}
	_, refused := errors.AsType[*audit.Refusal](err)
	return refused || store.IsPermissionDenied(err)
}
