package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	image = "sandtrail/python"
	// imageRoot is the image unpacked, so that a bare process and go-judge can have the same interpreter.
	imageRoot   = ".tools/bench-root"
	bareCommand = "bare"
)

// timer runs a program n times, with the given number in parallel, and returns how long that took.
type timer func(ctx context.Context, p program, n, parallel int) (time.Duration, error)

// repeat makes a timer of a way to run a program once and return its output.
func repeat(once func(context.Context, program) (string, error)) timer {
	return func(ctx context.Context, p program, n, parallel int) (time.Duration, error) {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallel)
		began := time.Now()
		for range n {
			group.Go(func() error {
				output, err := once(ctx, p)
				if err == nil && output != p.Output {
					err = fmt.Errorf("%q printed %q, not %q", p.Argv, output, p.Output)
				}
				return err
			})
		}
		err := group.Wait()
		return time.Since(began), err
	}
}

func output(ctx context.Context, argv ...string) (string, error) {
	text, err := exec.CommandContext(ctx, argv[0], argv[1:]...).Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%q: %w: %s", argv, err, failure.Stderr)
	}
	return string(text), err
}

// unpackImage fills imageRoot, and puts this program in it.
func unpackImage(ctx context.Context) error {
	own, err := os.Executable()
	if err != nil {
		return err
	}
	const script = `set -e; box=$(docker create "$1" true); trap 'docker rm "$box"' EXIT; id=$(docker inspect -f '{{.Image}}' "$box"); mkdir -p "$0"
		[ "$(cat "$0/id" 2>/dev/null)" = "$id" ] || { docker export "$box" | tar -x -C "$0" --exclude 'dev/*'; echo "$id" > "$0/id"; }
		cp "$2" "$0/bench"`
	_, err = output(ctx, "sh", "-c", script, imageRoot, image, own)
	return err
}

// bare is the baseline: a copy of this program, chrooted into imageRoot, starts the processes with no sandbox.
func bare(ctx context.Context, p program, n, parallel int) (time.Duration, error) {
	encoded, err := json.Marshal(p)
	root, absErr := filepath.Abs(imageRoot)
	if err := errors.Join(err, absErr); err != nil {
		return 0, err
	}
	command := exec.CommandContext(ctx, "/bench", bareCommand, strconv.Itoa(n), strconv.Itoa(parallel))
	command.Dir, command.Env, command.Stdin, command.Stderr = "/", peerEnv, bytes.NewReader(encoded), os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{Chroot: root}
	if os.Geteuid() != 0 {
		command.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		command.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
	}
	text, err := command.Output()
	if err != nil {
		return 0, err
	}
	return time.ParseDuration(string(text))
}

var peerEnv = []string{"PATH=/usr/bin:/bin", "LANG=C.UTF-8", "HOME=/tmp", "SHELL=/bin/bash"}

func bareMain() {
	var p program
	err := json.NewDecoder(os.Stdin).Decode(&p)
	n, nErr := strconv.Atoi(os.Args[2])
	parallel, widthErr := strconv.Atoi(os.Args[3])
	if err := errors.Join(err, nErr, widthErr); err != nil {
		log.Fatal(err)
	}
	var turn atomic.Int64
	took, err := repeat(func(_ context.Context, p program) (string, error) {
		if p.Sources != nil {
			p.Argv = append(slices.Clip(p.Argv), p.Sources[int(turn.Add(1))%len(p.Sources)])
		}
		command := exec.Command(p.Argv[0], p.Argv[1:]...) //nolint:noctx // A context would cost the baseline a goroutine.
		command.Stdin, command.Stderr = os.Stdin, os.Stderr
		text, err := command.Output()
		return string(text), err
	})(context.Background(), p, n, parallel)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(took)
}

func dockerExec(container string) timer {
	return repeat(func(ctx context.Context, p program) (string, error) {
		return output(ctx, append([]string{"docker", "exec", container}, p.Argv...)...)
	})
}

var goJudgeClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}

// goJudge runs a program under the limits that are Sandtrail's defaults.
func goJudge(ctx context.Context, p program) (string, error) {
	args, err := json.Marshal(p.Argv)
	env, envErr := json.Marshal(peerEnv)
	if err := errors.Join(err, envErr); err != nil {
		return "", err
	}
	body := fmt.Appendf(nil, `{"cmd": [{"args": %s, "env": %s, "cpuLimit": 30000000000, "memoryLimit": 536870912, "procLimit": 64,
		"files": [{"content": ""}, {"name": "stdout", "max": 65536}, {"name": "stderr", "max": 65536}]}]}`, args, env)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(*goJudgeURL, "/")+"/run", bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := goJudgeClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var results []struct {
		Status, Error string
		Files         map[string]string
	}
	if err := json.NewDecoder(response.Body).Decode(&results); err != nil || len(results) != 1 || results[0].Status != "Accepted" {
		return "", errors.Join(err, fmt.Errorf("go-judge answered %s: %+v", response.Status, results))
	}
	return results[0].Files["stdout"], nil
}
