// Package access puts reads of jobs' content on the record, as rows of audit.access.
package access

import (
	"context"
	"fmt"
	"time"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// What is the content that was read.
type What = client.ReadKind

// What a program records. A rerun reads all of a job, and shows how the two outcomes differ.
const (
	Result       = client.ReadResult
	Output       = client.ReadOutput
	Code         = client.ReadCode
	Input   What = "input"
	File    What = "file"
	Receipt What = "receipt"
	Rerun   What = "rerun"
)

// Kinds lists all that audit.access can show. The database itself records the reads in a workspace.
var Kinds = []What{Result, Output, Code, Input, File, Receipt, Rerun, "workspace_file", "workspace_archive", "workspace_port"}

// Reader is who reads. KeyID is empty for one without an API key.
type Reader struct {
	Actor string `json:"actor"`
	KeyID string `json:"key_id,omitempty"`
}

// read is as sandtrail.record_reads takes it.
type read struct {
	Reader
	Job  job.ID    `json:"job"`
	What What      `json:"what"`
	Time time.Time `json:"time"`
}

// Record commits one read. The content may be handed out once it has returned nil.
func Record(ctx context.Context, db *store.Store, by Reader, id job.ID, what What) error {
	return commit(ctx, db, []read{{by, id, what, time.Now()}})
}

func commit(ctx context.Context, db *store.Store, reads []read) error {
	if _, err := db.DB().Exec(ctx, "SELECT sandtrail.record_reads($1)", reads); err != nil {
		return fmt.Errorf("put the read on the record: %w", err)
	}
	return nil
}
