package audit_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// withheld has what a producer may use and a confined role may not. Today's client needs none of it.
var withheld = strings.Fields(`
	audit.jobs sandtrail.blobs sandtrail.isolations sandtrail.offers sandtrail.runtimes sandtrail.snapshot_quotas sandtrail.tenants sandtrail.weights
	sandtrail.workers adopt_blob_store record_reads refuse_whole requires_vm snapshot_quota snapshot_usage`)

// ofNoTenant has the tables that are the same for all.
var ofNoTenant = strings.Fields("sandtrail.migrations sandtrail.fleet sandtrail.secret_keys sandtrail.blob_store")

// probes has, for each function, calls that reach for the tenant or the job that is put in for TENANT or JOB. Those of
// objects have none: an object's id is random, and only its maker learns it.
var probes = map[string][]string{
	"confined_tenant": nil, "begin_object": nil, "put_part": nil, "abandon_object": nil,
	"submit": {
		"(TENANT, 'a', NULL, '[]', '{}', '{}')", "('own', 'a', BATCH, '[]', '{}', '{}')",
		"('own', 'a', NULL, SUBMISSION || jsonb_build_object('rerun_of', JOB))", "('own', 'a', NULL, SUBMISSION || jsonb_build_object('id', PURGED))",
		"('own', 'a', NULL, SUBMISSION || jsonb_build_object('needs', jsonb_build_object('tenant', TENANT)::text))",
	},
	"describe_batch":  {"(TENANT, gen_random_uuid(), NULL, NULL)", "('own', BATCH, NULL, NULL)", "('own', JOB, NULL, NULL)", "('own', gen_random_uuid(), ARRAY[JOB], NULL)"},
	"resend_webhook":  {"(TENANT, JOB, 'a')"},
	"close_workspace": {"(TENANT, 'w', 'a')"},
	"reach_workspace": {"(TENANT, 'w', 'a', '{}', NULL)"},
	"keep_snapshot":   {"(TENANT, 'w', 'a', gen_random_uuid())"},
	"delete_snapshot": {"(TENANT, gen_random_uuid(), 'a')"},
	"add_preview":     {"(TENANT, 'w', 'a', 'digest', 80, '1 hour')"},
	"revoke_previews": {"(TENANT, 'w', 'a')"},
	"find_contents":   {"(TENANT, '{}')"},
	"read_content":    {"(TENANT, 'hash', 0)"},
	"upload_whole":    {"(TENANT, NULL, '{}', '{}')", "('own', JOB, '{}', '{}')"},
	"link_object":     {"(TENANT, NULL, 'hash', 1, sandtrail.begin_object(true))", "('own', JOB, 'hash', 1, sandtrail.begin_object(true))"},
	// This one passes over the jobs of others, as it does over ids that name none.
	"cancel": nil,
}

// tenantRows gives a tenant rows in every table that a producer reads, and returns what stands in for it in probes.
func (r *record) tenantRows(tenant string) *strings.Replacer {
	submit := func(j job.Job) job.ID { return r.submitAs(tenant, "bob", store.Submission{Job: j}) }
	purged, running, batch := r.finish(submit(job.Job{Cmd: "purged"})), submit(job.Job{Cmd: "running"}), job.NewID()
	r.OK("audit", "purge", "--tenant", tenant, "--older-than=0s")
	r.report(r.start(running), store.Report{Output: wrote("output")})
	submit(job.Job{Cmd: "rejected", Workspace: "w", CodeSHA256: strings.Repeat("0", 64)})
	r.exec("UPDATE sandtrail.jobs SET batch = $1 WHERE id = $2", batch, running)
	r.exec(`INSERT INTO sandtrail.workspaces (tenant, name, host, memory, needs, image_digest, limits) VALUES ($1, 'w', 'host1', 1, '{}', '', '{}')`, tenant)
	r.exec(`INSERT INTO sandtrail.snapshots VALUES (gen_random_uuid(), $1, true, now(), 0, 0, '', '{}', NULL, '{}', gen_random_uuid())`, tenant)
	id := func(id job.ID) string { return "'" + id.String() + "'::uuid" }
	return strings.NewReplacer("TENANT", "'"+tenant+"'::text", "JOB", id(running), "BATCH", id(batch), "PURGED", id(purged))
}

func TestConfinedRole(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	own := r.tenantRows("own")
	confined, unassigned := testenv.Store(t, testenv.Login(t, r.db, r.url, "tenant")), testenv.Store(t, testenv.Login(t, r.db, r.url, "tenant"))
	producer := testenv.Store(t, testenv.Login(t, r.db, r.url, "producer"))
	user := func(db *store.Store) string { return testenv.Query[string](t, db, "SELECT user") }
	rights := func(db *store.Store) (tables, functions []string) {
		const inSchemas = " IN ('sandtrail'::regnamespace, 'audit'::regnamespace)"
		return testenv.Query[[]string](t, r.db, `SELECT ARRAY(SELECT relnamespace::regnamespace || '.' || relname FROM pg_class WHERE relnamespace`+inSchemas+`
				AND relkind NOT IN ('i', 'c') AND has_any_column_privilege($1, oid, 'SELECT, INSERT, UPDATE'))`, user(db)),
			testenv.Query[[]string](t, r.db, `SELECT ARRAY(SELECT proname FROM pg_proc WHERE pronamespace`+inSchemas+` AND has_function_privilege($1, oid, 'EXECUTE'))`, user(db))
	}
	tables, functions := rights(confined)
	equal(t, "rights before any role is confined", len(tables)+len(functions), 0)
	expect(t, r.Run("worker", "tenants", "confine", "own", user(producer)), 1, "IN ROLE sandtrail_tenant")
	both := user(testenv.Store(t, testenv.Login(t, r.db, r.url, "tenant")))
	r.exec("GRANT sandtrail_producer TO " + both)
	expect(t, r.Run("worker", "tenants", "confine", "own", both), 1, "wider rights of sandtrail_producer")
	r.OK("worker", "tenants", "confine", "own", user(confined))
	equal(t, "changes", r.count("audit.changes WHERE (what, subject, tenant, actor) = ('confinement_set', $1, 'own', 'officer')", user(confined)), 1)

	tables, functions = rights(confined)
	for _, right := range slices.Concat(rights(producer)) {
		if granted := slices.Contains(tables, right) || slices.Contains(functions, right); granted == slices.Contains(withheld, right) {
			t.Errorf("a producer has %s: either grant and confine it in grant_tenant_role, or list it as withheld", right)
		}
	}

	rows := func(db *store.Store, table string) string {
		return testenv.Query[string](t, db, "SELECT coalesce(string_agg(t::text, ' ' ORDER BY t::text), '') FROM "+table+" t")
	}
	tables = slices.DeleteFunc(tables, func(table string) bool { return slices.Contains(ofNoTenant, table) })
	before, all := map[string]string{}, map[string]string{}
	for _, table := range tables {
		before[table], all[table] = rows(confined, table), rows(r.db, table)
	}
	other := r.tenantRows("other")
	for _, table := range tables {
		if before[table] == "" || rows(r.db, table) == all[table] {
			t.Errorf("%s shows the role nothing, or tenantRows gives it no rows", table)
		}
		equal(t, "what "+table+" shows once another tenant has rows", rows(confined, table), before[table])
		equal(t, "what it shows a role with no tenant", rows(unassigned, table), "")
		equal(t, "what it shows an unconfined producer", rows(producer, table), rows(r.db, table))
		// A condition that fails on another tenant's row must not meet it.
		equal(t, "rows met", testenv.Query[int](t, confined, "SELECT count(*) FROM "+table+" t WHERE 1 / (t::text NOT LIKE '%other%')::integer = 0"), 0)
	}

	const submission = `jsonb_build_array(jsonb_build_object('id', gen_random_uuid(), 'attempts', 1, 'priority', 'low', 'network_mode', 'none', 'needs', '{}')`
	try := func(db *store.Store, call string) error {
		if before, after, found := strings.Cut(call, "SUBMISSION"); found {
			call = before + submission + after + ", '{}', '{}')"
		}
		tx, err := db.DB().Begin(t.Context())
		testenv.Must(t, err)
		defer tx.Rollback(t.Context())
		_, err = tx.Exec(t.Context(), "SELECT sandtrail."+call)
		return err
	}
	slices.Sort(functions)
	equal(t, "the functions that have probes", fmt.Sprint(slices.Sorted(maps.Keys(probes))), fmt.Sprint(functions))
	for name, calls := range probes {
		for _, call := range calls {
			testenv.Must(t, try(confined, name+own.Replace(call)))
			testenv.Must(t, try(producer, name+other.Replace(call)))
			for db, arguments := range map[*store.Store]*strings.Replacer{confined: other, unassigned: own} {
				if err := try(db, name+arguments.Replace(call)); !store.IsPermissionDenied(err) || !strings.Contains(err.Error(), "the role "+user(db)) {
					t.Errorf("%s%s: got %v, want a refusal", name, call, err)
				}
			}
		}
	}
	const cancel = "SELECT count(*) FROM sandtrail.cancel(ARRAY[JOB], 'a')"
	equal(t, "others' jobs cancelled", testenv.Query[int](t, confined, other.Replace(cancel))+testenv.Query[int](t, unassigned, own.Replace(cancel)), 0)
	equal(t, "its own", testenv.Query[int](t, confined, own.Replace(cancel)), 1)
	equal(t, "cancellations on the record", r.count("audit.events WHERE kind = 'cancelled'"), 1)

	if err := try(confined, "submit('other', 'a', NULL, '[]', '{}', '{}') FROM set_config('role', 'sandtrail_tenant', true)"); !store.IsPermissionDenied(err) {
		t.Errorf("after a change of role: got %v, want a refusal", err)
	}
}
