package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Python returns the interpreter of a venv that has other people's packages, as a file of requirements pins them.
func Python(t testing.TB, name, requirements string) string {
	t.Helper()
	const script = `python3 -m venv --clear --without-pip "$0/venv"
		pip3 --python "$0/venv/bin/python" install --quiet --disable-pip-version-check --no-compile --requirement "$1"`
	return filepath.Join(install(t, name, requirements, script), "venv", "bin", "python")
}

// NodeModules returns a folder that has the dependencies of a package.json in its node_modules.
func NodeModules(t testing.TB, name, manifest string) string {
	t.Helper()
	return install(t, name, manifest, `cp "$1" "$0/package.json"
		npm install --prefix "$0" --ignore-scripts --no-audit --no-fund --no-package-lock --loglevel error`)
}

// install runs a script, with a folder under .tools and a list of packages as its arguments, unless it has run for that list.
func install(t testing.TB, name, list, script string) (dir string) {
	t.Helper()
	dir = filepath.Join(Root(), ".tools", name)
	Must(t, os.MkdirAll(dir, 0o755))
	script = `cmp -s "$1" "$0/installed" && exit` + "\n" + script + "\n" + `cp "$1" "$0/installed"`
	if output, err := exec.CommandContext(t.Context(), "flock", dir, "sh", "-ec", script, dir, list).CombinedOutput(); err != nil {
		t.Fatalf("install %s: %v\n%s", name, err, output)
	}
	return dir
}
