package api_test

import (
	"os/exec"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

func judge0OfficialClient(t *testing.T, r *rig) {
	python := testenv.Python(t, "judge0-client", "testdata/judge0_requirements.txt")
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
