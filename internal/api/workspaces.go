package api

import (
	"context"
	"net/http"

	"github.com/sandtrail/sandtrail/job"
)

type byName struct {
	Name string `path:"name"`
}

type workspaceList struct {
	Workspaces []job.Workspace `json:"workspaces"`
}

type workspaceJobList struct {
	Jobs []job.WorkspaceJob `json:"jobs"`
}

type snapshotList struct {
	Snapshots []job.Snapshot `json:"snapshots"`
}

const openingNote = "Answers with the result of the job that opened it. Unless that has succeeded, the name stays free."

func (s *Server) workspaceRoutes() {
	handleJSON(s, route{pattern: "GET /v1/workspaces", id: "list-workspaces", summary: "List the tenant's workspaces", scopes: scopeRead},
		func(ctx context.Context, c *call, _ *noParams) (list workspaceList, err error) {
			list.Workspaces, err = c.client.Workspaces(ctx)
			return list, err
		})
	handleJSON(s, route{
		pattern: "POST /v1/workspaces", id: "create-workspace", summary: "Open a workspace", description: openingNote,
		scopes: scopeSubmitAndRead, request: bodyOf[job.WorkspaceSpec](jsonType),
	}, func(ctx context.Context, c *call, _ *noParams) (job.Result, error) {
		return c.openWorkspace(ctx, c.client.CreateWorkspace)
	})
	handleJSON(s, route{
		pattern: "POST /v1/workspaces/{name}/fork", id: "fork-workspace", summary: "Open a workspace with a copy of this one's files", description: openingNote,
		scopes: scopeSubmitAndRead, request: bodyOf[job.WorkspaceSpec](jsonType),
	}, func(ctx context.Context, c *call, p *byName) (job.Result, error) {
		return c.openWorkspace(ctx, c.client.Workspace(p.Name).Fork)
	})
	handle(s, route{
		pattern: "DELETE /v1/workspaces/{name}", id: "close-workspace", scopes: scopeSubmit, status: http.StatusNoContent,
		summary: "Cancel a workspace's jobs, discard its files, and free its name",
	}, func(ctx context.Context, c *call, p *byName) error {
		return c.noContent(c.client.CloseWorkspace(ctx, p.Name))
	})
	handle(s, route{
		pattern: "POST /v1/workspaces/{name}/pause", id: "pause-workspace", scopes: scopeSubmit, status: http.StatusNoContent,
		summary: "End a workspace's processes, save its files, and free its host",
	}, func(ctx context.Context, c *call, p *byName) error {
		return c.noContent(c.longRunning(ctx, c.client.Workspace(p.Name).Pause))
	})
	handleJSON(s, route{
		pattern: "GET /v1/workspaces/{name}/jobs", id: "list-workspace-jobs", summary: "List a workspace's jobs and processes that have not ended", scopes: scopeRead,
	}, func(ctx context.Context, c *call, p *byName) (list workspaceJobList, err error) {
		list.Jobs, err = c.client.Workspace(p.Name).Jobs(ctx)
		return list, err
	})
	handleJSON(s, route{
		pattern: "POST /v1/workspaces/{name}/snapshots", id: "create-snapshot", summary: "Keep a snapshot of a workspace's files",
		scopes: scopeSubmit, status: http.StatusCreated,
	}, func(ctx context.Context, c *call, p *byName) (job.Snapshot, error) {
		return awaited(ctx, c, c.client.Workspace(p.Name).Snapshot)
	})
	handleJSON(s, route{pattern: "GET /v1/snapshots", id: "list-snapshots", summary: "List the tenant's snapshots", scopes: scopeRead},
		func(ctx context.Context, c *call, _ *noParams) (list snapshotList, err error) {
			list.Snapshots, err = c.client.Snapshots(ctx)
			return list, err
		})
	handle(s, route{pattern: "DELETE /v1/snapshots/{id}", id: "delete-snapshot", summary: "Delete a snapshot", scopes: scopeSubmit, status: http.StatusNoContent},
		func(ctx context.Context, c *call, p *byID) error {
			return c.noContent(c.client.DeleteSnapshot(ctx, p.ID))
		})
}

func (c *call) openWorkspace(ctx context.Context, open func(context.Context, job.WorkspaceSpec) (job.Result, error)) (job.Result, error) {
	const maxEntries = 1000
	spec, err := readJSONBody[job.WorkspaceSpec](ctx, c, map[string]int{
		"packages": maxEntries, "mounts": maxEntries, "allow": maxEntries, "deny": maxEntries, "labels": maxEntries, "env": maxEntries, "secrets": maxEntries,
	})
	if err != nil {
		return job.Result{}, err
	}
	return awaited(ctx, c, func(ctx context.Context) (job.Result, error) { return open(ctx, spec) })
}

// awaited is longRunning for work that has a result.
func awaited[T any](ctx context.Context, c *call, work func(context.Context) (T, error)) (result T, err error) {
	err = c.longRunning(ctx, func(ctx context.Context) (err error) {
		result, err = work(ctx)
		return err
	})
	return result, err
}

func (c *call) noContent(err error) error {
	if err == nil {
		c.WriteHeader(http.StatusNoContent)
	}
	return err
}
