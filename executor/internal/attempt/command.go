package attempt

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// Clock says what a program's wall limit counts.
type Clock int

const (
	// RealTime counts all the time that passes.
	RealTime Clock = iota + 1
	// ExcludeHostDelay leaves out waiting for a processor or for the worker, so that a busy host changes no
	// verdict. The program is still stopped after maxHostSlowdown times its limit.
	ExcludeHostDelay
)

// maxHostSlowdown is how many times its wall limit a program may take under ExcludeHostDelay.
const maxHostSlowdown = 20

// Command returns the run phase's command for a session. The caller may change it before Session.Exec.
func (a *Attempt) Command(s *Session, argv []string, clock Clock) guestconn.Command {
	c := a.baseCommand(s, job.PhaseRun, argv)
	if c.Stdin = a.config.Stdin; c.Stdin == nil && a.config.Job.Stdin != "" {
		c.Stdin = guestconn.Text(a.config.Job.Stdin)
	}
	c.Exec.MergeStderr = a.config.Job.MergeStderr
	if control := a.config.Control; control != nil {
		size := a.config.Job.Terminal
		c.Control, c.Pipe, c.Exec.Terminal = control, control.Input, wire.Window{Rows: uint16(size.Rows), Columns: uint16(size.Columns)}
		c.Started = func(pid int) { a.unmasked.Output(job.PhaseRun, job.PID, []byte(strconv.Itoa(pid))) }
	}
	if c.Exec.Terminal.IsSet() {
		c.Exec.Env = append([]string{"TERM=xterm-256color"}, c.Exec.Env...)
	}
	if s.box.Spec.Resident {
		c.Exec.Resident = &wire.Resident{Argv: a.config.Runtime.Resident, Env: environment(a.config.Runtime.Env, s.limits)}
	}
	if a.config.Runtime.DeepStack {
		c.Exec.Stack = int64(s.limits.Memory)
	}
	if clock == ExcludeHostDelay {
		c.Exec.OwnWall, c.Exec.Wall = c.Exec.Wall, maxHostSlowdown*c.Exec.Wall+c.Exec.CPU
	}
	return c
}

// stepCommand returns the command of a setup script or a compiler, which gets what is left of the setup limit.
func (a *Attempt) stepCommand(s *Session, phase job.Phase, argv []string) guestconn.Command {
	c := a.baseCommand(s, phase, argv)
	c.Exec.Wall = a.setupLeft()
	c.Exec.CPU = c.Exec.Wall * time.Duration(2*coresFor(s.limits)+2) // Out of reach, so only the wall limit counts.
	if phase == job.PhaseCompile {
		c.Exec.Env = environment(a.runtimeEnv(), s.limits, a.config.Job.Env) // A compiler gets no secrets.
	}
	return c
}

func (a *Attempt) baseCommand(s *Session, phase job.Phase, argv []string) guestconn.Command {
	j, limits := a.config.Job, s.limits
	c := guestconn.Command{
		Exec: wire.Exec{
			Argv: argv, Env: environment(a.runtimeEnv(), limits, j.Env, a.searchPaths(), j.Secrets), Dir: a.layout.Workdir,
			Alone: a.config.Alone, Private: a.layout.Private,
		},
		Output: func(stream job.Stream, data []byte) { a.sink.Output(phase, stream, data) },
		Lease:  a.config.Lease,
	}
	if limit(&c.Exec, limits); a.config.Packages != nil {
		c.Exec.Path = a.config.Packages.Path
	}
	return c
}

func limit(program *wire.Exec, l job.Limits) {
	program.Wall, program.CPU, program.Output = time.Duration(l.Wall), time.Duration(l.CPU), int64(l.Output)
	program.Memory, program.Processes = int64(l.Memory), l.Processes
}

// runtimeEnv returns the variables that the job's own may override.
func (a *Attempt) runtimeEnv() []string {
	c, served := &a.config, a.config.credentialNames()
	env := slices.Concat(c.Runtime.Env, c.Repos.Env, credentialEnv(c.Credentials, served), remoteEnv(c.Repos.Remotes, served))
	if a.config.Packages != nil {
		env = append(env, a.config.Packages.Env...)
	}
	if len(a.config.Job.Tests) > 0 {
		env = append(env, "ONLINE_JUDGE=true")
	}
	return env
}

// credentialEnv gives each credential's base URL in its own variable, and all of them as NAME=URL words in another.
func credentialEnv(credentials []Credential, served []string) (env []string) {
	var all []string
	for _, c := range credentials {
		base := "http://" + wire.CredentialAddress(slices.Index(served, c.Name)).String()
		env, all = append(env, c.Variable+"="+base), append(all, c.Name+"="+base)
	}
	if all != nil {
		env = append(env, "SANDTRAIL_CREDENTIALS="+strings.Join(all, " "))
	}
	return env
}

// importsFromWorkdir reports whether the job is code without a file name, whose working folder is not where it is saved.
func (a *Attempt) importsFromWorkdir() bool {
	j := a.config.Job
	return a.config.Runtime.ImportPath != "" && j.Cmd+j.FileName == "" && j.Cell == nil && a.layout.Workdir != "" && a.layout.Workdir != "."
}

// searchPaths returns the search paths, such as PYTHONPATH, that have several parts: the working folder, the job's own
// value, and the packages.
func (a *Attempt) searchPaths() map[string]string {
	joined := map[string]string{}
	if a.config.Packages != nil {
		for _, entry := range a.config.Packages.Env {
			name, packages, _ := strings.Cut(entry, "=")
			if own := a.config.Job.Env[name]; strings.HasSuffix(name, "PATH") && own != "" {
				joined[name] = own + ":" + packages
			}
		}
	}
	if name := a.config.Runtime.ImportPath; a.importsFromWorkdir() {
		var rest string
		for _, entry := range environment(a.runtimeEnv(), a.config.Limits, a.config.Job.Env, joined) {
			if value, found := strings.CutPrefix(entry, name+"="); found {
				rest = ":" + value
			}
		}
		joined[name] = wire.Absolute(a.layout.Workdir) + rest
	}
	return joined
}

// environment joins NAME=value entries and sets of variables. The guest lets a later entry win.
func environment(base []string, limits job.Limits, variables ...map[string]string) []string {
	// Affinity tells most programs how many processors they have; these two tell the rest.
	cores := strconv.Itoa(coresFor(limits))
	env := append([]string{"OMP_NUM_THREADS=" + cores, "PYTHON_CPU_COUNT=" + cores}, base...)
	for _, set := range variables {
		for _, name := range slices.Sorted(maps.Keys(set)) {
			env = append(env, name+"="+set[name])
		}
	}
	return env
}

func coresFor(limits job.Limits) int { return int(math.Ceil(limits.CPUs)) }
