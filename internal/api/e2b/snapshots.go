package e2b

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"sync"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const maxForks = 100

var snapshotName = regexp.MustCompile(`^[\w][\w.:-]{0,254}$`)

type snapshotInfo struct {
	SnapshotID job.ID   `json:"snapshotID"`
	Names      []string `json:"names"`
}

func infoOf(snapshot store.SandboxSnapshot) snapshotInfo {
	if snapshot.Name == "" {
		return snapshotInfo{snapshot.ID, []string{}}
	}
	return snapshotInfo{snapshot.ID, []string{snapshot.Name}}
}

func takeSnapshot(ctx context.Context, c *call) error {
	r, err := readBody[struct {
		Name   string `json:"name"`
		Memory bool   `json:"memory"`
	}](c)
	_, isRuntime := c.server.Runtimes[cmp.Or(templateRuntimes[r.Name], r.Name)]
	_, notID := job.ParseID(r.Name)
	switch {
	case err != nil:
		return err
	case r.Name != "" && !snapshotName.MatchString(r.Name):
		return invalid("name: %.100q must be at most 255 letters, digits, dots, colons, dashes and underscores", r.Name)
	case isRuntime || notID == nil:
		return invalid("name: as a template, %q would be taken for a runtime or an id", r.Name)
	}
	if err := c.checkMemory(ctx, r.Memory); err != nil {
		return err
	}
	kept, err := c.workspace().Snapshot(ctx)
	if err != nil {
		return err
	}
	snapshot := store.SandboxSnapshot{ID: kept.ID, Name: r.Name, Sandbox: c.sandbox.ID, Env: c.sandbox.Settings.Env}
	if err := c.server.Store.AddSandboxSnapshot(ctx, c.by.Tenant, snapshot); err != nil {
		c.discardSnapshot(ctx, kept.ID)
		return err
	}
	return respond(c, http.StatusCreated, infoOf(snapshot))
}

func (c *call) discardSnapshot(ctx context.Context, id job.ID) {
	cleanUp(ctx, func(ctx context.Context) error { return c.Client().DeleteSnapshot(ctx, id) })
}

// findSnapshot returns the snapshot with a name or an id, or one with a zero id. An id may be that of a snapshot which
// was not taken through E2B's API, or of none.
func (c *call) findSnapshot(ctx context.Context, nameOrID string) (store.SandboxSnapshot, error) {
	found, err := c.server.Store.SandboxSnapshots(ctx, c.by.Tenant, nameOrID, "", job.ID{}, 1)
	if len(found) > 0 {
		return found[0], nil
	}
	id, _ := job.ParseID(nameOrID)
	return store.SandboxSnapshot{ID: id}, err
}

func listSnapshots(ctx context.Context, c *call) error {
	query, err := c.query("sandboxID", "name", "limit", "nextToken")
	if err != nil {
		return err
	}
	var after job.ID
	limit, err := parseLimit(query)
	if token := query.Get("nextToken"); err != nil || token != "" && after.UnmarshalText([]byte(token)) != nil {
		return cmp.Or(err, invalid("nextToken is not that of an earlier page"))
	}
	found, err := c.server.Store.SandboxSnapshots(ctx, c.by.Tenant, query.Get("name"), query.Get("sandboxID"), after, limit+1)
	if err != nil {
		return err
	} else if len(found) > limit {
		found = found[:limit]
		c.Header().Set(nextPageHeader, found[limit-1].ID.String())
	}
	page := make([]snapshotInfo, len(found))
	for i, snapshot := range found {
		page[i] = infoOf(snapshot)
	}
	return respond(c, http.StatusOK, page)
}

func deleteSnapshot(ctx context.Context, c *call) error {
	snapshot, err := c.findSnapshot(ctx, c.request.PathValue("id"))
	if err == nil {
		err = c.Client().DeleteSnapshot(ctx, snapshot.ID)
	}
	if errors.Is(err, client.ErrNoSnapshot) {
		err = refuse(http.StatusNotFound, "there is no snapshot %.100q", c.request.PathValue("id"))
	}
	return c.noContent(err)
}

type forkResult struct {
	Sandbox *connection `json:"sandbox,omitempty"`
	Error   *Error      `json:"error,omitempty"`
}

// fork copies the files and the settings, and no process.
func fork(ctx context.Context, c *call) error {
	r, err := readBody[struct {
		Timeout *seconds `json:"timeout"`
		Count   *int     `json:"count"`
	}](c)
	if err != nil {
		return err
	}
	settings, count := c.sandbox.Settings, *cmp.Or(r.Count, new(1))
	if settings.Timeout, err = r.Timeout.or(defaultTimeout); err != nil || count < 1 || count > maxForks {
		return cmp.Or(err, invalid("count must be from 1 to %d", maxForks))
	}
	snapshot, err := c.workspace().Snapshot(ctx)
	if err != nil {
		return err
	}
	var forking sync.WaitGroup
	results := make([]forkResult, count)
	for i := range results {
		forking.Go(func() {
			if made, err := c.open(ctx, job.WorkspaceSpec{From: snapshot.ID}, settings, ""); err != nil {
				results[i].Error = c.Explain(err)
			} else {
				results[i].Sandbox = &made
			}
		})
	}
	forking.Wait()
	c.discardSnapshot(ctx, snapshot.ID)
	return respond(c, http.StatusCreated, results)
}
