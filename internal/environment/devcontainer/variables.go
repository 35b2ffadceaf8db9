package devcontainer

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"regexp"

	"github.com/sandtrail/sandtrail/internal/environment/plan"
)

// maxSubstituted bounds all the text that variables stand for in one devcontainer.
const maxSubstituted = 256 << 10

var variable = regexp.MustCompile(`\$\{(\w+)(?::([^:}]*)(?::([^}]*))?)?\}`)

// variables are those that a devcontainer.json can name.
type variables struct {
	// local stands for the variables of the machine that starts the container. They are the job's, never the host's.
	local map[string]string
	// container has the container's, as far as they are known yet.
	container []string
	// checkout is the repository's folder, and workspace the folder in which commands run.
	checkout, workspace string
	spent               int
}

// substitute leaves alone what it does not know, which may be the shell's.
func (v *variables) substitute(text string) string {
	return variable.ReplaceAllStringFunc(text, func(whole string) string {
		parts := variable.FindStringSubmatch(whole)
		value := v.value(whole, parts[1], parts[2], parts[3])
		if v.spent += len(value); v.spent > maxSubstituted {
			return ""
		}
		return value
	})
}

func (v *variables) value(whole, kind, name, fallback string) string {
	switch kind {
	case "localEnv", "env":
		if value, set := v.local[name]; set {
			return value
		}
		return fallback
	case "containerEnv":
		if value, set := plan.Variable(v.container, name); set {
			return value
		}
		return fallback
	case "localWorkspaceFolder":
		return v.checkout
	case "localWorkspaceFolderBasename":
		return path.Base(v.checkout)
	case "containerWorkspaceFolder":
		return v.workspace
	case "containerWorkspaceFolderBasename":
		return path.Base(v.workspace)
	case "devcontainerId":
		return fmt.Sprintf("%.16x", sha256.Sum256([]byte(v.checkout)))
	}
	return whole
}

func (v *variables) err() error {
	if v.spent > maxSubstituted {
		return errors.New("its variables expand to too much text")
	}
	return nil
}
