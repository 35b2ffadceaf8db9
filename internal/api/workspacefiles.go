package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/internal/workspacefs"
	"github.com/sandtrail/sandtrail/job"
)

const (
	fileCallNote = "It waits for no job, resumes a paused workspace, is on the record, and has secrets masked."
	tarType      = "application/x-tar"
	// anySize leaves it to the workspace's disk to bound an upload.
	anySize = job.Size(1 << 60)
)

type workspaceRead struct {
	Name   string `path:"name"`
	Path   string `path:"path"`
	Offset int64  `query:"offset" minimum:"0"`
	Length int64  `query:"length" minimum:"0" doc:"By default to the end"`
}

type workspaceWrite struct {
	Name    string `path:"name"`
	Path    string `path:"path"`
	Mode    string `query:"mode" pattern:"^[0-7]{1,3}$" patternDescription:"octal, such as 755" doc:"In octal; by default the file's own"`
	Open    bool   `query:"open" default:"true" doc:"Open the workspace if there is none"`
	Runtime string `query:"runtime" doc:"The runtime, if this opens the workspace; by default bash"`
}

type workspaceRemove struct {
	Name      string `path:"name"`
	Path      string `path:"path"`
	Recursive bool   `query:"recursive" doc:"Remove a folder with all that is in it"`
}

type workspacePath struct {
	Name string `path:"name"`
	Path string `query:"path" doc:"By default /sandbox"`
}

type folderQuery struct {
	Name  string `path:"name"`
	Path  string `query:"path" doc:"By default /sandbox"`
	After string `query:"after" doc:"The next of the page before"`
	Limit int    `query:"limit" doc:"At most 1,000, which is the default"`
}

type moveQuery struct {
	Name string `path:"name"`
	Path string `query:"path" required:"true"`
	To   string `query:"to" required:"true"`
}

type archiveQuery struct {
	Name  string   `path:"name"`
	Path  string   `query:"path" doc:"By default /sandbox"`
	Globs []string `query:"glob,explode" doc:"Only what matches; can be repeated"`
}

type watchQuery struct {
	Name      string `path:"name"`
	Path      string `query:"path" doc:"By default /sandbox"`
	Recursive bool   `query:"recursive"`
}

// fileRoute describes a route under a workspace. One that reads needs both scopes, since it may resume the workspace.
func fileRoute(method, rest, id, summary string) route {
	r := route{pattern: method + " /v1/workspaces/{name}/" + rest, id: id, summary: summary, description: fileCallNote, scopes: scopeSubmitAndRead}
	if method != http.MethodGet {
		r.scopes, r.status = scopeSubmit, http.StatusNoContent
	}
	return r
}

func (r route) taking(request bodyTypes) route {
	r.request = request
	return r
}

func (r route) giving(response bodyTypes) route {
	r.response = response
	return r
}

func (s *Server) workspaceFileRoutes() {
	handleJSON(s, fileRoute("GET", "files", "list-workspace-files", "List up to 10,000 regular files of a whole workspace"),
		func(ctx context.Context, c *call, p *byName) (workspacefs.Listing, error) {
			return awaited(ctx, c, func(ctx context.Context) (workspacefs.Listing, error) { return workspacefs.List(ctx, c.client, p.Name) })
		})
	handle(s, fileRoute("GET", "files/{path...}", "get-workspace-file", "Read a workspace's file, or a range of it").giving(rawBytes),
		func(ctx context.Context, c *call, p *workspaceRead) error {
			return c.download(bytesType, func() (*client.Content, error) {
				return workspacefs.Read(ctx, c.client, p.Name, p.Path, p.Offset, p.Length)
			})
		})
	handle(s, fileRoute("PUT", "files/{path...}", "put-workspace-file", "Write a workspace's file").taking(rawBytes),
		func(ctx context.Context, c *call, p *workspaceWrite) error {
			mode, _ := strconv.ParseUint(p.Mode, 8, 9)
			return c.upload(func(body io.Reader) error {
				write := workspacefs.Write{Workspace: p.Name, Path: p.Path, Mode: job.FileMode(mode), Open: p.Open, Runtime: p.Runtime}
				return write.Do(ctx, c.client, body)
			})
		})
	handle(s, fileRoute("DELETE", "files/{path...}", "remove-workspace-file", "Remove a workspace's file, link or folder"),
		func(ctx context.Context, c *call, p *workspaceRemove) error {
			return c.change(ctx, func(ctx context.Context) error { return c.client.Workspace(p.Name).Remove(ctx, p.Path, p.Recursive) })
		})
	handleJSON(s, fileRoute("GET", "stat", "stat-workspace-file", "Describe a workspace's file, link or folder"),
		func(ctx context.Context, c *call, p *workspacePath) (job.FileInfo, error) {
			return awaited(ctx, c, func(ctx context.Context) (job.FileInfo, error) { return c.client.Workspace(p.Name).Stat(ctx, p.Path) })
		})
	handleJSON(s, fileRoute("GET", "folder", "list-workspace-folder", "List a page of a workspace's folder"),
		func(ctx context.Context, c *call, p *folderQuery) (job.FolderPage, error) {
			return awaited(ctx, c, func(ctx context.Context) (job.FolderPage, error) {
				page, err := c.client.Workspace(p.Name).List(ctx, p.Path, p.After, p.Limit)
				page.Entries = append([]job.FileInfo{}, page.Entries...)
				return page, err
			})
		})
	handle(s, fileRoute("PUT", "folder", "make-workspace-folder", "Make a folder in a workspace"),
		func(ctx context.Context, c *call, p *workspacePath) error {
			return c.change(ctx, func(ctx context.Context) error { return c.client.Workspace(p.Name).MakeFolder(ctx, p.Path) })
		})
	handle(s, fileRoute("POST", "move", "move-workspace-file", "Rename a workspace's file, link or folder"),
		func(ctx context.Context, c *call, p *moveQuery) error {
			return c.change(ctx, func(ctx context.Context) error { return c.client.Workspace(p.Name).Move(ctx, p.Path, p.To) })
		})
	handle(s, fileRoute("GET", "archive", "get-workspace-archive", "Read a workspace's folder as a tar archive").giving(bodyTypes{tarType: nil}),
		func(ctx context.Context, c *call, p *archiveQuery) error {
			return c.download(tarType, func() (*client.Content, error) { return c.client.Workspace(p.Name).Download(ctx, p.Path, p.Globs...) })
		})
	handle(s, fileRoute("PUT", "archive", "put-workspace-archive", "Unpack a tar archive into a workspace's folder").taking(bodyTypes{tarType: nil}),
		func(ctx context.Context, c *call, p *workspacePath) error {
			return c.upload(func(body io.Reader) error { return c.client.Workspace(p.Name).Upload(ctx, p.Path, body) })
		})
	handle(s, fileRoute("GET", "watch", "watch-workspace-folder", "Follow the changes in a workspace's folder, one a line").giving(bodyOf[job.FileEvent](jsonLinesType)),
		watchFolder)
}

func (c *call) change(ctx context.Context, work func(context.Context) error) error {
	return c.noContent(c.longRunning(ctx, work))
}

func (c *call) upload(store func(body io.Reader) error) error {
	body, err := c.openBody(anySize)
	if err != nil {
		return err
	}
	return c.noContent(c.transfer(func() error { return store(body) }))
}

// download sends untrusted content as an attachment, so that no browser displays or runs it.
func (c *call) download(mediaType string, open func() (*client.Content, error)) error {
	return c.transfer(func() error {
		content, err := open()
		if err != nil {
			return err
		}
		defer content.Close()
		if c.Header().Set("Content-Disposition", "attachment"); mediaType == bytesType {
			c.Header().Set("Sandtrail-File-Size", strconv.FormatInt(content.FileSize, 10))
		}
		if content.Length >= 0 {
			c.Header().Set("Content-Length", strconv.FormatInt(content.Length, 10))
		}
		c.beginStream(mediaType, "")
		_, err = spool.Copy(c, content)
		return err
	})
}

// watchFolder sends the status once the watch has begun. The response is aborted when changes may have been missed.
func watchFolder(ctx context.Context, c *call, p *watchQuery) error {
	return c.longRunning(ctx, func(ctx context.Context) error {
		watch, err := c.client.Workspace(p.Name).Watch(ctx, p.Path, p.Recursive)
		if err != nil {
			return err
		}
		defer watch.Close()
		c.beginStream(jsonLinesType, "\n")
		for err = c.writeAndFlush(func() error { return nil }); err == nil; {
			var event job.FileEvent
			if event, err = watch.Next(); err == nil {
				err = c.writeAndFlush(func() error { return json.NewEncoder(c).Encode(event) })
			}
		}
		return err
	})
}
