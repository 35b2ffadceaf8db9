package audit_test

import (
	"crypto/sha256"
	"encoding/csv"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func TestFilters(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	a, b := r.eventful("mallory"), r.finish(r.submitAs("other", "bob", store.Submission{Job: job.Job{Cmd: "true"}}))
	old := r.submit(job.Job{Cmd: "old"})
	r.exec("UPDATE sandtrail.jobs SET submitted_at = '2020-03-31 23:30Z' WHERE id = $1", old)
	for filter, want := range map[string][]job.ID{
		"--limit=0": {b, a, old}, "--since=7d": {b, a}, "--until=31 March 2020": {old}, "--until=2020-03-31 23:00": nil,
		"--tenant=other": {b}, "--actor=mallory": {a}, "--status=Failed,queued": {a, old}, "--label=who=mallory": {a}, "--label=who=nobody": nil,
		"--event=lost": {a}, "--event=limit-exceeded": {a}, "--event=started": {b, a},
		fmt.Sprintf("--hash=%X", sha256.Sum256([]byte("true"))): {b}, fmt.Sprintf("--hash=%.6x", sha256.Sum256([]byte("mallory"))): {a},
	} {
		commands := [][]string{{"list", "--json", filter}, {"export", filter}}
		if strings.HasPrefix(filter, "--limit") {
			commands[1] = []string{"export"}
		}
		for _, command := range commands {
			jobs := decodeLines[query.Job](t, r.OK("audit", command...))
			if command[0] == "export" {
				slices.SortFunc(jobs, func(a, b query.Job) int { return b.SubmittedAt.Compare(a.SubmittedAt) })
			}
			if !slices.EqualFunc(jobs, want, func(j query.Job, id job.ID) bool { return j.ID == id }) {
				t.Errorf("%q: got %v, want %v", command, jobs, want)
			}
		}
	}
	expect(t, r.Run("audit", "list", "--limit=1"), 0, b.String(), "only the newest 1")
	expect(t, r.Run("audit", "list", "--status=crashed"), 1, "not a status")
	expect(t, r.Run("audit", "list", "--since=today", "--until=2020-01-01"), 1, "before --since")
	expect(t, r.Run("audit", "show", job.NewID().String()), 1, "no such job")

	var kinds []string
	for _, e := range decodeLines[query.Timeline](t, r.OK("audit", "show", "--json", a.String()))[0].Events {
		kinds = append(kinds, string(e.Kind))
	}
	equal(t, "the timeline", strings.Join(kinds, " "), "submitted started lost started security ended")
	equal(t, "the lost attempt's output", r.OK("audit", "replay", "--attempt=1", a.String()), "first mallory")
}

func TestReplayKeepsThePace(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	a, output := r.start(r.submit(job.Job{Cmd: "slow"})), wrote("now", "in an hour")
	output[1].Time = output[0].Time.Add(time.Hour)
	r.report(a, store.Report{Output: output, Outcome: &job.Outcome{Status: job.Succeeded}})
	paced := r.Start("audit", "replay", "--pace", a.ID.String())
	testenv.Await(t, "the first piece", func() bool { return paced.Stdout() != "" })
	equal(t, "a fast replay", r.OK("audit", "replay", "--pace=36000", a.ID.String()), "nowin an hour")
	equal(t, "the paced replay", paced.Stdout(), "now")
}

func TestExportResumes(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	cursor := filepath.Join(t.TempDir(), "cursor")
	var got []query.Event
	for round := range 4 {
		got = append(got, decodeLines[query.Event](t, r.OK("audit", "export", "events", "--cursor", cursor))...)
		if round < 3 {
			r.eventful(fmt.Sprint("job", round))
			r.seal()
		}
	}
	equal(t, "events", len(got), r.count("sandtrail.leaves"))
	for i, e := range got {
		equal(t, "log index", *e.LogIndex, int64(i))
	}
	equal(t, "exports", r.count("audit.events WHERE kind = 'exported' AND actor = 'officer'"), 4)
	equal(t, "after an index", len(decodeLines[query.Event](t, r.OK("audit", "export", "--after=4"))), len(got)-5)
	equal(t, "of one type", len(decodeLines[query.Event](t, r.OK("audit", "export", "events", "--event=lost", "--actor=job1", "--since=1h"))), 1)
	expect(t, r.Run("audit", "export", "jobs", "--cursor", cursor), 1, "only an export of events")
	expect(t, r.Run("audit", "export", "--cursor", r.key), 1, "not a cursor")
	expect(t, r.Run("audit", "export", "contents"), 1, "cannot be exported")
}

func TestProgramTextStaysText(t *testing.T) {
	t.Parallel()
	const hostile = "=cmd|' /C calc'!A0;@SUM(1)\x1b]0;title\x07\u009b2J\u202e\r\n+1"
	r := newRecord(t)
	id := r.submit(job.Job{Cmd: "true", Key: "-2+3", Labels: map[string]string{"note": hostile}})
	r.report(r.start(id), store.Report{
		Security: []job.SecurityEvent{{Type: job.LimitExceeded, Reason: hostile}}, Outcome: &job.Outcome{Status: job.Failed, Message: hostile},
		Network:  []store.Connection{{Number: 1, Destination: hostile, Decision: "denied", Reason: hostile, Count: 1, OpenedAt: time.Now()}},
		Packages: []store.Package{{Name: hostile, Version: hostile}},
	})
	r.seal()
	commands := [][]string{{"list"}, {"list", "--json"}, {"show", id.String()}, {"show", "--json", id.String()}, {"receipt", id.String()}}
	for _, view := range query.Views {
		commands = append(commands, []string{"export", string(view)}, []string{"export", string(view), "--format=csv"})
	}
	formula := regexp.MustCompile(`(^|;)\s*[-=+@]`)
	for _, command := range commands {
		out := r.OK("audit", command...)
		if strings.ContainsAny(out, "\x1b\x07\u009b\u202e\r") {
			t.Errorf("%q prints a control character: %q", command, out)
		}
		if slices.Contains(command, "--format=csv") {
			rows, err := csv.NewReader(strings.NewReader(out)).ReadAll()
			// The job has no repository, and nothing has been changed.
			if empty := command[1] == "repos" || command[1] == "changes"; err != nil || (len(rows) < 2 && !empty) || slices.ContainsFunc(slices.Concat(rows...), formula.MatchString) {
				t.Errorf("%q: %v: %s", command, err, out)
			}
		}
	}
	equal(t, "the text in JSON", decodeLines[query.Job](t, r.OK("audit", "export"))[0].Message, hostile)
}

func TestDocumentedQueries(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	r.OK("audit", "hold", r.everyState().String(), "--reason", "case")
	auditor := testenv.Store(t, testenv.Login(t, r.db, r.url, "auditor"))
	page := readFile(t, testenv.Root(), "docs", "audit.md")
	queries := regexp.MustCompile(`(?s)\n-- \d+\. .*?;`).FindAllString(page, -1)
	equal(t, "queries", len(queries), 10)
	for _, query := range queries {
		if tag, err := auditor.DB().Exec(t.Context(), query); err != nil || tag.RowsAffected() == 0 {
			t.Errorf("%s\ngave no row: %v", query, err)
		}
	}
	for _, column := range testenv.Query[[][]string](t, r.db,
		"SELECT array_agg(ARRAY[table_name, column_name]::text[]) FROM information_schema.columns WHERE table_schema = 'audit'") {
		if !regexp.MustCompile("\\| `audit." + column[0] + "` .*`" + column[1] + "`").MatchString(page) {
			t.Errorf("the page does not list the column %s", column)
		}
	}
}
