package grade

import (
	"maps"
	"path/filepath"
	"strings"
)

// SettingsFile is the name of the file beside the tests that holds the command's flags.
const SettingsFile = "assignment.yaml"

// withhold removes from the tree of the folder top what is the teacher's alone: the settings, and any of the paths that
// lie inside it.
func (t fileTree) withhold(top string, paths []string) {
	delete(t, SettingsFile)
	for _, name := range paths {
		if inner, err := filepath.Rel(resolved(top), resolved(name)); err == nil {
			inner = filepath.ToSlash(inner)
			maps.DeleteFunc(t, func(name string, _ file) bool { return name == inner || strings.HasPrefix(name, inner+"/") })
		}
	}
}

// resolved returns an absolute path, without symbolic links if it exists.
func resolved(name string) string {
	name, _ = filepath.Abs(name)
	if target, err := filepath.EvalSymlinks(name); err == nil {
		return target
	}
	return name
}
