package executor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/layout"
	"github.com/sandtrail/sandtrail/job"
)

// Runtime says how to run code of one language. In Compile and Run, {file} stands for the code's path,
// and {out} for a folder whose content is carried from compiling to running. A word that is
// {confines} becomes a note that tells an agent its limits, {others} the job's further source files, and
// {compile_args} its CompileArgs, which without that word come last. docs/runtimes.md has the rarer words.
type Runtime struct {
	// Extends names a runtime that fills in the fields which this one leaves empty, and whose baked images it can use.
	Extends string `json:"extends"`
	Image   string `json:"image"`
	// FileName is the name under which code is saved, unless the job gives one.
	FileName string `json:"file_name"`
	// Extensions, such as ".py", let a producer choose the runtime for a file.
	Extensions []string `json:"extensions"`
	// Compile, if set, runs first, in a box with CompileLimits. Its time counts against the job's setup limit.
	Compile       []string   `json:"compile"`
	CompileLimits job.Limits `json:"compile_limits"`
	// JudgeArgs take the place of the word {judge_args} if the job has tests. They define ONLINE_JUDGE.
	JudgeArgs []string `json:"judge_args"`
	// Run is followed by the job's arguments.
	Run []string `json:"run"`
	// Env holds NAME=value entries, which the job's own override.
	Env []string `json:"env"`
	// ImportPath names a variable, such as PYTHONPATH, that lets code without a file name import from its working folder.
	ImportPath string `json:"import_path"`
	// Limits replace Sandtrail's defaults for this runtime's jobs.
	Limits job.Limits `json:"limits"`
	// DeepStack lets the stack grow to the memory limit.
	DeepStack bool `json:"deep_stack"`
	// Install, followed by packages, adds them to an image that is being built.
	Install []string `json:"install"`
	// OnDemand, if set, installs the packages that no image holds.
	OnDemand Installer `json:"on_demand"`
	// Resident, followed by Preload, starts an interpreter that stays in the box and forks for each job.
	Resident []string `json:"resident"`
	Preload  []string `json:"preload"`
	// Cell runs a job that is a cell. It is followed by the code's path, the path of an empty file for the JSON Lines of
	// the job.CellResult, the context's name, and the word keep or restart.
	Cell []string `json:"cell"`
	// Tools, if set, is a folder of Image that holds all that Run needs but bash and glibc. It is copied into the image
	// that a repository's devcontainer gives a job.
	Tools string `json:"tools"`
	// Programs are what a host must have to run this runtime without an image. They default to the first words of
	// Compile and Run.
	Programs []string `json:"programs"`
	// Optional keeps the image from being built unasked. Other runtimes win the extensions of an optional one, and a
	// definition of its name with an image, a file name and a command replaces it whole.
	Optional bool `json:"optional"`
}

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

// NodeModules is where both require and import look, from any folder. A tree there hides what the image has.
const NodeModules = "/node_modules"

// Over fills the fields that r leaves empty from base.
func (r Runtime) Over(base Runtime) Runtime {
	list := func(own, inherited []string) []string {
		if own == nil {
			return inherited
		}
		return own
	}
	r.Extends, r.Image, r.FileName = cmp.Or(r.Extends, base.Extends), cmp.Or(r.Image, base.Image), cmp.Or(r.FileName, base.FileName)
	r.Extensions, r.Run, r.Env = list(r.Extensions, base.Extensions), list(r.Run, base.Run), slices.Concat(base.Env, r.Env)
	r.Compile, r.Install, r.DeepStack = list(r.Compile, base.Compile), list(r.Install, base.Install), r.DeepStack || base.DeepStack
	r.Limits, r.CompileLimits = cmp.Or(r.Limits, base.Limits), cmp.Or(r.CompileLimits, base.CompileLimits)
	r.Resident, r.Preload, r.JudgeArgs = list(r.Resident, base.Resident), list(r.Preload, base.Preload), list(r.JudgeArgs, base.JudgeArgs)
	r.ImportPath, r.Programs, r.Cell = cmp.Or(r.ImportPath, base.ImportPath), list(r.Programs, base.Programs), list(r.Cell, base.Cell)
	if r.Tools = cmp.Or(r.Tools, base.Tools); r.OnDemand.Script == "" {
		base.OnDemand.Limits = cmp.Or(r.OnDemand.Limits, base.OnDemand.Limits)
		r.OnDemand = base.OnDemand
	}
	return r
}

// TakesSkills reports whether Run has the word {skills}.
func (r Runtime) TakesSkills() bool { return layout.HasWord(r.Run, "{skills}") }

func (r Runtime) isComplete() bool { return r.Image != "" && r.FileName != "" && len(r.Run) > 0 }

// Validate says what a runtime's definition lacks.
func (r Runtime) Validate() error {
	malformed := func(entry string) bool { return strings.Index(entry, "=") < 1 }
	switch {
	case !r.isComplete():
		return errors.New("image, file_name and run are required")
	case slices.ContainsFunc(r.Env, malformed):
		return errors.New("env: each entry must be NAME=value")
	case r.Tools != "" && !path.IsAbs(r.Tools):
		return errors.New("tools: must be an absolute path")
	case len(r.Preload) > 0 && r.Resident == nil:
		return errors.New("preload: goes only with a runtime that has a resident interpreter")
	case r.OnDemand.Script != "":
		if err := (Mount{Source: "/", Target: r.OnDemand.Mount}).Validate(); err != nil {
			return fmt.Errorf("on_demand.mount: %w", err)
		}
	}
	return nil
}

// RuntimeFor returns the name of the runtime that claims a file's extension, in any letter case, or "".
// If several do, the shortest name wins, but an optional runtime only if all are.
func RuntimeFor(runtimes map[string]Runtime, fileName string) string {
	chosen := ""
	for _, name := range slices.Sorted(maps.Keys(runtimes)) {
		claims := slices.ContainsFunc(runtimes[name].Extensions, func(e string) bool { return strings.EqualFold(e, path.Ext(fileName)) })
		optional, otherOptional := runtimes[name].Optional, runtimes[chosen].Optional
		if claims && (chosen == "" || otherOptional && !optional || otherOptional == optional && len(name) < len(chosen)) {
			chosen = name
		}
	}
	return chosen
}
