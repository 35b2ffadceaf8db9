package store

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/sandtrail/sandtrail/job"
)

// OutputDigest is the running count and hash of what a job has written, across its attempts. The events of a
// loss and of the end include it, so a chunk needs no ledger event of its own.
type OutputDigest struct {
	Chunks int64  `json:"chunks,omitempty"`
	Bytes  int64  `json:"bytes,omitempty"`
	Output string `json:"output_sha256,omitempty"`
}

// AddChunk adds a chunk to the digest.
func (t *OutputDigest) AddChunk(e job.Event) {
	sum := sha256.New()
	fmt.Fprintf(sum, "%s\n%d %d %d %s %s\n", t.Output, e.Seq, e.Attempt, e.Time.UnixMicro(), e.Phase, e.Stream)
	sum.Write(e.Data)
	t.Chunks, t.Bytes, t.Output = t.Chunks+1, t.Bytes+int64(len(e.Data)), hex.EncodeToString(sum.Sum(nil))
}
