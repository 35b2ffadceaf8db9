package workspaces_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func fileCalls(u *user) {
	t, w := u.t, u.w
	fails(t, u.write("a", ""), client.ErrNoWorkspace)
	u.succeeded(u.do(job.Job{Limits: job.Limits{Disk: 8 * job.MiB}, Cmd: `
		mkdir -p d/e; echo 0123456789 > d/f; chmod 751 d/f; ln d/f hard; ln -s /sandbox/d/f absolute; ln -s d/new dangling
		ln -s /etc/passwd out; ln -s loop loop; mkfifo pipe; mkdir odd; touch odd/{a,b,c} odd/$'\xff'`}))
	// No call waits for a job.
	busy, err := u.Submit(u.ctx, job.Job{Workspace: "w", Cmd: "echo; until test -e go; do sleep 0.1; done", Limits: job.Limits{Wall: job.Duration(time.Hour)}})
	u.must(err)
	u.awaitOutput(busy, "")

	equal(t, "a range", u.read("absolute", 2, 3)+" "+u.read("/sandbox/d/f", 8, 100)+u.read("d/f", 50, 0), "234 89\n")
	u.must(errors.Join(u.write("absolute", "new"), u.write("dangling", "#!/bin/sh\n"), u.write("/tmp/x/y", "temporary"), u.write("a b/é?#%", "")))
	equal(t, "a file's other name", u.read("hard", 0, 0)+u.read("/tmp/x/y", 0, 0)+u.read("a b/é?#%", 0, 0), "newtemporary")
	for path, want := range map[string]string{"d/f": "file 751 3 ", "d/new": "file 755 10 ", "absolute": "link 777 0 /sandbox/d/f", "d": "folder 755 0 ", "pipe": "other 644 0 "} {
		info, err := w.Stat(u.ctx, path)
		equal(t, path, fmt.Sprint(info.Type, " ", info.Mode, " ", info.Size, " ", info.Target, err), want+"<nil>")
	}

	var names []string
	for page, first := (job.FolderPage{}), true; first || page.Next != ""; first = false {
		page, err = w.List(u.ctx, "odd/", page.Next, 3)
		u.must(err)
		for _, e := range page.Entries {
			names = append(names, e.Path+string(e.PathBase64))
		}
	}
	equal(t, "the pages", strings.Join(names, " "), "odd/a odd/b odd/c odd/\uFFFDodd/\xff")

	watch, err := w.Watch(u.ctx, "d", true)
	u.must(err)
	defer watch.Close()
	u.must(errors.Join(w.MakeFolder(u.ctx, "d/e/deep"), w.Move(u.ctx, "d/new", "d/e/deep/moved"), w.Remove(u.ctx, "d/f", false)))
	for wanted := []job.FileEvent{{Path: "d/new", Change: "rename"}, {Path: "d/e/deep/moved", Change: "create"}, {Path: "d/f", Change: "remove"}}; len(wanted) > 0; {
		event, err := watch.Next()
		u.must(err)
		wanted = slices.DeleteFunc(wanted, func(e job.FileEvent) bool { return e == event })
	}

	for path, reason := range map[string]string{
		"absent": "absent: no such file", "d": "d is a folder", "hard/x": "a file is where a folder should be", "out": "leads outside",
		"loop": "too many levels", "pipe": "not a regular file", "../x": "inside /sandbox", "/etc/passwd": "inside /sandbox",
	} {
		_, err := w.Read(u.ctx, path, 0, 0)
		mentions(t, err, reason)
	}
	mentions(t, u.write("out", "root::0:0::/:/bin/bash"), "leads outside")
	if err := u.write("d", ""); errors.Is(err, client.ErrNoFile) || !strings.Contains(fmt.Sprint(err), "d is a folder") {
		t.Errorf("a write to a folder gave %v", err)
	}
	fails(t, w.Remove(u.ctx, "d", false), client.ErrWorkspaceFailed, "not empty")
	mentions(t, w.Upload(u.ctx, ".", strings.NewReader(strings.Repeat("no archive", 100))), "tar archive")

	// A write that fails leaves the file as it was.
	fails(t, u.write("hard", strings.Repeat("x", 9<<20)), client.ErrDiskFull, "hard does not fit", "limits.disk")
	fails(t, u.write("large", strings.Repeat("x", 9<<20)), client.ErrDiskFull)
	broken := errors.New("the source failed")
	fails(t, w.Write(u.ctx, "hard", 0, io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken))), broken)
	u.must(errors.Join(w.Remove(u.ctx, "d", true), u.write("go", "")))
	u.succeeded(u.wait(busy))
	equal(t, "what is left", u.sh("cat hard; echo; ls -A | xargs; find . ! -user sandbox"), "new\na b absolute dangling go hard loop odd out pipe\n")

	calls := testenv.Query[[]string](t, u.store, `
		SELECT array_agg(convert_from(body, 'UTF8')::jsonb->>'action' || ' ' || e.actor || ' ' || convert_from(private, 'UTF8'))
		FROM audit.events e WHERE kind = 'workspace' AND job_id = $1`, busy)
	mentions(t, calls, `move tester {"actor": "tester", "detail": {"to": "d/e/deep/moved", "path": "d/new"}`)
}

// describeTree lists all that a copy must keep.
const describeTree = `find . -mindepth 1 \( -type f -printf '%P %y %m %s %T@\n' \) -o -printf '%P %y %m %l\n' | LC_ALL=C sort`

func local(t *testing.T, dir, script string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "bash", "-ec", script)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

func fileCommands(u *user) {
	t, from, to := u.t, u.t.TempDir(), u.t.TempDir()
	want := local(t, from, `mkdir -p .git/hooks src/empty; echo hook > .git/hooks/a; echo '#!/bin/sh' > src/script; echo secret > src/key; chmod 600 src/key
		echo tool > tool; chmod 775 tool; ln -s src/script link; ln -s /nowhere dangling; touch -d '2001-02-03 04:05:06.789' tool; `+describeTree)
	mentions(t, u.Shell.Run("enqueue", "workspace", "put", "w", from, "partly").Stderr, "opened the new workspace w", ".git: such are copied only with --all")
	u.enqueue("workspace", "rm", "w", "partly")
	u.enqueue("workspace", "put", "--all", "w", from)
	equal(t, "the tree in the workspace", u.sh(describeTree), want)

	mentions(t, u.Shell.Run("enqueue", "workspace", "get", "w", ".", "absent", "--out", to).Stderr, "left out .git: git would run", "absent: nothing matches")
	equal(t, "the default copy", local(t, to, "ls -A | xargs"), "dangling link src tool\n")
	u.enqueue("workspace", "get", "w", ".", "--all", "--out", to)
	equal(t, "the tree that came back", local(t, to, describeTree), want)

	u.enqueue("workspace", "put", "w", from+"/src/key", "keys/")
	u.enqueue("workspace", "mv", "w", "keys/key", "keys/moved")
	u.enqueue("workspace", "put", "w", from+"/src/key", "tool")
	mentions(t, u.enqueue("workspace", "ls", "w", "keys")+u.enqueue("workspace", "ls", "w", "tool"), "file  600   7", "file  775   7")
	mentions(t, u.Shell.Run("enqueue", "workspace", "rm", "w", "absent"), "Code:1", "absent: no such file")
	equal(t, "the only match", u.enqueue("workspace", "get", "w", "**/mov*"), "secret\n")
	mentions(t, u.Shell.Run("enqueue", "workspace", "get", "w", "src"), "Code:1", "--out")
	testenv.Must(t, os.WriteFile(to+"/some.tar", []byte(u.enqueue("workspace", "get", "w", "**/script", "--tar")), 0o600))
	equal(t, "the archive, by tar itself", local(t, to, "tar tf some.tar | xargs"), "src/ src/script\n")
}

func codeStaysOutOfTheWay(u *user) {
	u.succeeded(u.do(job.Job{Runtime: "python", Cmd: "echo 'X = 6' > mine.py; echo kept > main.py; echo data > data"}))
	equal(u.t, "what the code sees", u.succeeded(u.do(job.Job{Runtime: "python", Code: `
import os, mine
here = os.path.dirname(__file__)
print(mine.X, open(here + "/data").read().strip(), sorted(os.listdir(".")))
open(here + "/beside", "w").write("moved\n")`})), "6 data ['data', 'main.py', 'mine.py']\n")
	equal(u.t, "what it left", u.sh(strings.Repeat("#", 200<<10)+"\nls -A | xargs; cat main.py beside"), "beside data main.py mine.py\nkept\nmoved\n")
	testenv.Await(u.t, "the private folders to go", func() bool { return u.sh("ls -A /tmp") == "" })

	compiled := job.Job{Workspace: "c", Runtime: "c", Files: map[string]string{"n.h": "#define N 7"}, Code: "#include \"n.h\"\nint main() { system(\"ls -A\"); return N; }"}
	mentions(u.t, u.do(compiled), "exited with code 7", "Stdout:n.h\n")
	u.must(u.CloseWorkspace(u.ctx, "c"))
}

func mountsAndModes(u *user) {
	t, dir := u.t, u.t.TempDir()
	local(t, dir, "echo 'echo ran' > tool; chmod 750 tool; ln -s tool link; echo '#define N 3' > real.h")
	equal(t, "a plain job's files", u.enqueue("run", "--files", dir, "--mount", "skills", "--cmd", "./link; stat -c %a tool; cat /skills/*"), "ran\n750\nskill\n")
	equal(t, "a job without the mount", u.Shell.Run("enqueue", "run", "--cmd", "test -e /skills/skill.md").Code, 1)
	mentions(t, u.Shell.Run("enqueue", "run", "--mount", "private", "--cmd", ":").Stderr, `no mount "private"; it offers ["skills"]`)

	source := "#include \"n.h\"\nint main() { return N; }"
	mentions(t, u.Shell.Run("enqueue", "run", "-r", "c", "-e", source, "--files", dir, "--setup", "ln -s real.h n.h; mkfifo pipe"),
		"Code:3", "the compiler did not see pipe: it is not a regular file")

	u.enqueue("workspace", "create", "w", "--mount", "skills")
	u.must(u.w.Pause(u.ctx))
	mentions(t, u.do(job.Job{Cmd: "cat /skills/*; touch /skills/new"}), "Stdout:skill\n", "Read-only")
}

func mistakes(u *user) {
	t := u.t
	mentions(t, u.do(job.Job{Runtime: "python", Setup: "touch left; false", Cmd: ":"}), string(job.SetupFailed))
	mentions(t, u.Shell.Run("enqueue", "workspace", "create", "w", "--setup", "echo why; false"), "Code:1", "why\n", "setup_failed")
	equal(t, "the workspace after two failures", u.succeeded(u.do(job.Job{Cmd: "ls; type -t python3 || :", Labels: map[string]string{"team": "a", "step": "1"}})), "")
	mentions(t, u.Shell.Run("enqueue", "workspace", "create", "w"), "Code:1", "exists already")
	mentions(t, u.Shell.Run("enqueue", "workspace", "start", "typo", "--cmd", ":"), "Code:1", "no such workspace")
	for reason, j := range map[string]job.Job{
		"asks for another": {Runtime: "python"}, "limits.memory 512MiB": {Cmd: ":", Limits: job.Limits{Memory: job.GiB}},
		"asks for more": {Cmd: ":", Network: job.Network{Mode: job.NetworkFiltered, Allow: []string{"mock.test"}}}, "the mounts": {Cmd: ":", Mounts: []string{"skills"}},
		"exists already": {Cmd: ":", FromSnapshot: job.NewID()}, "no snapshot": {Cmd: ":", Workspace: "new", FromSnapshot: job.NewID()},
		"has the image": {Runtime: "python", Process: true},
	} {
		if j.Mounts != nil && *testenv.InMicroVMs {
			continue // It waits for a worker that could give mounts.
		}
		mentions(t, u.do(j), string(job.Rejected), reason, "SecurityEvents:[]")
	}
	mentions(t, u.do(job.Job{Cmd: ":", Labels: map[string]string{"step": "2"}}), "map[step:2 team:a] Workspace:w")
}
