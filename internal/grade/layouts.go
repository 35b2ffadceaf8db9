package grade

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	javaPackage = regexp.MustCompile(`(?m)^\s*package\s+([\w.]+)\s*;`)
	cInclude    = regexp.MustCompile(`(?m)^\s*#\s*include\s*["<]([^">\n]+)[">]`)
	// cMain matches a definition of main that does not start in a comment.
	cMain = regexp.MustCompile(`(?m)^[ \t]*((int|void|signed|auto|int32_t)\s+)?main\s*\(`)
)

func isC(name string) bool {
	return slices.Contains([]string{".c", ".cpp", ".cc", ".cxx", ".c++"}, extension(name))
}

// packageFolder returns the folder in which the compiler looks for a Java source.
func packageFolder(source string) string {
	if declared := javaPackage.FindStringSubmatch(source); declared != nil {
		return strings.ReplaceAll(declared[1], ".", "/")
	}
	return "."
}

// arrangeJava puts each source in the folder of its package, wherever the student had it, and each jar on the class path.
func (p *program) arrangeJava(files map[string]string, entry string) {
	top := path.Dir(entry)
	if above, laidOut := strings.CutSuffix("/"+top, "/"+packageFolder(p.Code)); laidOut {
		top = path.Clean("." + above)
	}
	rest, moved := maps.Clone(files), map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		place := path.Base(name)
		switch extension(name) {
		case ".java":
			place = path.Join(packageFolder(files[name]), stem(name)+".java")
		case ".jar", ".class":
		default:
			continue
		}
		// Of two copies, the one beside the program counts. A module's description would hide the class path.
		_, inside := relativeTo(top, name)
		if delete(rest, name); (moved[place] == "" || inside) && name != entry && place != "module-info.java" && place != p.FileName {
			moved[place] = name
		}
	}
	p.place(rest, entry, top, func(string) bool { return false })
	for _, place := range slices.Sorted(maps.Keys(moved)) {
		source := files[moved[place]]
		if extension(place) == ".class" {
			// A class without its source may be one that the teacher handed out.
			if inner, inside := relativeTo(top, moved[place]); inside {
				p.Files[inner] = source
			}
			continue
		}
		// The compiler finds a class by its file's name, so it must be told of a file that is named otherwise.
		p.Files[place] = source
		namesake := regexp.MustCompile(`\b(class|interface|enum|record)\s+` + regexp.QuoteMeta(stem(place)) + `\b`)
		if extension(place) == ".java" && !namesake.MatchString(source) && !hasMain.MatchString(source) && !testPath.MatchString(moved[place]) {
			p.CompileArgs = append(p.CompileArgs, "./"+place)
		}
	}
}

// arrangeC compiles the sources that belong to the program, with every folder of headers on the include path.
func (p *program) arrangeC(files map[string]string, entry string, sources []string) {
	compiled, leftOut := programSources(files, entry, sources)
	var headerFolders []string
	needed := append(slices.Clone(compiled), entry)
	for name := range withoutTests(files) {
		if isHeader(name) {
			needed, headerFolders = append(needed, name), append(headerFolders, path.Dir(name))
			// Headers are often included by their paths from a folder named include.
			if above, _, nested := strings.Cut("/"+name, "/include/"); nested {
				headerFolders = append(headerFolders, path.Join("."+above, "include"))
			}
		}
	}
	top := commonFolder(needed)
	if inner, _ := relativeTo(top, entry); strings.Contains(inner, "/") {
		// The code is saved in the job's own folder, so it includes the entry point, whose relative includes then work.
		p.FileName, p.Code, entry = "entry-point"+extension(entry), fmt.Sprintf("#include %q\n", inner), ""
	}
	p.place(files, entry, top, isC)
	for _, folder := range slices.Compact(slices.Sorted(slices.Values(headerFolders))) {
		if inner, _ := relativeTo(top, folder); folder != top {
			p.CompileArgs = append(p.CompileArgs, "-I./"+inner)
		}
	}
	if p.CompileArgs != nil || entry == "" {
		p.CompileArgs = append(p.CompileArgs, "-I.")
	}
	if len(compiled)+1 < len(sources) || entry == "" {
		p.Sources = []string{p.FileName}
		for _, name := range compiled {
			inner, _ := relativeTo(top, name)
			p.Sources = append(p.Sources, inner)
		}
	}
	if leftOut != nil {
		p.flags = append(p.flags, listSome(leftOut)+" was not compiled, since it is a test or another program")
	}
}

// programSources sorts the sources other than the entry point. One that another file includes is in neither list.
func programSources(files map[string]string, entry string, sources []string) (compiled, leftOut []string) {
	isOtherProgram := func(name string) bool { return name != entry && cMain.MatchString(files[name]) }
	included := map[string]bool{}
	for name, content := range files {
		if name == entry || !isOtherProgram(name) && !testPath.MatchString(name) {
			for _, found := range cInclude.FindAllStringSubmatch(content, -1) {
				included[path.Base(found[1])], included[stem(found[1])] = true, true
			}
		}
	}
	for _, name := range sources {
		switch {
		case name == entry || included[path.Base(name)]:
		case isOtherProgram(name) || testPath.MatchString(name) && !included[stem(name)]:
			leftOut = append(leftOut, name)
		default:
			compiled = append(compiled, name)
		}
	}
	return compiled, leftOut
}
