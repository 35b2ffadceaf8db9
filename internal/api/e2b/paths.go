package e2b

import (
	"path"
	"strings"
)

// diskPaths are where a sandbox sees its disk.
var diskPaths = []string{home, "/workspace", "/sandbox"}

// absolute returns the clean path that a client means: ~ and relative paths start at the home folder.
func absolute(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = "." + name[1:]
	}
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(home, name)
}

// location is a place in a sandbox.
type location struct {
	// shown is the absolute path as the client knows it, and called the path in a call on the workspace.
	shown, called string
}

func locate(name string) (location, error) {
	shown := absolute(name)
	for _, top := range diskPaths {
		if rest, inside := strings.CutPrefix(shown+"/", top+"/"); inside {
			return location{shown, path.Join("/sandbox", rest)}, nil
		}
	}
	if strings.HasPrefix(shown+"/", "/tmp/") {
		return location{shown, shown}, nil
	}
	return location{}, unsupported("file calls on "+shown, "they reach only "+home+", /workspace and /tmp; a command can read the rest")
}

func (l location) child(name string) location {
	return location{path.Join(l.shown, name), path.Join(l.called, name)}
}
