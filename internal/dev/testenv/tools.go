package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// InstallPython returns the interpreter of a venv that has other people's packages, as a file of requirements pins them.
func InstallPython(ctx context.Context, name, requirements string) (string, error) {
	dir, err := install(ctx, name, requirements, `python3 -m venv --clear --without-pip "$0/venv"
		pip3 --python "$0/venv/bin/python" install --quiet --disable-pip-version-check --no-compile --requirement "$1"`)
	return filepath.Join(dir, "venv", "bin", "python"), err
}

// Python is InstallPython for a test.
func Python(t testing.TB, name, requirements string) string {
	t.Helper()
	python, err := InstallPython(t.Context(), name, requirements)
	Must(t, err)
	return python
}

// NodeModules returns a folder node_modules that has the dependencies of a package.json.
func NodeModules(t testing.TB, name, manifest string) string {
	t.Helper()
	dir, err := install(t.Context(), name, manifest, `cp "$1" "$0/package.json"
		npm install --prefix "$0" --ignore-scripts --no-audit --no-fund --no-package-lock --loglevel error`)
	Must(t, err)
	return filepath.Join(dir, "node_modules")
}

// goPrograms returns a folder with other people's programs, which a file lists as PACKAGE@VERSION. They are built apart
// from this module, so it does not depend on them, and without optimisation, which is quicker.
func goPrograms(t testing.TB, name, list string) string {
	t.Helper()
	dir, err := install(t.Context(), name, list, `CGO_ENABLED=0 GOBIN="$0" go install -gcflags='modernc.org/...=-N -l' -ldflags='-s -w' $(cat "$1")`)
	Must(t, err)
	return dir
}

// install runs a script, with a folder under .tools and a list of packages as its arguments, unless it has run for that list.
func install(ctx context.Context, name, list, script string) (dir string, err error) {
	dir = filepath.Join(Root(), ".tools", name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	script = `cmp -s "$1" "$0/installed" && exit` + "\n" + script + "\n" + `cp "$1" "$0/installed"`
	if output, err := exec.CommandContext(ctx, "flock", dir, "sh", "-ec", script, dir, list).CombinedOutput(); err != nil {
		return "", fmt.Errorf("install %s: %w\n%s", name, err, output)
	}
	return dir, nil
}
