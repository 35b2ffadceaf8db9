package release_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/sandtrail/sandtrail/internal/dev/devstack"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// This file has the formats that version 2 added.

// large is stored in parts, or as an object.
func large(word string) string { return strings.Repeat(word+"\n", 20000) }

func sumOf(content string) string { return fmt.Sprintf("%x  -\n", sha256.Sum256([]byte(content))) }

const (
	fillWorkspace = "mkdir -p folder/empty; seq 30000 > folder/numbers; echo $S > secret; chmod 751 secret; ln -s secret link; touch -d @1000000000 secret"
	listWorkspace = "sha256sum folder/numbers; stat -c '%a %Y' secret; readlink link; ls folder; cat secret"
)

// gitSite serves a repository at /repo.
func gitSite(t *testing.T) http.Handler {
	dir := t.TempDir()
	run(t, "sh", "-ec", `git init -q "$0/repo"; cd "$0/repo"; echo tracked > file; git add file; git -c user.name=test -c user.email=test@localhost commit -qm one`, dir)
	git, err := exec.LookPath("git")
	testenv.Must(t, err)
	return &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}}
}

// recordV2 adds to a fleet whose worker runs. It returns the jobs whose results must last.
func recordV2(f *testenv.Fleet, dir folder, witness *testenv.Witness) (ids []string) {
	t := f.T
	submit := func(s testenv.Shell, args ...string) string {
		ids = append(ids, strings.TrimSpace(s.OK("enqueue", append([]string{"run", "--detach"}, args...)...)))
		if result := s.OK("enqueue", "result", "--wait", ids[len(ids)-1]); !strings.Contains(result, `"succeeded"`) {
			t.Fatalf("%q gave %s", args, result)
		}
		return ids[len(ids)-1]
	}
	signed := submit(f.Shell, "--key", "object", "--file", dir.scratch("in", large("object")), "--cmd", "sha256sum < in")
	submit(f.With("SANDTRAIL_BLOBS_URL="), "--key", "parts", "--file", dir.scratch("in", large("parts")), "--cmd", "sha256sum < in")
	site := httptest.NewServer(gitSite(dir.t))
	defer site.Close()
	submit(f.Shell, "--repo", strings.Replace(site.URL, "127.0.0.1", "site.test", 1)+"/repo", "--diff", "--cmd", "echo changed > file")

	submit(f.Shell, "--workspace", "clear", "--cmd", fillWorkspace)
	dir.write("snapshot.id", f.OK("enqueue", "workspace", "snapshot", "clear"))
	submit(f.With("S=sealed-value"), "--workspace", "sealed", "--secret", "S", "--cmd", fillWorkspace)
	for _, name := range []string{"clear", "sealed"} {
		dir.write(name+".listing", f.OK("enqueue", "run", "--workspace", name, "--cmd", listWorkspace))
		f.OK("enqueue", "workspace", "pause", name)
	}
	dir.write("webhook.secret", f.OK("worker", "keys", "webhook"))
	f.OK("audit", "retention", "set", "exams", "--purge-after", "7y")
	f.OK("worker", "tenants", "set", "exams", "--weight", "3")

	dir.write("signed.id", signed)
	dir.write("witness.pub", witness.Key+"\n")
	testenv.Await(t, "a cosignature", func() bool {
		dir.write("signed-receipt.json", f.OK("audit", "receipt", "--no-content", signed))
		return f.Run("audit", "verify", "--receipt", dir.path("signed-receipt.json"), "--witness", witness.Key, "--signed").Code == 0
	})
	dir.write("export.csv", f.OK("audit", "export", "executions", "--format", "csv", "--manifest", dir.path("manifest.json")))
	f.OK("audit", "export", "events", "--cursor", dir.path("events.cursor"))
	f.OK("audit", "verify", "--resume", dir.path("verified.json"))
	return ids
}

// queueV2 queues a job that only this version's fields can describe.
func queueV2(f *testenv.Fleet) {
	f.Submit(job.Job{Key: "waiting-v2", Cmd: "./link && sha256sum", Stdin: large("queued"), Files: map[string]string{"program": "echo opened"},
		FileModes: map[string]job.FileMode{"program": 0o755}, Links: map[string]string{"link": "program"}})
}

// saveObjects copies a bucket into the folder objects.
func saveObjects(dir folder, bucket devstack.MinIO) {
	client, err := bucket.Client()
	testenv.Must(dir.t, err)
	for object := range client.ListObjects(dir.t.Context(), bucket.Bucket, minio.ListObjectsOptions{Recursive: true}) {
		testenv.Must(dir.t, object.Err)
		testenv.Must(dir.t, client.FGetObject(dir.t.Context(), bucket.Bucket, object.Key, dir.path("objects/"+object.Key), minio.GetObjectOptions{}))
	}
}

// restoreObjects starts a blob store with the saved objects, and returns its URL.
func restoreObjects(dir folder) string {
	bucket, _ := testenv.BlobStore(dir.t)
	client, err := bucket.Client()
	testenv.Must(dir.t, err)
	testenv.Must(dir.t, filepath.WalkDir(dir.path("objects"), func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			_, err = client.FPutObject(dir.t.Context(), bucket.Bucket, strings.TrimPrefix(path, dir.path("objects")+"/"), path, minio.PutObjectOptions{})
		}
		return err
	}))
	return bucket.URL()
}

// openV2 checks a fleet that was restored, and whose worker runs.
func openV2(shell testenv.Shell, dir folder) {
	t := dir.t
	same := func(what, got, want string) {
		t.Helper()
		if got != want {
			t.Errorf("%s: got %.300q, want %.300q", what, got, want)
		}
	}
	witness := "--witness=" + dir.path("witness.pub")
	shell.OK("audit", "verify", "--resume", dir.path("verified.json"))
	anew := dir.scratch("receipt.json", shell.OK("audit", "receipt", dir.read("signed.id")))
	for _, receipt := range []string{dir.path("signed-receipt.json"), anew} {
		shell.OK("audit", "verify", witness, "--signed", "--receipt", receipt)
	}
	shell.OK("audit", "verify", "--export", dir.path("export.csv"), "--manifest", dir.path("manifest.json"))
	if rest, all := shell.OK("audit", "export", "events", "--cursor", dir.path("events.cursor")), shell.OK("audit", "export", "events"); rest == "" || rest == all {
		t.Errorf("from the stored cursor on, the events are %.300q", rest)
	}
	same("the webhooks' secret", shell.OK("worker", "keys", "webhook"), dir.read("webhook.secret"))
	if settings := shell.OK("audit", "retention", "--json") + shell.OK("worker", "tenants", "--json"); !strings.Contains(settings, "7y") || !strings.Contains(settings, `"weight":3`) {
		t.Errorf("the tenant's settings are %s", settings)
	}

	shell.OK("enqueue", "workspace", "create", "fork", "--from", strings.TrimSpace(dir.read("snapshot.id")))
	for name, listing := range map[string]string{"clear": "clear", "sealed": "sealed", "fork": "clear"} {
		same("the workspace "+name, shell.OK("enqueue", "run", "--workspace", name, "--cmd", listWorkspace), dir.read(listing+".listing"))
	}
	if waited := shell.OK("enqueue", "result", "--wait", "--key", "waiting-v2"); !strings.Contains(waited, `opened\n`+sumOf(large("queued"))[:64]) {
		t.Errorf("the queued job gave %s", waited)
	}
}
