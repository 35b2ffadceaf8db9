package executor

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/sandtrail/sandtrail/job"
)

// builtin holds builtin.yaml, and the scripts that it names.
//
//go:embed runtimes
var builtin embed.FS

// scriptWord matches a word of a command that stands for the text of a built-in script.
var scriptWord = regexp.MustCompile(`^\{script:(.+)\}$`)

// BuiltinRuntimes returns the runtimes that need no settings, by name. runtimes/builtin.yaml defines them.
func BuiltinRuntimes() map[string]Runtime {
	runtimes, err := readBuiltin()
	if err != nil {
		panic("executor: runtimes/builtin.yaml: " + err.Error())
	}
	return runtimes
}

func readBuiltin() (map[string]Runtime, error) {
	var file struct{ Runtimes map[string]Runtime }
	encoded, err := builtinAsJSON()
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&file); err != nil {
		return nil, err
	}
	return MergeRuntimes(nil, file.Runtimes)
}

// builtinAsJSON converts the file, so that Runtime needs only one set of tags.
var builtinAsJSON = sync.OnceValues(func() ([]byte, error) {
	var document map[string]any
	text, err := builtin.ReadFile("runtimes/builtin.yaml")
	if err == nil {
		err = yaml.Unmarshal(text, &document)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(document)
})

// MergeRuntimes returns the base runtimes with definitions laid over them. A definition changes single fields
// of the base runtime of its name, or of the one that it extends, or else is a new runtime.
func MergeRuntimes(base, definitions map[string]Runtime) (map[string]Runtime, error) {
	merged := make(map[string]Runtime, len(base)+len(definitions))
	maps.Copy(merged, base)
	// Those that extend another come last, so that they can extend one that is defined beside them.
	names := slices.SortedFunc(maps.Keys(definitions), func(a, b string) int {
		return cmp.Or(cmp.Compare(definitions[a].Extends, definitions[b].Extends), cmp.Compare(a, b))
	})
	for _, name := range names {
		r, err := resolveRuntime(name, definitions, merged)
		if err != nil {
			return nil, fmt.Errorf("runtimes.%s: %w", name, err)
		}
		merged[name] = r
	}
	return merged, nil
}

func resolveRuntime(name string, definitions, merged map[string]Runtime) (Runtime, error) {
	r := definitions[name]
	inherited, known := merged[cmp.Or(r.Extends, name)]
	if r.Extends != "" && definitions[r.Extends].Extends != "" {
		return r, fmt.Errorf("extends: %s extends another runtime itself; name that one", r.Extends)
	} else if r.Extends != "" && !known {
		return r, fmt.Errorf("extends: there is no runtime %q", r.Extends)
	}
	if replaces := inherited.Optional && r.Extends == "" && r.isComplete(); !replaces {
		r.Optional = r.Optional || inherited.Optional && r.Extends == ""
		r = r.Over(inherited)
	}
	for _, command := range []*[]string{&r.Compile, &r.Run, &r.Resident, &r.Cell} {
		*command = slices.Clone(*command)
		for i, word := range *command {
			if named := scriptWord.FindStringSubmatch(word); named != nil {
				text, err := builtin.ReadFile("runtimes/" + named[1])
				if err != nil {
					return r, fmt.Errorf("%s names no built-in script", word)
				}
				(*command)[i] = string(text)
			}
		}
	}
	return r, cmp.Or(job.Job{Runtime: name, Cmd: ":", Limits: r.Limits}.Validate(), job.Job{Runtime: "bash", FileName: r.FileName}.Validate(), r.Validate())
}
