package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// Installer says how a runtime installs packages on demand.
type Installer struct {
	// Indexes is a bash script that prints the URL of each server that Script needs, one on a line.
	Indexes string `json:"indexes"`
	// Script is a bash script that installs its arguments into the folder /sandbox/tree.
	Script string `json:"script"`
	// Mount is where a job sees that folder, read-only. Env is added to its variables, and Path to its PATH.
	Mount string   `json:"mount"`
	Env   []string `json:"env"`
	Path  string   `json:"path"`
	// Limits are those of the box that installs. Its time counts against the job's setup limit.
	Limits job.Limits `json:"limits"`
}

// BoxLimits has the defaults filled in.
func (i Installer) BoxLimits() job.Limits {
	return i.Limits.WithDefaults(job.Limits{Memory: 1536 * job.MiB, Disk: job.GiB, Processes: 256})
}

// Install asks for packages that a task's image does not hold.
type Install struct {
	Packages []string
	// Env holds the variables that name the indexes, and CA the PEM certificates that installers trust.
	Env map[string]string
	CA  []byte
	// Open returns a way out to the URLs' hosts, and what closes it.
	Open func(indexes []string) (Egress, func(), error)
	// Done is given what the job will have, whether it was installed now or before.
	Done func([]Package)
}

// Package is one that was installed.
type Package struct{ Name, Version string }

// Tree is a folder of packages that a backend holds, and where a box sees it.
type Tree struct{ ID, Mount string }

// provide gives the attempt its packages. It keeps them in the cache until release is called.
func (a *attempt) provide(ctx context.Context) (release func(), err error) {
	installer := a.Runtime.OnDemand
	if w := a.Workspace; w != nil && w.box != nil {
		if a.packages = w.packages; a.packages != nil && a.Install != nil {
			a.Install.Done(a.packages.versions)
		}
		return func() {}, nil
	} else if a.Install == nil {
		return func() {}, nil
	}
	began := time.Now()
	waiting, cancel := context.WithTimeout(ctx, time.Duration(a.Limits.Setup))
	defer cancel()
	wanted := slices.Compact(slices.Sorted(slices.Values(a.Install.Packages)))
	key := fmt.Sprintf("%q", append([]string{a.Tenant, a.ImageDigest, installer.Script}, wanted...))
	set, err := a.cache.acquire(waiting, key, installer, func(set *packageSet) error { return a.install(waiting, wanted, set) })
	if err != nil && ctx.Err() == nil && waiting.Err() != nil {
		message := fmt.Sprintf("installing %s passed the setup limit of %v", strings.Join(wanted, ", "), a.Limits.Setup)
		err = ended{job.Outcome{Status: job.SetupFailed, Limit: job.LimitSetup, Message: message}}
	}
	if err != nil {
		return nil, err
	}
	a.packages, a.prepared = set, time.Since(began)
	a.Install.Done(set.versions)
	return func() {
		if w := a.Workspace; w != nil && w.box != nil {
			w.packages = set
		} else {
			a.cache.release(set, !a.started) // If no box started, the backend may have lost the tree.
		}
	}, nil
}

// searchPaths keeps the packages on each search path, such as PYTHONPATH, that the job sets too.
func (a *attempt) searchPaths() map[string]string {
	if a.packages == nil {
		return nil
	}
	joined := map[string]string{}
	for _, entry := range a.packages.installer.Env {
		if name, ours, _ := strings.Cut(entry, "="); strings.HasSuffix(name, "PATH") && a.Job.Env[name] != "" {
			joined[name] = a.Job.Env[name] + ":" + ours
		}
	}
	return joined
}

// install works in a box that holds nothing of the job, since packages run code of their own.
func (a *attempt) install(ctx context.Context, wanted []string, set *packageSet) error {
	const trust = wire.Sandbox + "/ca.pem"
	limits := set.installer.BoxLimits()
	limits.Wall, limits.CPU = a.Limits.Setup, 4*a.Limits.Setup
	box := new(Workspace)
	defer a.CloseWorkspace(box)
	task := Task{
		Plan: Plan{ImageDigest: a.ImageDigest, Limits: limits}, Tenant: a.Tenant, Workspace: box, Lease: a.Lease,
		Job: job.Job{Env: a.Install.Env},
	}
	task.Runtime.Env = []string{"TMPDIR=" + wire.Sandbox + "/tmp", "NO_COLOR=1"}
	task.Job.Files = map[string]string{"tmp/.keep": ""}
	if len(a.Install.CA) > 0 {
		task.Job.Files["ca.pem"] = string(a.Install.CA)
		task.Runtime.Env = append(task.Runtime.Env, "PIP_CERT="+trust, "NODE_EXTRA_CA_CERTS="+trust, "DENO_CERT="+trust, "SSL_CERT_FILE="+trust)
	}
	step := func(script string, stdout io.Writer, args ...string) error {
		task.Job.Cmd, task.Job.Args = script, args
		sink := &installSink{Sink: a.sink, stdout: stdout}
		outcome, err := a.Run(ctx, task, sink)
		if task.Job.Files = nil; err != nil || outcome.Status == job.Succeeded {
			return err
		} else if outcome.Status == job.Cancelled {
			return ended{job.Outcome{Status: job.Cancelled, Message: outcome.Message}}
		}
		cause := strings.Replace(outcome.Message, "the program", "the installer", 1)
		return ended{job.Outcome{Status: job.SetupFailed, Message: fmt.Sprintf("%s could not be installed: %s; see setup_output", blame(wanted, sink.tail), cause)}}
	}

	var indexes strings.Builder
	if err := step(set.installer.Indexes, &indexes); err != nil {
		return err
	}
	egress, closeEgress, err := a.Install.Open(strings.Fields(indexes.String()))
	if err != nil {
		return ended{job.Outcome{Status: job.SetupFailed, Message: fmt.Sprintf("%s could not be installed: %v", strings.Join(wanted, ", "), err)}}
	}
	task.Egress = egress
	err = step(set.installer.Script, nil, wanted...)
	if closeEgress(); err != nil {
		return err
	}

	task.Egress, task.Limits.Output = nil, 2*limits.Disk
	raw, packing := io.Pipe()
	clean, cleaning := io.Pipe()
	stored := make(chan error, 2)
	go func() {
		var err error
		set.versions, err = cleanTree(cleaning, raw, int64(task.Limits.Output))
		cleaning.CloseWithError(err)
		raw.CloseWithError(err)
		stored <- err
	}()
	go func() {
		err := a.pool.backend.AddTree(ctx, set.ID, a.ImageDigest, clean)
		clean.CloseWithError(err)
		stored <- err
	}()
	err = step("exec tar --create --hard-dereference --directory tree .", packing)
	packing.CloseWithError(err)
	if failure := cmp.Or(<-stored, <-stored); err == nil && failure != nil {
		err = ended{job.Outcome{Status: job.SetupFailed, Message: fmt.Sprintf("%s could not be stored: %v", strings.Join(wanted, ", "), failure)}}
		if !errors.Is(failure, errBadTree) {
			err = fmt.Errorf("%w: store the packages: %w", ErrNotStarted, failure)
		}
	}
	return err
}

// blame names the packages that an installer's complaints mention, or else all.
func blame(wanted []string, output []byte) string {
	var complaints string
	for line := range strings.Lines(strings.ToLower(string(output))) {
		if strings.Contains(line, "err") {
			complaints += line
		}
	}
	named := slices.DeleteFunc(slices.Clone(wanted), func(request string) bool {
		version := strings.IndexAny(request[1:]+"@", "@=<>!~[")
		return !strings.Contains(complaints, strings.ToLower(request[:1+version]))
	})
	if len(named) == 0 {
		named = wanted
	}
	return strings.Join(named, ", ")
}

// installSink shows an installer's output as the job's setup, but for a stdout that is wanted as data.
type installSink struct {
	Sink
	stdout io.Writer
	tail   []byte
}

func (s *installSink) Output(_ job.Phase, stream job.Stream, data []byte) {
	if stream == job.Stdout && s.stdout != nil {
		_, _ = s.stdout.Write(data) // Its reader reports its own failure.
		return
	}
	s.tail = append(s.tail[max(len(s.tail)-8<<10, 0):], data...)
	s.Sink.Output(job.PhaseSetup, stream, data)
}
