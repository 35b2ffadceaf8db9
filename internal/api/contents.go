package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"

	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
)

const (
	multipartType = "multipart/form-data"
	// maxContentsPerRequest is the most contents that one request may name or upload.
	maxContentsPerRequest = 10000
	// maxUploadInMemory is how much of an upload is held in memory. The rest waits on disk.
	maxUploadInMemory = 16 << 10
)

type contentList struct {
	Contents []job.Blob `json:"contents"`
}

func (s *Server) contentRoutes() {
	handleJSON(s, route{
		pattern: "POST /v1/contents/missing", id: "find-missing-contents", summary: "Find which of up to 10,000 contents the tenant lacks",
		scopes: scopeSubmit, request: bodyOf[contentList](jsonType),
	}, findMissingContents)
	handleJSON(s, route{
		pattern: "POST /v1/contents", id: "upload-contents", summary: "Upload contents for jobs to refer to", scopes: scopeSubmit, status: http.StatusCreated,
		description: "The body is one content, or a form with one in each of up to 10,000 parts. The answer has a blob for each, in order. " +
			"Content to which no job refers is deleted after a day.",
		request: bodyTypes{bytesType: nil, multipartType: nil},
	}, uploadContents)
}

func findMissingContents(ctx context.Context, c *call, _ *noParams) (contentList, error) {
	named, err := readJSONBody[contentList](ctx, c, map[string]int{"contents": maxContentsPerRequest})
	if err != nil {
		return named, err
	}
	for i, blob := range named.Contents {
		if err := blob.Validate(); err != nil {
			return named, invalid(fmt.Sprintf("contents[%d]", i), "%v", err)
		}
	}
	if err := job.ValidateName("tenant", c.tenant); err != nil {
		return named, err
	}
	named.Contents, err = c.server.Store.Lacking(ctx, c.tenant, named.Contents)
	return named, err
}

// uploadContents stores nothing until the whole body has arrived, so a slow sender holds no database connection.
func uploadContents(ctx context.Context, c *call, _ *noParams) (stored contentList, err error) {
	if err := job.ValidateName("tenant", c.tenant); err != nil {
		return stored, err
	}
	body := spool.New("", maxUploadInMemory)
	defer body.Close()
	err = c.transfer(func() error {
		if err := c.eachPart(func(part io.Reader) error {
			if len(stored.Contents) == maxContentsPerRequest {
				return invalid("", "a request may upload %d contents", maxContentsPerRequest)
			}
			blob, err := c.receive(body, part)
			stored.Contents = append(stored.Contents, blob)
			return err
		}); err != nil {
			return err
		}
		return c.server.Store.Upload(ctx, c.tenant, stored.Contents)
	})
	return stored, err
}

// maxContent bounds one content, and all of one request's. Test data is not subject to the ceiling on files.
func (c *call) maxContent() job.Size { return max(c.server.MaxFileData, job.MaxTestData) }

// receive adds one content of the request's body to a spool.
func (c *call) receive(body *spool.Spool, content io.Reader) (job.Blob, error) {
	section, hash, err := body.Add(io.LimitReader(content, int64(c.maxContent())-body.Size()+1))
	if err == nil && body.Size() > int64(c.maxContent()) {
		err = tooLarge("this request's content", c.maxContent())
	}
	return job.Blob{SHA256: hash, Size: section.Size(), Open: section.Open}, err
}

// eachPart calls each for every part of a form, or else for the whole body.
func (c *call) eachPart(each func(io.Reader) error) error {
	const formOverhead = 16 * job.MiB
	sender, err := c.openBody(c.maxContent() + formOverhead)
	if err != nil {
		return err
	}
	mediaType, parameters, _ := mime.ParseMediaType(c.request.Header.Get("Content-Type"))
	if mediaType != multipartType {
		return each(sender)
	}
	form := multipart.NewReader(sender, parameters["boundary"])
	for parts := 0; ; parts++ {
		part, err := form.NextRawPart()
		if err == io.EOF && parts > 0 { //nolint:errorlint // A form that is cut short gives a wrapped io.EOF.
			_, err = io.Copy(io.Discard, sender) // The call counts as receiving until the body's end.
			return err
		} else if err != nil {
			return errMalformedForm
		} else if err := each(part); errors.Is(err, io.ErrUnexpectedEOF) {
			return errMalformedForm
		} else if err != nil {
			return err
		}
	}
}

var errMalformedForm = newProblem(http.StatusBadRequest, "malformed", "the body is not a whole form with at least one part, so nothing was done")
