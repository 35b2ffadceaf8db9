package audit_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// cosign seals the record, and asks a witness as a worker that has just started would.
func (r *record) cosign(w *testenv.Witness) error {
	r.T.Helper()
	r.seal()
	witness, err := ledger.NewWitness(w.URL, w.Key)
	testenv.Must(r.T, err)
	return ledger.NewCosigner(r.db, r.key, []ledger.Witness{witness}, prometheus.NewRegistry()).Cosign(r.T.Context())
}

func (r *record) refusedBy(w *testenv.Witness, why string) {
	r.T.Helper()
	if err := r.cosign(w); err == nil || !strings.Contains(err.Error(), why) {
		r.T.Fatalf("the witness answered %v, want a refusal with %q", err, why)
	}
}

// withoutFolder returns the record as someone has it who keeps no checkpoint, and has forgotten the last.
func (r record) withoutFolder() *record {
	r.Shell, r.folder = r.With("SANDTRAIL_LEDGER_CHECKPOINTS="), ""
	r.sealer = r.newSealer()
	return &r
}

// sealAnew throws the log away from an index on, so that the next seal appends those events as they now are.
func (r *record) sealAnew(from int) {
	r.T.Helper()
	r.exec(fmt.Sprintf(`WITH gone AS (DELETE FROM sandtrail.leaves WHERE log_index >= %d RETURNING event_id)
		INSERT INTO sandtrail.unsealed SELECT event_id FROM gone WHERE event_id IN (SELECT id FROM sandtrail.events);
		DELETE FROM sandtrail.checkpoints WHERE size > %[1]d`, from))
	r.sealer = r.newSealer()
	r.seal()
}

func TestKeyHolderIsCaughtByAWitness(t *testing.T) {
	t.Parallel()
	r, w := newRecord(t).withoutFolder(), testenv.StartWitness(t, "witness.test/one")
	first := r.finish(r.submit(job.Job{Cmd: "first"}))
	r.refusedBy(w, "worker keys ledger origin")
	expect(t, r.Run("audit", "verify", "--witness", w.Key), 1, "witness.test/one has not cosigned this log")
	expect(t, r.Run("audit", "verify", "--witness", w.Key, "--receipt", tempFile(t, r.OK("audit", "receipt", "--no-content", first.String()))), 1, "no cosignature")
	w.Follow(r.Shell)
	testenv.Must(t, r.cosign(w))
	id := r.eventful("mallory")
	testenv.Must(t, r.cosign(w))
	// A worker that never stored a cosignature learns from the witness where to go on.
	r.exec("DELETE FROM sandtrail.cosignatures WHERE size > 3")
	r.finish(r.submit(job.Job{Cmd: "last"}))
	testenv.Must(t, r.cosign(w))
	size := r.count("sandtrail.leaves")
	expect(t, r.Run("audit", "verify", "--witness", tempFile(t, "\uFEFF"+w.Key+"\r\n"), "--witnessed-within", "1h"), 0, fmt.Sprintf("cosigned %d events at 20", size))
	expect(t, r.Run("audit", "verify", "--witness", "witness.test/one+00000000+AAAA"), 2, "not a witness's key")
	expect(t, r.Run("audit", "verify", "--witness", ledger.PublicFile(r.key)), 2, "the ledger's own key")

	state, err := ledger.ReadState(t.Context(), r.db)
	testenv.Must(t, err)
	if seen := state.Witnesses[0]; seen.Key != w.Key || seen.Status != ledger.WitnessCosigning || seen.Size != int64(size) || time.Since(*seen.CosignedAt).Abs() > time.Hour {
		t.Fatalf("the witness's state: %+v", seen)
	}

	// A receipt and a manifest carry the first cosignature that covers them.
	receipt := r.OK("audit", "receipt", "--no-content", first.String())
	check := func(receipt string) testenv.Output {
		return r.With("SANDTRAIL_DATABASE_URL=").Run("audit", "verify", "--json", "--witness", w.Key, "--receipt", tempFile(t, receipt))
	}
	equal(t, "the size that was first cosigned", decodeLines[ledger.VerifiedJob](t, check(receipt).Stdout)[0].Witnesses[0].Size, 3)
	withCosignatures := func(receipt, from string) string {
		into := decodeLines[map[string]json.RawMessage](t, receipt)[0]
		into["cosignatures"] = decodeLines[map[string]json.RawMessage](t, from)[0]["cosignatures"]
		text, _ := json.Marshal(into)
		return string(text)
	}
	honest := r.OK("audit", "receipt", "--no-content", id.String())
	expect(t, check(honest), 0)
	expect(t, check(withCosignatures(honest, receipt)), 1, "does not cover its ended event")
	backup := r.dump()

	// Each attacker has the database and the key, and leaves a record that is whole to anyone who asks no witness.
	attack := func(name string, play func(*testing.T, *record)) {
		t.Run(name, func(t *testing.T) {
			attacker := *r
			attacker.T = t
			play(t, attacker.restore(backup))
		})
	}
	attack("rewrite", func(t *testing.T, r *record) {
		r.exec(strings.ReplaceAll(forgeStatus, "JOB", "'"+id.String()+"'"))
		r.sealAnew(3)
		r.OK("audit", "verify")
		r.refusedBy(w, "does not extend")
		expect(t, r.Run("audit", "verify", "--witness", w.Key), 1, "does not match the checkpoint in a cosignature of witness.test/one")
		forged := r.OK("audit", "receipt", "--no-content", id.String())
		expect(t, check(forged), 1, "does not cover its ended event")
		r.exec("DELETE FROM sandtrail.cosignatures WHERE size > 3")
		r.refusedBy(w, "does not extend")
		expect(t, r.Run("audit", "verify", "--witness", w.Key), 1, fmt.Sprintf("has cosigned only the first 3 of %d events", size))
		expect(t, check(r.OK("audit", "receipt", "--no-content", id.String())), 1, "no cosignature")
	})
	attack("cut short and fork", func(t *testing.T, r *record) {
		for _, gone := range testenv.Query[[]string](t, r.db, "SELECT array_agg(id::text) FROM sandtrail.jobs WHERE id <> $1", first) {
			r.exec(strings.ReplaceAll(deleteRows+deleteEvents, "JOB", "'"+gone+"'"))
		}
		r.sealAnew(3)
		r.OK("audit", "verify")
		expect(t, r.Run("audit", "verify", "--witness", w.Key), 1, "the newest events were deleted")
		// With only the older cosignature left, its age gives the attacker away, since the witness will not renew it.
		r.exec("DELETE FROM sandtrail.cosignatures WHERE size > 3; UPDATE sandtrail.cosignatures SET received_at = now() - interval '1 hour'")
		r.refusedBy(w, "more than the database has")
		expect(t, r.Run("audit", "verify", "--witness", w.Key, "--witness-age", "1ns"), 1, "last cosigned this log")
		for range size/3 + 1 {
			r.finish(r.submit(job.Job{Cmd: "another history"}))
		}
		r.refusedBy(w, "does not extend")
		r.OK("audit", "verify")
		expect(t, r.Run("audit", "verify", "--witness", w.Key), 1, "has cosigned only the first 3")
	})
	attack("another log", func(t *testing.T, r *record) {
		r.exec("UPDATE sandtrail.fleet SET id = gen_random_uuid()")
		r.sealAnew(0)
		r.refusedBy(w, "does not know this log")
		expect(t, r.Run("audit", "verify", "--witness", w.Key), 1, "is of the log")
	})
	attack("backdate", func(t *testing.T, r *record) {
		r.exec("INSERT INTO sandtrail.holds VALUES ($1)", first)
		r.exec("SELECT sandtrail.record_act('held', $1, now() - interval '30 days', '{}', 'officer', 'in good time')", first)
		testenv.Must(t, r.cosign(w))
		expect(t, r.Run("audit", "verify", "--witness", w.Key), 0, "attested to within 259")
		expect(t, r.Run("audit", "verify", "--witness", w.Key, "--witnessed-within", "1h"), 1, fmt.Sprintf("job %s: the time of the event at log index %d", first, size))
	})
}
