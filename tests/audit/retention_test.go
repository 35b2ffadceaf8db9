package audit_test

import (
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func (r *record) as(role string) testenv.Shell {
	return r.With("SANDTRAIL_DATABASE_URL=" + testenv.Login(r.T, r.db, r.url, role))
}

func TestRetention(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	eraser, worker := r.as("eraser"), testenv.Store(t, testenv.Login(t, r.db, r.url, "worker"))
	apply := func() string {
		for more := true; more; {
			var err error
			more, err = worker.ApplyRetention(t.Context())
			testenv.Must(t, err)
		}
		return testenv.Query[string](t, r.db, `
			SELECT string_agg(tenant || ':' || CASE WHEN erased_at IS NULL THEN 'whole' WHEN actor = 'bob' THEN 'content erased' END, ', ' ORDER BY tenant) FROM audit.jobs`)
	}
	for _, tenant := range []string{"brief", "common", "exempt", "held", "young"} {
		r.finish(r.submitAs(tenant, "bob", store.Submission{Job: job.Job{Cmd: "true"}}), "output")
	}
	r.submitAs("queued", "bob", store.Submission{Job: job.Job{Cmd: "true"}})
	eraser.OK("audit", "hold", "--tenant=held", "--actor=bob", "--reason=case")
	equal(t, "with no policy", apply(), "brief:whole, common:whole, exempt:whole, held:whole, queued:whole, young:whole")

	for flag, text := range map[string]string{"--purge-after=0s": "above zero", "--purge-after=6m": "minutes or months", "--purge-after=": "empty", "--purge-after=999999999y": "1000 years"} {
		expect(t, eraser.Run("audit", "retention", "set", "*", flag), 1, text)
	}
	expect(t, r.as("auditor").Run("audit", "retention", "set", "*", "--purge-after=1d"), 1, "needs the role sandtrail_eraser")
	eraser.OK("audit", "retention", "set", "*", "--erase-content-after=1us", "--purge-after=7y")
	eraser.OK("audit", "retention", "set", "exempt", "--erase-content-after=never")
	eraser.OK("audit", "retention", "set", "young", "--erase-content-after=90d")
	eraser.OK("audit", "retention", "set", "brief", "--purge-after=1us")
	equal(t, "a tenant's policy", eraser.OK("audit", "retention", "--tenant=exempt", "--json"), `{"tenant":"exempt","erase_content_after":null,"purge_after":"7y"}`+"\n")
	equal(t, "under the policies", apply(), "common:content erased, exempt:whole, held:whole, queued:whole, young:whole")

	eraser.OK("audit", "hold", "--tenant=held", "--actor=bob", "--release", "--reason=closed")
	equal(t, "after the hold", apply(), "common:content erased, exempt:whole, held:content erased, queued:whole, young:whole")
	eraser.OK("audit", "retention", "unset", "exempt")
	expect(t, eraser.Run("audit", "retention", "unset", "exempt"), 1, "no retention policy of its own")
	equal(t, "without its own policy", apply(), "common:content erased, exempt:content erased, held:content erased, queued:whole, young:whole")
	equal(t, "removals on the record", r.count("audit.events WHERE actor = 'the retention policy'"), 4)
	equal(t, "changes on the record", r.count("audit.changes WHERE actor = 'officer' AND what LIKE 'retention%'"), 5)

	// A real worker needs nothing but the policy. There are more jobs than one step takes.
	many, err := r.db.Submit(t.Context(), store.Origin{Tenant: "brief", Actor: "bob"}, func(yield func(store.Submission, error) bool) {
		for i := 0; i < 250 && yield(store.Submission{Refusal: "refused"}, nil); i++ {
			continue
		}
	})
	testenv.Must(t, err)
	equal(t, "jobs", r.count("audit.jobs WHERE tenant = 'brief'"), len(many))
	r.as("worker").With("SANDTRAIL_REDIS_URL="+testenv.Redis(t)).Worker("run", "--slots", "0")
	testenv.Await(t, "a worker to purge", func() bool { return r.count("audit.jobs WHERE tenant = 'brief'") == 0 })
	r.seal()
	expect(t, r.Run("audit", "verify"), 0)
}
