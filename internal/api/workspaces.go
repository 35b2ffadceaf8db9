package api

import (
	"context"
	"net/http"

	"github.com/sandtrail/sandtrail/internal/workspacefs"
	"github.com/sandtrail/sandtrail/job"
)

const errandNote = "This is a job too: it waits its turn, is on the record, and has secrets masked."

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
	answer(s, route{pattern: "GET /v1/workspaces", id: "list-workspaces", summary: "List the tenant's workspaces", needs: reading},
		func(ctx context.Context, c *call, _ *none) (list workspaceList, err error) {
			list.Workspaces, err = c.client.Workspaces(ctx)
			return list, err
		})
	handle(s, route{
		pattern: "DELETE /v1/workspaces/{name}", id: "close-workspace", needs: submitting, status: http.StatusNoContent,
		summary: "Cancel a workspace's jobs, discard its files, and free its name",
	}, func(ctx context.Context, c *call, p *byName) error {
		return c.noContent(c.client.CloseWorkspace(ctx, p.Name))
	})
	answer(s, route{
		pattern: "GET /v1/workspaces/{name}/files", id: "list-workspace-files", summary: "List a workspace's files", more: errandNote, needs: running,
	}, func(ctx context.Context, c *call, p *byName) (listing workspacefs.Listing, err error) {
		err = c.hold(ctx, func(ctx context.Context) error {
			listing, err = workspacefs.List(ctx, c.client, p.Name)
			return err
		})
		return listing, err
	})
	handle(s, route{
		pattern: "GET /v1/workspaces/{name}/files/{path...}", id: "get-workspace-file", summary: "Read a workspace's file", more: errandNote,
		needs: running, gives: rawBytes,
	}, func(ctx context.Context, c *call, p *workspaceFile) error {
		return c.hold(ctx, func(ctx context.Context) error {
			content, err := workspacefs.Read(ctx, c.client, p.Name, p.Path)
			if err != nil {
				return err
			}
			return c.sendBytes(content)
		})
	})
	handle(s, route{
		pattern: "PUT /v1/workspaces/{name}/files/{path...}", id: "put-workspace-file", summary: "Write a workspace's file", more: errandNote,
		needs: submitting, takes: rawBytes, status: http.StatusNoContent,
	}, func(ctx context.Context, c *call, p *workspaceUpload) error {
		return c.noContent(c.hold(ctx, func(ctx context.Context) error {
			// The wait for the workspace must not keep other large bodies out.
			var id job.ID
			if err := c.receiveBytes(ctx, job.MaxInput, func(content []byte) (err error) {
				id, err = workspacefs.BeginWrite(ctx, c.client, p.Name, p.Runtime, p.Path, string(content))
				return err
			}); err != nil {
				return err
			}
			_, err := workspacefs.Finish(ctx, c.client, id)
			return err
		}))
	})
}

func (c *call) noContent(err error) error {
	if err == nil {
		c.WriteHeader(http.StatusNoContent)
	}
	return err
}
