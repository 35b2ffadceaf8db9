package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/google/renameio/v2/maybe"
	"github.com/jackc/pgx/v5"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/sandtrail/sandtrail/job"
)

const (
	progressFormat = "sandtrail verified 1"
	// jobsPerList is about as many jobs as have eventsPerRange events.
	jobsPerList = eventsPerRange / 3
)

// Progress is what a verification that found the record whole leaves to the next. The auditor keeps it, and so
// vouches for it.
type Progress struct {
	Format     string `json:"format"`
	Checkpoint string `json:"checkpoint"`
	// SignaturesRequiredFrom is remembered so that the database cannot hide that event from a later run.
	SignaturesRequiredFrom *int64 `json:"signatures_required_from,omitempty"`
}

// ReadProgress returns nil if there is no such file yet.
func ReadProgress(file string) (*Progress, error) {
	p := new(Progress)
	if err := readDocument(file, "file that `audit verify --resume` wrote", progressFormat, p, &p.Format); errors.Is(err, fs.ErrNotExist) {
		return nil, nil //nolint:nilnil // That asks for a whole run.
	} else if err != nil {
		return nil, err
	}
	return p, nil
}

// SaveProgress writes the file from which a later verification resumes. The report must have no problem.
func (r Report) SaveProgress(file string) error {
	text, _ := json.Marshal(Progress{progressFormat, r.Checkpoint.note, r.SignaturesRequiredFrom})
	return maybe.WriteFile(file, append(text, '\n'), 0o644)
}

// resume starts the tree from the stored hashes of the first leaves, if they give the root that was verified before.
// Otherwise the whole log is checked, which finds where it differs.
func (c *logCheck) resume(ctx context.Context, verified Checkpoint) error {
	if verified.Origin != c.Checkpoint.Origin {
		return nil
	}
	stored, err := openTree(ctx, c.tx)
	if err != nil {
		return err
	}
	tree := frontier{size: verified.Size}
	root, err := tlog.TreeHash(tree.size, tlog.HashReaderFunc(func(indexes []int64) ([]tlog.Hash, error) {
		hashes, err := stored.ReadHashes(indexes)
		for i, hash := range hashes {
			level, _ := tlog.SplitStoredHashIndex(indexes[i])
			tree.levels[level] = hash
		}
		return hashes, err
	}))
	if errors.Is(err, errDamaged) || (err == nil && root != verified.Hash) {
		return nil
	} else if err != nil {
		return fmt.Errorf("resume: %w", err)
	}
	// Older checkpoints were for the earlier runs to compare.
	c.pending = slices.DeleteFunc(c.pending, func(old Checkpoint) bool { return old.Size < tree.size })
	c.tree, c.matchedSize, c.matchedOutside, c.ResumedAt = tree, tree.size, tree.size, tree.size
	return nil
}

// changedJobs returns selections that cover each job with an event that is newer than where the run resumed. If
// the tables hide one, the sums of the events' hashes differ.
func (v *verifier) changedJobs(ctx context.Context) (selections []selection, err error) {
	rows, _ := v.tx.Query(ctx, `
		SELECT DISTINCT job_id FROM (
			SELECT event_id FROM sandtrail.leaves WHERE log_index >= $1 UNION ALL SELECT event_id FROM sandtrail.unsealed) AS n,
			LATERAL (SELECT job_id FROM sandtrail.events WHERE id = n.event_id LIMIT 1) AS e
		WHERE job_id IS NOT NULL ORDER BY 1`, v.ResumedAt)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[job.ID])
	for list := range slices.Chunk(ids, jobsPerList) {
		selections = append(selections, selection{" WHERE job_id = ANY ($1::uuid[])", []any{idArray(list)}})
	}
	return selections, err
}

// idArray spells the ids out, since some queries send their parameters as text.
func idArray(ids []job.ID) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = id.String()
	}
	return "{" + strings.Join(texts, ",") + "}"
}
