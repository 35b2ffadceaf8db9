//go:build microvm

package microvm_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"

	"github.com/sandtrail/sandtrail/job"
)

// servePackage serves an APT repository with one package, and returns its name and port.
func servePackage(t *testing.T) string {
	dir := t.TempDir()
	const script = `set -e; mkdir -p -m 755 p/DEBIAN p/usr/bin
		printf 'Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n' | tee Packages > p/DEBIAN/control
		printf '#!/bin/sh\necho greetings\n' > p/usr/bin/greeter; chmod 755 p/usr/bin/greeter
		dpkg-deb --root-owner-group --build p greeter.deb
		printf 'Filename: greeter.deb\nSize: %s\nSHA256: %.64s\n' $(wc -c < greeter.deb) "$(sha256sum greeter.deb)" >> Packages`
	build := exec.CommandContext(t.Context(), "sh", "-c", script)
	build.Dir = dir
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	server := httptest.NewServer(http.FileServerFS(os.DirFS(dir)))
	t.Cleanup(server.Close)
	return fmt.Sprint("mock.test:", server.Listener.Addr().(*net.TCPAddr).Port)
}

// changeRoot makes one change of each kind that an overlay stores in its own way.
const changeRoot = `sudo bash -ec '
	rm /usr/bin/zip; rm -r /usr/share/git-core; mkdir /usr/share/git-core; echo new > /usr/share/git-core/only
	echo more >> /etc/debian_version; rm /usr/bin/jq; mkdir /usr/bin/jq; rm -r /usr/share/misc; ln -s /tmp /usr/share/misc
	mkdir -m 2750 /srv/own; echo a > /srv/own/a; ln /srv/own/a /srv/own/b; chown -R 123:456 /srv/own; chmod 4711 /srv/own/a; touch by-root'
	echo mine > mine`

const showRoot = `sudo bash -c 'greeter; ls -A /usr/share/git-core; test -e /usr/bin/zip; echo $?; tail -1 /etc/debian_version
	stat -c "%n %F" /usr/bin/jq /usr/share/misc; stat -c "%n %u:%g %a %h" /srv/own/a /srv/own/b; stat -c "%n %U" /srv by-root mine'; whoami`

const rootShown = "greetings\nonly\n1\nmore\n/usr/bin/jq directory\n/usr/share/misc symbolic link\n" +
	"/srv/own/a 123:456 4711 2\n/srv/own/b 123:456 4711 2\n/srv root\nby-root root\nmine agent\nagent\n"

// tamper prints each way to the guest, the kernel or the limits that is open to root.
const tamper = `sudo bash -c 'exec 2> /dev/null
	for try in "cat /proc/1/environ" "ls /proc/1/root/" "readlink /proc/1/fd/0" "mknod /disk b 254 0" "unshare --mount true" "chroot / true" \
		"echo max > /sys/fs/cgroup/memory.max" "echo x > /proc/sys/kernel/core_pattern" "echo s > /proc/sysrq-trigger" \
		"rm /.sandtrail/guest" "ls /dev/vd* || ls /dev/vport* || ls /dev/console"; do
		(eval "$try") > /dev/null && echo "$try"
	done; kill -TERM 1; kill -KILL 1; kill -STOP 1; echo alive'`

func TestAWorkspaceHasRoot(t *testing.T) {
	t.Parallel()
	r, role := newRig(t)
	repository := servePackage(t)
	r.Join("containers", "2", role)
	in := func(name, cmd string) job.Result { return r.Do(patient(job.Job{Workspace: name, Cmd: cmd})) }

	// It begins in a container, and a job that asks for a VM moves it once it is paused.
	r.OK("enqueue", "workspace", "create", "w", "--allow", repository, "--setup", "echo early > early", "--user", "agent")
	r.Join("both", "2", role, "SANDTRAIL_BACKEND=docker,microvm")
	moving := patient(job.Job{Workspace: "w", Isolation: job.VM, Cmd: "cat /workspace/early; sudo -k; sudo -nl > /dev/null && sudo -D /etc pwd; sudo id -u; sudo -u nobody A=b sh -c 'echo $USER $A'"})
	mentions(t, r.Do(moving).Message, "the workspace w is not in one", "enqueue workspace pause w")
	r.OK("enqueue", "workspace", "pause", "w")
	equal(t, "the moved workspace", stdoutOf(t, r.Do(moving)), "early\n/etc\n0\nnobody b\n")

	stdoutOf(t, in("w", fmt.Sprintf(`set -e; sudo rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*
		echo 'deb [trusted=yes] http://%s/ ./' | sudo tee /etc/apt/sources.list; sudo apt-get update; sudo apt-get install --yes greeter
		%s`, repository, changeRoot)))
	tampering := in("w", tamper)
	equal(t, "what root could do", stdoutOf(t, tampering), "alive\n")
	mentions(t, fmt.Sprint(tampering.SecurityEvents), string(job.SyscallDenied))

	// The second pause saves a root that was itself restored.
	r.OK("enqueue", "workspace", "pause", "w")
	resumed := in("w", showRoot)
	equal(t, "the root after a pause", stdoutOf(t, resumed), rootShown)
	equal(t, "the record of a job that asked for nothing", recordOf(r, resumed.ID), vmRecord(t))
	r.OK("enqueue", "workspace", "pause", "w")
	r.OK("enqueue", "workspace", "fork", "w", "fork")
	equal(t, "the root of a fork", stdoutOf(t, in("fork", showRoot)), rootShown)
	r.OK("audit", "verify")
}
