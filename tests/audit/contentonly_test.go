package audit_test

import (
	"encoding/hex"
	"strings"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/erasure"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func (r *record) holds(text string) bool {
	dump := r.dump()
	return strings.Contains(dump, text) || strings.Contains(dump, hex.EncodeToString([]byte(text)))
}

func TestErasingOnlyContent(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	accepted, err := r.db.Submit(t.Context(), store.Origin{Tenant: "default", Actor: "grader-7", KeyID: "key-7"}, func(yield func(store.Submission, error) bool) {
		yield(store.Submission{Job: job.Job{Cmd: "echo mallory", Stdin: "mallory", Key: "mallory", Labels: map[string]string{"who": "mallory"}}}, nil)
	})
	testenv.Must(t, err)
	id := accepted[0].ID
	r.report(r.start(id), store.Report{
		Output:   wrote("mallory"),
		Network:  []store.Connection{{Number: 1, Destination: "contacted.test", Port: 443, Decision: "allowed", Count: 1, OpenedAt: time.Now()}},
		Security: []job.SecurityEvent{{Type: job.LimitExceeded, Time: time.Now(), Reason: "mallory"}},
		Outcome:  &job.Outcome{Status: job.Failed, Message: "mallory"},
	})
	r.With("SANDTRAIL_ACTOR=reader-7").OK("audit", "replay", id.String())

	expect(t, r.Run("audit", "erase", "--label=who=mallory", "--content-only", "--dry-run"), 0, "1 would be erased, content only")
	expect(t, r.Run("audit", "erase", "--label=who=mallory", "--content-only", "--reason=r"), 0, "1 erased, content only")
	equal(t, "whether the content is there", r.holds("mallory"), false)
	equal(t, "what stays", testenv.Query[string](t, r.db, `
		SELECT concat_ws(' ', j.actor, j.key_id, n.destination, n.job_tenant, n.job_actor, s.job_tenant, s.job_actor, a.actor)
		FROM audit.jobs j JOIN audit.network_log n USING (job_id) JOIN audit.security_events s USING (job_id) JOIN audit.access a USING (job_id)`),
		"grader-7 key-7 contacted.test default grader-7 default grader-7 reader-7")
	r.seal()
	expect(t, r.Run("audit", "verify"), 0)
	expect(t, r.Run("audit", "verify", "--receipt", tempFile(t, r.OK("audit", "receipt", id.String()))), 0, "grader-7")
	expect(t, r.Run("audit", "replay", id.String()), 1, "has been erased")
	expect(t, r.Run("audit", "erase", id.String(), "--content-only", "--reason=r"), 0, "erased before")

	expect(t, r.Run("audit", "erase", "--actor=grader-7", "--reason=r"), 0, "1 erased")
	for _, trace := range []string{"grader-7", "key-7", "contacted.test", "reader-7"} {
		equal(t, "whether a whole erasure leaves "+trace, r.holds(trace), false)
	}
	r.seal()
	expect(t, r.Run("audit", "verify"), 0)

	// An erasure cannot put another name on a job.
	framed := r.finish(r.submit(job.Job{Cmd: "true"}))
	r.exec("UPDATE sandtrail.jobs SET actor = 'bob' WHERE id = $1", framed)
	r.OK("audit", "erase", framed.String(), "--content-only", "--reason=r")
	r.seal()
	expect(t, r.Run("audit", "verify"), 1, "is not the one that submitted it")
}

func TestErasureKeepsToItsTenant(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	labels := map[string]string{"problem": "p", "submission": "s"}
	own := r.finish(r.submit(job.Job{Cmd: "own", Labels: labels}))
	foreign := r.finish(r.submitAs("other", "bob", store.Submission{Job: job.Job{Cmd: "foreign", Labels: labels}}))
	r.finish(r.submitAs("other", "bob", store.Submission{Job: job.Job{Cmd: "compare", Labels: map[string]string{"similarity": "p"}}}))
	r.submitAs("other", "bob", store.Submission{Job: job.Job{Cmd: "rerun"}, RerunOf: own})

	expect(t, r.Run("audit", "erase", "--tenant=default", foreign.String(), "--reason=r"), 1, "no such job")
	expect(t, r.Run("audit", "erase", "--workspace=w", "--reason=r"), 1, "--tenant: give it with a workspace")
	report, err := erasure.Erase(t.Context(), r.db, erasure.Request{Filter: query.Filter{Tenant: "default", Labels: labels}, By: audit.Attribution{Actor: "a", Reason: "r"}})
	if testenv.Must(t, err); !report.Complete() || len(report.Jobs) != 1 || report.Jobs[0].Job != own {
		t.Fatalf("got %+v", report)
	}
}
