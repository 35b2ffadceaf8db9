package grading

import (
	"context"
	"io"

	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
)

// stderrTail is how much of the end of a program's standard error is searched for the cause of its failure.
const stderrTail = 256 << 10

// capture holds a program's streams, which its output limit bounds. It must be closed.
type capture map[job.Stream]*spool.Spool

func newCapture(newSpool func() *spool.Spool) capture {
	return capture{job.Stdout: newSpool(), job.Stderr: newSpool()}
}

// add leaves a failure to be reported when the stream is read.
func (c capture) add(stream job.Stream, data []byte) { _, _ = c[stream].Write(data) }

// lastErrors returns the end of standard error, masked.
func (c capture) lastErrors(ctx context.Context, secrets *mask.Secrets) (string, error) {
	stderr, err := c[job.Stderr].Open(ctx)
	if err != nil {
		return "", err
	}
	defer stderr.Close()
	var end tail
	_, err = io.Copy(&end, secrets.Reader(stderr))
	return string(end[max(len(end)-stderrTail, 0):]), err
}

func (c capture) close() {
	for _, stream := range c {
		stream.Close()
	}
}

// tail keeps at least the last stderrTail bytes that are written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	if *t = append(*t, data...); len(*t) > 2*stderrTail {
		*t = append((*t)[:0], (*t)[len(*t)-stderrTail:]...)
	}
	return len(data), nil
}
