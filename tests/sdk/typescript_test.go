package sdk_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

var allPassed = regexp.MustCompile(`# pass ([1-9]\d*)\n# fail 0\n# cancelled 0\n# skipped 0\n# todo 0\n`)

func testTypeScript(t *testing.T, env []string) {
	source, tools := inCheckout("sdk/typescript"), inCheckout(".tools/sdk-node/node_modules")

	build := folder{t, t.TempDir(), os.Environ()}
	build.run("cp", "-R", source+"/package.json", source+"/tsconfig.json", source+"/src", ".")
	testenv.Must(t, os.Symlink(tools, filepath.Join(build.dir, "node_modules")))
	build.run("npm", "pack")

	// The tests are a project of their own, which is compiled against the installed package's declarations.
	project := folder{t, t.TempDir(), os.Environ()}
	testenv.Must(t, os.WriteFile(filepath.Join(project.dir, "package.json"), []byte(`{"private": true, "type": "module"}`), 0o644))
	project.run("npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund", build.find("sandtrail-*.tgz"))
	for _, name := range []string{"typescript", "@types"} {
		testenv.Must(t, os.Symlink(filepath.Join(tools, name), filepath.Join(project.dir, "node_modules", name)))
	}
	project.run("cp", "-R", source+"/test", ".")
	project.run("node", "node_modules/typescript/bin/tsc", "--project", "test")

	project.env = env
	files, err := filepath.Glob(filepath.Join(project.dir, "test", "*.test.js"))
	testenv.Must(t, err)
	output := project.run("node", append([]string{"--test", "--test-reporter", "tap"}, files...)...)
	passed := allPassed.FindStringSubmatch(output)
	if passed == nil {
		t.Fatalf("not all tests ran:\n%s", output)
	}
	t.Logf("%s tests passed", passed[1])
}
