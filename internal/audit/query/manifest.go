package query

import (
	"context"
	"encoding/json"
	"io"
	"regexp"
	"strconv"

	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/store"
)

var firstParameter = regexp.MustCompile(`@(\w+)`)

// RunWithManifest is Run, and then seals a manifest of what it wrote. That waits for the sealer, and may fail with
// ledger.ErrUnsealed although all rows have been written.
func (e Export) RunWithManifest(ctx context.Context, db *store.Store, out io.Writer) (next Cursor, manifest *ledger.Manifest, err error) {
	export := ledger.Export{View: string(e.View), Format: "jsonl", Filters: e.Filter.values()}
	if e.CSV {
		export.Format = "csv"
	}
	if err := export.Write(out, func(out io.Writer) error { next, err = e.Run(ctx, db, out); return err }); err != nil {
		return next, nil, err
	}
	if e.View == Events {
		export.Filters["after"], export.Filters["through"] = strconv.FormatInt(e.After.LogIndex, 10), strconv.FormatInt(next.LogIndex, 10)
	}
	manifest, err = ledger.SealManifest(ctx, db, export, e.Actor)
	return next, manifest, err
}

// values returns what each of the filter's conditions asks for, by its name. Lists and labels are in JSON.
func (f Filter) values() map[string]string {
	values, args := map[string]string{}, f.Args()
	for _, c := range f.conditions() {
		var text string
		if parameter := firstParameter.FindStringSubmatch(c.sql); parameter != nil {
			if encoded, _ := json.Marshal(args[parameter[1]]); json.Unmarshal(encoded, &text) != nil {
				text = string(encoded)
			}
		}
		values[c.name] = text
	}
	return values
}
