package workspaces_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestANamedUserHasTheFilesAsAHome(t *testing.T) {
	withoutDisks := t.TempDir()
	testenv.Must(t, os.Symlink("/bin/false", withoutDisks+"/mke2fs"))
	for name, variable := range map[string]string{
		"on a disk": "SANDTRAIL_BACKEND=docker", "in memory": "PATH=" + withoutDisks + ":" + os.Getenv("PATH"), "bubblewrap": "SANDTRAIL_BACKEND=bubblewrap",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			u := r.user(t, "")
			r.join("a", variable)
			opened, err := u.CreateWorkspace(u.ctx, job.WorkspaceSpec{Name: "w", User: "games", Limits: job.Limits{Disk: 16 * job.MiB}})
			u.must(err)
			equal(t, "that the files count as memory", len(opened.Notices) > 0, name == "in memory")
			u.sh("echo one > ~/f; ln -s /workspace/f link")
			u.must(u.w.Pause(u.ctx))
			u.must(u.w.Write(u.ctx, "link", 0, strings.NewReader("two\n")))
			equal(t, "the box", u.sh("whoami; echo ~ ~games $SANDTRAIL_USER; cat /home/games/f /workspace/f /sandbox/f"), "games\n/home/games /home/games\ntwo\ntwo\ntwo\n")
			mentions(t, u.do(job.Job{Cmd: "head -c 10M /dev/zero > ~/a; head -c 10M /dev/zero > /workspace/b"}), "No space left")
			mentions(t, u.do(job.Job{Cmd: ":", User: "other"}), "rejected", "has the user of its first job")

			owner := testenv.Query[string](t, r.Store, "SELECT id::text FROM sandtrail.workers")
			u.must(u.CloseWorkspace(u.ctx, "w"))
			testenv.Await(t, "the removal of the box", func() bool { return testenv.Query[int](t, r.Store, "SELECT count(*) FROM sandtrail.workspaces") == 0 })
			// The pool may be starting a spare box, whose volume is unused for a moment.
			testenv.Await(t, "the removal of its volume", func() bool {
				listed, err := exec.CommandContext(u.ctx, "docker", "volume", "ls", "--filter", "name=sandtrail-workspace-", "--filter", "dangling=true",
					"--format", "{{.Labels}}").Output()
				u.must(err)
				return !strings.Contains(string(listed), owner)
			})
		})
	}
}
