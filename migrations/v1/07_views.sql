-- These views are a public interface: a later version may add columns, and may take none away.

CREATE SCHEMA audit;

CREATE VIEW audit.jobs AS
SELECT j.id AS job_id, j.tenant, j.actor, j.database_role, j.batch, j.key, j.rerun_of, j.runtime, j.priority, j.network_mode,
    CASE WHEN r.job_id IS NOT NULL THEN r.status WHEN l.worker IS NOT NULL THEN 'running' WHEN l.job_id IS NOT NULL THEN 'queued' END AS status,
    r.verdict, r.exit_code, r.signal, r.limit_name, r.message, j.code_sha256, j.spec_sha256, j.labels,
    j.submitted_at, r.finished_at, j.erased_at, h.job_id IS NOT NULL AS held
FROM sandtrail.jobs j
LEFT JOIN sandtrail.results r ON r.job_id = j.id
LEFT JOIN sandtrail.live l ON l.job_id = j.id
LEFT JOIN sandtrail.holds h ON h.job_id = j.id;

CREATE VIEW audit.executions AS
SELECT e.job_id, e.attempt, j.tenant, j.actor, j.runtime,
    CASE WHEN x.job_id IS NOT NULL THEN 'lost' ELSE coalesce(r.status, 'running') END AS status,
    r.exit_code, r.signal, coalesce(x.reason, r.message) AS message, r.wall_ms, r.cpu_ms, r.memory_bytes,
    j.code_sha256, j.spec_sha256, e.image_digest, e.backend, e.enforcement, e.host,
    coalesce(e.network_mode, j.network_mode) AS network_mode, e.limits, j.labels,
    j.submitted_at, e.started_at, coalesce(x.lost_at, r.finished_at) AS finished_at
FROM sandtrail.executions e
JOIN sandtrail.jobs j ON j.id = e.job_id
LEFT JOIN sandtrail.losses x ON (x.job_id, x.attempt) = (e.job_id, e.attempt)
LEFT JOIN sandtrail.results r ON (r.job_id, r.attempt) = (e.job_id, e.attempt) AND x.job_id IS NULL;

CREATE VIEW audit.output_chunks AS
SELECT job_id, attempt, seq, phase, stream, data, written_at FROM sandtrail.chunks;

CREATE VIEW audit.security_events AS
SELECT e.job_id, e.attempt, e.type, convert_from(e.private, 'UTF8')::jsonb->'detail' AS detail, e.occurred_at, e.id AS event_id
FROM sandtrail.events e
WHERE e.kind = 'security' AND EXISTS (SELECT FROM sandtrail.jobs j WHERE j.id = e.job_id);

CREATE VIEW audit.network_log AS
SELECT job_id, attempt, number, destination, port, address, decision, reason, credential, count, bytes_in, bytes_out, opened_at, closed_at
FROM sandtrail.connections;

CREATE VIEW audit.packages AS
SELECT job_id, attempt, name, version FROM sandtrail.packages;

CREATE VIEW audit.files AS
SELECT job_id, role, path, sha256, size FROM sandtrail.files;

CREATE VIEW audit.contents AS
SELECT tenant, sha256, data FROM sandtrail.blobs;

CREATE VIEW audit.code AS
SELECT j.code_sha256, j.tenant, min(j.submitted_at) AS first_seen, max(j.submitted_at) AS last_seen, count(e.job_id) AS runs
FROM sandtrail.jobs j
LEFT JOIN sandtrail.executions e ON e.job_id = j.id
WHERE j.code_sha256 IS NOT NULL
GROUP BY j.code_sha256, j.tenant;
