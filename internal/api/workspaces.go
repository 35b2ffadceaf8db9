package api

import (
	"context"
	"net/http"

	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/internal/workspacefs"
	"github.com/sandtrail/sandtrail/job"
)

const workspaceFileNote = "This is a job too: it waits its turn, is on the record, and has secrets masked."

type byName struct {
	Name string `path:"name"`
}

type workspaceFile struct {
	Name string `path:"name"`
	Path string `path:"path"`
}

type workspaceUpload struct {
	Name    string `path:"name"`
	Path    string `path:"path"`
	Runtime string `query:"runtime" doc:"The runtime, if this opens the workspace; by default bash"`
}

type workspaceList struct {
	Workspaces []job.Workspace `json:"workspaces"`
}

func (s *Server) workspaceRoutes() {
	handleJSON(s, route{pattern: "GET /v1/workspaces", id: "list-workspaces", summary: "List the tenant's workspaces", scopes: scopeRead},
		func(ctx context.Context, c *call, _ *noParams) (list workspaceList, err error) {
			list.Workspaces, err = c.client.Workspaces(ctx)
			return list, err
		})
	handle(s, route{
		pattern: "DELETE /v1/workspaces/{name}", id: "close-workspace", scopes: scopeSubmit, status: http.StatusNoContent,
		summary: "Cancel a workspace's jobs, discard its files, and free its name",
	}, func(ctx context.Context, c *call, p *byName) error {
		return c.noContent(c.client.CloseWorkspace(ctx, p.Name))
	})
	handleJSON(s, route{
		pattern: "GET /v1/workspaces/{name}/files", id: "list-workspace-files", summary: "List a workspace's files", description: workspaceFileNote, scopes: scopeSubmitAndRead,
	}, func(ctx context.Context, c *call, p *byName) (listing workspacefs.Listing, err error) {
		err = c.longRunning(ctx, func(ctx context.Context) error {
			listing, err = workspacefs.List(ctx, c.client, p.Name)
			return err
		})
		return listing, err
	})
	handle(s, route{
		pattern: "GET /v1/workspaces/{name}/files/{path...}", id: "get-workspace-file", summary: "Read a workspace's file", description: workspaceFileNote,
		scopes: scopeSubmitAndRead, response: rawBytes,
	}, func(ctx context.Context, c *call, p *workspaceFile) error {
		var file job.Blob
		if err := c.longRunning(ctx, func(ctx context.Context) (err error) {
			file, err = workspacefs.Find(ctx, c.client, p.Name, p.Path)
			return err
		}); err != nil {
			return err
		}
		return c.sendBlob(ctx, file)
	})
	handle(s, route{
		pattern: "PUT /v1/workspaces/{name}/files/{path...}", id: "put-workspace-file", summary: "Write a workspace's file", description: workspaceFileNote,
		scopes: scopeSubmit, request: rawBytes, status: http.StatusNoContent,
	}, func(ctx context.Context, c *call, p *workspaceUpload) error {
		return c.noContent(c.longRunning(ctx, func(ctx context.Context) error {
			id, err := c.submitWrite(ctx, p)
			if err == nil {
				_, err = workspacefs.Wait(ctx, c.client, id)
			}
			return err
		}))
	})
}

// submitWrite submits the job that writes the request's body to a workspace.
func (c *call) submitWrite(ctx context.Context, p *workspaceUpload) (job.ID, error) {
	sender, err := c.openBody(c.maxContent())
	if err != nil {
		return job.ID{}, err
	}
	body := spool.New("", maxUploadInMemory)
	defer body.Close()
	content, err := c.receive(body, sender)
	if err != nil {
		return job.ID{}, err
	}
	return workspacefs.SubmitWrite(ctx, c.client, p.Name, p.Runtime, p.Path, content)
}

func (c *call) noContent(err error) error {
	if err == nil {
		c.WriteHeader(http.StatusNoContent)
	}
	return err
}
