package audit_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// In these statements, JOB is the job that is tampered with. It is the newest in the log.
const (
	deleteRows = `DELETE FROM sandtrail.jobs WHERE id = JOB; DELETE FROM sandtrail.results WHERE job_id = JOB;
		DELETE FROM sandtrail.executions WHERE job_id = JOB; DELETE FROM sandtrail.losses WHERE job_id = JOB;
		DELETE FROM sandtrail.chunks WHERE job_id = JOB; DELETE FROM sandtrail.contents WHERE sha256 IN (SELECT sha256 FROM sandtrail.files WHERE job_id = JOB);
		DELETE FROM sandtrail.files WHERE job_id = JOB;`
	deleteEvents = "DELETE FROM sandtrail.events WHERE job_id = JOB;"
	deleteLeaves = "DELETE FROM sandtrail.leaves WHERE job_id = JOB;"
	forgeStatus  = `UPDATE sandtrail.results SET status = 'succeeded' WHERE job_id = JOB;
		UPDATE sandtrail.events SET body = convert_to(replace(convert_from(body, 'UTF8'), 'failed', 'succeeded'), 'UTF8') WHERE job_id = JOB;`
)

// everyState fills a record with jobs in each state, and returns the last.
func (r *record) everyState() job.ID {
	r.finish(r.submit(job.Job{Cmd: "echo hello", Labels: map[string]string{"course": "cs101"}}), "hello\n")
	r.submit(job.Job{Cmd: "queued"})
	r.submit(job.Job{Cmd: "mismatch", CodeSHA256: strings.Repeat("0", 64)})
	r.submitAs("other", "redis", store.Submission{Refusal: "unreadable"})
	r.report(r.start(r.submit(job.Job{Cmd: "running"})), store.Report{Output: wrote("so far")})
	dying := r.start(r.submit(job.Job{Cmd: "cancelled while running"}))
	_, err := r.db.Cancel(r.T.Context(), "bob", []job.ID{r.submit(job.Job{Cmd: "cancelled"}), dying.ID})
	testenv.Must(r.T, err)
	r.report(dying, store.Report{Loss: &store.Loss{Reason: "gone"}})
	r.seal()
	id := r.eventful("mallory")
	r.seal()
	return id
}

func TestSuperuserIsCaught(t *testing.T) {
	t.Parallel()
	// The text must be said of the job, unless it begins with a colon.
	for _, c := range []struct{ name, sql, text string }{
		{"status", "UPDATE sandtrail.results SET status = 'succeeded' WHERE job_id = JOB", `audit.jobs shows status "succeeded", but the ledger has "failed"`},
		{"exit code", "UPDATE sandtrail.results SET exit_code = 0 WHERE job_id = JOB", "audit.executions shows exit_code"},
		{"label", `UPDATE sandtrail.jobs SET labels = labels || '{"who": "bob"}' WHERE id = JOB`, "audit.jobs shows labels"},
		{"code hash", "UPDATE sandtrail.jobs SET code_sha256 = repeat('0', 64) WHERE id = JOB", "audit.jobs shows code_sha256"},
		{"API key", "UPDATE sandtrail.jobs SET key_id = 'another' WHERE id = JOB", "audit.jobs shows key_id"},
		{"workspace", "INSERT INTO sandtrail.workspace_jobs VALUES (JOB, 'another')", "audit.jobs shows workspace"},
		{"byte of output", "UPDATE sandtrail.chunks SET data = set_byte(data, 0, 65) WHERE job_id = JOB AND seq = 3", "its output is not what was recorded"},
		{"chunk deleted", "DELETE FROM sandtrail.chunks WHERE job_id = JOB AND seq = 4", "it has 3 chunks of output, and 4 were recorded"},
		{"byte of code", "UPDATE sandtrail.contents SET data = 'echo innocent' WHERE data = 'echo mallory'", "the content of its file"},
		{"code deleted", "DELETE FROM sandtrail.contents WHERE data = 'echo mallory'", "audit.contents lacks its code file"},
		{"file deleted", "DELETE FROM sandtrail.files WHERE job_id = JOB AND role = 'stdin'", "its code and input files are not those"},
		{"arguments", "UPDATE sandtrail.jobs SET spec = spec || ' '::bytea WHERE id = JOB", "the stored job is not the one"},
		{"security event deleted", "DELETE FROM sandtrail.events WHERE job_id = JOB AND kind = 'security'", "its event at log index"},
		{"security event hidden", "UPDATE sandtrail.events SET type = 'x' WHERE job_id = JOB AND kind = 'security'", "audit.security_events shows type"},
		{"security event moved", "UPDATE sandtrail.events SET job_id = NULL WHERE job_id = JOB AND kind = 'security'", "audit.events shows its event"},
		{"job's rows deleted", deleteRows, "audit.jobs lacks the row"},
		{"whole job deleted", deleteRows + deleteEvents, "its event at log index"},
		{"newest events deleted", deleteRows + deleteEvents + deleteLeaves, ":the newest events were deleted"},
		{"newest events and checkpoint deleted", deleteRows + deleteEvents + deleteLeaves +
			"DELETE FROM sandtrail.checkpoints WHERE size > (SELECT count(*) FROM sandtrail.leaves)", ":the newest events were deleted"},
		{"leaf deleted", "DELETE FROM sandtrail.leaves WHERE log_index = 2", ":the log lacks its leaves 2 to 2"},
		{"event edited too", forgeStatus, "its event at log index"},
		{"leaf edited too", forgeStatus + `UPDATE sandtrail.leaves SET hashes = sha256('\x00'::bytea || body) || substr(hashes, 33)
			FROM sandtrail.events e WHERE e.id = event_id`, ":the log does not match the checkpoint"},
		{"private part edited", `UPDATE sandtrail.jobs SET actor = 'bob' WHERE id = JOB; UPDATE sandtrail.events SET actor = 'bob',
			private = convert_to(convert_from(private, 'UTF8')::jsonb || '{"actor": "bob"}' #>> '{}', 'UTF8') WHERE job_id = JOB AND kind = 'submitted'`, "event "},
		{"erased off the record", "SELECT sandtrail.forget('default', ARRAY[JOB]::uuid[])", "the private part of its submitted event is gone"},
		{"job inserted", `INSERT INTO sandtrail.jobs (id, submitted_at, attempts, tenant, priority, network_mode, labels)
			VALUES ('ffffffff-ffff-ffff-ffff-ffffffffffff', now(), 1, 'default', 'low', 'none', '{}')`, ":job ffffffff-ffff-ffff-ffff-ffffffffffff: audit.jobs shows a row"},
		{"event inserted", "SELECT sandtrail.record('held', JOB, NULL, now(), '{}', NULL); DELETE FROM sandtrail.unsealed", "its held event"},
		{"second end appended", `SELECT sandtrail.record('ended', JOB, 2, now(), '{"status": "succeeded"}', NULL)`, "its ended event cannot follow"},
		{"checkpoint forged", "UPDATE sandtrail.checkpoints SET note = replace(note, 'v1', 'v2')", ":the checkpoint in the database"},
		{"view redefined", "CREATE OR REPLACE VIEW audit.files AS SELECT job_id, role, path, sha256, size FROM sandtrail.files WHERE job_id <> JOB", "its code and input"},
		{"summary redefined", `CREATE OR REPLACE VIEW audit.code AS SELECT code_sha256, tenant, submitted_at AS first_seen, submitted_at AS last_seen,
			0::bigint AS runs FROM sandtrail.jobs WHERE code_sha256 IS NOT NULL`, ":audit.code does not agree"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := newRecord(t)
			id := r.everyState()
			expect(t, r.Run("audit", "verify"), 0, "0 not sealed")
			r.exec(strings.ReplaceAll(c.sql, "JOB", "'"+id.String()+"'"))
			text, general := strings.CutPrefix(c.text, ":")
			if !general {
				text = fmt.Sprintf("job %s: %s", id, text)
			}
			expect(t, r.Run("audit", "verify"), 1, text)
		})
	}
}

// Each column of each table of evidence is changed in turn, so that a new one cannot go unchecked.
func TestEveryColumnIsCovered(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	id := r.everyState()
	r.OK("audit", "hold", id.String(), "--reason", "case")
	r.OK("audit", "replay", id.String())
	r.seal()
	trust, err := ledger.LoadTrustedKeys(ledger.PublicFile(r.key))
	testenv.Must(t, err)
	changes := map[string]string{
		"text": "coalesce(%s, '') || 'x'", "bytea": `coalesce(%s, '') || '\x20'::bytea`, "jsonb": `%s || '{"x": "y"}'`,
		"integer": "coalesce(%s, 0) + 100", "bigint": "coalesce(%s, 0) + 100", "numeric": "coalesce(%s, 0) + 1", "boolean": "NOT coalesce(%s, false)",
		"uuid": "coalesce(nullif(%[1]s, %[1]s), gen_random_uuid())", "timestamp with time zone": "coalesce(%s, now()) + interval '1 microsecond'",
	}
	// No view shows jobs.attempts, an event's id only names its row, and small content has no object.
	rows, _ := r.db.DB().Query(t.Context(), `
		SELECT table_name, column_name, data_type FROM information_schema.columns
		WHERE table_schema = 'sandtrail' AND table_name IN ('jobs', 'files', 'contents', 'executions', 'losses', 'results', 'chunks', 'events', 'holds', 'reads')
			AND (table_name, column_name) NOT IN (('jobs', 'attempts'), ('events', 'id'), ('contents', 'object'), ('contents', 'external'))`)
	columns, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct{ Table, Name, Type string }])
	testenv.Must(t, err)
	for _, c := range columns {
		report, err := ledger.Verify(t.Context(), r.db, trust, nil)
		if err != nil || report.ProblemCount > 0 {
			t.Fatalf("before %v: %v %v", c, err, report.Problems)
		}
		r.exec(fmt.Sprintf("CREATE TABLE kept AS TABLE sandtrail.%s; UPDATE sandtrail.%[1]s SET %s = %s", c.Table, c.Name, fmt.Sprintf(changes[c.Type], c.Name)))
		if report, _ := ledger.Verify(t.Context(), r.db, trust, nil); report.ProblemCount == 0 {
			t.Errorf("a change of %s.%s was not noticed", c.Table, c.Name)
		}
		r.exec(fmt.Sprintf("DELETE FROM sandtrail.%s; INSERT INTO sandtrail.%[1]s OVERRIDING SYSTEM VALUE TABLE kept; DROP TABLE kept", c.Table))
	}
	if len(columns) < 50 {
		t.Fatalf("only %d columns were tried", len(columns))
	}
}

func TestLogSignedAnewWithAnotherKey(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	id := r.everyState()
	r.exec(strings.ReplaceAll(forgeStatus, "JOB", "'"+id.String()+"'") +
		"TRUNCATE sandtrail.leaves, sandtrail.checkpoints; INSERT INTO sandtrail.unsealed SELECT id FROM sandtrail.events")
	forger := *r
	forger.key, forger.folder, _ = newKey(t)
	testenv.Must(t, forger.newSealer().Seal(t.Context()))
	expect(t, r.With("SANDTRAIL_LEDGER_CHECKPOINTS=").Run("audit", "verify"), 1, "not signed by a trusted key")
	expect(t, r.Run("audit", "verify"), 1, "does not match the checkpoint")
}
