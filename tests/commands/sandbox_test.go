package commands_test

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestFilesInAndOut(t *testing.T) {
	f := working(t)
	project := filepath.Dir(filepath.Dir(write(t, "src/é a.txt", "one\r\n")))
	for _, junk := range []string{".git", "node_modules"} {
		testenv.Must(t, os.CopyFS(filepath.Join(project, junk), os.DirFS(filepath.Join(project, "src"))))
	}
	testenv.Must(t, os.Symlink("/etc/passwd", filepath.Join(project, "link")))
	testenv.Must(t, os.Mkdir(filepath.Join(project, "pending"), 0o755))
	out := t.TempDir()
	args := []string{"run", "--files", project, "--out", out, "--output", "out/**", "--cmd", `find . -type f; readlink link; mv src out; printf '\xff' > out/b; exit 2`}
	expect(t, f.Run("enqueue", args...), 2, "./src/é a.txt\n/etc/passwd\n", "node_modules: such are never copied\nenqueue: left out "+filepath.Join(project, "pending")+": it is an empty folder")
	for name, want := range map[string]string{"out/é a.txt": "one\r\n", "out/b": "\xff"} {
		if got, err := os.ReadFile(filepath.Join(out, name)); string(got) != want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	// The input and its copy are one blob.
	if got := testenv.Query[string](t, f.Store, "SELECT (SELECT count(*) FROM audit.files) || ' ' || count(*) FROM audit.contents"); got != "4 3" {
		t.Errorf("files and blobs: %s", got)
	}

	// A link in the producer's folder does not lead a file out of it.
	elsewhere := t.TempDir()
	testenv.Must(t, os.Symlink(elsewhere, filepath.Join(out, "away")))
	expect(t, f.Run("enqueue", "run", "--out", out, "--cmd", "mkdir away; echo x > away/x"), 125, "", "away/x")
	if escaped, _ := os.ReadDir(elsewhere); len(escaped) > 0 {
		t.Errorf("%v escaped", escaped)
	}
	for line, want := range map[string]string{
		`"files": {"a/../../x": ""}`: "a/../../x", `"files": {"a": "", "a/b": ""}`: "both a file and the folder", `"workdir": "/etc"`: "workdir",
		`"outputs": ["[a"]`: "not a valid glob", `"packages": ["--index-url=x"]`: "packages[0]", `"workspace": "a b"`: "workspace",
	} {
		expect(t, f.Pipe(`{"cmd": "true", `+line+"}", "enqueue", "batch", "-"), 2, "", want)
	}
}

func TestSecretsAreNeverInClear(t *testing.T) {
	t.Parallel()
	const canary = "canary-5f3a9c1e77"
	keys := t.TempDir()
	f := testenv.NewFleet(t, "SANDTRAIL_SECRETS_KEY="+filepath.Join(keys, "secrets"),
		"SANDTRAIL_LEDGER_KEY="+filepath.Join(keys, "ledger"), "SANDTRAIL_LEDGER_PUBLIC_KEY="+filepath.Join(keys, "ledger.pub"))
	producer := f.With("TOKEN=" + canary)
	run := []string{"run", "--secret", "TOKEN", "--output", "**", "--cmd", `echo $TOKEN | tee $TOKEN; sleep ${1:-0}`}
	expect(t, producer.Run("enqueue", run...), 125, "", "the fleet has no key")
	f.OK("worker", "keys", "secrets", "create")
	f.OK("worker", "keys", "ledger", "create")
	idle := f.Worker("run", "--slots", "0")

	search := func(when string) {
		const script = `pg_dump "$0"; redis-cli --no-auth-warning -u "$1" --rdb - 2> /dev/null; cat /proc/[0-9]*/cmdline 2> /dev/null
			docker ps --all --quiet --filter "label=sandtrail.fleet=$2" | xargs -r docker inspect 2> /dev/null; true`
		fleet := testenv.Query[string](t, f.Store, "SELECT id::text FROM sandtrail.fleet")
		all, err := exec.CommandContext(t.Context(), "sh", "-c", script, f.DatabaseURL, strings.Replace(f.RedisURL, "//:", "//default:", 1), fleet).Output()
		if err != nil || !bytes.Contains(all, []byte("COPY sandtrail.live")) || !bytes.Contains(all, []byte("REDIS00")) {
			t.Fatalf("%s: the dumps are not whole: %v", when, err)
		}
		if bytes.Contains(all, []byte(canary)) || bytes.Contains(all, []byte(hex.EncodeToString([]byte(canary)))) {
			t.Errorf("%s: the secret is in clear", when)
		}
	}
	long, err := job.ParseID(producer.OK("enqueue", append(run, "--detach", "--wall", "10m", "--", "1000")...))
	testenv.Must(t, err)
	search("queued")
	// What was sealed to the old key still opens.
	f.OK("worker", "keys", "secrets", "rotate")
	worker := f.With("SANDTRAIL_LOG_LEVEL=debug").Worker("run", "--slots", "2")
	f.AwaitOutput(long)
	search("running")
	f.OK("enqueue", "cancel", long.String())

	got := results(t, producer.OK("enqueue", append(run, "--json")...))[0]
	if got.Stdout != "***\n" || got.Files["***"] != "***\n" || strings.Contains(idle.Stderr()+worker.Stderr(), canary) {
		t.Errorf("got %+v", got)
	}
	search("ended")
	if testenv.Query[bool](t, f.Store, "SELECT EXISTS (SELECT FROM sandtrail.live)") {
		t.Error("sealed secrets outlived their job")
	}
	expect(t, f.Run("audit", "rerun", got.ID.String()), 2, "", "--secret TOKEN")
	producer.OK("audit", "rerun", got.ID.String(), "--secret", "TOKEN")
	f.OK("audit", "verify")
}

// wheel is a Python package that holds one constant.
func wheel(t *testing.T) []byte {
	var archive bytes.Buffer
	packer := zip.NewWriter(&archive)
	for name, content := range map[string]string{
		"tiny.py": "VALUE = 42\n", "tiny-1.0.dist-info/RECORD": "",
		"tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
		"tiny-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
	} {
		entry, err := packer.Create(name)
		testenv.Must(t, err)
		fmt.Fprint(entry, content)
	}
	testenv.Must(t, packer.Close())
	return archive.Bytes()
}

func newTag(t *testing.T) string {
	tag := "sandtrail/test-" + job.NewID().String()
	t.Cleanup(func() { _ = exec.CommandContext(context.Background(), "docker", "rmi", tag).Run() })
	return tag
}

func TestBakedImages(t *testing.T) {
	tag, content := newTag(t), wheel(t)
	index := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.URL.Path, ".whl") {
			_, _ = out.Write(content)
			return
		}
		out.Header().Set("Content-Type", "text/html")
		fmt.Fprint(out, `<a href="/tiny-1.0-py3-none-any.whl">tiny-1.0-py3-none-any.whl</a>`)
	}))
	t.Cleanup(index.Close)
	// A runtime of this test's own, so that no image of another run can serve.
	runtime := "py" + job.NewID().String()
	config := write(t, "config.yaml", fmt.Sprintf(`runtimes: {%s: {image: sandtrail/python, file_name: a.py, run: [python3, "{file}"],
  install: [pip, install, --break-system-packages, --disable-pip-version-check]}}`, runtime))
	f := working(t, "SANDTRAIL_PACKAGES_PIP_INDEX="+index.URL, "SANDTRAIL_CONFIG="+config)

	run := []string{"run", "-r", runtime, "--package", "Tiny", "--setup", "echo job", "-e", "import tiny; print(tiny.VALUE, open('/baked').read())"}
	expect(t, f.Run("enqueue", run...), 125, "", "worker images build "+runtime)
	expect(t, f.Run("enqueue", "run", "--image", "debian", "--cmd", "true"), 125, "", "images.allow")
	f.OK("worker", "images", "build", runtime, "--tag", tag, "--package", "tiny==1.0",
		"--script", write(t, "script", "printf once > /baked"), "--setup", write(t, "setup", "a='$image'\necho \"$a\""))
	expect(t, f.Run("enqueue", run...), 0, "42 once\n", "$image\njob\n")
	expect(t, f.Run("enqueue", "run", "--image", tag, "--cmd", "cat /baked"), 0, "once", "$image\n")
	if listed := f.OK("worker", "images", "list"); !regexp.MustCompile(tag + ".*tiny==1.0").MatchString(listed) {
		t.Errorf("got\n%s", listed)
	}
	expect(t, f.Run("worker", "images", "prune", "--dry-run", tag), 0, tag+"\n", "")
	spare := newTag(t)
	f.OK("worker", "images", "build", "bash", "--tag", spare)
	if expect(t, f.Run("worker", "images", "prune", spare), 0, spare+"\n", ""); strings.Contains(f.OK("worker", "images", "list"), spare) {
		t.Error("the image is still there")
	}
}

// TestAddingARuntime follows docs/runtimes.md. `make test` runs the page's docker build, since tests fetch nothing.
func TestAddingARuntime(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "runtimes.md"))
	testenv.Must(t, err)
	for _, name := range []string{"Dockerfile", "config.yaml"} {
		example, err := os.ReadFile(filepath.Join(testenv.Root(), "examples", "tcl", name))
		if err != nil || !bytes.Contains(page, example) {
			t.Fatalf("the page does not show examples/tcl/%s: %v", name, err)
		}
	}
	f := working(t, "SANDTRAIL_CONFIG="+filepath.Join(testenv.Root(), "examples", "tcl", "config.yaml"))
	expect(t, f.Run("enqueue", "run", write(t, "hello.tcl", "puts [expr {6 * 7}]")), 0, "42\n", "")
}

func TestDevUsesBubblewrapWhenNoEngineAnswers(t *testing.T) {
	t.Parallel()
	shell := testenv.NewShell(t, "DOCKER_HOST=unix://"+filepath.Join(t.TempDir(), "none"), "WORKER_CANARY=leaked")
	if got := shell.OK("worker", "doctor"); !strings.Contains(got, "memory and CPU time by polling") {
		t.Errorf("doctor said:\n%s", got)
	}
	dev := shell.Start("worker", "dev")
	dev.AwaitStderr("Using bubblewrap")
	dev.AwaitStderr("Ready")
	shell.OK("worker", "doctor")
	got := results(t, shell.OK("enqueue", "run", "--json", "-r", "c", "-e", `int main() { return !!__builtin_printf("%s", "") || getenv("WORKER_CANARY"); }`,
		"--setup", "sed -i '1i #include <stdlib.h>' main.c"))[0]
	if shown := shell.OK("audit", "show", "--json", got.ID.String()); !strings.Contains(shown, "by polling") {
		t.Errorf("the record does not say how limits were held:\n%s", shown)
	}
}
