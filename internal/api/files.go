package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

type fileQuery struct {
	ID   job.ID         `path:"id"`
	Path string         `path:"path"`
	Role store.FileRole `query:"role" default:"output" doc:"The file's role in the job, such as output or input"`
}

type fileList struct {
	Files []store.File `json:"files"`
}

func (s *Server) fileRoutes() {
	handleJSON(s, route{pattern: "GET /v1/jobs/{id}/files", id: "list-files", summary: "List a job's code, inputs and outputs", scopes: scopeRead},
		func(ctx context.Context, c *call, p *byID) (list fileList, err error) {
			if err := c.checkAccess(ctx, p.ID); err != nil {
				return list, err
			}
			list.Files, err = s.Store.JobFiles(ctx, p.ID)
			return list, err
		})
	handle(s, route{pattern: "GET /v1/jobs/{id}/files/{path...}", id: "get-file", summary: "Get one of a job's files", scopes: scopeRead, response: rawBytes},
		func(ctx context.Context, c *call, q *fileQuery) error { return c.sendFile(ctx, q.ID, q.Role, &q.Path) })
	handle(s, route{pattern: "GET /v1/jobs/{id}/code", id: "get-code", summary: "Get a job's code or command", scopes: scopeRead, response: rawBytes},
		func(ctx context.Context, c *call, p *byID) error { return c.sendFile(ctx, p.ID, "code", nil) })
	handle(s, route{pattern: "GET /v1/jobs/{id}/stdin", id: "get-stdin", summary: "Get the standard input that a job was given", scopes: scopeRead, response: rawBytes},
		func(ctx context.Context, c *call, p *byID) error { return c.sendFile(ctx, p.ID, "stdin", nil) })
	handleJSON(s, route{
		pattern: "GET /v1/jobs/{id}/spec", id: "get-spec", summary: "Get a job as it was submitted", scopes: scopeRead,
		description: "Files, input and test data are blobs, so the job can be submitted again as it is. It has no key and no webhook, and its secrets have no values.",
	}, func(ctx context.Context, c *call, p *byID) (job.Job, error) { return c.storedJob(ctx, p.ID) })
}

func (c *call) storedJob(ctx context.Context, id job.ID) (job.Job, error) {
	if err := c.checkAccess(ctx, id); err != nil {
		return job.Job{}, err
	}
	j, _, err := c.server.Store.StoredWithBlobs(ctx, id)
	if err == nil {
		err = c.reader.recordRead(ctx, id, access.Input)
	}
	return j, err
}

// sendFile sends one of a job's files. A nil path selects the first file that has the role. The look-up is a part of the
// transfer, so that one which is over the limit is refused at once, and is not recorded as a read.
func (c *call) sendFile(ctx context.Context, id job.ID, role store.FileRole, path *string) error {
	return c.transfer(func() error {
		if err := c.checkAccess(ctx, id); err != nil {
			return err
		}
		file, err := c.server.Store.JobFile(ctx, id, role, path)
		if err == nil {
			what := cmp.Or(map[store.FileRole]access.What{"code": access.Code, "stdin": access.Input}[role], access.File)
			err = c.reader.recordRead(ctx, id, what)
		}
		if err == nil {
			err = c.sendBlob(ctx, file)
		}
		if errors.Is(err, store.ErrNoFile) || errors.Is(err, store.ErrNoContent) {
			return newProblem(http.StatusNotFound, "no_file", "job %s has no such %.40s file", id, role)
		}
		return err
	})
}

// sendBlob sends untrusted content as an attachment, so that no browser displays or runs it.
func (c *call) sendBlob(ctx context.Context, blob job.Blob) error {
	content, err := blob.Open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	c.Header().Set("Content-Disposition", "attachment")
	c.Header().Set("Content-Length", strconv.FormatInt(blob.Size, 10))
	c.beginStream(bytesType, "")
	_, err = spool.Copy(c, content)
	return err
}
