package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/sandtrail/sandtrail/internal/lib/wscall"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func (d *direct) origin() store.Origin {
	return store.Origin{Tenant: d.tenant, Actor: d.actor, KeyID: d.keyID}
}

func (d *direct) workspaces(ctx context.Context) ([]job.Workspace, error) {
	return d.store.Workspaces(ctx, d.tenant)
}

func (d *direct) workspaceJobs(ctx context.Context, name string) ([]job.WorkspaceJob, error) {
	return d.store.WorkspaceJobs(ctx, d.tenant, name)
}

func (d *direct) createWorkspace(ctx context.Context, spec job.WorkspaceSpec) (result job.Result, err error) {
	if _, err := d.workspaceJobs(ctx, spec.Name); !errors.Is(err, ErrNoWorkspace) {
		return result, cmp.Or(err, fmt.Errorf("%w: %s", ErrWorkspaceExists, spec.Name))
	}
	var inherited job.Job
	if !spec.From.IsZero() {
		if inherited, err = d.store.SnapshotSettings(ctx, d.tenant, spec.From); err != nil {
			return result, err
		}
	}
	id, err := d.submit(ctx, openingJob(spec, inherited))
	if err != nil {
		return result, err
	}
	if result, err = (&Client{d}).Wait(ctx, id); err != nil {
		d.abandon(ctx, id)
	}
	return result, err
}

// openingJob returns the job that opens a workspace. j has what the workspace inherits from a snapshot.
func openingJob(spec job.WorkspaceSpec, j job.Job) job.Job {
	if spec.Runtime != "" && spec.Runtime != j.Runtime {
		j.Runtime, j.Image, j.Packages = spec.Runtime, "", nil
	}
	if spec.Packages != nil {
		j.Packages = spec.Packages
	}
	if spec.Mounts != nil {
		j.Mounts = spec.Mounts
	}
	if spec.Network.Mode != "" || len(spec.Network.Allow)+len(spec.Network.Deny) > 0 {
		j.Network = spec.Network
	}
	fixed, labels := j.Limits, map[string]string{}
	j.Limits = spec.Limits
	j.Limits.Memory, j.Limits.Disk = cmp.Or(spec.Limits.Memory, fixed.Memory), cmp.Or(spec.Limits.Disk, fixed.Disk)
	j.Limits.Processes, j.Limits.CPUs = cmp.Or(spec.Limits.Processes, fixed.Processes), cmp.Or(spec.Limits.CPUs, fixed.CPUs)
	maps.Copy(labels, j.Labels)
	maps.Copy(labels, spec.Labels)
	j.Cmd, j.Workspace, j.FromSnapshot, j.Image, j.Labels = openingCommand, spec.Name, spec.From, cmp.Or(spec.Image, j.Image), labels
	j.Repos, j.Environment = spec.Repos, spec.Environment
	j.User, j.Isolation = cmp.Or(spec.User, j.User), cmp.Or(spec.Isolation, j.Isolation)
	if j.Setup, j.Env, j.Secrets = spec.Setup, spec.Env, spec.Secrets; j.Setup == "" {
		j.Attempts = 3 // Nothing of the user's runs, so a lost worker need not fail it.
	}
	return j
}

func (d *direct) closeWorkspace(ctx context.Context, name string) error {
	changes, err := d.store.CloseWorkspace(ctx, d.origin(), name)
	d.announce(ctx, changes)
	return err
}

// save has a workspace's worker take a snapshot or pause it. One that is paused is saved already.
func (d *direct) save(ctx context.Context, name string, op wscall.Op, leavePaused bool) error {
	call, _, err := (&caller{direct: d, name: name, request: wscall.Request{Op: op}, leavePaused: leavePaused}).open(ctx, nil)
	if err == nil {
		_ = call.Close()
	} else if errors.Is(err, errPaused) {
		return nil
	}
	return err
}

func (d *direct) pauseWorkspace(ctx context.Context, name string) error {
	return d.save(ctx, name, wscall.Pause, true)
}

func (d *direct) snapshot(ctx context.Context, name string) (kept job.Snapshot, err error) {
	// A workspace that was lost before its first snapshot is paused without one.
	for _, leavePaused := range []bool{true, false} {
		if err = d.save(ctx, name, wscall.Snapshot, leavePaused); err == nil {
			kept, err = d.store.KeepSnapshot(ctx, d.origin(), name)
		}
		if !errors.Is(err, ErrNoSnapshot) {
			break
		}
	}
	return kept, err
}

func (d *direct) snapshots(ctx context.Context) ([]job.Snapshot, error) {
	return d.store.Snapshots(ctx, d.tenant)
}

func (d *direct) deleteSnapshot(ctx context.Context, id job.ID) error {
	return d.store.DeleteSnapshot(ctx, d.origin(), id)
}

func (d *direct) addPreview(ctx context.Context, name string, port uint16, lifetime time.Duration) (job.Preview, error) {
	return d.store.AddPreview(ctx, d.origin(), name, port, lifetime)
}

func (d *direct) revokePreviews(ctx context.Context, name string) error {
	return d.store.RevokePreviews(ctx, d.origin(), name)
}
