package audit_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/store"
)

func TestChanges(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	r.seal()
	admin := r.With("SANDTRAIL_ACTOR=admin", "SANDTRAIL_SECRETS_KEY="+t.TempDir()+"/secrets.key")
	newKey := func() string {
		return decodeLines[store.APIKey](t, admin.OK("worker", "keys", "create", "--tenant=t1", "--actor=robot", "--scopes=read", "--json"))[0].ID
	}
	active, revoked := newKey(), newKey()
	for _, command := range []string{
		"keys revoke " + revoked, "keys revoke " + revoked, "tenants set t1 --max-running 3", "tenants set t2 --max-queued 1 --weight 2 --snapshot-quota 1GiB --isolation vm",
		"tenants unset t2", "keys webhook --tenant t1 --rotate", "keys ledger rotate", "keys secrets create", "keys secrets rotate",
	} {
		admin.OK("worker", strings.Fields(command)...)
	}
	r.seal()
	r.exec("UPDATE sandtrail.tenants SET max_running = 4")
	admin.With("SANDTRAIL_API_WEBHOOK_KEYS="+strings.Repeat("hunter2", 8), "SANDTRAIL_REDIS_URL="+testenv.Redis(t)).API()

	const config = `{"ceilings": {"memory": "3GiB"}, "netguard": {"allow": ["allowed.test"], "proxy": "http://user:hunter2@127.0.0.1:1"},
		"credentials": {"llm": {"url": "https://llm.test/v1", "header": "Authorization", "value": "hunter2", "tenants": ["t1"]}},
		"packages": {"pip_index": "https://user:hunter2@index.test/hunter2/simple?token=hunter2"},
		"runtimes": {"own": {"extends": "bash", "env": ["TOKEN=hunter2"], "install": ["fetch", "https://user:hunter2@own.test/?hunter2"]}}}`
	worker := admin.With("SANDTRAIL_DATABASE_URL="+testenv.Login(t, r.db, r.url, "worker"), "SANDTRAIL_REDIS_URL="+testenv.Redis(t), "SANDTRAIL_HOST=host2").
		Worker("run", "--slots", "0", "--config", tempFile(t, config))
	worker.Signal(syscall.SIGTERM)
	worker.Wait()

	auditor := r.as("auditor")
	list := func(flags ...string) (kinds []string) {
		for _, c := range decodeLines[query.Change](t, auditor.OK("audit", append([]string{"changes", "--json"}, flags...)...)) {
			if kinds = append(kinds, string(c.What)); !slices.Contains(query.ChangeKinds, c.What) {
				t.Errorf("--what does not know %s", c.What)
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(kinds)))
	}
	equal(t, "the administrator's changes", fmt.Sprint(list("--actor=admin")), "[caps_set caps_unset isolation_set isolation_unset key_created key_revoked "+
		"ledger_key_rotated secrets_key_rotated secrets_key_used snapshot_quota_set snapshot_quota_unset webhook_secret_encrypted webhook_secret_rotated "+
		"weight_set weight_unset worker_policy]")
	equal(t, "a tenant's", fmt.Sprint(list("--tenant=t1")), "[caps_set key_created key_revoked webhook_secret_encrypted webhook_secret_rotated]")
	equal(t, "those that name only a role", testenv.Query[string](t, r.db, "SELECT string_agg(what, ' ' ORDER BY event_id) FROM audit.changes WHERE actor = database_role"),
		"ledger_key_used caps_set")
	equal(t, "revocations", r.count("audit.changes WHERE what = 'key_revoked' AND subject = $1", revoked), 1)
	equal(t, "uses of the rotated keys", r.count(`audit.changes a, audit.changes b WHERE a.what LIKE '%_key_rotated' AND b.what LIKE '%_key_used'
		AND (a.subject = b.subject OR a.subject LIKE 'sandtrail+' || b.subject || '+%')`), 2)
	expect(t, auditor.Run("audit", "changes", "--subject=t1", "--what=caps-set"), 0, `{"max_queued":null,"max_running":3}`)

	policy := decodeLines[query.Change](t, auditor.OK("audit", "changes", "--what=worker_policy", "--subject=host2", "--json"))[0].Detail
	expect(t, testenv.Output{Stdout: string(policy["policy"])}, 0, "3GiB", "allowed.test", "llm.test", "index.test", "own.test", "TOKEN")
	var hash string
	testenv.Must(t, json.Unmarshal(policy["sha256"], &hash))
	equal(t, "the policy's hash", hash, testenv.Query[string](t, r.db, "SELECT encode(sha256(convert_to($1::jsonb::text, 'UTF8')), 'hex')", policy["policy"]))
	equal(t, "whether a secret is on the record", r.holds("hunter2"), false)
	r.seal()
	expect(t, r.as("reader").Run("audit", "verify"), 0)

	const keys = "sandtrail.api_keys"
	r.notices(keys, "UPDATE "+keys+" SET revoked_at = NULL", "the API key "+revoked+" is not revoked")
	for _, change := range []string{"scopes = '{read,admin}'", "tenant = '*'", "actor = 'bob'", "expires_at = NULL", "sha256 = sha256(sha256)"} {
		r.notices(keys, "UPDATE "+keys+" SET "+change, "the API key "+active+" has")
	}
	r.notices("sandtrail.tenants", "DELETE FROM sandtrail.tenants", "the setting caps of t1 is unset")
	r.notices("sandtrail.retention", "INSERT INTO sandtrail.retention VALUES ('*', '1 day')", "the setting retention of *")
	r.notices("sandtrail.events", "UPDATE sandtrail.events SET actor = 'bob' WHERE kind = 'changed'", "audit.changes lacks the change")
	equal(t, "problems", r.findings(), "")

	// With the triggers on too, what gives access is found, until the key is revoked.
	r.exec("UPDATE " + keys + " SET revoked_at = NULL; INSERT INTO " + keys + " VALUES ('added', 'hash', '*', 'bob', '{read}')")
	expect(t, r.Run("audit", "verify"), 1, "the API key added was added off the record", revoked+" is not revoked")
	admin.OK("worker", "keys", "revoke", "added")
	admin.OK("worker", "keys", "revoke", revoked)
	equal(t, "problems", r.findings(), "")

	r.exec("CREATE OR REPLACE VIEW audit.changes AS SELECT * FROM (" +
		strings.TrimSuffix(testenv.Query[string](t, r.db, "SELECT pg_get_viewdef('audit.changes')"), ";") + ") AS c WHERE what <> 'worker_policy'")
	expect(t, r.Run("audit", "verify"), 1, "audit.changes lacks the change")
}
