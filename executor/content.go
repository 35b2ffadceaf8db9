package executor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/blobcache"
	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/internal/lib/checked"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// cacheIdle is how long content is kept unused, and so how long a copy can outlast its erasure.
	cacheIdle = 5 * time.Minute
	// maxStreamedOutputs is the default bound on the output files that go to a FileSink.
	maxStreamedOutputs = job.GiB
)

// stored returns one of the task's blobs.
func (t Task) stored(blob Blob) blobcache.Blob {
	content := t.Content
	return blobcache.Blob{SHA256: blob.SHA256, Bytes: blob.Size, Fetch: func(ctx context.Context) (io.ReadCloser, error) {
		if content == nil {
			return nil, errors.New("the task names content by its hash, but has no Content function")
		}
		return content(ctx, blob)
	}}
}

// attachInputs adds the task's blobs to its configuration.
func (e *Executor) attachInputs(task Task, config *attempt.Config) {
	// Standard input is fetched whole first, since a program acts on what it reads, and its clock runs meanwhile.
	if task.Stdin != nil {
		config.Stdin = e.blobs.For(task.Tenant, task.stored(*task.Stdin))
	}
	if len(task.Inputs) == 0 {
		return
	}
	// Files go straight to the box, unless several boxes need them, or a failure halfway would cost a workspace.
	direct := !task.Job.Graded() && task.Runtime.Compile == nil && task.Workspace == nil
	config.Inputs = make(map[string]guestconn.Content, len(task.Inputs))
	for path, blob := range task.Inputs {
		if direct {
			config.Inputs[path] = task.stored(blob)
		} else {
			config.Inputs[path] = e.blobs.For(task.Tenant, task.stored(blob))
		}
	}
}

// testData returns the function that gives the content of a test's Stdin or Expected.
func (e *Executor) testData(task Task) func(ctx context.Context, field string) (guestconn.Content, error) {
	return func(ctx context.Context, field string) (guestconn.Content, error) {
		if field == "" || task.TestSizes == nil && task.TestData == nil {
			return guestconn.Text(field), nil
		}
		if size, known := task.TestSizes[field]; known {
			return e.blobs.For(task.Tenant, task.stored(Blob{field, size})), nil
		}
		if task.TestData == nil {
			return nil, errors.New("the task gives no size for the test data " + field)
		}
		return e.blobs.Measure(ctx, task.Tenant, blobcache.Blob{SHA256: field, Fetch: func(ctx context.Context) (io.ReadCloser, error) {
			text, err := task.TestData(ctx, field)
			return io.NopCloser(strings.NewReader(text)), err
		}})
	}
}

// corruptAsOutcome ends a job whose stored content is damaged, since another attempt would find the same.
func corruptAsOutcome(task Task, outcome job.Outcome, err error) (job.Outcome, error) {
	corrupt, ok := errors.AsType[checked.MismatchError](err)
	if !ok {
		return outcome, err
	}
	outcome = job.Outcome{Status: job.Error, Message: "the stored content " + corrupt.Error()}
	if task.Job.Graded() {
		outcome.Verdict, outcome.Message = job.JudgeError, "the stored test data "+corrupt.Error()
	}
	return outcome, nil
}

// streaming returns the sink as one that takes files as streams, and how many bytes of them it may be given.
func streaming(sink Sink, ceiling job.Size) (mask.Sink, job.Size) {
	if streams, ok := sink.(mask.Sink); ok {
		return streams, cmp.Or(ceiling, maxStreamedOutputs)
	}
	return wholeFiles{sink}, min(cmp.Or(ceiling, job.MaxInput), job.MaxInput)
}

// wholeFiles gathers each file for a Sink that is no FileSink.
type wholeFiles struct{ Sink }

func (w wholeFiles) WriteFile(path string, content io.Reader) error {
	var text strings.Builder
	if _, err := io.Copy(&text, content); err != nil {
		return err
	}
	w.File(path, text.String())
	return nil
}
