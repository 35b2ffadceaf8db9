package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

func init() {
	const warm = "SANDTRAIL_WORKSPACES_WARM=bash"
	scenarios = append(scenarios,
		scenario{"workspace", withStack(workspaceJobs, warm)},
		// Snapshots in the background would do the work that is being timed.
		scenario{"snapshots", withStack(snapshots, "SANDTRAIL_WORKSPACES_SNAPSHOT_INTERVAL=1h")},
		scenario{"workspace-files", withAPI(workspaceFiles, "SANDTRAIL_WORKSPACES_SNAPSHOT_INTERVAL=1h")})
}

// timed returns how long some work took.
func timed(work func() error) (time.Duration, error) {
	began := time.Now()
	err := work()
	return time.Since(began), err
}

func (s *stack) runIn(ctx context.Context, workspace, cmd string) error {
	result, err := s.client.Run(ctx, job.Job{Workspace: workspace, Cmd: cmd, Limits: job.Limits{Wall: job.Duration(5 * time.Minute)}})
	return errors.Join(err, succeeded(result))
}

// workspaceJobs compares a pooled job with one in a workspace, and with opening one. It alternates the first two, so
// that changes in the machine's load affect both alike.
func workspaceJobs(ctx context.Context, s *stack) error {
	kept := bashTrue
	kept.job.Workspace = "bench"
	var times [4][]time.Duration
	for range 300 {
		for i, p := range []program{bashTrue, kept} {
			took, err := s.timer(ctx, p, 1, 1)
			if err != nil {
				return err
			}
			times[i] = append(times[i], took)
		}
		took, err := timed(func() error { return s.client.Workspace("bench").Write(ctx, "file", 0, strings.NewReader("text")) })
		if times[2] = append(times[2], took); err != nil {
			return err
		}
	}
	for range 11 {
		time.Sleep(3 * time.Second) // So that the pool has replaced its box.
		took, err := timed(func() error {
			result, err := s.client.CreateWorkspace(ctx, job.WorkspaceSpec{Name: "new"})
			return errors.Join(err, succeeded(result))
		})
		if times[3] = append(times[3], took); errors.Join(err, s.client.CloseWorkspace(ctx, "new")) != nil {
			return cmp.Or(err, errors.New("the workspace was not closed"))
		}
	}
	pooled := median(times[0])
	report("one job: pooled, in a workspace", "%.2f ms, %.2f ms", milliseconds(pooled), milliseconds(median(times[1])))
	report("writing a small file", "%.2f ms", milliseconds(median(times[2])))
	report("creating a workspace from a warm pool", "%.1f ms, %.1f times a pooled job", milliseconds(median(times[3])), median(times[3]).Seconds()/pooled.Seconds())
	return nil
}

// sourceTree makes 20,000 files of 4 KiB of text, in 200 folders.
const sourceTree = `for d in $(seq 200); do mkdir $d; head -c 307200 /dev/urandom | base64 -w0 | split -b 4096 - $d/; done`

func snapshots(ctx context.Context, s *stack) error {
	var first, next, resume []time.Duration
	for range 3 {
		w := s.client.Workspace("tree")
		snapshot := func(into *[]time.Duration, change string) error {
			if err := s.runIn(ctx, "tree", change); err != nil {
				return err
			}
			took, err := timed(func() error {
				_, err := w.Snapshot(ctx)
				return err
			})
			*into = append(*into, took)
			return err
		}
		err := snapshot(&first, sourceTree)
		for i := 1; i <= 5 && err == nil; i++ {
			err = snapshot(&next, fmt.Sprintf("echo changed >> %d/aa", 30*i))
		}
		if err = errors.Join(err, w.Pause(ctx)); err != nil {
			return err
		}
		took, err := timed(func() error { return s.runIn(ctx, "tree", "test -s 200/dv") })
		if resume = append(resume, took); errors.Join(err, s.client.CloseWorkspace(ctx, "tree")) != nil {
			return cmp.Or(err, errors.New("the workspace was not closed"))
		}
	}
	report("snapshot of 20,000 files: first, after one change", "%.0f ms, %.0f ms, which is %.1f%%",
		milliseconds(median(first)), milliseconds(median(next)), 100*median(next).Seconds()/median(first).Seconds())
	report("resuming them", "%.0f ms", milliseconds(median(resume)))
	return nil
}

// workspaceFiles moves a file of 1 GiB into a workspace and out again: directly, over HTTP, and by `docker cp` into the
// same box. The ways take turns.
func workspaceFiles(ctx context.Context, direct, api *stack) error {
	in, out := filepath.Join(direct.dir, "in"), filepath.Join(direct.dir, "out")
	if err := errors.Join(writeRandomFile(in, job.GiB), direct.runIn(ctx, "files", "true")); err != nil {
		return err
	}
	box, err := output(ctx, "docker", "run", "--detach", "--network", "none", "--volume", "/sandbox", "sandtrail/bash", "sleep", "3600")
	if box = strings.TrimSpace(box); err != nil {
		return err
	}
	defer exec.CommandContext(context.WithoutCancel(ctx), "docker", "rm", "--force", "--volumes", box).Run() //nolint:errcheck // Nothing depends on it.
	var peak float64
	enqueue := func(via *stack, args ...string) func() error {
		return func() error {
			file, err := os.Create(out)
			if err != nil {
				return err
			}
			_, own, err := via.enqueue(ctx, file, append([]string{"workspace"}, args...)...)
			peak = max(peak, own)
			return errors.Join(err, file.Close())
		}
	}
	copyByDocker := func(from, to string) func() error { return exec.CommandContext(ctx, "docker", "cp", from, to).Run }
	inBox, names, times := box+":/sandbox/in", []string{"docker cp", "direct", "over HTTP"}, [3][2][]time.Duration{}
	for range 3 {
		for way, steps := range [][2]func() error{
			{copyByDocker(in, inBox), copyByDocker(inBox, out)},
			{enqueue(direct, "put", "files", in), enqueue(direct, "get", "files", "in")},
			{enqueue(api, "put", "files", in), enqueue(api, "get", "files", "in")},
		} {
			for direction, step := range steps {
				syscall.Sync()
				took, err := timed(step)
				if times[way][direction] = append(times[way][direction], took); err != nil {
					return fmt.Errorf("%s: %w", names[way], err)
				}
			}
			if err := errors.Join(exec.CommandContext(ctx, "cmp", in, out).Run(), os.Remove(out), direct.runIn(ctx, "files", "rm -f in")); err != nil {
				return fmt.Errorf("%s: the file did not come back whole: %w", names[way], err)
			}
		}
	}
	for way, name := range names {
		report("1 GiB in, and out: "+name, "%.1f s, %.1f s", median(times[way][0]).Seconds(), median(times[way][1]).Seconds())
	}
	worker, workerErr := direct.peakMemory()
	server, serverErr := api.peakMemory()
	report("peaks", "enqueue %.0f MiB, worker %.0f MiB, API %.0f MiB", peak, worker, server)
	return errors.Join(workerErr, serverErr, direct.client.CloseWorkspace(ctx, "files"))
}
