// Package release opens what each release stored. A folder in testdata is written once, by TestRecord, and never changed.
package release_test

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// task is a pending task as Redis held it.
type task struct {
	Queue, ID string
	Fields    map[string][]byte
}

func (t task) key() string  { return "asynq:{" + t.Queue + "}:t:" + t.ID }
func (t task) list() string { return "asynq:{" + t.Queue + "}:pending" }

// folder holds what one release stored.
type folder struct {
	t   *testing.T
	dir string
}

func (f folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f folder) has(name string) bool {
	_, err := os.Stat(f.path(name))
	return err == nil
}

func (f folder) read(name string) string {
	content, err := os.ReadFile(f.path(name))
	testenv.Must(f.t, err)
	return string(content)
}

func (f folder) write(name, content string) {
	testenv.Must(f.t, os.WriteFile(f.path(name), []byte(content), 0o600))
}

// scratch writes a file that is not kept, and returns its path.
func (f folder) scratch(name, content string) string {
	other := folder{f.t, f.t.TempDir()}
	other.write(name, content)
	return other.path(name)
}

// keys returns the variables that name the folder's keys and checkpoints.
func (f folder) keys() []string {
	return []string{
		"SANDTRAIL_LEDGER_KEY=" + f.path("ledger.key"), "SANDTRAIL_LEDGER_PUBLIC_KEY=" + f.path("ledger.key.pub"),
		"SANDTRAIL_LEDGER_CHECKPOINTS=" + f.dir, "SANDTRAIL_SECRETS_KEY=" + f.path("secrets.key"),
		"SANDTRAIL_API_WEBHOOK_KEYS=" + strings.Repeat("fixture-", 4), "SANDTRAIL_HOST=fixture",
	}
}

func openRedis(t *testing.T, url string) *redis.Client {
	options, err := redis.ParseURL(url)
	testenv.Must(t, err)
	server := redis.NewClient(options)
	t.Cleanup(func() { _ = server.Close() })
	return server
}

func run(t *testing.T, argv ...string) string {
	output, err := exec.CommandContext(t.Context(), argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", argv[0], err, output)
	}
	return string(output)
}

func TestEveryReleaseOpens(t *testing.T) {
	releases, err := os.ReadDir("testdata")
	if testenv.Must(t, err); len(releases) == 0 {
		t.Fatal("there is no stored release")
	}
	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			testenv.Must(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", release.Name()))))
			open(t, folder{t, dir})
		})
	}
}

func open(t *testing.T, dir folder) {
	read, isV2 := dir.read, dir.has("worker.key")
	databaseURL, redisURL := testenv.EmptyDatabase(t), testenv.Redis(t)
	shell := testenv.NewShell(t, dir.keys()...).With("SANDTRAIL_DATABASE_URL="+databaseURL, "SANDTRAIL_REDIS_URL="+redisURL, "SANDTRAIL_POOL_WARM=none")
	if isV2 {
		shell = shell.With("SANDTRAIL_BLOBS_URL="+restoreObjects(dir), "SANDTRAIL_LEDGER_WORKER_KEY="+dir.path("worker.key"))
	}
	run(t, "psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=1", "--file", dir.path("database.sql"), databaseURL)
	shell.OK("worker", "migrate")
	shell.OK("audit", "verify")
	shell.OK("audit", "verify", "--receipt", dir.path("receipt.json"))

	// A result may gain fields, and keeps those that it had.
	for line := range strings.Lines(read("results.jsonl")) {
		var (
			then, now map[string]json.RawMessage
			result    job.Result
		)
		testenv.Must(t, json.Unmarshal([]byte(line), &result))
		testenv.Must(t, json.Unmarshal([]byte(line), &then))
		testenv.Must(t, json.Unmarshal([]byte(shell.OK("enqueue", "result", result.ID.String())), &now))
		for field := range maps.Keys(then) {
			if string(now[field]) != string(then[field]) {
				t.Errorf("job %s had %s %s, and has %s", result.ID, field, then[field], now[field])
			}
		}
	}

	var tasks []task
	testenv.Must(t, json.Unmarshal([]byte(read("tasks.json")), &tasks))
	server := openRedis(t, redisURL)
	for _, one := range tasks {
		for field, value := range one.Fields {
			testenv.Must(t, server.HSet(t.Context(), one.key(), field, value).Err())
		}
		testenv.Must(t, server.LPush(t.Context(), one.list(), one.ID).Err())
	}
	shell.Worker("run", "--slots", "1")
	db := testenv.Store(t, databaseURL)
	testenv.Await(t, "the queued jobs", func() bool {
		return testenv.Query[int](t, db, "SELECT count(finished_at) FROM audit.jobs WHERE key LIKE 'queued-%'") == len(tasks)
	})
	if got := shell.OK("enqueue", "result", "--key", "queued-secret") + shell.OK("enqueue", "result", "--key", "queued-task"); strings.Count(got, `opened\n`) != 2 {
		t.Errorf("the queued jobs gave %s", got)
	}
	if refused := testenv.Query[int](t, db, "SELECT count(*) FROM audit.jobs WHERE message LIKE 'task % was refused%'"); refused > 0 {
		t.Errorf("%d tasks were refused", refused)
	}
	// The stored key still names the same job.
	if again := shell.Pipe(keyedJob, "enqueue", "batch", "--detach", "-"); !strings.Contains(read("results.jsonl"), strings.TrimSpace(again.Stdout)) || again.Code != 0 {
		t.Errorf("submitting the keyed job again gave %+v", again)
	}

	if isV2 {
		openV2(shell, dir)
	}

	url, _ := shell.API()
	c, err := client.Open(t.Context(), client.Config{APIURL: url, APIKey: strings.TrimSpace(read("api.key"))})
	testenv.Must(t, err)
	defer c.Close()
	if result, err := c.Run(t.Context(), job.Job{Cmd: "true"}); err != nil || result.Status != job.Succeeded {
		t.Errorf("with the stored API key: %s, %v", result.Status, err)
	}
	shell.OK("audit", "verify")
}
