//go:build hosts

package hosts_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

// The engine's port is in its own network, so the commands run there too.
func TestAContextWithTLS(t *testing.T) {
	certificate, key := testenv.Certificate(t, "127.0.0.1")
	engine := fault.StartEngine(t, *engineBin, fmt.Sprintf(`{"tlsverify": true, "tlscacert": %q, "tlscert": %[1]q, "tlskey": %q, %s}`, certificate, key, noNetwork),
		"--host", "tcp://127.0.0.1:2376")
	engine.CopyImages("", "sandtrail/bash")
	config := t.TempDir()
	run(t, "docker", "--config", config, "context", "create", "remote", "--docker", fmt.Sprintf("host=tcp://127.0.0.1:2376,ca=%s,cert=%[1]s,key=%s", certificate, key))
	doctor := engine.Command(testenv.Program(t, "worker"), "doctor", "--backend", "docker")
	doctor.Env = testenv.NewShell(t, "DOCKER_CONFIG="+config, "DOCKER_HOST=", "DOCKER_CONTEXT=remote").Env
	said, _ := doctor.CombinedOutput() // It also finds that most images are missing.
	mentions(t, string(said), "a job ran, and was stopped at its memory limit")
}

func TestAContextWithSSH(t *testing.T) {
	dir, port := t.TempDir(), fault.Port(t)
	key := filepath.Join(dir, "key")
	run(t, "ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", key)
	testenv.Must(t, os.MkdirAll("/run/sshd", 0o755))
	server := exec.CommandContext(t.Context(), "/usr/sbin/sshd", "-D", "-f", os.DevNull, "-h", key, "-p", fmt.Sprint(port), "-o", "ListenAddress=127.0.0.1",
		"-o", "AuthorizedKeysFile="+key+".pub", "-o", "StrictModes=no", "-o", "PidFile=none", "-o", "UsePAM=yes", "-o", "PasswordAuthentication=no", "-o", "KbdInteractiveAuthentication=no")
	testenv.Must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	// ssh reads its settings from the user's home, whatever HOME says, so a script gives it the test's.
	client, err := exec.LookPath("ssh")
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "ssh"), fmt.Appendf(nil,
		"#!/bin/sh\nexec %s -F none -i %s -o UserKnownHostsFile=%s/known -o StrictHostKeyChecking=accept-new \"$@\"\n", client, key, dir), 0o700))
	run(t, "docker", "--config", dir, "context", "create", "remote", "--docker", fmt.Sprint("host=ssh://127.0.0.1:", port))
	r := newRig(t, testenv.Database(t))
	remote := r.With("DOCKER_CONFIG="+dir, "DOCKER_HOST=", "DOCKER_CONTEXT=remote", "PATH="+dir+":"+os.Getenv("PATH"))
	testenv.Await(t, "sshd", func() bool { return remote.Run("worker", "images", "list").Code == 0 })
	remote.Worker("run")
	prints(r, job.Job{Cmd: "echo ran"}, "ran\n")
}
