// Package layout decides where a job's parts go in its box, and which commands use them.
package layout

import (
	"cmp"
	"crypto/rand"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// Reserved starts the names in /sandbox that jobs may not use, and that outputs never match.
	Reserved = ".sandtrail"
	// CellFile is where a cell's result is written, in the private folder.
	CellFile = Reserved + "-cell.jsonl"
	// A script longer than maxInline is saved as a file, since the kernel bounds each argument.
	maxInline = 100 << 10
)

// Language is the part of an executor.Runtime that says how to save, compile and start code.
type Language struct {
	FileName           string
	Extensions         []string
	Compile, Run, Cell []string
	JudgeArgs          []string
}

// IsSource reports whether a file's extension is one of the language's.
func (l Language) IsSource(name string) bool {
	extension := strings.ToLower(path.Ext(name))
	return extension == path.Ext(l.FileName) || slices.Contains(l.Extensions, extension)
}

// Layout is a job's files and commands. Paths are as those of a wire.File.
type Layout struct {
	Files        []guestconn.File
	Setups       [][]string
	Compile, Run []string
	Workdir      string
	Outputs      []string
	// Private is the folder outside /sandbox that has the code and the build of a job in a workspace, if it needs one.
	Private string
	// BuildDir is the folder that is carried from compiling to running.
	BuildDir string
	// Transcript says that the program writes job.TranscriptFile, in Private if that is set.
	Transcript bool
}

// New lays out a valid job. imageSetup, if not empty, runs before the job's own setup script. inputs are
// further files, by path.
// ownRoot says that the box has a writable root.
func New(j job.Job, inputs map[string]guestconn.Content, language Language, imageSetup string, limits job.Limits, ownRoot bool) (l Layout) {
	contents := make(map[string]guestconn.Content, len(j.Files)+len(inputs))
	for name, text := range j.Files {
		contents[name] = guestconn.Text(text)
	}
	maps.Copy(contents, inputs)
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		clean, _ := job.CleanPath(name)
		l.Files = append(l.Files, guestconn.File{Path: clean, Content: contents[name], Mode: j.FileModes[name], ByContent: true})
	}
	for _, name := range slices.Sorted(maps.Keys(j.Links)) {
		clean, _ := job.CleanPath(name)
		l.Files = append(l.Files, guestconn.File{Path: clean, Content: guestconn.Text(""), Link: j.Links[name]})
	}
	if l.Workdir, _ = job.CleanPath(j.Workdir); l.Workdir == "" {
		l.Workdir = j.Workdir // It is empty, or a process's and outside /sandbox.
	}
	for _, glob := range j.Outputs {
		clean, _ := job.CleanPath(glob)
		l.Outputs = append(l.Outputs, clean)
	}
	for i, script := range []string{imageSetup, j.Setup} {
		if script != "" {
			l.Setups = append(l.Setups, l.bash(j, "setup"+strconv.Itoa(i), script, "bash"))
		}
	}
	if j.Cmd != "" {
		shell := []string{"bash"}
		if j.Login {
			shell = append(shell, "-l")
		}
		l.Run = append(l.bash(j, "cmd", j.Cmd, shell...), j.Args...)
		return l
	}

	name := cmp.Or(j.FileName, language.FileName)
	inTheWay := func(f guestconn.File) bool { return strings.HasPrefix(f.Path+"/", name+"/") }
	// The default name must not overwrite a file of the job's, or one that a workspace may hold.
	if j.FileName == "" && (j.Workspace != "" || slices.ContainsFunc(l.Files, inTheWay)) {
		name = l.own(j, Reserved+"-"+name)
	}
	if j.Cell != nil {
		result, mode := l.own(j, CellFile), "keep"
		if j.Cell.Restart {
			mode = "restart"
		}
		l.Files = append(l.Files, guestconn.File{Path: name, Content: guestconn.Text(j.Code)}, guestconn.File{Path: result, Content: guestconn.Text("")})
		l.Run = append(slices.Clip(language.Cell), name, result, cmp.Or(j.Cell.Context, "default"), mode)
		return l
	}
	if language.Compile != nil {
		l.BuildDir = l.own(j, Reserved+"/build")
	}
	lists := map[string][]string{"{confines}": nil, "{others}": nil, "{sources}": nil, "{judge_args}": nil, "{compile_args}": j.CompileArgs}
	for _, f := range l.Files {
		if f.Path != name && language.IsSource(f.Path) {
			lists["{sources}"] = append(lists["{sources}"], path.Join(wire.Sandbox, f.Path))
		}
	}
	if j.Graded() || j.Checker.Program != nil {
		lists["{others}"] = lists["{sources}"]
	}
	if len(j.Sources) > 0 {
		var named []string
		for _, source := range j.Sources {
			if clean, _ := job.CleanPath(source); clean != name {
				named = append(named, path.Join(wire.Sandbox, clean))
			}
		}
		lists["{sources}"], lists["{others}"] = named, named
	}
	if len(j.Tests) > 0 {
		lists["{judge_args}"] = language.JudgeArgs
	}
	if slices.Contains(language.Run, "{confines}") || slices.Contains(language.Compile, "{confines}") {
		lists["{confines}"] = []string{agentNote(j, limits, ownRoot)}
	}
	l.Files = append(l.Files, guestconn.File{Path: name, Content: guestconn.Text(j.Code)})
	var transcript, skills string
	if l.Transcript = HasWord(language.Run, "{transcript}"); l.Transcript {
		transcript = l.own(j, job.TranscriptFile)
		l.Files = append(l.Files, guestconn.File{Path: transcript, Content: guestconn.Text("")})
	}
	if j.Skills != "" {
		skills = wire.Absolute(j.Skills)
	}

	compile := language.Compile
	if compile != nil && !slices.Contains(compile, "{compile_args}") {
		compile = append(slices.Clip(compile), "{compile_args}")
	}
	// Half of the memory is left for what a deep recursion works on.
	stackKiB := strconv.FormatInt(int64(limits.Memory/2/job.KiB), 10)
	paths := strings.NewReplacer("{file}", wire.Absolute(name), "{out}", wire.Absolute(l.BuildDir), "{stack_kib}", stackKiB,
		"{transcript}", wire.Absolute(transcript), "{skills}", skills)
	expand := func(words []string) (expanded []string) {
		for _, word := range words {
			if list, isList := lists[word]; isList {
				expanded = append(expanded, list...)
			} else {
				expanded = append(expanded, paths.Replace(word))
			}
		}
		return expanded
	}
	l.Compile, l.Run = expand(compile), append(expand(language.Run), j.Args...)
	return l
}

// HasWord reports whether a word such as {file} is anywhere in a command.
func HasWord(command []string, word string) bool {
	return slices.ContainsFunc(command, func(part string) bool { return strings.Contains(part, word) })
}

// bash returns the command that runs a script.
func (l *Layout) bash(j job.Job, name, script string, shell ...string) []string {
	if len(script) <= maxInline {
		return append(shell, "-c", "--", script, "bash")
	}
	saved := l.own(j, Reserved+"/"+name+".sh")
	l.Files = append(l.Files, guestconn.File{Path: saved, Content: guestconn.Text(script)})
	return append(shell, wire.Absolute(saved))
}

// own returns the path of a file of ours, which must not appear among a workspace's.
func (l *Layout) own(j job.Job, name string) string {
	if j.Workspace == "" {
		return name
	} else if l.Private == "" {
		l.Private = path.Join(wire.Temporary, Reserved+"-"+strings.ToLower(rand.Text()[:10]))
	}
	return path.Join(l.Private, name)
}
