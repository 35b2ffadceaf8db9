package api_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

// installJudge0Client returns a Python that has Judge0's official client. It is kept until the requirements change.
func installJudge0Client(t *testing.T) string {
	dir := filepath.Join(testenv.Root(), ".tools", "judge0-client")
	testenv.Must(t, os.MkdirAll(dir, 0o755))
	const script = `set -e
		[ -x "$0/venv/bin/python" ] && cmp -s "$1" "$0/venv/requirements.txt" && exit
		python3 -m venv --clear --without-pip "$0/venv"
		pip3 --python "$0/venv/bin/python" install --quiet --requirement "$1"
		cp "$1" "$0/venv/requirements.txt"`
	if output, err := exec.CommandContext(t.Context(), "flock", dir, "sh", "-c", script, dir, "testdata/judge0_requirements.txt").CombinedOutput(); err != nil {
		t.Fatalf("install Judge0's client: %v\n%s", err, output)
	}
	return filepath.Join(dir, "venv", "bin", "python")
}

func judge0OfficialClient(t *testing.T, r *rig) {
	python := installJudge0Client(t)
	// 33 is the client's default language, whose own image is too large to build for this test.
	r.serveWith("api: {judge0_languages: {33: {runtime: python}}}")
	c := r.caller()
	headers := encode(map[string]string{"X-Auth-Token": c.token})
	script := exec.CommandContext(patient(t), python, "-I", "testdata/judge0_client.py")
	script.Env = append(c.variables(),
		"JUDGE0_CE_ENDPOINT="+c.url+"/judge0", "JUDGE0_CE_AUTH_HEADERS="+headers,
		"JUDGE0_EXTRA_CE_ENDPOINT="+c.url+"/judge0/extra", "JUDGE0_EXTRA_CE_AUTH_HEADERS="+headers)
	if output, err := script.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
