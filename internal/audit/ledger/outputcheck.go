package ledger

import (
	"errors"
	"fmt"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// outputCheck hashes a job's output chunks in order. The running digest must reach the one recorded for each lost
// attempt, and finally the one recorded at the job's end.
type outputCheck struct {
	trail    store.OutputDigest
	expected []store.OutputDigest
}

// newOutputCheck starts a check. live is the expected digest if the job has not ended, since no event holds one yet.
func (h *jobHistory) newOutputCheck(live store.OutputDigest) *outputCheck {
	c := new(outputCheck)
	for _, a := range h.attempts {
		if a.lost != nil {
			c.expected = append(c.expected, a.lost.private.Trail)
		}
	}
	if h.final != nil {
		live = h.final.private.Trail
	}
	c.expected = append(c.expected, live)
	c.dropMatched()
	return c
}

func (c *outputCheck) add(chunk job.Event) {
	c.trail.AddChunk(chunk)
	c.dropMatched()
}

func (c *outputCheck) dropMatched() {
	for len(c.expected) > 1 && c.expected[0] == c.trail {
		c.expected = c.expected[1:]
	}
}

func (c *outputCheck) finish() error {
	switch want := c.expected[len(c.expected)-1]; {
	case c.trail.Chunks != want.Chunks:
		return fmt.Errorf("it has %d chunks of output, and %d were recorded", c.trail.Chunks, want.Chunks)
	case c.trail != want || len(c.expected) > 1:
		return errors.New("its output is not what was recorded")
	}
	return nil
}
