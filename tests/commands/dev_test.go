package commands_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/internal/settings"
)

func TestDevIsFoundUnaidedAndKeepsItsData(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	shell := testenv.NewShell(t, "SANDTRAIL_POOL_WARM=none", "XDG_STATE_HOME="+dir, "SANDTRAIL_API_HOSTS=Dev.example.com")
	idle := shell.Start("worker", "dev", "--slots", "0")
	idle.AwaitStderr("Ready")
	id := strings.TrimSpace(shell.OK("enqueue", "run", "--detach", "--cmd", "echo kept"))
	expect(t, shell.Run("worker", "dev", "--slots", "0"), 1, "", "another `worker dev` is using")
	idle.Signal(syscall.SIGTERM)
	expect(t, idle.Wait(), 0, "", "")
	expect(t, shell.Run("enqueue", "result", id), 1, "", "start `worker dev`")

	shell.Start("worker", "dev").AwaitStderr("Ready")
	if got := results(t, shell.OK("enqueue", "result", "--wait", id))[0]; got.Stdout != "kept\n" {
		t.Errorf("got %+v", got)
	}
	variables, err := settings.ReadEnvFile(filepath.Join(dir, "sandtrail", "dev", "env"))
	testenv.Must(t, err)
	for host, want := range map[string]int{
		"": 200, "LocalHost:80": 200, "[::1]:80": 200, "app.localhost": 200, "dev.example.com.": 200, "example.com": 421, "localhost.example.com": 421,
	} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, variables["SANDTRAIL_API_URL"]+"/console/", nil)
		request.Host = host
		response, err := http.DefaultClient.Do(request)
		testenv.Must(t, err)
		if _ = response.Body.Close(); response.StatusCode != want {
			t.Errorf("the host %q got %s", host, response.Status)
		}
	}
	if got := shell.OK("worker", "doctor"); !strings.Contains(got, "stopped at its memory limit") {
		t.Errorf("doctor said:\n%s", got)
	}
}

func TestDevNeverErasesAFolder(t *testing.T) {
	t.Parallel()
	shell := testenv.NewShell(t)
	for name, c := range map[string]struct{ content, want string }{
		"postgres/notes.txt":  {"mine", "holds files but no Postgres cluster"},
		"postgres/PG_VERSION": {"9\n", "stack.json"},
		"env":                 {"mine", "is not Sandtrail's"},
	} {
		path := write(t, name, c.content)
		expect(t, shell.Run("worker", "dev", "--slots", "0", "--dir", strings.TrimSuffix(path, name)), 1, "", c.want)
		if kept, err := os.ReadFile(path); string(kept) != c.content {
			t.Errorf("%s was changed: %v", name, err)
		}
	}
}

func TestDoctorSaysHowToMend(t *testing.T) {
	t.Parallel()
	got := testenv.NewShell(t,
		"SANDTRAIL_DATABASE_URL="+testenv.EmptyDatabase(t), "DOCKER_HOST=unix://"+filepath.Join(t.TempDir(), "none"), "SANDTRAIL_BACKEND=docker",
	).Run("worker", "doctor")
	for _, want := range []string{"run `worker migrate`", "SANDTRAIL_REDIS_URL is not", "start it, or run `make setup`"} {
		if got.Code != 1 || !strings.Contains(got.Stdout, want) {
			t.Errorf("want %q in %+v", want, got)
		}
	}
}

func TestImagesAreNotRebuiltWhileTheirRecipeStands(t *testing.T) {
	t.Parallel()
	shell := testenv.NewShell(t)
	if got := shell.Run("worker", "images", "build", "python"); got != (testenv.Output{}) {
		t.Errorf("got %+v", got)
	}
	expect(t, shell.Run("worker", "images", "build", "cobol"), 1, "", `"cobol"`)
}
