package query

import (
	"context"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/store"
)

// CursorVersion is the format of a Cursor.
const CursorVersion = 1

// Cursor is the place in the log up to which events have been exported.
type Cursor struct {
	Version  int   `json:"v"`
	LogIndex int64 `json:"log_index"`
	// Leaf, if set, must be the hash at LogIndex. After a restore, an index can stand for another event.
	Leaf []byte `json:"leaf"`
}

// LogStart is the place before the first event.
var LogStart = Cursor{Version: CursorVersion, LogIndex: -1}

// String returns the cursor as the HTTP API gives it.
func (c Cursor) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%d.%x", c.LogIndex, c.Leaf), ".")
}

// ParseCursor reads what String returns, or a log index alone.
func ParseCursor(text string) (c Cursor, err error) {
	index, leaf, hasLeaf := strings.Cut(strings.TrimSpace(text), ".")
	c.Version = CursorVersion
	if c.LogIndex, err = strconv.ParseInt(index, 10, 64); err == nil && hasLeaf {
		c.Leaf, err = hex.DecodeString(leaf)
	}
	if err != nil || c.LogIndex < LogStart.LogIndex {
		return c, fmt.Errorf("%.100q is neither a cursor nor a log index", text)
	}
	return c, nil
}

// advance returns the end of the log, or if most is above zero, the place at most that many events on.
func (c Cursor) advance(ctx context.Context, tx pgx.Tx, most int64) (Cursor, error) {
	next, known := LogStart, false
	err := tx.QueryRow(ctx, `
		SELECT coalesce(last, -1), (SELECT substr(hashes, 1, 32) FROM sandtrail.leaves WHERE log_index = last),
			$2::bytea IS NULL OR EXISTS (SELECT FROM sandtrail.leaves WHERE log_index = $1 AND substr(hashes, 1, 32) = $2)
		FROM (SELECT max(log_index) AS last FROM sandtrail.leaves WHERE log_index <= coalesce($1::bigint + nullif($3::bigint, 0), 1e18::bigint)) AS l`,
		c.LogIndex, c.Leaf, most).Scan(&next.LogIndex, &next.Leaf, &known)
	if err == nil && (!known || next.LogIndex < c.LogIndex) {
		err = audit.Refuse("the cursor's event is not in this log; after a restore, run `audit verify`, and say where to go on with --after")
	}
	return next, err
}

// LastIndex returns the index of the last sealed event, or -1.
func LastIndex(ctx context.Context, db *store.Store) (index int64, err error) {
	err = db.DB().QueryRow(ctx, "SELECT coalesce(max(log_index), -1) FROM sandtrail.leaves").Scan(&index)
	return index, err
}
