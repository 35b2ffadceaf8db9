package audit_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/internal/audit/erasure"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func (r *record) findings() string {
	r.T.Helper()
	_, problems := r.problems(nil)
	return strings.Trim(problems, "[]")
}

// notices tampers with a table, checks that verifying says so, and puts the table back.
func (r *record) notices(table, sql, text string) {
	r.T.Helper()
	const unrecorded = "SET LOCAL session_replication_role = replica; "
	r.exec(unrecorded + "CREATE TABLE kept AS TABLE " + table + "; " + sql)
	if found := r.findings(); !strings.Contains(found, text) {
		r.T.Errorf("%s: got %q, want %q", sql, found, text)
	}
	r.exec(unrecorded + fmt.Sprintf("DELETE FROM %s; INSERT INTO %[1]s OVERRIDING SYSTEM VALUE TABLE kept; DROP TABLE kept", table))
}

func TestReadsWithTheCommands(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	id := r.eventful("mallory").String()
	foreign := r.finish(r.submitAs("other", "bob", store.Submission{Job: job.Job{Cmd: "true"}}), "output").String()
	r.seal()
	reader, auditor := r.as("reader").With("SANDTRAIL_ACTOR=carol"), r.as("auditor")
	for _, command := range []string{"replay " + id, "replay --input " + id, "show " + id, "receipt --no-content " + id, "receipt " + id, "replay " + foreign} {
		r.seal()
		reader.OK("audit", strings.Fields(command)...)
	}
	for flags, want := range map[string]string{
		"": "output receipt input output ", "--tenant=default": "receipt input output ", "--label=who=mallory --what=input": "input ", foreign: "output ",
		"--tenant=default " + foreign: "", "--actor=carol --limit=1": "output ", "--actor=mallory": "", "--until=yesterday": "", "--key-id=k": "",
	} {
		got := ""
		for _, read := range decodeLines[query.Read](t, auditor.OK("audit", strings.Fields("access --json "+flags)...)) {
			got += string(read.What) + " "
		}
		equal(t, flags, got, want)
	}
	expect(t, auditor.Run("audit", "access"), 0, "carol", id)
	expect(t, auditor.Run("audit", "access", "--what=outptu"), 1, "not one of")

	r.seal()
	equal(t, "problems", r.findings(), "")
	r.notices("sandtrail.reads", "DELETE FROM sandtrail.reads WHERE what = 'input'", "audit.access lacks a read")
	r.notices("sandtrail.events", "UPDATE sandtrail.events SET actor = NULL, salt = NULL, private = NULL WHERE kind = 'accessed'", "the reader of event")
	r.notices("sandtrail.reads", "INSERT INTO sandtrail.reads SELECT event_id, occurred_at, job_id, 2, what FROM sandtrail.reads", "audit.access shows a read")

	// A read that cannot be recorded shows nothing.
	r.exec("REVOKE EXECUTE ON FUNCTION sandtrail.record_reads FROM sandtrail_reader")
	for _, command := range []string{"replay", "receipt"} {
		if out := reader.Run("audit", command, id); out.Code != 1 || out.Stdout != "" {
			t.Errorf("%s: %+v", command, out)
		}
	}
}

// Whatever is read and erased at once, each read of a job that is left is there once, and the record verifies.
func TestGroupedReads(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	ctx, random := t.Context(), rand.New(rand.NewPCG(3, 4))
	var ids []job.ID
	for i := range 8 {
		ids = append(ids, r.finish(r.submitAs(fmt.Sprint("tenant", i%2), "bob", store.Submission{Job: job.Job{Cmd: "true"}})))
	}
	recorder, want := access.NewRecorder(testenv.Store(t, testenv.Login(t, r.db, r.url, "api"))), 0
	for _, erased := range ids[:4] {
		for range 1200 {
			at, reader := random.IntN(len(ids)), access.Reader{Actor: fmt.Sprint("reader", random.IntN(2)), KeyID: []string{"", "k"}[random.IntN(2)]}
			testenv.Must(t, recorder.Add(ctx, reader, ids[at], access.Result))
			want += at / 4
		}
		var flushes sync.WaitGroup
		for range 2 {
			flushes.Go(func() {
				if err := recorder.Flush(ctx); err != nil {
					t.Error(err)
				}
			})
		}
		_, err := erasure.Erase(ctx, r.db, erasure.Request{Filter: query.Filter{IDs: []job.ID{erased}}, By: audit.Attribution{Actor: "a", Reason: "r"}})
		flushes.Wait()
		testenv.Must(t, err)
	}
	r.seal()
	equal(t, "problems", r.findings(), "")
	equal(t, "reads", r.count("audit.access"), want)
	equal(t, "whether they share events", r.count("audit.events WHERE kind = 'accessed'") < want/10, true)

	paged := 0
	for f, before := (query.ReadFilter{}), -1; paged != before; {
		before = paged
		testenv.Must(t, query.Reads(ctx, r.db, f, 700, func(read query.Read) error {
			paged, f.BeforeEvent, f.BeforeNumber = paged+1, read.Event, read.Number
			return nil
		}))
	}
	equal(t, "reads by the page", paged, want)

	// While commits fail, reads are kept up to a bound, and then refused.
	r.exec("REVOKE EXECUTE ON FUNCTION sandtrail.record_reads FROM sandtrail_api")
	for recorder.Add(ctx, access.Reader{Actor: "late"}, ids[7], access.Result) == nil {
		want++
	}
	r.exec("SELECT sandtrail.grant_roles()")
	testenv.Must(t, recorder.Add(ctx, access.Reader{Actor: "late"}, ids[7], access.Result))
	testenv.Must(t, recorder.Flush(ctx))
	equal(t, "reads after the failure", r.count("audit.access"), want+1)
}
