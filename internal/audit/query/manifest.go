package query

import (
	"context"
	"encoding/json"
	"io"
	"strconv"

	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/store"
)

// RunWithManifest is Run, and then seals a manifest of what it wrote. That waits for the sealer, and may fail with
// ledger.ErrUnsealed although all rows have been written.
func (e Export) RunWithManifest(ctx context.Context, db *store.Store, out io.Writer) (next Cursor, manifest *ledger.Manifest, err error) {
	export := ledger.Export{View: string(e.View), Format: string(e.Format), Filters: e.Filter.values()}
	if err := export.Write(out, func(out io.Writer) error { next, err = e.Run(ctx, db, out); return err }); err != nil {
		return next, nil, err
	}
	if e.View == Events {
		export.Filters["after"], export.Filters["through"] = strconv.FormatInt(e.After.LogIndex, 10), strconv.FormatInt(next.LogIndex, 10)
	}
	manifest, err = ledger.SealManifest(ctx, db, export, e.Actor)
	return next, manifest, err
}

// values returns what each of the filter's conditions asks for, by its name. Statuses, labels and several values are in JSON.
func (f Filter) values() map[string]string {
	values := map[string]string{}
	for name, given := range f.Query() {
		encoded, _ := json.Marshal(given)
		if name == "label" {
			encoded, _ = json.Marshal(f.Labels)
		} else if len(given) == 1 && name != string(ByStatus) {
			encoded = []byte(given[0])
		}
		values[name] = string(encoded)
	}
	return values
}
