package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net/http"
	"slices"

	"github.com/sandtrail/sandtrail/internal/lib/apiclient"
	"github.com/sandtrail/sandtrail/internal/lib/checked"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// A job with up to maxInlineData bytes of files, input and test data is sent as it is. Of a larger one, each content
	// above minBlobSize is sent by its hash.
	maxInlineData = 256 << 10
	minBlobSize   = 256
	// One request names at most maxContentsPerRequest contents, and uploads about maxUploadSize bytes.
	maxContentsPerRequest = 10000
	maxUploadSize         = 32 << 20
)

type contentsJSON struct {
	Contents []job.Blob `json:"contents"`
}

// uploader uploads the contents of one submission that the tenant lacks.
type uploader struct {
	*remote
	// pending has the contents that the API has not been asked about yet, and size is their total.
	pending map[string]job.Blob
	size    int64
	// used says that some job refers to content by its hash.
	used bool
}

// inlineData is the size of the contents that a job holds in memory, and that blobs can stand for.
func inlineData(j job.Job) (size int) {
	for _, content := range j.Files {
		size += len(content)
	}
	for _, t := range j.Tests {
		size += inlineData(job.Job{Stdin: t.Stdin, Files: t.Files}) + len(t.Expected)
	}
	return size + len(j.Stdin)
}

// withBlobs returns a copy of a job that has blobs in place of its larger contents.
func withBlobs(j job.Job) job.Job {
	replace := func(text *string, blob **job.Blob) {
		if len(*text) > minBlobSize {
			*text, *blob = "", new(job.StringBlob(*text))
		}
	}
	replace(&j.Stdin, &j.StdinBlob)
	j.Tests = slices.Clone(j.Tests)
	for i := range j.Tests {
		t := &j.Tests[i]
		replace(&t.Stdin, &t.StdinBlob)
		replace(&t.Expected, &t.ExpectedBlob)
		t.Files, t.FileBlobs = filesWithBlobs(t.Files, t.FileBlobs)
	}
	j.Files, j.FileBlobs = filesWithBlobs(j.Files, j.FileBlobs)
	return j
}

func filesWithBlobs(inline map[string]string, given map[string]job.Blob) (files map[string]string, blobs map[string]job.Blob) {
	files, blobs = map[string]string{}, map[string]job.Blob{}
	maps.Copy(blobs, given)
	for path, content := range inline {
		if len(content) > minBlobSize {
			blobs[path] = job.StringBlob(content)
		} else {
			files[path] = content
		}
	}
	return files, blobs
}

// add takes a valid job, and returns it as it is to be sent once flush has returned.
func (u *uploader) add(j job.Job) job.Job {
	if inlineData(j) > maxInlineData {
		j = withBlobs(j)
	}
	want := func(blob *job.Blob) {
		if blob == nil || blob.Open == nil {
			return
		} else if u.pending == nil {
			u.pending = map[string]job.Blob{}
		}
		u.pending[blob.SHA256], u.size, u.used = *blob, u.size+blob.Size, true
	}
	want(j.StdinBlob)
	for _, blob := range j.FileBlobs {
		want(&blob)
	}
	for _, t := range j.Tests {
		want(t.StdinBlob)
		want(t.ExpectedBlob)
		for _, blob := range t.FileBlobs {
			want(&blob)
		}
	}
	return j
}

// isFull reports whether flush is due, since the pending contents may be held in memory.
func (u *uploader) isFull() bool {
	return u.size >= maxUploadSize || len(u.pending) >= maxContentsPerRequest
}

// flush uploads those of the pending contents that the tenant lacks.
func (u *uploader) flush(ctx context.Context) error {
	pending := u.pending
	u.pending, u.size = nil, 0
	for named := range slices.Chunk(slices.Collect(maps.Values(pending)), maxContentsPerRequest) {
		missing, err := call[contentsJSON](ctx, u.remote, http.MethodPost, "/v1/contents/missing", apiclient.JSON(contentsJSON{named}))
		var (
			batch []job.Blob
			size  int64
		)
		for _, lacked := range missing.Contents {
			blob, asked := pending[lacked.SHA256]
			if err == nil && size > 0 && size+blob.Size > maxUploadSize {
				err, batch, size = u.upload(ctx, batch), nil, 0
			}
			if asked {
				batch, size = append(batch, blob), size+blob.Size
			}
		}
		if err == nil && batch != nil {
			err = u.upload(ctx, batch)
		}
		if err != nil {
			return fmt.Errorf("upload the job's content: %w", err)
		}
	}
	return nil
}

// upload sends contents as the parts of one form.
func (u *uploader) upload(ctx context.Context, blobs []job.Blob) error {
	boundary := rand.Text()
	_, writeErr, err := postStream[contentsJSON](ctx, u.remote, "/v1/contents", "multipart/form-data; boundary="+boundary, func(body io.Writer) error {
		form := multipart.NewWriter(body)
		_ = form.SetBoundary(boundary) // It refuses only other characters.
		return writeParts(ctx, form, blobs)
	})
	if checked.IsMismatch(writeErr) {
		return fmt.Errorf("a file changed after it was hashed: %w", writeErr)
	}
	return cmp.Or(writeErr, err)
}

func writeParts(ctx context.Context, form *multipart.Writer, blobs []job.Blob) error {
	buffer := make([]byte, 128<<10)
	for _, blob := range blobs {
		part, err := form.CreateFormField("content")
		if err != nil {
			return err
		}
		content, err := blob.Open(ctx)
		if err != nil {
			return err
		}
		_, err = io.CopyBuffer(part, checked.NewReader(content, blob.SHA256, blob.Size), buffer)
		if _ = content.Close(); err != nil {
			return err
		}
	}
	return form.Close()
}

// submitUploading calls submit, which must pass each job through the uploader and flush it. If content that the tenant
// had is erased before the jobs arrive, it starts once more.
func submitUploading[T any](r *remote, submit func(*uploader) (T, error)) (T, error) {
	u := &uploader{remote: r}
	accepted, err := submit(u)
	if u.used && errors.Is(err, ErrNoContent) {
		return submit(&uploader{remote: r})
	}
	return accepted, err
}
