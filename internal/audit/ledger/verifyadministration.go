package ledger

import (
	"context"
	"fmt"
	"math"
)

// These queries compare with audit.events and audit.jobs, which have been checked against the log. Each returns the job,
// if there is one, and the text of a problem. They call no function of the schema, since a superuser could redefine it.

const (
	// partsOfEvents has the two parts of the events from the id $1 on, as facts and hidden. OFFSET 0 has them parsed only once.
	partsOfEvents = `(SELECT event_id, job_id, occurred_at, convert_from(body, 'UTF8')::jsonb AS facts, convert_from(private, 'UTF8')::jsonb AS hidden
		FROM audit.events WHERE kind = '%s' AND event_id >= $1 OFFSET 0)`

	compareAccess = `
		WITH accessed AS MATERIALIZED (SELECT * FROM %s AS e),
		reads AS MATERIALIZED (
			SELECT r.time, hidden, r.job, r.what, facts->>'tenant' AS tenant, event_id, r.number::integer FROM accessed,
				ROWS FROM (jsonb_to_recordset(facts->'reads') AS (job uuid, what text, time timestamptz)) WITH ORDINALITY AS r(job, what, time, number)
			WHERE r.job IN (SELECT job_id FROM audit.jobs WHERE database_role IS NOT NULL)),
		recorded AS (
			SELECT * FROM reads
			UNION ALL
			SELECT e.occurred_at, hidden, job_id, what, tenant, event_id, 1 FROM %s AS e JOIN audit.jobs USING (job_id)
			JOIN (VALUES ('read', 'workspace_file'), ('pack', 'workspace_archive'), ('dial', 'workspace_port')) AS calls(action, what)
				ON action = facts->>'action'
			WHERE hidden IS NOT NULL)
		SELECT job_id, format(CASE WHEN sum(side) > 0 THEN 'audit.access shows a read that event %%s does not record'
			ELSE 'audit.access lacks a read that event %%s records' END, event_id)
		FROM (
			SELECT 1 AS side, * FROM audit.access WHERE event_id >= $1
			UNION ALL
			SELECT -1, time, hidden->>'actor', hidden->>'key_id', job, what, tenant, hidden->>'database_role', event_id, number FROM recorded
		) AS sides GROUP BY occurred_at, actor, key_id, job_id, what, tenant, database_role, event_id, number HAVING sum(side) <> 0
		UNION ALL
		SELECT NULL, format(CASE WHEN hidden IS NULL THEN 'the reader of event %%s is gone, and not all of its jobs are erased'
			ELSE 'the reader of event %%s should have been erased' END, event_id)
		FROM accessed LEFT JOIN (SELECT DISTINCT event_id, true AS needed FROM reads) AS r USING (event_id) WHERE (hidden IS NULL) <> (needed IS NULL)`

	compareChanges = `
		SELECT NULL::uuid, format(CASE WHEN sum(side) > 0 THEN 'audit.changes shows a change that event %%s does not record'
			ELSE 'audit.changes lacks the change that event %%s records' END, event_id)
		FROM (
			SELECT 1 AS side, * FROM audit.changes WHERE event_id >= $1
			UNION ALL
			SELECT -1, occurred_at, hidden->>'actor', facts->>'type', facts->>'subject', hidden->'detail', facts->>'tenant', hidden->>'database_role', event_id
			FROM %s AS e
		) AS sides GROUP BY occurred_at, actor, what, subject, detail, tenant, database_role, event_id HAVING sum(side) <> 0`

	// A revoked key gives no access, whatever else its row says.
	compareKeys = `
		SELECT NULL::uuid, format('the API key %s %s; revoke it', k.id, CASE
			WHEN c.what IS NULL THEN 'was added off the record'
			WHEN c.what <> 'key_created' THEN format('is not revoked, though event %s records its end', c.event_id)
			ELSE format('has %s, but the ledger has %s', stored, c.detail) END)
		FROM sandtrail.api_keys k
		LEFT JOIN (
			SELECT DISTINCT ON (subject) * FROM audit.changes WHERE what IN ('key_created', 'key_revoked', 'key_deleted')
			ORDER BY subject, what = 'key_created', event_id) AS c ON c.subject = k.id,
		jsonb_build_object('tenant', k.tenant, 'actor', k.actor, 'scopes', k.scopes, 'expires_at', k.expires_at,
			'fingerprint', encode(sha256(k.sha256), 'hex')) AS stored
		WHERE k.revoked_at IS NULL AND (c.what, c.detail) IS DISTINCT FROM ('key_created', stored)`

	compareSettings = `
		WITH stored(setting, subject, detail) AS (
			SELECT 'caps', name, to_jsonb(t) - 'name' FROM sandtrail.tenants t
			UNION ALL SELECT 'weight', tenant, to_jsonb(t) - 'tenant' FROM sandtrail.weights t
			UNION ALL SELECT 'snapshot_quota', tenant, to_jsonb(t) - 'tenant' FROM sandtrail.snapshot_quotas t
			UNION ALL SELECT 'isolation', tenant, to_jsonb(t) - 'tenant' FROM sandtrail.isolations t
			UNION ALL SELECT 'retention', tenant, to_jsonb(t) - 'tenant' FROM sandtrail.retention t
			UNION ALL SELECT 'confinement', role, to_jsonb(t) - 'role' FROM sandtrail.confined_roles t
		), recorded AS (
			SELECT DISTINCT ON (1, 2) substring(what FROM '^(.*)_(?:un)?set$') AS setting, subject, CASE WHEN what ~ '_set$' THEN detail END AS detail
			FROM audit.changes WHERE what ~ '_(un)?set$' ORDER BY 1, 2, event_id DESC)
		SELECT NULL::uuid, format('the setting %s of %s is %s, but the ledger has %s; set it again', setting, subject,
			coalesce(s.detail::text, 'unset'), coalesce(r.detail::text, 'none'))
		FROM stored s FULL JOIN recorded r USING (setting, subject) WHERE s.detail IS DISTINCT FROM r.detail`
)

// checkAdministration checks audit.access and audit.changes against their events, and then the API keys and the tenants'
// settings against the changes. A resumed run checks only the newer reads, but all of the rest.
func (v *verifier) checkAdministration(ctx context.Context) error {
	const fromFirst = int64(math.MinInt64)
	firstRead := fromFirst
	if v.ResumedAt > 0 {
		if err := v.tx.QueryRow(ctx, `SELECT coalesce(min(event_id), $2) FROM (
			SELECT event_id FROM sandtrail.leaves WHERE log_index >= $1 UNION ALL SELECT event_id FROM sandtrail.unsealed) AS newer`,
			v.ResumedAt, int64(math.MaxInt64)).Scan(&firstRead); err != nil {
			return err
		}
	}
	events := func(kind Kind) string { return fmt.Sprintf(partsOfEvents, kind) }
	for _, check := range []struct {
		what, sql string
		args      []any
	}{
		{"audit.access", fmt.Sprintf(compareAccess, events(Accessed), events(Workspace)), []any{firstRead}},
		{"audit.changes", fmt.Sprintf(compareChanges, events(Changed)), []any{fromFirst}},
		{"the API keys", compareKeys, nil},
		{"the tenants' settings", compareSettings, nil},
	} {
		if err := v.withWholeScans(ctx, func() error { return v.problemsOf(ctx, check.sql, check.args...) }); err != nil {
			return fmt.Errorf("read %s: %w", check.what, err)
		}
	}
	return nil
}
