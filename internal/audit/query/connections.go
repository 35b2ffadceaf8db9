package query

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// Connection is a row of audit.network_log.
type Connection struct {
	Attempt     int        `json:"attempt"`
	Destination string     `json:"destination"`
	Port        int        `json:"port"`
	Address     string     `json:"address,omitempty"`
	Decision    string     `json:"decision"`
	Reason      string     `json:"reason,omitempty"`
	Credential  string     `json:"credential,omitempty"`
	Count       int64      `json:"count" doc:"How many repeats the row stands for"`
	BytesIn     int64      `json:"bytes_in"`
	BytesOut    int64      `json:"bytes_out"`
	OpenedAt    time.Time  `json:"opened_at"`
	ClosedAt    *time.Time `json:"closed_at,omitempty"`
}

// Connections lists the connections that a job made or was refused, in order.
func Connections(ctx context.Context, db *store.Store, id job.ID) ([]Connection, error) {
	rows, _ := db.DB().Query(ctx, "SELECT row_to_json(n) FROM audit.network_log n WHERE job_id = $1 ORDER BY attempt, number", id)
	return pgx.CollectRows(rows, pgx.RowTo[Connection])
}
