package audit_test

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/erasure"
	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// rerun records a copy of a job, which has none of its labels.
func (r *record) rerun(id job.ID) job.ID {
	r.T.Helper()
	j, tenant, err := r.db.Stored(r.T.Context(), id)
	testenv.Must(r.T, err)
	j.Labels = nil
	return r.finish(r.submitAs(tenant, "officer", store.Submission{Job: j, RerunOf: id}), j.Stdin)
}

func TestErasureLeavesNoTrace(t *testing.T) {
	t.Parallel()
	for _, selector := range []string{"--label=who=mallory", "--actor=mallory", "id"} {
		t.Run(selector, func(t *testing.T) {
			t.Parallel()
			r := newRecord(t)
			id, bystander := r.eventful("mallory"), r.eventful("bystander")
			last := r.rerun(r.rerun(id))
			r.seal()
			if selector == "id" {
				selector = id.String()
			}
			traces := append(testenv.Query[[]string](t, r.db, `
				SELECT array_agg(sha256) || (SELECT spec_sha256 FROM audit.jobs WHERE job_id = $1) FROM audit.files WHERE job_id = $1`, id), "mallory")
			// Offers hold the names of runtimes, until their worker withdraws them.
			testenv.Must(t, r.db.WithdrawOffers(t.Context(), r.worker, 0))
			found := func() int {
				dump := r.dump()
				return len(slices.DeleteFunc(slices.Clone(traces), func(trace string) bool {
					return !strings.Contains(dump, trace) && !strings.Contains(dump, hex.EncodeToString([]byte(trace)))
				}))
			}
			expect(t, r.Run("audit", "erase", selector, "--dry-run"), 0, "3 would be erased", last.String())
			expect(t, r.Run("audit", "erase", selector), 1, "--reason")
			equal(t, "traces before", found(), len(traces))

			r.OK("audit", "export", "--actor=mallory")
			expect(t, r.Run("audit", "erase", selector, "--reason", "request 17"), 0, "3 erased")
			equal(t, "traces after", found(), 0)
			equal(t, "erasures", r.count("audit.events WHERE kind = 'erased' AND actor = 'officer' AND reason = 'request 17'"), 3)
			r.seal()
			expect(t, r.Run("audit", "verify"), 0)
			expect(t, r.Run("audit", "erase", id.String(), "--reason", "again"), 0, "erased before")
			expect(t, r.Run("audit", "replay", id.String()), 1, "has been erased")
			equal(t, "another job's output", r.OK("audit", "replay", bystander.String()), "second bystander\x00\xff\n")
			if r.submit(job.Job{Cmd: "another job", Key: "mallory"}) == id {
				t.Fatal("the key was not freed")
			}
		})
	}
}

func TestErasureSaysWhatItKept(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	labels := map[string]string{"user": "7"}
	sharing, other := r.finish(r.submit(job.Job{Cmd: "shared", Labels: labels})), r.finish(r.submit(job.Job{Cmd: "shared"}))
	foreign := r.finish(r.submitAs("other", "bob", store.Submission{Job: job.Job{Cmd: "shared", Labels: labels}}))
	held, queued := r.finish(r.submit(job.Job{Cmd: "held", Labels: labels})), r.submit(job.Job{Cmd: "queued", Labels: labels})
	r.OK("audit", "hold", held.String(), "--reason", "case")

	for _, args := range [][]string{{}, {"--tenant=default"}, {"--label=user=7", "--actor="}, {"--label=user=1", "--label=user=7"}, {sharing.String(), job.NewID().String()}} {
		expect(t, r.Run("audit", append([]string{"erase", "--reason=r"}, args...)...), 1)
	}
	equal(t, "erased by a bad command", r.count("audit.jobs WHERE erased_at IS NOT NULL"), 0)
	expect(t, r.Run("audit", "erase", "--label=user=7", "--tenant=default", "--reason=r"), 1,
		fmt.Sprintf("%s  erased; its code is kept, since job %s", sharing, other), held.String()+"  kept: it is held", queued.String()+"  kept: it has not ended")
	equal(t, "copies", r.count("audit.contents WHERE data = 'shared'"), 2)
	equal(t, "the last reference", r.OK("audit", "erase", other.String(), "--reason=r"), other.String()+"  erased\n")
	equal(t, "copies", r.count("audit.contents WHERE data = 'shared'"), 1)
	equal(t, "the other tenant's files", r.count("audit.files WHERE job_id = $1", foreign), 1)

	r.OK("audit", "hold", "--label=user=7", "--release", "--reason", "closed")
	r.OK("audit", "erase", held.String(), "--reason=r")
	r.seal()
	expect(t, r.Run("audit", "verify"), 0)
	expect(t, r.Run("audit", "show", held.String()), 0, "held", "reason=case", "released", "reason=closed", "succeeded, erased")
}

func TestPurge(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	old, held, queued := r.eventful("mallory"), r.eventful("held"), r.submit(job.Job{Cmd: "queued"})
	r.OK("audit", "hold", "--actor=held", "--reason", "case")
	r.seal()
	leaves, checkpoint := r.count("sandtrail.leaves"), tempFile(t, readFile(t, r.folder, "latest.checkpoint"))

	expect(t, r.Run("audit", "purge"), 1, "older-than")
	expect(t, r.Run("audit", "purge", "--older-than", "6m"), 1, "minutes or months")
	expect(t, r.Run("audit", "purge", "--older-than", "1d"), 0, "0 purged")
	expect(t, r.Run("audit", "purge", "--older-than", "0s", "--dry-run"), 0, "1 would be purged")
	equal(t, "jobs", r.count("audit.jobs"), 3)
	expect(t, r.Run("audit", "purge", "--older-than", "0s"), 0, old.String()+"  purged", held.String()+"  kept")
	equal(t, "jobs kept", r.count("audit.jobs WHERE job_id IN ($1, $2)", held, queued), 2)
	for _, view := range []string{"jobs", "executions", "files", "output_chunks", "security_events"} {
		equal(t, view, r.count("audit."+view+" WHERE job_id = $1", old), 0)
	}
	r.seal()
	equal(t, "leaves", r.count("sandtrail.leaves"), leaves+1)
	expect(t, r.Run("audit", "verify", "--checkpoint", checkpoint), 0)
	expect(t, r.Run("audit", "show", old.String()), 0, "purged", "older than 0s")
	expect(t, r.Run("audit", "replay", old.String()), 1, "has been purged")
}

// Whatever the order of acts, and while others submit the same content, the record stays whole.
func TestAnyHistoryVerifies(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	ctx, db, act := t.Context(), r.db, audit.Attribution{Actor: "officer", Reason: "test"}
	random := rand.New(rand.NewPCG(1, 2))
	trust, err := ledger.LoadTrustedKeys(ledger.PublicFile(r.key))
	testenv.Must(t, err)
	newJob := func() job.ID { return r.finish(r.submit(job.Job{Cmd: fmt.Sprint("echo ", random.IntN(4))}), "output") }
	ids := []job.ID{newJob()}
	r.seal()
	for range 60 {
		one, choice := query.Filter{IDs: []job.ID{ids[max(len(ids)-1-random.IntN(4), 0)]}}, random.IntN(8)
		acted := make(chan error)
		go func() {
			var err error
			switch choice {
			case 0, 1:
				_, _, err = erasure.Hold(ctx, db, one, choice == 0, act)
			case 2:
				err = erasure.Purge(ctx, db, time.Now(), "", act, false, func(erasure.Removal) error { return nil })
			case 3:
				err = r.sealer.Seal(ctx)
			default:
				_, err = erasure.Erase(ctx, db, erasure.Request{Filter: one, By: act, ContentOnly: choice%2 == 0})
			}
			acted <- err
		}()
		ids = append(ids, newJob())
		testenv.Must(t, <-acted)
		if report, err := ledger.Verify(ctx, db, trust, nil); err != nil || report.ProblemCount > 0 {
			t.Fatal(err, report.Problems)
		}
	}
	equal(t, "kinds of act", r.count("(SELECT DISTINCT kind FROM audit.events WHERE kind IN ('held', 'erased', 'purged')) AS kinds"), 3)
}
