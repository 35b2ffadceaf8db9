package console_test

import (
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// serveRepository publishes one repository with git's own server. It returns its URL, and the settings that let jobs reach it.
func serveRepository(t *testing.T) (url string, variables []string) {
	git, err := exec.LookPath("git")
	testenv.Must(t, err)
	dir := writeFiles(t, map[string]string{"app/notes.txt": "first\n", "app/.devcontainer.json": `{"image": "sandtrail/bash"}`})
	for _, args := range []string{"init --initial-branch trunk", "add .", "commit --message first"} {
		command := exec.CommandContext(t.Context(), git, strings.Fields(args)...)
		command.Dir = filepath.Join(dir, "app")
		command.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_AUTHOR_NAME=t", "GIT_COMMITTER_NAME=t", "EMAIL=t@example.org")
		testenv.Must(t, command.Run())
	}
	server := httptest.NewServer(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}})
	t.Cleanup(server.Close)
	host := strings.Replace(server.URL, "http://127.0.0.1", "mock.test", 1)
	return "http://" + host + "/app", []string{
		"SANDTRAIL_NETGUARD_ALLOW=" + host, "SANDTRAIL_NETGUARD_HOSTS=mock.test=127.0.0.1", "SANDTRAIL_NETGUARD_ALLOW_ADDRESSES=127.0.0.1",
	}
}

func repository(t *testing.T, r *rig) {
	result := r.Do(job.Job{
		Repos: []job.Repo{{URL: r.repository, Ref: "trunk"}}, Cmd: "echo second >> notes.txt", Diff: true,
		Checks: []job.Check{{Name: "lines", Cmd: "wc -l notes.txt; exit 3"}},
	})
	if len(result.Repos) != 1 || result.Environment == nil {
		t.Fatalf("got %+v", result)
	}
	b := r.signedIn()
	b.visit("jobs/" + result.ID.String())
	b.shows(panel("Repositories"), r.repository, "trunk", result.Repos[0].Commit[:16])
	b.shows(panel("Environment"), string(result.Environment.From))
	b.shows(panel("Check lines"), "2 notes.txt", "exit code 3")
	b.use(result.Repos[0].Patch)
	b.shows(panel(result.Repos[0].Patch), "+second")
	b.inspect("repository")
}
