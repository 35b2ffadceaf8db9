package mcp

import (
	"context"
	"slices"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

// maxListed bounds a list of processes or snapshots.
const maxListed = 100

type inWorkspace struct {
	Workspace string `json:"workspace"`
}

type createRequest struct {
	Workspace string   `json:"workspace" jsonschema:"its name"`
	From      string   `json:"from,omitempty" jsonschema:"the id of a snapshot, whose files and settings it gets"`
	Runtime   string   `json:"runtime,omitempty" jsonschema:"decides the image; by default bash, and python-data for cells"`
	Packages  []string `json:"packages,omitempty" jsonschema:"for the runtime's installer"`
	Network   *network `json:"network,omitempty" jsonschema:"only within what the operator allows"`
	Limits    *limits  `json:"limits,omitempty"`
}

func (t tools) createWorkspace(ctx context.Context, in createRequest) (outcome, error) {
	j, err := request{Cmd: ":", Workspace: in.Workspace, Runtime: in.Runtime, Packages: in.Packages, Network: in.Network, Limits: in.Limits}.job()
	spec := job.WorkspaceSpec{Name: in.Workspace, Runtime: in.Runtime, Packages: j.Packages, Network: j.Network, Limits: j.Limits, Labels: j.Labels}
	if err == nil && in.From != "" {
		spec.From, err = job.ParseID(in.From)
	}
	if err != nil {
		return outcome{}, err
	}
	result, err := t.client.CreateWorkspace(ctx, spec)
	return fitToBudget(t.budget, func(budget int) outcome { return truncateResult(result, budget) }), err
}

func (t tools) closeWorkspace(ctx context.Context, in inWorkspace) (done, error) {
	return done{true}, t.client.CloseWorkspace(ctx, in.Workspace)
}

type snapshotID struct {
	ID string `json:"id" jsonschema:"the snapshot's id"`
}

func (t tools) snapshot(ctx context.Context, in inWorkspace) (snapshotID, error) {
	kept, err := t.client.Workspace(in.Workspace).Snapshot(ctx)
	return snapshotID{kept.ID.String()}, err
}

type snapshotList struct {
	Snapshots []snapshotEntry `json:"snapshots"`
	Truncated bool            `json:"truncated,omitempty"`
}

type snapshotEntry struct {
	ID        string `json:"id"`
	Workspace string `json:"workspace"`
	CreatedAt string `json:"created_at"`
}

func (t tools) listSnapshots(ctx context.Context, _ struct{}) (snapshotList, error) {
	all, err := t.client.Snapshots(ctx)
	slices.Reverse(all)
	list := snapshotList{[]snapshotEntry{}, len(all) > maxListed}
	for _, s := range all[:min(len(all), maxListed)] {
		list.Snapshots = append(list.Snapshots, snapshotEntry{s.ID.String(), s.Workspace, s.CreatedAt.Format(time.RFC3339)})
	}
	return list, err
}

func (t tools) deleteSnapshot(ctx context.Context, in snapshotID) (done, error) {
	id, err := job.ParseID(in.ID)
	if err == nil {
		err = t.client.DeleteSnapshot(ctx, id)
	}
	return done{true}, err
}
