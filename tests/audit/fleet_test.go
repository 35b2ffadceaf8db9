package audit_test

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sandtrail/sandtrail/internal/audit/rerun"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestFleetUnderItsRoles(t *testing.T) {
	t.Parallel()
	_, _, variables := newKey(t)
	f := testenv.NewFleet(t, variables...)
	as := func(role string) testenv.Shell {
		return f.With("SANDTRAIL_DATABASE_URL=" + testenv.Login(t, f.Store, f.DatabaseURL, role))
	}
	producer, auditor, reader, eraser := as("producer"), as("auditor"), as("reader"), as("eraser")
	run := func(args ...string) string {
		return decodeLines[job.Result](t, producer.Run("enqueue", append([]string{"run", "--json"}, args...)...).Stdout)[0].ID.String()
	}
	queued := strings.TrimSpace(producer.OK("enqueue", "run", "--detach", "--cmd", "sleep 1000"))
	expect(t, producer.Run("audit", "rerun", queued), 2, "still queued")
	producer.OK("enqueue", "cancel", queued)
	expect(t, producer.Run("audit", "rerun", queued), 2, "before it started")

	worker := as("worker").Worker("run", "--slots", "2")
	same := run("--key", "k", "--label", "user=7", "--env", "A=b", "--cmd", "echo $A; echo err >&2; exit 3")
	// These differ only in the middle, which a result leaves out.
	varying := run("--cmd", "seq 200000; echo $SRANDOM$SRANDOM; seq 200000")
	as("worker").OK("worker", "status")
	equal(t, "logs", producer.OK("enqueue", "logs", same), "b\n")

	again := decodeLines[rerun.Comparison](t, producer.OK("audit", "rerun", "--json", same))[0]
	equal(t, "reruns like the original", testenv.Query[int](t, f.Store, `
		SELECT count(*) FROM audit.jobs j JOIN audit.executions a ON a.job_id = j.job_id JOIN audit.executions b ON b.job_id = j.rerun_of
		WHERE j.job_id = $1 AND j.rerun_of = $2 AND (a.spec_sha256, a.image_digest, a.exit_code) = (b.spec_sha256, b.image_digest, 3)`, again.Rerun, same), 1)
	expect(t, producer.Run("audit", "rerun", varying), 1, "stdout, line 200001")

	auditor.OK("audit", "list")
	auditor.OK("audit", "show", same)
	auditor.OK("audit", "export", "events")
	auditor.OK("audit", "receipt", "--no-content", same)
	expect(t, auditor.Run("audit", "verify"), 2, "needs the role sandtrail_reader")
	expect(t, auditor.Run("audit", "replay", same), 1, "needs the role sandtrail_reader")
	expect(t, auditor.Run("audit", "receipt", same), 1, "--no-content")
	expect(t, reader.Run("audit", "erase", same, "--reason=r"), 1, "needs the role sandtrail_eraser")
	expect(t, reader.Run("audit", "rerun", same), 2, "needs the role sandtrail_producer")
	equal(t, "the replay", reader.Run("audit", "replay", same), testenv.Output{Stdout: "b\n", Stderr: "err\n"})
	reader.OK("audit", "verify", "--receipt", tempFile(t, reader.OK("audit", "receipt", varying)))

	eraser.OK("audit", "hold", varying, "--reason=r")
	expect(t, eraser.Run("audit", "erase", "--label=user=7", "--reason=r"), 0, "2 erased")
	expect(t, producer.Run("audit", "rerun", same), 2, "has been erased")
	expect(t, eraser.Run("audit", "purge", "--older-than=0s"), 0, "4 purged and 1 held")

	worker.Signal(syscall.SIGTERM)
	if out := worker.Wait(); out.Code != 0 || strings.Contains(out.Stderr, "permission denied") {
		t.Fatalf("the worker: %+v", out)
	}
	expect(t, reader.Run("audit", "verify"), 0, " 0 not sealed")
	expect(t, producer.Run("audit", "rerun", varying), 2, "no worker is taking jobs")
}

func TestRerunNamesAMissingImage(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	id := r.finish(r.submit(job.Job{Cmd: "true"}))
	_, err := r.db.Leave(t.Context(), r.worker)
	testenv.Must(t, err)
	shell := r.With("SANDTRAIL_REDIS_URL="+testenv.Redis(t), "SANDTRAIL_POOL_WARM=none", "SANDTRAIL_LEDGER_KEY=")
	shell.Worker("run", "--slots", "1").AwaitStderr("does not seal")
	expect(t, shell.Run("audit", "rerun", id.String()), 2, "lacks the image sha256:abab")
	equal(t, "reruns left waiting", r.count("audit.jobs WHERE finished_at IS NULL"), 0)
}

func TestRights(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	r.everyState()
	const readers = "producer reader"
	statements := map[string]string{
		"SELECT FROM audit.jobs": "producer auditor reader eraser", "SELECT FROM audit.events": "auditor reader eraser",
		"SELECT FROM audit.output_chunks": "reader", "SELECT FROM audit.contents": "reader",
		"SELECT FROM sandtrail.chunks": readers, "SELECT FROM sandtrail.blobs": readers, "SELECT spec FROM sandtrail.jobs": readers + " worker",
		"SELECT sandtrail.submit('t', 'a', NULL, '[]', '{}', '{}')": "producer worker", "SELECT sandtrail.cancel('{}', 'a')": "producer",
		"SELECT sandtrail.report(NULL, NULL, 1, '{}', NULL, NULL, NULL)": "worker", "SELECT sandtrail.park('{}')": "worker",
		"SELECT sandtrail.hold('{}', true, 'a', 'r')": "eraser", "SELECT sandtrail.remove('erased', 't', '{}', 'a', 'r')": "eraser",
		"SELECT sandtrail.record_export('jobs', NULL, 'a')": "auditor reader", "SELECT sandtrail.record_restart('x', 'a', 'r')": "worker",
		"SELECT sandtrail.record('erased', NULL, NULL, now(), '{}', NULL)": "", "SELECT sandtrail.forget('t', '{}')": "",
		"SELECT sandtrail.grant_roles()": "", "UPDATE sandtrail.results SET status = 'succeeded'": "", "DELETE FROM sandtrail.events": "",
		"DELETE FROM audit.output_chunks": "", "TRUNCATE sandtrail.leaves": "",
	}
	for _, role := range []string{"producer", "worker", "auditor", "reader", "eraser", "nobody"} {
		db := testenv.Store(t, testenv.Login(t, r.db, r.url, role))
		for sql, allowed := range statements {
			_, err := db.DB().Exec(t.Context(), sql)
			refusal, _ := errors.AsType[*pgconn.PgError](err)
			if slices.Contains(strings.Fields(allowed), role) {
				testenv.Must(t, err)
			} else if refusal == nil || refusal.Code != "42501" {
				t.Errorf("%s: %s: %v, want a refusal", role, sql, err)
			}
		}
		equal(t, "tables that "+role+" may write to", testenv.Query[string](t, db, `
			SELECT coalesce(string_agg(relname, ' '), '') FROM pg_class WHERE relnamespace IN ('sandtrail'::regnamespace, 'audit'::regnamespace)
				AND relkind IN ('r', 'v') AND has_table_privilege(oid, 'INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')`), "")
	}
	equal(t, "functions that anyone may call", r.count("pg_proc WHERE pronamespace = 'sandtrail'::regnamespace AND has_function_privilege('public', oid, 'EXECUTE')"), 0)
}

func TestOwnerWhoMayNotCreateRoles(t *testing.T) {
	t.Parallel()
	superuser := testenv.EmptyDatabase(t)
	admin := testenv.Store(t, superuser)
	owner := testenv.Store(t, testenv.Login(t, admin, superuser, "nobody"))
	_, err := admin.DB().Exec(t.Context(), testenv.Query[string](t, owner, "SELECT format('ALTER DATABASE %I OWNER TO %I', current_database(), user)"))
	testenv.Must(t, err)
	testenv.Must(t, owner.Migrate(t.Context()))
	equal(t, "an auditor's right", testenv.Query[bool](t, owner, "SELECT has_table_privilege('sandtrail_auditor', 'audit.jobs', 'SELECT')"), true)

	// The cluster has the roles by now, so the same functions are tried for roles that it lacks.
	renamed := testenv.Query[string](t, owner, `SELECT string_agg(replace(pg_get_functiondef(f), '''sandtrail_', '''absent_'), ';')
		FROM unnest('{sandtrail.grant_v1_roles, sandtrail.grant_roles}'::regproc[]) AS f`)
	_, err = owner.DB().Exec(t.Context(), renamed+"; SELECT sandtrail.grant_roles()")
	testenv.Must(t, err)
	equal(t, "a role was made", testenv.Query[bool](t, owner, "SELECT to_regrole('absent_auditor') IS NOT NULL"), false)
}
