package executor

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// Runtime says how to run code of one language.
type Runtime struct {
	Image string `json:"image"`
	// FileName is the name under which code is saved, unless the job gives one.
	FileName string `json:"file_name"`
	// Extensions, such as ".py", let a producer choose the runtime for a file.
	Extensions []string `json:"extensions"`
	// Run is the command, in which {file} stands for the code's path. The job's arguments follow it.
	Run []string `json:"run"`
	// Env holds NAME=value entries, which the job's own override.
	Env []string `json:"env"`
	// Limits replace Sandtrail's defaults for this runtime's jobs.
	Limits job.Limits `json:"limits"`
}

// BuiltinRuntimes returns the runtimes that need no settings, by name.
func BuiltinRuntimes() map[string]Runtime {
	return map[string]Runtime{
		"bash": {
			Image: "sandtrail/bash", FileName: "main.sh", Extensions: []string{".sh", ".bash"},
			Run: []string{"bash", "{file}"},
		},
		"python": {
			Image: "sandtrail/python", FileName: "main.py", Extensions: []string{".py"},
			Run: []string{"python3", "{file}"},
			Env: []string{"PYTHONUNBUFFERED=1", "PYTHONDONTWRITEBYTECODE=1"},
		},
		"node": {
			Image: "sandtrail/node", FileName: "main.js", Extensions: []string{".js", ".mjs", ".cjs"},
			Run: []string{"node", "{file}"},
		},
	}
}

// Over fills the fields that r leaves empty from base.
func (r Runtime) Over(base Runtime) Runtime {
	list := func(own, inherited []string) []string {
		if own == nil {
			return inherited
		}
		return own
	}
	r.Image, r.FileName = cmp.Or(r.Image, base.Image), cmp.Or(r.FileName, base.FileName)
	r.Extensions, r.Run, r.Env = list(r.Extensions, base.Extensions), list(r.Run, base.Run), slices.Concat(base.Env, r.Env)
	r.Limits = cmp.Or(r.Limits, base.Limits)
	return r
}

// Validate says what a runtime's definition lacks.
func (r Runtime) Validate() error {
	malformed := func(entry string) bool { return strings.Index(entry, "=") < 1 }
	switch {
	case r.Image == "" || r.FileName == "" || len(r.Run) == 0:
		return errors.New("image, file_name and run are required")
	case slices.ContainsFunc(r.Env, malformed):
		return errors.New("env: each entry must be NAME=value")
	}
	return nil
}

// A longer cmd than this is saved as a script, since the kernel bounds each argument.
const (
	longestInlineCmd = 100 << 10
	cmdScript        = ".sandtrail-cmd.sh"
)

// file is something to put in a box. Its path is relative to /sandbox.
type file struct {
	path       string
	content    string
	executable bool
}

// command returns the program to start for a job, and the file that holds its code, if one does.
func (r Runtime) command(j job.Job) (argv []string, code []file) {
	switch {
	case len(j.Cmd) > longestInlineCmd:
		argv, code = []string{"bash", path.Join(wire.Sandbox, cmdScript)}, []file{{path: cmdScript, content: j.Cmd}}
	case j.Cmd != "":
		argv = []string{"bash", "-c", "--", j.Cmd, "bash"}
	default:
		name := cmp.Or(j.FileName, r.FileName)
		for _, word := range r.Run {
			argv = append(argv, strings.ReplaceAll(word, "{file}", path.Join(wire.Sandbox, name)))
		}
		code = []file{{path: name, content: j.Code}}
	}
	return append(argv, j.Args...), code
}

func (r Runtime) environment(j job.Job, limits job.Limits) []string {
	// Affinity tells most programs how many processors they have; these tell the rest.
	cores := strconv.Itoa(coresFor(limits))
	env := append([]string{"OMP_NUM_THREADS=" + cores, "PYTHON_CPU_COUNT=" + cores}, r.Env...)
	for _, name := range slices.Sorted(maps.Keys(j.Env)) {
		env = append(env, name+"="+j.Env[name])
	}
	return env
}

func coresFor(limits job.Limits) int { return int(math.Ceil(limits.CPUs)) }

// RuntimeFor returns the name of the runtime that claims a file's extension, in any letter case, or "".
// If several do, the shortest name wins.
func RuntimeFor(runtimes map[string]Runtime, fileName string) string {
	chosen := ""
	for _, name := range slices.Sorted(maps.Keys(runtimes)) {
		claims := slices.ContainsFunc(runtimes[name].Extensions, func(e string) bool { return strings.EqualFold(e, path.Ext(fileName)) })
		if claims && (chosen == "" || len(name) < len(chosen)) {
			chosen = name
		}
	}
	return chosen
}
