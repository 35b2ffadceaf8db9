-- A worker may have several backends, so each offer names one. A microVM's also has its kernel.

ALTER TABLE sandtrail.offers ADD backend text, ADD kernel_sha256 text, ADD emulated boolean;
ALTER TABLE sandtrail.executions ADD kernel_sha256 text, ADD emulated boolean;
-- These are of the box that the workspace has, or last had.
ALTER TABLE sandtrail.workspaces ADD backend text, ADD enforcement text, ADD kernel_sha256 text, ADD emulated boolean;

CREATE OR REPLACE VIEW audit.executions AS
SELECT e.job_id, e.attempt, j.tenant, j.actor, j.runtime,
    CASE WHEN x.job_id IS NOT NULL THEN 'lost' ELSE coalesce(r.status, 'running') END AS status,
    r.exit_code, r.signal, coalesce(x.reason, r.message) AS message, r.wall_ms, r.cpu_ms, r.memory_bytes,
    j.code_sha256, j.spec_sha256, e.image_digest, e.backend, e.enforcement, e.host,
    coalesce(e.network_mode, j.network_mode) AS network_mode, e.limits, j.labels,
    j.submitted_at, e.started_at, coalesce(x.lost_at, r.finished_at) AS finished_at, e.kernel_sha256, e.emulated
FROM sandtrail.executions e
JOIN sandtrail.jobs j ON j.id = e.job_id
LEFT JOIN sandtrail.losses x ON (x.job_id, x.attempt) = (e.job_id, e.attempt)
LEFT JOIN sandtrail.results r ON (r.job_id, r.attempt) = (e.job_id, e.attempt) AND x.job_id IS NULL;

-- admit is offer, with the backend. Without one, it is the worker's.
CREATE FUNCTION sandtrail.admit(p_worker uuid, p_needs text, p_answer text, p_reason text, p_image text, p_limits jsonb, p_memory bigint,
    p_enforcement text, p_max_workspaces integer, p_backend text, p_kernel text, p_emulated boolean)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.offers (worker, class, answer, reason, image_digest, limits, memory, enforcement, max_workspaces, backend, kernel_sha256, emulated)
    SELECT id, sha256(convert_to(p_needs, 'UTF8')), p_answer, p_reason, p_image, p_limits, p_memory, p_enforcement, p_max_workspaces,
        coalesce(nullif(p_backend, ''), backend), nullif(p_kernel, ''), CASE WHEN p_kernel <> '' THEN p_emulated END
    FROM sandtrail.workers WHERE id = p_worker
    ON CONFLICT DO NOTHING
$$;

-- Whether a tenant's jobs must run in microVMs. The row named * holds for tenants without their own.
CREATE TABLE sandtrail.isolations (
    tenant text PRIMARY KEY,
    vm boolean NOT NULL
);

CREATE FUNCTION sandtrail.requires_vm(p_tenant text)
RETURNS boolean LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce((SELECT vm FROM sandtrail.isolations WHERE tenant IN (p_tenant COLLATE "default", '*') ORDER BY tenant = '*' LIMIT 1), false);
END $$;

-- in_vm has a job's needs ask for a microVM, in a version that the first release's workers pass over.
CREATE FUNCTION sandtrail.in_vm(p_needs text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT (p_needs::jsonb || jsonb_build_object('isolation', 'vm', 'v', greatest((p_needs::jsonb->'v')::integer, 3)))::text
$$;

-- With a null, set_isolation removes a tenant's own, and returns whether it had one. Whatever queues a job shares its lock.
CREATE FUNCTION sandtrail.set_isolation(p_tenant text, p_vm boolean)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_found boolean;
BEGIN
    PERFORM pg_advisory_xact_lock(1398030346, 0);
    IF p_vm IS NULL THEN
        DELETE FROM sandtrail.isolations WHERE tenant = p_tenant;
    ELSE
        INSERT INTO sandtrail.isolations VALUES (p_tenant, p_vm) ON CONFLICT (tenant) DO UPDATE SET vm = p_vm;
    END IF;
    v_found := FOUND;
    UPDATE sandtrail.live SET needs = sandtrail.in_vm(needs), class = sha256(convert_to(sandtrail.in_vm(needs), 'UTF8'))
    WHERE job_id = ANY (ARRAY(
        SELECT job_id FROM sandtrail.live
        WHERE worker IS NULL AND p_tenant IN (tenant COLLATE "default", '*') AND sandtrail.requires_vm(tenant) AND NOT needs::jsonb ? 'isolation'
        ORDER BY job_id FOR UPDATE));
    RETURN v_found;
END $$;

-- A job that was running when a microVM became required gets one for its next attempt.
CREATE FUNCTION sandtrail.isolate_retry()
RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1398030346, 0);
    IF sandtrail.requires_vm(NEW.tenant) THEN
        NEW.needs := sandtrail.in_vm(NEW.needs);
        NEW.class := sha256(convert_to(NEW.needs, 'UTF8'));
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER isolate_retry BEFORE UPDATE OF worker ON sandtrail.live
FOR EACH ROW WHEN (OLD.worker IS NOT NULL AND NEW.worker IS NULL) EXECUTE FUNCTION sandtrail.isolate_retry();
