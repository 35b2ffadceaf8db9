package unit

import (
	_ "embed"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	//go:embed pytest_supervisor.py
	pytestSupervisor string
	//go:embed pytest_child.py
	pytestChild string

	// A fixed hash seed gives parametrised tests the same ids in every job.
	pytest = framework{
		runtime: "python", extension: ".py", arrange: (*Suite).arrangePython,
		command: "PYTHONHASHSEED=0 exec python3 -s -B runner/pytest_supervisor.py",
		runner:  map[string]string{"runner/pytest_supervisor.py": pytestSupervisor, "runner/pytest_child.py": pytestChild},
	}

	pythonImport   = regexp.MustCompile(`(?m)^\s*(?:from|import)\s+([\pL\pN_]+)`)
	pythonTest     = regexp.MustCompile(`(^|/)(test_[^/]*|[^/]*_test)\.py$`)
	pythonSettings = regexp.MustCompile(`(^|/)(conftest\.py|\.?pytest\.(ini|toml)|pyproject\.toml|setup\.cfg|tox\.ini|(site|user)customize\.py)$|\.(pth|pyc)$|(?i)\.(dist-info|egg-info)(/|$)`)
)

// topModule is the name of the top-level module or package that a path belongs to.
func topModule(name string) string {
	top, _, _ := strings.Cut(name, "/")
	module, _, _ := strings.Cut(top, ".")
	return module
}

// arrangePython leaves modules that are named like a library to the supervisor, which can see what the image has.
func (s *Suite) arrangePython(files map[string]string) (map[string]string, []string) {
	files, flags := leaveOut(files, func(name string) string {
		if pythonSettings.MatchString(name) {
			return "settings and plugins have no effect"
		} else if pythonTest.MatchString(name) {
			return "only the harness's tests count"
		}
		return ""
	})
	root, rivals := s.pythonRoot(files)
	if len(rivals) > 0 {
		flags = append(flags, fmt.Sprintf("the folder %s fits the tests as well as %s, and was not tested", rivals[0], root))
	}
	if root != "" {
		inside := map[string]string{}
		for name, content := range files {
			if rest, ok := strings.CutPrefix(name, root); ok {
				inside[rest] = content
			}
		}
		files, flags = inside, append(flags, "only the folder "+root+" was tested")
	}
	files, ignored := leaveOut(files, func(name string) string {
		if s.collides(name) || s.shadowsHarness(name) {
			return replacedReason
		} else if name == "__init__.py" {
			return "the top folder is not a package"
		}
		return ""
	})
	flags = append(flags, ignored...)
	has, wanted := withExtension(files, ".py"), withExtension(s.reference, ".py")
	if len(has) == 1 && len(wanted) == 1 && has[0] != wanted[0] && !strings.Contains(wanted[0], "/") {
		files[wanted[0]], flags = files[has[0]], append(flags, fmt.Sprintf("%s was tested as %s", has[0], wanted[0]))
		delete(files, has[0])
	}
	// On Windows and macOS, Python may find a module whatever its letter case.
	for _, name := range withExtension(files, ".py") {
		for _, expected := range wanted {
			if _, present := files[expected]; !present && strings.EqualFold(name, expected) {
				files[expected], flags = files[name], append(flags, fmt.Sprintf("%s was tested as %s", name, expected))
			}
		}
	}
	return files, flags
}

// shadowsHarness reports whether a file could be imported in place of a module of the harness's, or of a library by the tests in
// a subfolder, which pytest puts first on the import path.
func (s *Suite) shadowsHarness(name string) bool {
	if extension := path.Ext(name); extension != ".py" && extension != ".so" {
		return false
	}
	for own := range s.harness {
		module, isModule := strings.CutSuffix(own, ".py")
		if isModule && (strings.HasPrefix(name, module+"/") || strings.HasPrefix(name, module+".")) {
			return true
		} else if _, expected := s.reference[name]; !expected && pythonTest.MatchString(own) && strings.HasPrefix(name, path.Dir(own)+"/") {
			return true
		}
	}
	return false
}

// pythonRoot returns the folder, with its slash, from which the most of what the tests need can be imported. Of equal folders it
// takes the one nearest the top. rivals are those that are as good and as near.
func (s *Suite) pythonRoot(files map[string]string) (root string, rivals []string) {
	imported := map[string]bool{}
	for _, name := range withExtension(s.harness, ".py") {
		for _, match := range pythonImport.FindAllStringSubmatch(s.harness[name], -1) {
			imported[match[1]] = true
		}
	}
	type match struct{ sameFiles, modules, folders int }
	matches := map[string]match{"": {}}
	for _, name := range withExtension(files, ".py") {
		for folder, rest, more := "", name, true; more; {
			m := matches[folder]
			if _, same := s.reference[rest]; same && s.tests != nil { // Until then, the files are the reference itself.
				m.sameFiles++
			}
			if module := topModule(rest); imported[module] && (rest == module+".py" || rest == module+"/__init__.py") {
				m.modules++
			} else if imported[module] {
				m.folders++
			}
			matches[folder] = m
			var next string
			next, rest, more = strings.Cut(rest, "/")
			folder += next + "/"
		}
	}
	rank := func(folder string) []int {
		m := matches[folder]
		return []int{m.sameFiles, m.modules, m.folders, -strings.Count(folder, "/")}
	}
	folders := slices.Sorted(maps.Keys(matches))
	root = slices.MaxFunc(folders, func(a, b string) int { return slices.Compare(rank(a), rank(b)) })
	return root, slices.DeleteFunc(folders, func(folder string) bool { return folder == root || !slices.Equal(rank(folder), rank(root)) })
}
