package workspaces_test

import (
	"crypto/rand"
	"errors"
	"strings"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// oddTree makes all that a snapshot must keep, and describeExactly lists it.
const (
	oddTree = `mkdir -p empty d/deep closed; head -c 2500000 /dev/urandom > d/large; echo a > $'odd\xff\n name'; : > d/nothing
		ln d/large hard; ln -s ../nowhere d/link; mkfifo pipe; truncate -s 1G sparse; echo middle | dd of=sparse bs=1M seek=500 conv=notrunc status=none
		echo x > closed/x; chmod 4711 d/large; chmod 000 closed/x closed; chmod 1777 empty; touch -h -d '2001-02-03 04:05:06.123456789' d/link d/deep hard`
	describeExactly = `find . -printf '%p %y %m %n %T@ %l %u\n' -type f -printf '%s %k\n' 2> /dev/null | LC_ALL=C sort | cat -v
		cksum d/large odd*; dd if=sparse bs=1M skip=500 count=1 status=none | cksum`
)

func snapshotsAndForks(u *user) {
	t := u.t
	u.enqueue("workspace", "create", "w", "--runtime", "python", "--memory", "200MiB", "--label", "team=a")
	want := u.sh(oddTree + "\n" + describeExactly)
	first, err := u.w.Snapshot(u.ctx)
	u.must(err)
	mentions(t, first, "Workspace:w", "Encrypted:false", "team:a")
	whole := u.stored()

	// A small change to a large file stores one chunk, and a fork stores nothing twice.
	u.sh("printf changed 1<> hard")
	u.enqueue("workspace", "snapshot", "w")
	u.enqueue("workspace", "create", "old", "--from", first.ID.String(), "--label", "try=1")
	u.must(u.Workspace("old").Pause(u.ctx))
	if added := u.stored() - whole; whole < 2_500_000 || added < 1<<20 || added > 1<<20+100_000 {
		t.Errorf("the first snapshot took %d bytes, and the others %d", whole, added)
	}
	u.must(u.DeleteSnapshot(u.ctx, first.ID))
	fails(t, u.DeleteSnapshot(u.ctx, first.ID), client.ErrNoSnapshot)
	restored := u.do(job.Job{Workspace: "old", Cmd: describeExactly})
	equal(t, "the restored tree", u.succeeded(restored), want)
	mentions(t, restored, "map[team:a try:1]")
	mentions(t, u.do(job.Job{Workspace: "old", Runtime: "python", Code: "import os; os.system('chmod 700 closed closed/x; cat closed/x')", Limits: job.Limits{Memory: 200 * job.MiB}}), "Stdout:x\n")

	_, err = u.store.DB().Exec(u.ctx, "SELECT sandtrail.set_snapshot_quota($1, 1000)", u.tenant)
	u.must(err)
	_, err = u.w.Snapshot(u.ctx)
	fails(t, err, client.ErrQuota, "past its quota of 1000")
	mentions(t, u.do(job.Job{Workspace: "third", Cmd: ":"}), string(job.Rejected), "quota")
	u.sh("echo still saved > note")
	u.must(u.w.Pause(u.ctx))
	equal(t, "a file of a tenant past its quota", u.read("note", 0, 0), "still saved\n")

	// What is deleted from a workspace goes from the store once no snapshot needs it.
	kept, err := u.Snapshots(u.ctx)
	u.must(errors.Join(err, u.CloseWorkspace(u.ctx, "old")))
	equal(t, "the kept snapshots", len(kept), 1)
	u.enqueue("workspace", "snapshots", "delete", kept[0].ID.String())
	for _, cmd := range []string{"rm hard d/large", "touch note"} {
		u.sh(cmd)
		u.must(u.w.Pause(u.ctx))
	}
	if left := u.stored(); left > 100_000 {
		t.Errorf("%d bytes are left", left)
	}
	u.must(u.CloseWorkspace(u.ctx, "w"))
	equal(t, "what is stored at the end", u.stored(), 0)
}

func secretsStayMasked(u *user) {
	t, secret := u.t, rand.Text()
	// This cannot be compressed, so a pack in clear would show it.
	marker := strings.TrimSpace(u.sh("head -c 100000 /dev/urandom | tee random | tail -c +5000 | head -c 16 | od -An -tx1 | tr -d ' '"))
	inClear := func() bool {
		return testenv.Query[bool](t, u.store, `SELECT EXISTS (SELECT FROM sandtrail.packs p JOIN sandtrail.parts ON object = p.id
			WHERE p.tenant = $1 AND position(decode($2, 'hex') IN data) > 0)`, u.tenant, marker)
	}
	u.must(u.w.Pause(u.ctx))
	equal(t, "whether a pack is in clear before the secret", inClear(), true)

	earlier := u.start(job.Job{Cmd: "echo up; read _; cat note"})
	u.succeeded(u.do(job.Job{Cmd: `echo "<$S>" > note; touch "$S"`, Secrets: map[string]string{"S": secret}}))
	u.Pipe(secret+"\n", "enqueue", "workspace", "send", earlier.String())
	equal(t, "a process from before the secret", u.wait(earlier).Stdout, "up\n<***>\n")
	u.enqueue("workspace", "fork", "w", "fork")
	u.must(u.CloseWorkspace(u.ctx, "w"))
	equal(t, "whether a pack is in clear after it", inClear(), false)

	u.w = u.Workspace("fork")
	snapshot, err := u.w.Snapshot(u.ctx)
	u.must(errors.Join(err, u.w.Pause(u.ctx)))
	equal(t, "whether the fork's snapshot is encrypted", snapshot.Encrypted, true)
	equal(t, "the fork's output", u.do(job.Job{Workspace: "fork", Cmd: "cat note"}).Stdout, "<***>\n")
	equal(t, "its file, whole and in ranges", u.read("note", 0, 0)+u.read("note", 0, 3)+u.read("note", 25, 0), "<***>\n<****>\n")
	for _, shown := range []string{
		u.enqueue("workspace", "ls", "fork"), u.enqueue("workspace", "get", "fork", ".", "--tar"), u.enqueue("logs", "--json", earlier.String()),
		testenv.Query[string](t, u.store, "SELECT string_agg(encode(data, 'escape'), '') FROM audit.output_chunks WHERE job_id = $1", earlier),
	} {
		equal(t, "whether the secret shows", strings.Contains(shown, secret), false)
	}
	u.must(u.CloseWorkspace(u.ctx, "fork"))
}
