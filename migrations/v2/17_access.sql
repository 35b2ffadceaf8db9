-- Who ran and who read what. One event of the kind accessed lists many reads, by one reader in one tenant.

CREATE INDEX events_by_kind ON sandtrail.events (kind, id) WHERE kind IN ('accessed', 'changed', 'workspace', 'released');

-- A row repeats the read at a place in its event's list, so that it can be found by its job.
CREATE TABLE sandtrail.reads (
    event_id bigint,
    occurred_at timestamptz NOT NULL,
    job_id uuid NOT NULL,
    number integer,
    what text NOT NULL,
    PRIMARY KEY (event_id, number)
);
CREATE INDEX reads_by_job ON sandtrail.reads (job_id);

-- record_reads passes over jobs that have been wholly erased or purged since, as their reads would have gone with them.
CREATE FUNCTION sandtrail.record_reads(p_reads jsonb)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1398030337, hashtext(tenant)) FROM (
        SELECT DISTINCT (SELECT tenant FROM sandtrail.jobs WHERE id = job) AS tenant FROM jsonb_to_recordset(p_reads) AS r(job uuid) ORDER BY 1) AS t;
    WITH readers AS (
        SELECT j.tenant, r.actor, clock_timestamp() AS at, uuid_send(gen_random_uuid()) AS salt,
            convert_to(sandtrail.submitter(r.actor, session_user, r.key_id)::text, 'UTF8') AS private,
            jsonb_agg(jsonb_build_object('job', r.job, 'what', r.what,
                'time', to_char(r.time AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')) ORDER BY r.time) AS reads
        FROM jsonb_to_recordset(p_reads) AS r(job uuid, what text, time timestamptz, actor text, key_id text),
            LATERAL (SELECT tenant FROM sandtrail.jobs WHERE id = r.job AND database_role IS NOT NULL LIMIT 1) AS j
        GROUP BY j.tenant, r.actor, r.key_id
    ), events AS (
        INSERT INTO sandtrail.events (occurred_at, kind, actor, salt, private, body)
        SELECT at, 'accessed', actor, salt, private,
            sandtrail.event_body('accessed', NULL, NULL, at, jsonb_build_object('tenant', tenant, 'reads', reads), salt, private) FROM readers
        RETURNING id, salt
    ), unsealed AS (
        INSERT INTO sandtrail.unsealed SELECT id FROM events
    )
    INSERT INTO sandtrail.reads (event_id, occurred_at, job_id, number, what)
    SELECT e.id, r.time, r.job, r.number, r.what FROM events e JOIN readers USING (salt),
        ROWS FROM (jsonb_to_recordset(reads) AS (job uuid, what text, time timestamptz)) WITH ORDINALITY AS r(job, what, time, number);
END $$;

-- forget_reads is a part of forget. An event names its reader until the last of its jobs is erased.
CREATE FUNCTION sandtrail.forget_reads(p_jobs uuid[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_events bigint[];
BEGIN
    WITH gone AS (DELETE FROM sandtrail.reads WHERE job_id = ANY (p_jobs) RETURNING event_id)
    SELECT array_agg(DISTINCT event_id) INTO v_events FROM gone;
    UPDATE sandtrail.events e SET actor = NULL, salt = NULL, private = NULL
    WHERE id = ANY (v_events) AND (SELECT true FROM sandtrail.reads WHERE event_id = e.id LIMIT 1) IS NULL;
END $$;

-- A call on a workspace has an event of its own, from before it is served.
CREATE VIEW audit.access AS
SELECT r.occurred_at, e.actor, convert_from(e.private, 'UTF8')::jsonb->>'key_id' AS key_id, r.job_id, r.what, j.tenant,
    convert_from(e.private, 'UTF8')::jsonb->>'database_role' AS database_role, r.event_id, r.number
FROM (
    SELECT event_id, occurred_at, job_id, number, what FROM sandtrail.reads
    UNION ALL
    SELECT id, occurred_at, job_id, 1, what FROM (
        SELECT id, occurred_at, job_id, CASE convert_from(body, 'UTF8')::jsonb->>'action'
            WHEN 'read' THEN 'workspace_file' WHEN 'pack' THEN 'workspace_archive' WHEN 'dial' THEN 'workspace_port' END AS what
        FROM sandtrail.events WHERE kind = 'workspace' AND private IS NOT NULL) AS calls
    WHERE what IS NOT NULL
) AS r
JOIN sandtrail.events e ON e.id = r.event_id
JOIN sandtrail.jobs j ON j.id = r.job_id;

CREATE OR REPLACE VIEW audit.jobs AS
SELECT j.id AS job_id, j.tenant, j.actor, j.database_role, j.batch, j.key, j.rerun_of, j.runtime, j.priority, j.network_mode,
    CASE WHEN r.job_id IS NOT NULL THEN r.status WHEN l.worker IS NOT NULL THEN 'running' WHEN l.job_id IS NOT NULL THEN 'queued' END AS status,
    r.verdict, r.exit_code, r.signal, r.limit_name, r.message, j.code_sha256, j.spec_sha256, j.labels,
    j.submitted_at, r.finished_at, j.erased_at, h.job_id IS NOT NULL AS held, w.name AS workspace, j.key_id
FROM sandtrail.jobs j
LEFT JOIN sandtrail.results r ON r.job_id = j.id
LEFT JOIN sandtrail.live l ON l.job_id = j.id
LEFT JOIN sandtrail.holds h ON h.job_id = j.id
LEFT JOIN sandtrail.workspace_jobs w ON w.job_id = j.id;

-- Released queries join these two to audit.jobs and then name tenant and actor, which columns of the same names would
-- make ambiguous.
CREATE OR REPLACE VIEW audit.security_events AS
SELECT e.job_id, e.attempt, e.type, convert_from(e.private, 'UTF8')::jsonb->'detail' AS detail, e.occurred_at, e.id AS event_id,
    j.tenant AS job_tenant, j.actor AS job_actor
FROM sandtrail.events e JOIN sandtrail.jobs j ON j.id = e.job_id
WHERE e.kind = 'security';

CREATE OR REPLACE VIEW audit.network_log AS
SELECT c.job_id, c.attempt, c.number, c.destination, c.port, c.address, c.decision, c.reason, c.credential, c.count, c.bytes_in, c.bytes_out,
    c.opened_at, c.closed_at, j.tenant AS job_tenant, j.actor AS job_actor
FROM sandtrail.connections c LEFT JOIN sandtrail.jobs j ON j.id = c.job_id;
