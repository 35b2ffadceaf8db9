package hosts_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestDockerContexts(t *testing.T) {
	t.Parallel()
	config := t.TempDir()
	r := newRig(t, testenv.Database(t))
	_, linked := r.EngineLink()
	nowhere := "unix://" + filepath.Join(config, "none")
	run(t, "docker", "--config", config, "context", "create", "linked", "--docker", "host="+strings.TrimPrefix(linked, "DOCKER_HOST="))
	run(t, "docker", "--config", config, "context", "create", "stopped", "--docker", "host="+nowhere)
	run(t, "docker", "--config", config, "context", "use", "stopped")
	shell := r.With("DOCKER_CONFIG="+config, "DOCKER_HOST=", "DOCKER_CONTEXT=")

	mentions(t, shell.Run("worker", "images", "list").Stderr, "no Docker engine answers at "+nowhere, `the context "stopped"`)
	mentions(t, shell.With("DOCKER_CONTEXT=absent").Run("worker", "doctor").Stdout, `the Docker context "absent"`, "not found")
	mentions(t, shell.With(linked).OK("worker", "images", "list"), "sandtrail/bash")
	shell.With("DOCKER_CONTEXT=linked").Worker("run")
	prints(r, job.Job{Cmd: "echo ran"}, "ran\n")
}
