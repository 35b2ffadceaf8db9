package ledger

import (
	"math/bits"

	"golang.org/x/mod/sumdb/tlog"
)

// frontier is a tree being rebuilt from its leaves. It keeps the newest hash of each level, which is
// all that tlog asks for to append a leaf or to give the root.
type frontier struct {
	size   int64
	levels [bits.UintSize]tlog.Hash
}

// ReadHashes implements tlog.HashReader.
func (f *frontier) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		level, _ := tlog.SplitStoredHashIndex(index)
		hashes[i] = f.levels[level]
	}
	return hashes, nil
}

// add appends a leaf, and returns the value that its hashes column should have.
func (f *frontier) add(leaf tlog.Hash) []byte {
	hashes, _ := tlog.StoredHashesForRecordHash(f.size, leaf, f) // Only the reader could fail.
	copy(f.levels[:], hashes)
	f.size++
	return joinHashes(hashes)
}

func (f *frontier) root() tlog.Hash {
	root, _ := tlog.TreeHash(f.size, f)
	return root
}
