package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/job"
)

// jobFlags builds a job from a command line.
type jobFlags struct {
	flags                *pflag.FlagSet
	job                  job.Job
	stdinFile, setupFile string
	skills               string
	dirs, files          []string
	cell                 bool
	// leadingArgs counts the arguments that come before FILE.
	leadingArgs int
}

func addJobFlags(command *cobra.Command) *jobFlags {
	f := &jobFlags{flags: command.Flags()}
	flags, j := f.flags, &f.job
	flags.SortFlags = false
	flags.StringVarP(&j.Runtime, "runtime", "r", "", "runtime's `name` (default by FILE's extension; bash with --cmd)")
	flags.StringVarP(&j.Code, "code", "e", "", "the program's `source`")
	flags.StringVar(&j.Cmd, "cmd", "", "a bash `command`, run in the runtime's image")
	flags.StringVar(&j.CodeURL, "code-url", "", "have a worker fetch the source from this `URL`")
	flags.StringVar(&j.CodeSHA256, "code-sha256", "", "reject the job unless its code has this `hash`")
	flags.StringVar(&j.FileName, "file-name", "", "`name` under which the code is saved (default FILE's)")
	flags.StringArrayVar(&j.Args, "arg", nil, "an `argument` for the program, like those after --")
	flags.StringArrayVar(&j.CompileArgs, "compile-arg", nil, "an `argument` for the compiler, after the runtime's own; can be repeated")
	flags.BoolVar(&j.MergeStderr, "merge-stderr", false, "send the program's standard error to its standard output")
	flags.Var(cli.Pairs{Into: &j.Env}, "env", "a variable; can be repeated")
	flags.StringVar(&j.Stdin, "stdin", "", "the program's standard input, as `text` (default what is piped in)")
	flags.StringVar(&f.stdinFile, "stdin-file", "", "read the program's standard input from a `file`, or - for our own")
	flags.StringArrayVar(&f.dirs, "files", nil, "copy a `folder`'s files into /sandbox, but for .git, node_modules and the like")
	flags.StringArrayVar(&f.files, "file", nil, "copy one file in, as `LOCAL or PATH=LOCAL`; can be repeated")
	addRepoFlags(command, j)
	flags.StringVar(&f.skills, "skills", "", "copy a `folder` of skills in, for an agent")
	flags.StringSliceVar(&j.Mounts, "mount", nil, "`name` of a read-only folder that the operator offers; can be repeated")
	flags.StringArrayVar(&j.Outputs, "output", nil, "bring back the files that match a `glob`; can be repeated")
	flags.StringVar(&j.Workdir, "workdir", "", "working `folder`, under /sandbox")
	flags.StringArrayVar(&j.Packages, "package", nil, "a `package` for the runtime's installer; can be repeated")
	flags.StringVar(&j.Setup, "setup", "", "a bash `script` to run before the code")
	flags.StringVar(&f.setupFile, "setup-file", "", "read the setup script from a `file`")
	flags.StringVar(&j.Image, "image", "", "an `image` in place of the runtime's")
	cli.SecretFlag(flags, &j.Secrets)
	flags.StringSliceVar(&j.Credentials, "credential", nil, "`name` of one of the operator's credentials to use; can be repeated")
	flags.StringVar((*string)(&j.Network.Mode), "network", "", "none, filtered or host (default filtered with --allow, else none)")
	flags.StringSliceVar(&j.Network.Allow, "allow", nil, "a `host` to reach: NAME, *.SUFFIX or *, with perhaps :PORT; can be repeated")
	flags.StringSliceVar(&j.Network.Deny, "deny", nil, "a `host` or CIDR to refuse, though --allow covers it; can be repeated")
	flags.StringVar(&j.Workspace, "workspace", "", "`name` of a box whose files and background processes last")
	flags.StringVar(&j.User, "user", "", "`name` of the workspace's user, whose home /home/NAME is /sandbox too")
	flags.BoolVar(&j.Login, "login", false, "run --cmd in a login shell")
	flags.BoolVar(&f.cell, "cell", false, "run the code as a cell, in the workspace's interpreter, which keeps its variables")
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		// The job's fields are plural, and their flags are given once for each item.
		if slices.Contains([]string{"args", "compile-args", "outputs", "packages", "secrets", "credentials", "labels", "mounts", "repos", "checks"}, name) {
			name = strings.TrimSuffix(name, "s")
		}
		return pflag.NormalizedName(name)
	})
	addLimitFlags(flags, &j.Limits)
	flags.StringVar((*string)(&j.Isolation), "isolation", "", "pooled, fresh for a box that no other job uses, or vm for a microVM")
	flags.StringVar((*string)(&j.Priority), "priority", "", "high, normal or low")
	flags.StringVar(&j.Key, "key", "", "idempotency key: the same key and job give the first job")
	flags.IntVar(&j.Attempts, "attempts", 0, "most runs to start when workers are lost; 1 never runs twice (default 3; 1 with a network or workspace)")
	flags.Var(cli.Pairs{Into: &j.Labels}, "label", "a label for the audit views; can be repeated")
	flags.StringVar(&j.Webhook, "webhook", "", "a `URL` that is told when the job ends")
	cli.Choices(command, "network", "none", "filtered", "host")
	command.MarkFlagsMutuallyExclusive("stdin", "stdin-file")
	command.MarkFlagsMutuallyExclusive("setup", "setup-file")
	cli.Choices(command, "runtime", slices.Sorted(maps.Keys(executor.BuiltinRuntimes()))...)
	cli.Choices(command, "isolation", "pooled", "fresh", "vm")
	cli.Choices(command, "priority", "high", "normal", "low")
	return f
}

func addLimitFlags(flags *pflag.FlagSet, l *job.Limits) {
	flags.Var(cli.Text{Into: &l.Wall, Kind: "time"}, "wall", "limit on time by the clock (default 30s)")
	flags.Var(cli.Text{Into: &l.CPU, Kind: "time"}, "cpu", "limit on CPU time (default wall times cpus)")
	flags.Var(cli.Text{Into: &l.Setup, Kind: "time"}, "setup-limit", "limit on the time to prepare the run (default 2m; 15m with --repo)")
	flags.Var(cli.Text{Into: &l.Memory, Kind: "size"}, "memory", "limit on memory, with the files outside a workspace (default 512MiB; 2GiB with --repo)")
	flags.Var(cli.Text{Into: &l.Output, Kind: "size"}, "output-limit", "limit on stdout and stderr together (default 16MiB)")
	flags.Var(cli.Text{Into: &l.Disk, Kind: "size"}, "disk", "size of /sandbox (default half of memory; 2GiB for a workspace)")
	flags.IntVar(&l.Processes, "processes", 0, "limit on processes and threads (default 64; 512 with --repo)")
	flags.Float64Var(&l.CPUs, "cpus", 0, "processors to use (default 1)")
}

// normalised returns the job as the flags have filled it in, with their letter case ignored.
func (f *jobFlags) normalised() job.Job {
	j := f.job
	if f.cell {
		j.Cell, j.Runtime = &job.Cell{}, cmp.Or(j.Runtime, "python-data")
	}
	j.Runtime = strings.ToLower(j.Runtime)
	j.Isolation, j.Priority = job.Isolation(strings.ToLower(string(j.Isolation))), job.Priority(strings.ToLower(string(j.Priority)))
	if j.Network.Mode = job.NetworkMode(strings.ToLower(string(j.Network.Mode))); j.Network.Mode == "" && len(j.Network.Allow) > 0 {
		j.Network.Mode = job.NetworkFiltered
	}
	return j
}

// build returns the job that the flags describe. args holds the optional FILE, then the program's arguments.
func (f *jobFlags) build(args []string, runtimes map[string]executor.Runtime) (job.Job, error) {
	j := f.normalised()
	if source, err := url.Parse(j.CodeURL); err == nil && j.Runtime == "" && j.CodeURL != "" {
		j.Runtime = executor.RuntimeFor(runtimes, source.Path)
	}
	inline := f.flags.Changed("code") || j.Cmd != "" || j.CodeURL != ""
	hasFile := len(args) > 0 && f.flags.ArgsLenAtDash() != f.leadingArgs
	switch {
	case hasFile && inline && j.Diff:
		return j, fmt.Errorf("give a FILE (%s) or its code, not both; to save the patch there, write --diff=%[1]s", args[0])
	case hasFile && inline:
		return j, fmt.Errorf("give a FILE (%s) or its code, not both; the program's arguments go after --", args[0])
	case hasFile:
		if err := readSource(&j, args[0], runtimes); err != nil {
			return j, err
		}
		args = args[1:]
	case !inline:
		return j, errors.New("nothing to run: give a FILE, --code or --cmd")
	}
	j.Args = append(j.Args, args...)
	if err := f.attach(&j); err != nil {
		return j, err
	}
	if err := j.Validate(); err != nil || f.flags.Changed("stdin") {
		return j, err
	}

	var err error
	if f.stdinFile != "" {
		j.Stdin, j.StdinBlob, err = readContent(f.stdinFile, maxInlineFiles)
	} else if own, _ := os.Stdin.Stat(); own != nil && !j.Process && (own.Mode().IsRegular() || own.Mode()&os.ModeNamedPipe != 0) {
		hint := time.AfterFunc(2*time.Second, func() { cli.Notify("waiting for standard input to end; --stdin '' does without it") })
		j.Stdin, j.StdinBlob, err = readContent("-", maxInlineFiles)
		hint.Stop()
	}
	if err != nil {
		return j, err
	}
	return j, j.Validate()
}

// readSource keeps a file's exact bytes, since they are what the record hashes.
func readSource(j *job.Job, path string, runtimes map[string]executor.Runtime) (err error) {
	if j.Code, err = readInput(path); err != nil {
		return err
	}
	if j.Runtime == "" {
		if j.Runtime = executor.RuntimeFor(runtimes, path); j.Runtime == "" {
			return fmt.Errorf("the extension of %s names no runtime; give --runtime", path)
		}
	}
	extension := strings.ToLower(filepath.Ext(path))
	if j.FileName == "" && slices.Contains(runtimes[j.Runtime].Extensions, extension) {
		j.FileName = strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) + extension
	}
	return cli.CheckSource(path, j.Code, j.Runtime == "bash")
}

// attach reads the files that the flags name.
func (f *jobFlags) attach(j *job.Job) (err error) {
	if f.setupFile != "" {
		j.Setup, err = readInput(f.setupFile)
		if err = cmp.Or(err, cli.CheckSource(f.setupFile, j.Setup, true)); err != nil {
			return err
		}
	}
	set, err := readFiles(f.dirs, f.files)
	if err == nil {
		j.Files, j.FileBlobs, j.FileModes, j.Links = set.files, set.blobs, set.modes, set.links
	}
	if err == nil && f.skills != "" {
		err = attachSkills(j, f.skills)
	}
	return err
}
