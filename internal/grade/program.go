package grade

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

var python2 = regexp.MustCompile(`^#![^\n]*\b(python2|pypy2)`)

// program is a submission, arranged so that its runtime can compile and run it.
type program struct {
	job.Job
	// entry is the file that is run, by its path in the submission.
	entry string
	// flags say which files were not used, and why.
	flags []string
}

// program arranges a submission's files. named, if set, is its entry point.
func (l Languages) program(files map[string]string, named string) (p program, err error) {
	var sources []string
	if p.Runtime, sources, err = l.sources(slices.Sorted(maps.Keys(files))); err != nil {
		return p, err
	}
	candidates := slices.DeleteFunc(slices.Clone(sources), func(source string) bool { return named != "" && !isEntryPoint(source, named) })
	if len(candidates) == 0 {
		candidates, p.flags = sources, []string{fmt.Sprintf("it has no %s, so the file to run was guessed", named)}
	}
	entry, err := entryPoint(candidates, files)
	if p.entry, p.Code = entry, files[entry]; strings.HasPrefix(p.Code, notebookHeader) {
		p.entry = strings.TrimSuffix(entry, ".py") + ".ipynb"
	}
	switch {
	case err != nil:
		return p, err
	case strings.TrimSpace(p.Code) == "":
		return p, fmt.Errorf("%s is empty", entry)
	case python2.MatchString(p.Code):
		return p, fmt.Errorf("%s asks for Python 2, which has no runtime", entry)
	case len(files) == 1:
		// Under its own name, a file such as random.py would hide a library.
		p.FileName = stem(l.Runtimes[p.Runtime].FileName) + extension(entry)
		return p, nil
	}
	p.flagUnused(l, files)
	p.FileName, p.Files = stem(entry)+extension(entry), map[string]string{}
	switch {
	case extension(entry) == ".java":
		p.arrangeJava(files, entry)
	case isC(entry):
		p.arrangeC(files, entry, sources)
	default:
		unused := slices.DeleteFunc(slices.Clone(sources), func(name string) bool {
			return name == entry || path.Dir(name) != path.Dir(entry) || testPath.MatchString(name) || isImported(name, files)
		})
		if len(unused) > 0 && l.Runtimes[p.Runtime].Compile == nil {
			p.flags = append(p.flags, fmt.Sprintf("%s was run, and not %s", p.entry, listSome(unused)))
		}
		p.place(files, entry, path.Dir(entry), func(name string) bool { return slices.Contains(sources, name) })
	}
	return p, nil
}

// flagUnused says which build files and sources have no effect.
func (p *program) flagUnused(l Languages, files map[string]string) {
	names, buildFile := slices.Sorted(maps.Keys(files)), findMakefile(files)
	if at := slices.IndexFunc(names, func(name string) bool { return isProjectFile(path.Base(name)) && path.Base(name) != "go.mod" }); at >= 0 {
		buildFile = cmp.Or(buildFile, names[at])
	}
	if buildFile != "" {
		p.flags = append(p.flags, buildFile+" was not used, since every submission is built in the same way unless --build is given")
	}
	if others := l.otherLanguages(names, p.Runtime); len(others) > 0 {
		p.flags = append(p.flags, listSome(others)+" was not run, since it is in another language")
	}
}

// place makes the folder top the job's own. Of the files outside it, sources are left out, and the others keep their
// paths, so that a program in src/ finds the data beside that folder.
func (p *program) place(files map[string]string, entry, top string, isSource func(string) bool) {
	var leftOut []string
	taken := map[string]bool{p.FileName: true}
	for name, content := range files {
		if inner, inside := relativeTo(top, name); inside && name != entry {
			first, _, _ := strings.Cut(inner, "/")
			p.Files[inner], taken[first] = content, true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		first, _, _ := strings.Cut(name, "/")
		switch _, inside := relativeTo(top, name); {
		case inside:
		case !isSource(name) && !taken[first]:
			p.Files[name] = files[name]
		case !testPath.MatchString(name):
			leftOut = append(leftOut, name)
		}
	}
	if leftOut != nil {
		p.flags = append(p.flags, fmt.Sprintf("%s was left out, since it is outside %s/", listSome(leftOut), top))
	}
}

// relativeTo returns a path from a folder on, and whether it is in that folder.
func relativeTo(dir, name string) (string, bool) {
	if dir == "." {
		return name, true
	}
	return strings.CutPrefix(name, dir+"/")
}

// findMakefile returns the one that is nearest to the top, or "".
func findMakefile(files map[string]string) (found string) {
	for name := range files {
		if slices.Contains([]string{"makefile", "gnumakefile"}, strings.ToLower(path.Base(name))) &&
			(found == "" || cmp.Or(cmp.Compare(strings.Count(name, "/"), strings.Count(found, "/")), cmp.Compare(name, found)) < 0) {
			found = name
		}
	}
	return found
}

// scripted arranges a submission that the teacher's own commands build and start. They run in the folder of its
// Makefile, or else in the innermost one that holds all of its code.
func (l Languages) scripted(files map[string]string, build, run string) (p program, err error) {
	runtime, sources, err := l.sources(slices.Sorted(maps.Keys(files)))
	if runtime = cmp.Or(runtime, l.Preferred); runtime == "" {
		return p, fmt.Errorf("%w; --runtime names the one in whose image --run starts", err)
	}
	top, makefile := commonFolder(sources), findMakefile(files)
	switch {
	case makefile == "":
	case regexp.MustCompile(`\bmake\b`).MatchString(build + " " + run):
		top, p.flags = path.Dir(makefile), []string{makefile + " was used, since the given command calls make"}
	default:
		p.flags = []string{makefile + " was not used, since the given command does not call make"}
	}
	p.Job, p.entry = job.Job{Runtime: runtime, Cmd: run, Files: map[string]string{}}, run
	p.place(files, "", top, func(name string) bool { return slices.Contains(sources, name) })
	if build == "" {
		return p, nil
	}
	// Objects that came with the submission would keep make from compiling its sources.
	maps.DeleteFunc(p.Files, func(_, content string) bool { return isCompiled(content) })
	delete(p.Files, "run")
	p.Runtime, p.Cmd, p.Code, p.Files["compile"] = "scripts", "", run, build
	if image := l.Runtimes[runtime].Image; image != l.Runtimes[p.Runtime].Image {
		p.Image = image
	}
	return p, nil
}

// isCompiled reports whether a file is a program or an object file of Linux or macOS.
func isCompiled(content string) bool {
	return strings.HasPrefix(content, "\x7fELF") || strings.HasPrefix(content, "\xcf\xfa\xed\xfe")
}

// commonFolder returns the innermost folder that holds all of the files.
func commonFolder(names []string) string {
	if len(names) == 0 {
		return "."
	}
	dir := path.Dir(names[0])
	for dir != "." && slices.ContainsFunc(names, func(name string) bool { return !within(name, dir) }) {
		dir = path.Dir(dir)
	}
	return dir
}
