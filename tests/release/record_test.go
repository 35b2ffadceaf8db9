package release_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/hibiken/asynq"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

var into = flag.String("into", "", "new `folder` in which TestRecord leaves what this version stores")

const keyedJob = `{"cmd": "cat in; echo é >&2; printf '\\377' > out; exit 3", "files": {"in": "x"}, "outputs": ["out"], "key": "keyed", "labels": {"a": "b"}}` + "\n"

// TestRecord stores a job of each kind, and opens that as a later release must. For a release with a new format:
//
//	go test ./tests/release -run Record -into testdata/NAME
func TestRecord(t *testing.T) {
	t.Parallel()
	dir := folder{t, t.TempDir()}
	write, witness := dir.write, testenv.StartWitness(t, "witness.test/fixture")
	bucket, _ := testenv.BlobStore(t)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "curl -s other.test") }))
	defer site.Close()
	host := strings.Replace(site.Listener.Addr().String(), "127.0.0.1", "site.test", 1)
	f := testenv.NewFleet(t, append(dir.keys(), "SANDTRAIL_BLOBS_URL="+bucket.URL(), "SANDTRAIL_ACTOR=tester", "SANDTRAIL_NETGUARD_HOSTS=site.test=127.0.0.1",
		"SANDTRAIL_NETGUARD_ALLOW_ADDRESSES=127.0.0.1", "SANDTRAIL_CODE_URL_ALLOW="+host, "SANDTRAIL_CODE_URL_ALLOW_HTTP=true")...)
	f.OK("worker", "keys", "ledger", "create")
	f.OK("worker", "keys", "secrets", "create")
	write("api.key", f.OK("worker", "keys", "create", "--tenant", "default", "--actor", "tester", "--expires", "never"))
	f.OK("worker", "keys", "ledger", "endorse", "--host", "fixture", dir.path("worker.key"))
	f.OK("worker", "keys", "ledger", "require-signatures")
	witness.Follow(f.Shell)
	worker := f.With("SANDTRAIL_LEDGER_WITNESSES="+witness.URL+" "+witness.Key, "SANDTRAIL_LEDGER_WORKER_KEY="+dir.path("worker.key")).Worker("run", "--slots", "1")
	ids := strings.Fields(f.Pipe(keyedJob+fmt.Sprintf(`{"cmd": "echo erased"}
		{"runtime": "bash", "code_url": "http://%s/", "network": {"mode": "filtered", "allow": ["site.test"]}}
		{"runtime": "bash", "code": "cat", "tests": [{"stdin": "1", "expected": "1"}, {"stdin": "2", "expected": "3"}]}
		{"cmd": "true", "code_sha256": "%064d"}`, host, 0), "enqueue", "batch", "--detach", "-").Stdout)
	for _, id := range ids {
		f.OK("enqueue", "result", "--wait", id)
	}
	f.OK("audit", "erase", ids[1], "--reason", "asked")
	f.OK("audit", "hold", ids[2], "--reason", "kept")
	ids = append(ids, recordV2(f, dir, witness)...)
	worker.Signal(syscall.SIGTERM)
	worker.Wait()
	var results string
	for _, id := range ids {
		results += f.OK("enqueue", "result", id)
	}
	write("results.jsonl", results)
	write("receipt.json", f.OK("audit", "receipt", ids[0]))

	server := openRedis(t, f.RedisURL)
	queued := f.Submit(job.Job{Cmd: "[ $S = sealed ] && echo opened", Secrets: map[string]string{"S": "sealed"}, Key: "queued-secret"})
	_, err := asynq.NewClientFromRedisClient(server).Enqueue(asynq.NewTask("sandtrail:job", []byte(`{"cmd": "echo opened"}`)), asynq.Queue("low"), asynq.TaskID("queued-task"))
	testenv.Must(t, err)
	tasks := []task{{"normal", queued.String(), map[string][]byte{}}, {"low", "queued-task", map[string][]byte{}}}
	for _, one := range tasks {
		for field, value := range server.HGetAll(t.Context(), one.key()).Val() {
			one.Fields[field] = []byte(value)
		}
	}
	queueV2(f)
	saveObjects(dir, bucket)
	encoded, err := json.Marshal(tasks)
	testenv.Must(t, err)
	write("tasks.json", string(encoded)+"\n")
	// Comments, and lines that only some versions of Postgres read, are left out.
	dump := run(t, "pg_dump", "--no-owner", "--no-privileges", f.DatabaseURL)
	write("database.sql", regexp.MustCompile(`(?m)^(--.*|\\(un)?restrict .*|SET transaction_timeout.*|)\n`).ReplaceAllString(dump, ""))

	if *into != "" {
		testenv.Must(t, os.CopyFS(*into, os.DirFS(dir.dir)))
	}
	open(t, dir)
}
