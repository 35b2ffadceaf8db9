package executor_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestTheGuestsSocketIsGoneBeforeAJobAndTheRelayServesWithoutOne(t *testing.T) {
	const look = `
import os, socket, stat
path = "/.sandtrail/socket"
print(stat.S_ISSOCK(os.stat(path).st_mode), path in open("/proc/1/cmdline").read(), socket.socket(socket.AF_UNIX).connect_ex(path) != 0)`
	short, err := os.MkdirTemp("", "")
	testenv.Must(t, err)
	defer os.RemoveAll(short)
	tooLongForASocket := filepath.Join(t.TempDir(), strings.Repeat("x", 108))
	testenv.Must(t, os.Mkdir(tooLongForASocket, 0o700))

	for dir, want := range map[string]string{short: "True True True\n", tooLongForASocket: "False False True\n"} {
		r := newRig(t, dockerBackend(t), executor.Options{})
		t.Setenv("TMPDIR", dir)
		r.run(t, python(look)).want(t, job.Succeeded, want)
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("got %v, %v", left, err)
		}
	}
}
