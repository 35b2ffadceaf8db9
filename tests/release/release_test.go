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

// keysIn returns the variables that name a folder's keys and checkpoints.
func keysIn(dir string) []string {
	return []string{
		"SANDTRAIL_LEDGER_KEY=" + filepath.Join(dir, "ledger.key"), "SANDTRAIL_LEDGER_PUBLIC_KEY=" + filepath.Join(dir, "ledger.key.pub"),
		"SANDTRAIL_LEDGER_CHECKPOINTS=" + dir, "SANDTRAIL_SECRETS_KEY=" + filepath.Join(dir, "secrets.key"),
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
			dir := t.TempDir()
			testenv.Must(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", release.Name()))))
			open(t, dir)
		})
	}
}

func open(t *testing.T, dir string) {
	read := func(name string) string {
		content, err := os.ReadFile(filepath.Join(dir, name))
		testenv.Must(t, err)
		return string(content)
	}
	databaseURL, redisURL := testenv.EmptyDatabase(t), testenv.Redis(t)
	shell := testenv.NewShell(t, keysIn(dir)...).With("SANDTRAIL_DATABASE_URL="+databaseURL, "SANDTRAIL_REDIS_URL="+redisURL, "SANDTRAIL_POOL_WARM=none")
	run(t, "psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=1", "--file", filepath.Join(dir, "database.sql"), databaseURL)
	shell.OK("worker", "migrate")
	shell.OK("audit", "verify")
	shell.OK("audit", "verify", "--receipt", filepath.Join(dir, "receipt.json"))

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

	api := shell.Start("worker", "api", "--listen", "127.0.0.1:0")
	api.AwaitStderr("http://")
	_, address, _ := strings.Cut(api.Stderr(), "http://")
	c, err := client.Open(t.Context(), client.Config{APIURL: "http://" + strings.Trim(strings.Fields(address)[0], `"`), APIKey: strings.TrimSpace(read("api.key"))})
	testenv.Must(t, err)
	defer c.Close()
	if result, err := c.Run(t.Context(), job.Job{Cmd: "true"}); err != nil || result.Status != job.Succeeded {
		t.Errorf("with the stored API key: %s, %v", result.Status, err)
	}
	shell.OK("audit", "verify")
}
