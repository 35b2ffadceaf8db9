package sdk_test

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

func testPython(t *testing.T, env []string) {
	dir := t.TempDir()
	python := installWheel(folder{t, dir, os.Environ()}, env)
	// Other plugins come with langchain-tests, and only slow the start.
	env = slices.Concat(env, []string{"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"})
	for _, suite := range []string{"client", "agent"} {
		t.Run(suite, func(t *testing.T) {
			t.Parallel()
			report := filepath.Join(dir, suite+".xml")
			folder{t, dir, env}.run(python, "-I", "-m", "pytest", "-q", "-p", "pytest_asyncio.plugin", "-p", "pytest_timeout", "-p", "no:cacheprovider",
				"--basetemp", t.TempDir(), "--junit-xml", report, "tests/"+suite)
			requireNoneSkipped(t, report)
		})
	}
}

// installWheel builds the wheel, installs it in a new venv beside a copy of its tests, and returns the venv's Python.
func installWheel(f folder, env []string) string {
	tools := folder{f.t, inCheckout(".tools/sdk-python"), f.env}
	pip, python := tools.find("bin/pip"), filepath.Join(f.dir, "venv", "bin", "python")
	f.run(pip, "wheel", "--quiet", "--no-deps", "--no-build-isolation", inCheckout("sdk/python"))
	wheel := f.find("sandtrail-*.whl")
	f.run(tools.find("bin/python"), "-m", "venv", "--without-pip", "venv")
	f.run(pip, "--python", python, "install", "--quiet", "--no-compile", "--constraint", inCheckout("sdk/python/requirements-dev.txt"), wheel)

	// So far the venv has only what the wheel asks for, which must be enough.
	readme, err := os.ReadFile(inCheckout("README.md"))
	testenv.Must(f.t, err)
	_, example, _ := strings.Cut(string(readme), "```python\n")
	example, _, _ = strings.Cut(example, "```")
	if got := (folder{f.t, f.dir, env}).run(python, "-I", "-c", example); got != "42\n\n" {
		f.t.Fatalf("the README's example printed %q, want 42", got)
	}
	packages := f.find("venv/lib/*/site-packages")
	f.find("venv/lib/*/site-packages/sandtrail/py.typed")

	// pytest and deepagents are slow to install, so they are borrowed from the tools. They must satisfy the wheel's extra.
	testenv.Must(f.t, os.WriteFile(filepath.Join(packages, "tools.pth"), []byte(tools.find("lib/*/site-packages")), 0o644))
	f.run(pip, "--python", python, "install", "--quiet", "--no-index", wheel+"[deepagents]")
	f.run("cp", "-R", inCheckout("sdk/python/tests"), inCheckout("sdk/python/pyproject.toml"), ".")
	return python
}

// requireNoneSkipped reads pytest's report. The conformance suite skips what a backend lacks, and pytest counts that as a pass.
func requireNoneSkipped(t *testing.T, report string) {
	var summary struct {
		Suite struct {
			Tests   int `xml:"tests,attr"`
			Skipped int `xml:"skipped,attr"`
		} `xml:"testsuite"`
	}
	text, err := os.ReadFile(report)
	testenv.Must(t, err)
	testenv.Must(t, xml.Unmarshal(text, &summary))
	if summary.Suite.Tests == 0 || summary.Suite.Skipped > 0 {
		t.Fatalf("%d of %d tests were skipped:\n%s", summary.Suite.Skipped, summary.Suite.Tests, text)
	}
	t.Logf("%d tests passed", summary.Suite.Tests)
}
