package executor

import (
	"cmp"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// ours starts the names in /sandbox that jobs may not use, and that outputs never match.
	ours     = ".sandtrail"
	buildDir = ours + "/build"
	// A longer script than this is saved as a file, since the kernel bounds each argument.
	longestInline = 100 << 10
)

// file is something to put in a box, or that came out of one. Its path is relative to /sandbox.
type file struct {
	path       string
	content    string
	executable bool
}

// layout is where a job's parts go in its box, and the commands that use them.
type layout struct {
	files        []file
	setups       [][]string
	compile, run []string
	workdir      string
	outputs      []string
}

// lay takes a valid job.
func lay(task Task) (l layout) {
	plan, j := task.Plan, task.Job
	for _, name := range slices.Sorted(maps.Keys(j.Files)) {
		clean, _ := job.CleanPath(name)
		content := j.Files[name]
		l.files = append(l.files, file{clean, content, strings.HasPrefix(content, "#!") || strings.HasPrefix(content, "\x7fELF")})
	}
	l.workdir, _ = job.CleanPath(j.Workdir)
	for _, glob := range j.Outputs {
		clean, _ := job.CleanPath(glob)
		l.outputs = append(l.outputs, clean)
	}
	for i, script := range []string{plan.ImageSetup, j.Setup} {
		if script != "" {
			l.setups = append(l.setups, l.bash("setup"+strconv.Itoa(i), script))
		}
	}
	if j.Cmd != "" {
		l.run = append(l.bash("cmd", j.Cmd), j.Args...)
		return l
	}

	name := cmp.Or(j.FileName, plan.Runtime.FileName)
	inTheWay := func(f file) bool { return strings.HasPrefix(f.path+"/", name+"/") }
	// The usual name must not overwrite a file of the job's, or one that a workspace may hold.
	if j.FileName == "" && (j.Workspace != "" || slices.ContainsFunc(l.files, inTheWay)) {
		name = ours + "-" + name
	}
	l.files = append(l.files, file{path: name, content: j.Code})
	places := strings.NewReplacer("{file}", path.Join(wire.Sandbox, name), "{out}", path.Join(wire.Sandbox, buildDir))
	fill := func(words []string) (filled []string) {
		for _, word := range words {
			switch word {
			case "{confines}":
				filled = append(filled, task.confines())
			case "{others}":
				filled = append(filled, otherSources(plan.Runtime, j, l.files, name)...)
			default:
				filled = append(filled, places.Replace(word))
			}
		}
		return filled
	}
	l.compile, l.run = fill(plan.Runtime.Compile), append(fill(plan.Runtime.Run), j.Args...)
	return l
}

// bash returns the command that runs a script.
func (l *layout) bash(name, script string) []string {
	if len(script) <= longestInline {
		return []string{"bash", "-c", "--", script, "bash"}
	}
	saved := ours + "/" + name + ".sh"
	l.files = append(l.files, file{path: saved, content: script})
	return []string{"bash", path.Join(wire.Sandbox, saved)}
}

func environment(base []string, limits job.Limits, variables ...map[string]string) []string {
	// Affinity tells most programs how many processors they have; these tell the rest.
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
