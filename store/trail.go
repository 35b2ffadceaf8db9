package store

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/sandtrail/sandtrail/job"
)

// Trail is the running count and hash of what a job has written, across its attempts. The events of a
// loss and of the end commit to it, so a chunk needs no leaf of its own.
type Trail struct {
	Chunks int64  `json:"chunks,omitempty"`
	Bytes  int64  `json:"bytes,omitempty"`
	Output string `json:"output_sha256,omitempty"`
}

// AddChunk extends the trail.
func (t *Trail) AddChunk(e job.Event) {
	sum := sha256.New()
	fmt.Fprintf(sum, "%s\n%d %d %d %s %s\n", t.Output, e.Seq, e.Attempt, e.Time.UnixMicro(), e.Phase, e.Stream)
	sum.Write(e.Data)
	t.Chunks, t.Bytes, t.Output = t.Chunks+1, t.Bytes+int64(len(e.Data)), hex.EncodeToString(sum.Sum(nil))
}
