package api_test

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

type ocsfEvent struct {
	Class    int `json:"class_uid"`
	Type     int `json:"type_uid"`
	Actor    struct{ User struct{ Name string } }
	Metadata struct {
		Sequence int64
		Tenant   string `json:"tenant_uid"`
		Job      string `json:"correlation_uid"`
	}
}

// followEvents follows one tenant in three ways, while jobs run and a replica is replaced.
func followEvents(t *testing.T, r *rig) {
	actor, dir := "siem-"+rand.Text(), t.TempDir()
	submitter := r.caller()
	var replica *testenv.Process
	r.url, replica = r.serve()
	_, token, err := apikey.Create(t.Context(), r.Store, store.APIKey{Tenant: submitter.tenant, Actor: actor, Scopes: []apikey.Scope{apikey.Audit}})
	testenv.Must(t, err)
	siem := caller{t, r.url, token, submitter.tenant}
	direct := r.With("SANDTRAIL_ACTOR="+actor+"-direct").Start("audit", "export", "--follow", "--tenant", siem.tenant)
	follow := func() *testenv.Process {
		return r.With(siem.variables()...).Start("audit", "export", "events", "--follow", "--format", "ocsf", "--cursor", dir+"/cursor")
	}
	runAndAwait := func(follower *testenv.Process) {
		id := submitter.run(job.Job{Cmd: "yes", Limits: job.Limits{Output: 7}}).ID.String()
		testenv.Await(t, "the job's end", func() bool {
			return slices.ContainsFunc(strings.Split(follower.Stdout(), "\n"), func(line string) bool {
				return strings.Contains(line, id) && strings.Contains(line, `"type_uid":100702`)
			})
		})
	}

	first := follow()
	runAndAwait(first)
	replica.Signal(syscall.SIGKILL)
	replica.Wait()
	first.AwaitStderr("trying again")
	r.serve("--listen", strings.TrimPrefix(r.url, "http://"))
	runAndAwait(first)
	first.Signal(syscall.SIGTERM)
	first.Wait()
	second := follow()
	runAndAwait(second)

	var followed []int64
	types := map[int]int{}
	for line := range strings.Lines(first.Stdout() + second.Stdout()) {
		e := decode[ocsfEvent](t, line)
		followed = append(followed, e.Metadata.Sequence)
		if types[e.Type]++; e.Metadata.Tenant != siem.tenant || (e.Metadata.Job != "" && e.Actor.User.Name != "ada") {
			t.Errorf("an event lacks its tenant or actor: %s", line)
		}
	}
	equal(t, "submissions, launches, findings and ends", [...]int{types[600301], types[100701], types[200401], types[100702]}, [...]int{3, 3, 3, 3})
	last := followed[len(followed)-1]
	indexes := func(lines string) (all []int64) {
		for line := range strings.Lines(lines[:strings.LastIndex(lines, "\n")+1]) {
			if index := decode[struct {
				Index int64 `json:"log_index"`
			}](t, line).Index; index <= last {
				all = append(all, index)
			}
		}
		return all
	}
	equal(t, "the followed events", fmt.Sprint(followed), fmt.Sprint(indexes(r.OK("audit", "export", "events", "--tenant", siem.tenant))))
	testenv.Await(t, "the follower with the database", func() bool { return slices.Equal(indexes(direct.Stdout()), followed) })

	polled, cursor := "", ""
	for polls := 0; polls < 5 || len(indexes(polled)) < len(followed); polls++ {
		page := siem.do("GET /v1/audit/events?cursor="+cursor, "").is(200)
		polled, cursor = polled+page.body, page.header.Get("Sandtrail-Cursor")
	}
	equal(t, "the polled events", fmt.Sprint(indexes(polled)), fmt.Sprint(followed))
	// Each of two replicas records the command once. The polls have another format.
	exports := "SELECT count(*) FROM audit.events WHERE kind = 'exported' AND actor = $1"
	equal(t, "recorded for the key", testenv.Query[int](t, r.Store, exports, actor), 3)
	equal(t, "recorded for the database", testenv.Query[int](t, r.Store, exports, actor+"-direct"), 1)
	siem.do("GET /v1/audit/events?cursor=0.abcd", "").is(409, "not in this log")
	siem.do("GET /v1/audit/events?cursor=99999999", "").is(409, "not in this log")
	siem.do("GET /v1/audit/events?cursor=first", "").is(422, `"field":"cursor"`)
}
