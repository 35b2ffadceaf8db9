// Package judge0 translates between Judge0's submission API and Sandtrail's jobs and results.
package judge0

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/settings"
)

// builtinLanguages has the name and the ids of each built-in runtime. Judge0 gives every version of a language an id,
// and here they all get the version that the runtime's image has. Ids below 43 are those of Judge0 Extra CE; Judge0 CE
// has retired its own in that range.
var builtinLanguages = map[string]struct {
	name string
	ids  []int
}{
	"bash":        {"Bash", []int{46}},
	"bun":         {"TypeScript (Bun)", []int{74, 94, 101}},
	"c":           {"C (GCC)", []int{48, 49, 50, 75, 103, 104, 110}},
	"cpp":         {"C++ (GCC)", []int{52, 53, 54, 76, 105}},
	"csharp":      {"C#", []int{51}},
	"fortran":     {"Fortran", []int{59}},
	"go":          {"Go", []int{60, 95, 106, 107}},
	"haskell":     {"Haskell", []int{61}},
	"java":        {"Java (OpenJDK)", []int{62, 91}},
	"kotlin":      {"Kotlin", []int{78, 111}},
	"lua":         {"Lua", []int{64}},
	"node":        {"JavaScript (Node.js)", []int{63, 93, 97, 102}},
	"ocaml":       {"OCaml", []int{65}},
	"pascal":      {"Pascal", []int{67}},
	"perl":        {"Perl", []int{85}},
	"php":         {"PHP", []int{68, 98}},
	"pypy":        {"Python (PyPy)", []int{27, 28}},
	"python":      {"Python (3)", []int{71, 92, 100, 109, 113}},
	"python-data": {"Python for ML", []int{10, 25, 31, 32, 33}},
	"r":           {"R", []int{80, 99}},
	"ruby":        {"Ruby", []int{72}},
	"rust":        {"Rust", []int{73, 108}},
	"scripts":     {"Multi-file program", []int{multiFileID}},
	"sqlite":      {"SQL (SQLite)", []int{82}},
}

// Language maps one of Judge0's language ids to a runtime.
type Language struct {
	ID       int    `json:"id"`
	Name     string `json:"name"`
	runtime  string
	compiled bool
}

// Runtime names the runtime that runs the language.
func (l Language) Runtime() string { return l.runtime }

// TakesCompilerOptions reports whether a submission in the language may have compiler_options.
func (l Language) TakesCompilerOptions() bool { return l.compiled && l.ID != multiFileID }

// Languages is the languages that a server offers, in order of id.
type Languages []Language

// NewLanguages returns the built-in languages whose runtimes are defined, with the operator's laid over them.
func NewLanguages(runtimes map[string]executor.Runtime, custom map[int]settings.Judge0Language) (Languages, error) {
	mapped := map[int]settings.Judge0Language{}
	for runtime, builtin := range builtinLanguages {
		if _, defined := runtimes[runtime]; defined {
			for _, id := range builtin.ids {
				mapped[id] = settings.Judge0Language{Runtime: runtime}
			}
		}
	}
	maps.Copy(mapped, custom)
	var all Languages
	for _, id := range slices.Sorted(maps.Keys(mapped)) {
		l := mapped[id]
		runtime, defined := runtimes[l.Runtime]
		if !defined {
			return nil, fmt.Errorf("setting api.judge0_languages.%d.runtime: there is no runtime %.70q; define it under runtimes", id, l.Runtime)
		}
		name := cmp.Or(l.Name, builtinLanguages[l.Runtime].name, l.Runtime)
		all = append(all, Language{ID: id, Name: name, runtime: l.Runtime, compiled: len(runtime.Compile) > 0})
	}
	return all, nil
}

// Find returns the language with an id, and whether there is one.
func (all Languages) Find(id int) (Language, bool) {
	if at := slices.IndexFunc(all, func(l Language) bool { return l.ID == id }); at >= 0 {
		return all[at], true
	}
	return Language{}, false
}

func builtinName(id int) string {
	for _, builtin := range builtinLanguages {
		if slices.Contains(builtin.ids, id) {
			return builtin.name
		}
	}
	return ""
}
