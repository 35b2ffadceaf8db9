package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

func init() { scenarios = append(scenarios, scenario{"repos", secondJobOnARepository}) }

// secondJobOnARepository compares jobs on a repository that has not changed with one that brings the same files itself.
func secondJobOnARepository(ctx context.Context) error {
	s, err := startStack(ctx, "SANDTRAIL_NETGUARD_HOSTS=git.test=127.0.0.1", "SANDTRAIL_NETGUARD_ALLOW_ADDRESSES=127.0.0.1")
	if err != nil {
		return err
	}
	defer s.stop()
	files := map[string]string{}
	for i := range 300 {
		files[fmt.Sprintf("app/dir%d/file%d", i%20, i)] = strings.Repeat(rand.Text()+"\n", 150)
	}
	commit, err := commitFiles(ctx, s.dir, files)
	if err != nil {
		return err
	}
	git, _ := exec.LookPath("git") // It has just run.
	server := httptest.NewServer(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + s.dir, "GIT_HTTP_EXPORT_ALL=1"}})
	defer server.Close()
	on := func(ref string) job.Job {
		return job.Job{Cmd: "true", Repos: []job.Repo{{URL: strings.Replace(server.URL, "127.0.0.1", "git.test", 1) + "/app", Ref: ref}}}
	}
	ways := []struct {
		name  string
		job   job.Job
		times []time.Duration
	}{
		{name: "300 files of 4 kB, sent with the job", job: job.Job{Cmd: "true", Files: files}}, {name: "the same as a repository, by branch", job: on("main")},
		{name: "by commit", job: on(commit)}, {name: "by branch, with a devcontainer", job: on("container")},
	}
	for range 21 { // The median leaves the first checkout out.
		for i := range ways {
			time.Sleep(300 * time.Millisecond) // The last job's box is being replaced.
			began := time.Now()
			if result, err := s.client.Run(ctx, ways[i].job); err != nil || result.Status != job.Succeeded {
				return fmt.Errorf("%s: %s %w", ways[i].name, result.Message, err)
			}
			ways[i].times = append(ways[i].times, time.Since(began))
		}
	}
	for _, way := range ways {
		report(way.name, "%6.1f ms  %4.2f x", milliseconds(median(way.times)), median(way.times).Seconds()/median(ways[0].times).Seconds())
	}
	return nil
}

// commitFiles makes the repository dir/app, whose branch container adds a devcontainer, and returns the commit of main.
func commitFiles(ctx context.Context, dir string, files map[string]string) (string, error) {
	for name, content := range files {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755); err != nil {
			return "", err
		} else if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			return "", err
		}
	}
	command := exec.CommandContext(ctx, "bash", "-ec", `commit() { git add --all; git -c user.name=bench -c user.email=bench@localhost commit -qm files; }
		git init -qb main; commit; git rev-parse HEAD
		git checkout -qb container; echo '{"image": "sandtrail/bash"}' > .devcontainer.json; commit`)
	command.Dir = filepath.Join(dir, "app")
	commit, err := command.Output()
	return strings.TrimSpace(string(commit)), err
}
