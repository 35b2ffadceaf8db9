package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// Output files of up to maxReportedFiles bytes in all go with the report. More are uploaded before it.
	maxReportedFiles = 64 << 10
	// transferRetryLimit is how long a transfer is tried again before the attempt is given up.
	transferRetryLimit = 5 * time.Minute
	// contentSweepInterval is how often a worker deletes the content that is due.
	contentSweepInterval = time.Minute
)

// retryTransfer is retry for a step that may take any time, and that bounds its own calls.
func (w *Worker) retryTransfer(ctx context.Context, step func() error) (err error) {
	if err = step(); err == nil {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, transferRetryLimit)
	defer cancel()
	return w.retry(limited, func(context.Context) error { return step() })
}

// attachContent reads the job's contents, or has the task stream them. It returns a report if the attempt ends here.
func (w *Worker) attachContent(ctx context.Context, a *store.Attempt, task *executor.Task, r *recorder) (end store.Report, ok bool) {
	if err := w.retryTransfer(ctx, func() error { return w.Store.LoadContents(ctx, a) }); err != nil {
		return lost(fmt.Sprintf("the worker on %s could not read the job's content: %v", w.Host, err), ctx.Err() == nil), false
	} else if a.Unreadable != nil {
		return failed(a.Unreadable), false
	}
	if size := a.Job.FileData(); size > w.Policy.MaxFileData {
		reason := fmt.Sprintf("the job's files and standard input are %d bytes, past the operator's ceiling of %v", size, w.Policy.MaxFileData)
		r.Security(job.SecurityEvent{Type: job.PolicyRejected, Reason: reason})
		return store.Report{Outcome: &job.Outcome{Status: job.Rejected, Message: reason}}, false
	}
	task.Job, task.TestSizes, task.MaxOutputFiles = a.Job, a.ContentSizes(), w.Policy.MaxFileData
	task.Job.StdinBlob, task.Job.FileBlobs, task.Inputs = nil, nil, map[string]executor.Blob{}
	if blob := a.Job.StdinBlob; blob != nil {
		task.Stdin = &executor.Blob{SHA256: blob.SHA256, Size: blob.Size}
	}
	for path, blob := range a.Job.FileBlobs {
		task.Inputs[path] = executor.Blob{SHA256: blob.SHA256, Size: blob.Size}
	}
	task.Content = func(ctx context.Context, blob executor.Blob) (io.ReadCloser, error) {
		return input{w.Store.OpenInput(ctx, a, blob.SHA256), func(step func() error) error { return w.retryTransfer(ctx, step) }}, nil
	}
	return end, true
}

// input reads a job's content through an outage of its store.
type input struct {
	io.ReadCloser
	retry func(step func() error) error
}

func (in input) Read(p []byte) (n int, end error) {
	if err := in.retry(func() (err error) {
		// The executor takes an early end for damage, which it is if the content is missing.
		if n, err = in.ReadCloser.Read(p); err == io.EOF || errors.Is(err, store.ErrNoContent) { //nolint:errorlint // Only the bare value is the end.
			end, err = io.EOF, nil
		}
		return err
	}); err != nil {
		return 0, err
	}
	return n, end
}

// sink keeps a job's files until its end.
type sink struct {
	*recorder
	spool *spool.Spool
	files map[string]job.Blob
}

func newSink(r *recorder, dir string) sink {
	return sink{r, spool.New(dir, maxReportedFiles), map[string]job.Blob{}}
}

// File is never called, since the sink has WriteFile.
func (sink) File(_, _ string) {}

func (s sink) WriteFile(path string, content io.Reader) error {
	section, hash, err := s.spool.Add(content)
	if err == nil {
		s.files[path] = job.Blob{SHA256: hash, Size: section.Size(), Open: section.Open}
	}
	return err
}

// attachFiles adds the job's files to the report of its outcome. If they cannot be stored, the attempt is lost.
func (w *Worker) attachFiles(ctx context.Context, a *store.Attempt, s sink, last store.Report) store.Report {
	if last.Outcome == nil || len(s.files) == 0 {
		return last
	}
	var err error
	if s.spool.OnDisk() {
		last.FileBlobs = s.files
		err = w.retryTransfer(ctx, func() error { return w.Store.UploadOutputs(ctx, a, s.files) })
	} else {
		last.Files = map[string]string{}
		for path, blob := range s.files {
			content, readErr := blob.Bytes(ctx)
			last.Files[path], err = string(content), errors.Join(err, readErr)
		}
	}
	if err != nil {
		return lost(fmt.Sprintf("the worker on %s could not store the job's files: %v", w.Host, err), ctx.Err() == nil || a.Attempts == 1)
	}
	return last
}

// sweepContent deletes the uploads that no job took up, and the objects that erasures left. Every worker does so, and
// any one that has the fleet's blob store suffices.
func (w *Worker) sweepContent(ctx context.Context) {
	w.repeat(ctx, contentSweepInterval, nil, func(ctx context.Context) error {
		return errors.Join(w.Store.ExpireUploads(ctx), w.Store.DeleteObjects(ctx))
	})
}
