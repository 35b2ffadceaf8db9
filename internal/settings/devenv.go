package settings

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2/maybe"
	"github.com/kballard/go-shellquote"
)

// DevDir is where `worker dev` keeps its data unless told otherwise.
func DevDir() string {
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state")), "sandtrail", "dev")
}

// WriteEnvFile writes variables as lines that a shell can source. A reader sees all of them or none.
func WriteEnvFile(path string, variables map[string]string) error {
	var lines []byte
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		lines = fmt.Appendf(lines, "export %s='%s'\n", name, strings.ReplaceAll(variables[name], "'", `'\''`))
	}
	return maybe.WriteFile(path, lines, 0o600)
}

// ReadEnvFile reads what WriteEnvFile wrote.
func ReadEnvFile(path string) (map[string]string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	words, err := shellquote.Split(string(text))
	variables := map[string]string{}
	for _, word := range words {
		if name, value, assigns := strings.Cut(word, "="); assigns {
			variables[name] = value
		}
	}
	return variables, err
}
