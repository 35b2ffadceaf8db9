package ledger

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/sandtrail/sandtrail/job"
)

const leavesPerPage = 20_000

// logCheck rebuilds the tree from its first leaf, and compares it with each checkpoint as it reaches that size.
type logCheck struct {
	*verifier
	tree frontier
	// pending holds the checkpoints not compared yet, in order of size.
	pending []Checkpoint
	// matchedSize is the size of the last checkpoint that matched. It is -1 after a mismatch, so that only the first is
	// reported.
	matchedSize int64
	// matchedOutside is the size of the last that matched and that is not the database's own.
	matchedOutside int64
	broken         bool
	witnesses      []*witnessCheck
}

// planLog chooses the report's checkpoint and where to start, and returns the task that checks the log from there.
func (v *verifier) planLog(ctx context.Context) (task, error) {
	var (
		size     int64
		stored   string
		verified Checkpoint
	)
	err := v.tx.QueryRow(ctx, "SELECT ("+selectSize+"), coalesce(("+selectNewest+"), '')").Scan(&size, &stored)
	outside := v.options.Outside
	if err == nil && v.options.Resume != nil {
		if verified, err = v.trust.open(v.options.Resume.Checkpoint, "the file to resume from"); err == nil {
			outside, v.Outside = append(slices.Clone(outside), verified), v.Outside+1
		}
	}
	if err != nil {
		return nil, err
	}
	c := &logCheck{verifier: v, pending: v.chooseCheckpoints(stored, outside)}
	for _, key := range v.options.Witnesses {
		c.witnesses = append(c.witnesses, &witnessCheck{Attestation: Attestation{Witness: key.Name()}, key: key})
	}
	if verified.Size > 0 {
		err = c.resume(ctx, verified)
	}
	return func(v *verifier, ctx context.Context) error {
		c.verifier = v
		return c.checkLog(ctx, size)
	}, err
}

func (c *logCheck) checkLog(ctx context.Context, size int64) error {
	if err := c.addCosignatures(ctx, c.tree.size, c.tree.size); err != nil {
		return err
	}
	for after, last := c.tree.size-1, int64(0); ; after = last {
		// Pages follow the leaves that exist, so a tampered, very large index does not cause a long scan.
		if err := c.tx.QueryRow(ctx, `SELECT coalesce(max(log_index), $1) FROM (
			SELECT log_index FROM sandtrail.leaves WHERE log_index > $1 ORDER BY 1 LIMIT $2) AS page`, after, leavesPerPage).Scan(&last); err != nil {
			return err
		}
		if last == after {
			break
		}
		if err := c.checkLeaves(ctx, after, last); err != nil {
			return err
		}
	}
	if err := c.addCosignatures(ctx, c.tree.size+1, maxLogSize); err != nil {
		return err
	}
	c.sortPending()
	c.compareCheckpoints()
	if len(c.pending) > 0 {
		if newest := c.pending[len(c.pending)-1]; newest.Size > size {
			c.problem(job.ID{}, "the log has %d events, but the checkpoint in %s was signed for %d: the newest events were deleted, "+
				"or an older backup was restored", size, newest.source, newest.Size)
		}
	}
	c.checkWitnesses()
	return nil
}

func (c *logCheck) sortPending() {
	slices.SortStableFunc(c.pending, func(a, b Checkpoint) int { return cmp.Compare(a.Size, b.Size) })
}

// chooseCheckpoints sets the report's checkpoint, and returns those that the log must match, by size.
func (v *verifier) chooseCheckpoints(stored string, outside []Checkpoint) []Checkpoint {
	all := slices.Clone(outside)
	var own Checkpoint
	if stored != "" {
		if c, err := v.trust.open(stored, fromDatabase); err == nil {
			own, all = c, append(all, c)
		} else {
			v.problemIf(job.ID{}, err)
		}
	}
	if all = newestLog(all); len(all) == 0 {
		return nil
	}
	v.Checkpoint = all[0]
	// A sealer stores a checkpoint before it copies it anywhere.
	if own.note == "" || byAge(own, all[0]) < 0 {
		v.problem(job.ID{}, "the database lacks the checkpoint in %s (%s)", all[0].source, all[0].Head)
	}
	for _, c := range all {
		if c.Origin != all[0].Origin {
			v.problem(job.ID{}, "the checkpoint in %s is of the log %s, and that in %s of %s", c.source, c.Origin, all[0].source, all[0].Origin)
		}
	}
	slices.Reverse(all)
	return all
}

func (c *logCheck) checkLeaves(ctx context.Context, after, last int64) error {
	var (
		id   int64
		note string
	)
	if err := c.forEachRow(ctx, "SELECT id, note FROM sandtrail.checkpoints WHERE log = $1 AND size > $2 AND size <= $3",
		[]any{c.Checkpoint.log(), after + 1, last + 1}, []any{&id, &note}, func() error {
			// The newest checkpoint vouches for all of the log, so an older one's key may have been retired.
			if old, err := c.trust.open(note, fmt.Sprint("row ", id, " of the database")); err == nil || errors.Is(err, errUnknownKey) {
				c.pending = append(c.pending, old)
			} else {
				c.problemIf(job.ID{}, err)
			}
			return nil
		}); err != nil {
		return err
	}
	if err := c.addCosignatures(ctx, after+2, last+1); err != nil {
		return err
	}
	c.sortPending()

	var (
		index  int64
		hint   pgtype.UUID
		hashes pgtype.DriverBytes
		// The check of audit.events shows that this is the time in the body.
		happened pgtype.Timestamptz
	)
	rows, _ := c.tx.Query(ctx, `
		SELECT log_index, job_id, hashes, CASE WHEN $3 THEN (SELECT occurred_at FROM audit.events e WHERE e.log_index = l.log_index) END
		FROM sandtrail.leaves l WHERE log_index > $1 AND log_index <= $2 ORDER BY log_index`, after, last, len(c.witnesses) > 0)
	_, err := pgx.ForEachRow(rows, []any{&index, &hint, &hashes, &happened}, func() error {
		c.compareCheckpoints()
		c.checkLeaf(index, hint.Bytes, hashes)
		for _, w := range c.witnesses {
			w.addLeaf(leafTime{index, hint.Bytes, happened.Time})
		}
		return nil
	})
	return err
}

// checkLeaf extends the tree with a stored hash.
func (c *logCheck) checkLeaf(index int64, hint job.ID, hashes []byte) {
	if index != c.tree.size {
		c.problem(job.ID{}, "the log lacks its leaves %d to %d", c.tree.size, index-1)
		c.tree.size, c.broken = min(index, maxLogSize), true
	}
	var leaf tlog.Hash
	copy(leaf[:], hashes)
	c.sumByIndex += c.fingerprint(index, leaf)
	if !bytes.Equal(c.tree.add(leaf), hashes) && !c.broken {
		c.problem(hint, "the log's hashes at index %d do not follow from the leaves up to there", index)
		c.broken = true
	}
}

// findChangedEvents names the events that are not their leaves. The sums tell only that there are some. It needs no
// snapshot of the run's, since neither ever changes.
func (v *verifier) findChangedEvents(ctx context.Context) error {
	if err := v.begin(ctx, ""); err != nil {
		return err
	}
	defer v.tx.Rollback(ctx)
	var (
		index   int64
		hint    pgtype.UUID
		deleted bool
	)
	// These are the cause of most other problems, so they come first.
	others := v.Problems
	v.Problems = []Problem{}
	defer func() { v.Problems = append(v.Problems, others[:min(len(others), maxProblems-len(v.Problems))]...) }()
	return v.forEachRow(ctx, `
		SELECT l.log_index, l.job_id, e.body IS NULL FROM sandtrail.leaves l LEFT JOIN sandtrail.events e ON e.id = l.event_id
		WHERE l.log_index >= $1 AND sha256('\x00'::bytea || e.body) IS DISTINCT FROM substr(l.hashes, 1, 32) ORDER BY 1`,
		[]any{v.ResumedAt}, []any{&index, &hint, &deleted}, func() error {
			if deleted {
				v.problem(hint.Bytes, "its event at log index %d has been deleted", index)
			} else {
				v.problem(hint.Bytes, "its event at log index %d is not the one that was sealed", index)
			}
			return nil
		})
}

// compareCheckpoints compares the tree with the checkpoints of its present size.
func (c *logCheck) compareCheckpoints() {
	for ; len(c.pending) > 0 && c.pending[0].Size <= c.tree.size; c.pending = c.pending[1:] {
		if next := c.pending[0]; next.Size == c.tree.size && next.Hash == c.tree.root() {
			if c.matchedSize = next.Size; next.source != fromDatabase {
				c.matchedOutside = next.Size
			}
			for _, w := range c.witnesses {
				w.addMatch(next)
			}
		} else if c.matchedSize >= 0 {
			c.problem(job.ID{}, "the log does not match the checkpoint in %s (%s): it was rewritten, or an older backup was restored; "+
				"its first %d events do match one, but a checkpoint from outside the database vouches only for the first %d",
				next.source, next.Head, c.matchedSize, c.matchedOutside)
			c.matchedSize = -1
		}
	}
}
