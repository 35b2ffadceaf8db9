package ledger

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"golang.org/x/mod/sumdb/tlog"
)

const (
	selectSize   = "SELECT coalesce(max(log_index) + 1, 0) FROM sandtrail.leaves"
	selectNewest = "SELECT note FROM sandtrail.checkpoints ORDER BY log DESC, size DESC, id DESC LIMIT 1"
	// selectLatestCosignature is that of the witness w.
	selectLatestCosignature = "SELECT * FROM sandtrail.cosignatures WHERE witness = w.key ORDER BY log DESC, size DESC, id DESC LIMIT 1"
)

var errDamaged = errors.New("the log lacks some of its hashes")

// storedTree reads the log's hashes from the database, and remembers them.
type storedTree struct {
	size int64
	// rows caches the column sandtrail.leaves.hashes by log index.
	rows  map[int64][]byte
	fetch func(indexes []int64) (pgx.Rows, error)
}

func openTree(ctx context.Context, tx pgx.Tx) (*storedTree, error) {
	t := &storedTree{rows: map[int64][]byte{}, fetch: func(indexes []int64) (pgx.Rows, error) {
		return tx.Query(ctx, `SELECT n, (SELECT hashes FROM sandtrail.leaves WHERE log_index = n) FROM unnest($1::bigint[]) AS n`, indexes)
	}}
	return t, tx.QueryRow(ctx, selectSize).Scan(&t.size)
}

// locate says which row holds a stored hash, and at which offset.
func locate(index int64) (row int64, offset int) {
	level, n := tlog.SplitStoredHashIndex(index)
	return (n+1)<<level - 1, level * tlog.HashSize
}

// ReadHashes implements tlog.HashReader.
func (t *storedTree) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	var missing []int64
	for _, index := range indexes {
		if row, _ := locate(index); t.rows[row] == nil {
			missing = append(missing, row)
		}
	}
	if len(missing) > 0 {
		var (
			row    int64
			hashes []byte
		)
		rows, _ := t.fetch(missing)
		if _, err := pgx.ForEachRow(rows, []any{&row, &hashes}, func() error { t.rows[row] = hashes; return nil }); err != nil {
			return nil, err
		}
	}
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		row, offset := locate(index)
		if len(t.rows[row]) < offset+tlog.HashSize {
			return nil, fmt.Errorf("%w, at index %d", errDamaged, row)
		}
		hashes[i] = tlog.Hash(t.rows[row][offset:])
	}
	return hashes, nil
}

// add appends a leaf in memory, and returns the value for its hashes column.
func (t *storedTree) add(body []byte) ([]byte, error) {
	hashes, err := tlog.StoredHashes(t.size, body, t)
	if err != nil {
		return nil, err
	}
	t.rows[t.size] = joinHashes(hashes)
	t.size++
	return t.rows[t.size-1], nil
}

// extends reports whether the tree, whose root is given, begins with the one that old names.
func (t *storedTree) extends(root tlog.Hash, old Head) (bool, error) {
	if old.Size == 0 || old.Size > t.size {
		return old.Size == 0, nil
	}
	proof, err := tlog.ProveTree(t.size, old.Size, t)
	return err == nil && tlog.CheckTree(proof, t.size, root, old.Size, old.Hash) == nil, err
}

func joinHashes(hashes []tlog.Hash) []byte {
	joined := make([]byte, 0, len(hashes)*tlog.HashSize)
	for _, hash := range hashes {
		joined = append(joined, hash[:]...)
	}
	return joined
}
