-- Retention. Workers only set it going: the policy here decides what is removed.

-- The row named * holds for tenants without their own. A null is for ever.
CREATE TABLE sandtrail.retention (
    tenant text PRIMARY KEY,
    erase_content_after interval CHECK (erase_content_after > '0'),
    purge_after interval CHECK (purge_after > '0')
);
CREATE TRIGGER record AFTER INSERT OR UPDATE OR DELETE ON sandtrail.retention
FOR EACH ROW EXECUTE FUNCTION sandtrail.record_setting('retention', 'tenant', 'tenant');

-- How far the results have been gone through, for each period that a policy has. What was passed over is met again when
-- the cursors are deleted: daily, when a policy changes, and when a hold is released.
CREATE TABLE sandtrail.retention_cursors (
    kind text,
    period text,
    finished_at timestamptz NOT NULL,
    begun_at timestamptz NOT NULL DEFAULT now(),
    last_release bigint NOT NULL,
    PRIMARY KEY (kind, period)
);

CREATE FUNCTION sandtrail.retention_of(p_tenant text)
RETURNS SETOF sandtrail.retention LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT * FROM sandtrail.retention WHERE tenant IN (p_tenant, '*') ORDER BY tenant = '*' LIMIT 1
$$;

-- The lock waits out a removal under the old policy.
CREATE FUNCTION sandtrail.set_retention(p_tenant text, p_erase_content_after interval, p_purge_after interval)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_advisory_xact_lock(1398030350, 0);
    DELETE FROM sandtrail.retention_cursors;
    INSERT INTO sandtrail.retention VALUES (p_tenant, p_erase_content_after, p_purge_after)
    ON CONFLICT (tenant) DO UPDATE SET erase_content_after = p_erase_content_after, purge_after = p_purge_after
$$;

CREATE FUNCTION sandtrail.unset_retention(p_tenant text)
RETURNS boolean LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_advisory_xact_lock(1398030350, 0);
    DELETE FROM sandtrail.retention_cursors;
    WITH gone AS (DELETE FROM sandtrail.retention WHERE tenant = p_tenant RETURNING tenant) SELECT EXISTS (SELECT FROM gone)
$$;

-- keeps_workspace reports whether a job is the latest of a workspace that is still in use. Such a job stays, since the
-- workspace's calls are recorded with it, and its erasure would delete the workspace.
CREATE FUNCTION sandtrail.keeps_workspace(p_job uuid, p_before timestamptz)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (
        SELECT FROM sandtrail.workspace_jobs j JOIN sandtrail.workspace_files f USING (workspace)
        WHERE j.job_id = p_job AND NOT EXISTS (SELECT FROM sandtrail.workspace_jobs WHERE workspace = j.workspace AND job_id > p_job)
            AND (f.used_at >= p_before OR EXISTS (SELECT FROM sandtrail.live WHERE tenant = f.tenant COLLATE "C" AND workspace = f.name)))
$$;

-- retire_jobs takes one step for a period, and returns false if there was none to take. It removes the jobs of one
-- tenant only, as remove requires.
CREATE FUNCTION sandtrail.retire_jobs(p_kind text, p_period interval, p_last_release bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    v_before constant timestamptz := now() - p_period;
    v_from constant timestamptz := coalesce(
        (SELECT finished_at FROM sandtrail.retention_cursors WHERE kind = p_kind AND period = p_period::text), '-infinity');
    v_to timestamptz;
    due record;
BEGIN
    SELECT max(finished_at) INTO v_to FROM (
        SELECT finished_at FROM sandtrail.results WHERE finished_at > v_from AND finished_at < v_before ORDER BY 1 LIMIT 2000) AS page;
    IF v_to IS NULL THEN
        RETURN false;
    END IF;
    SELECT j.tenant, (array_agg(j.id ORDER BY j.id))[:200] AS jobs INTO due
    FROM sandtrail.results r JOIN sandtrail.jobs j ON j.id = r.job_id, sandtrail.retention_of(j.tenant) AS policy
    WHERE r.finished_at > v_from AND r.finished_at <= v_to AND (p_kind = 'purged' OR j.erased_at IS NULL)
        AND p_period::text = CASE p_kind WHEN 'purged' THEN policy.purge_after ELSE policy.erase_content_after END::text
        AND NOT EXISTS (SELECT FROM sandtrail.holds WHERE job_id = j.id) AND NOT sandtrail.keeps_workspace(j.id, v_before)
    GROUP BY j.tenant LIMIT 1;
    IF FOUND THEN
        PERFORM sandtrail.remove(p_kind, due.tenant, due.jobs, 'the retention policy', format('older than %s', p_period));
    ELSE
        INSERT INTO sandtrail.retention_cursors (kind, period, finished_at, last_release) VALUES (p_kind, p_period::text, v_to, p_last_release)
        ON CONFLICT (kind, period) DO UPDATE SET finished_at = v_to;
    END IF;
    RETURN true;
END $$;

-- apply_retention takes one short step, and returns false if there was none to take, or another worker is at it.
-- Periods are compared as text, since Postgres takes a year to equal 360 days.
CREATE FUNCTION sandtrail.apply_retention()
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET intervalstyle = 'postgres'
SET timezone = 'UTC' SET jit = off AS $$
DECLARE
    v_last_release bigint;
    r record;
BEGIN
    IF NOT EXISTS (SELECT FROM sandtrail.retention) OR NOT pg_try_advisory_xact_lock(1398030350, 0) THEN
        RETURN false;
    END IF;
    v_last_release := (SELECT coalesce(max(id), 0) FROM sandtrail.events WHERE kind = 'released');
    DELETE FROM sandtrail.retention_cursors WHERE last_release <> v_last_release OR begun_at < now() - interval '1 day';
    FOR r IN SELECT DISTINCT kind, period::text FROM sandtrail.retention,
        LATERAL (VALUES ('purged', purge_after), ('content_erased', erase_content_after)) AS p(kind, period) WHERE period IS NOT NULL ORDER BY kind DESC
    LOOP
        IF sandtrail.retire_jobs(r.kind, r.period::interval, v_last_release) THEN
            RETURN true;
        END IF;
    END LOOP;
    SELECT f.workspace, f.tenant, least(policy.erase_content_after, policy.purge_after) AS period INTO r
    FROM (SELECT workspace, tenant, max(used_at) AS used_at FROM sandtrail.workspace_files GROUP BY 1, 2) AS f, sandtrail.retention_of(f.tenant) AS policy
    WHERE f.used_at < now() - least(policy.erase_content_after, policy.purge_after)
        AND (SELECT true FROM sandtrail.workspace_members WHERE workspace = f.workspace LIMIT 1) IS NULL LIMIT 1;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM sandtrail.erase_workspace(r.tenant, r.workspace, 'the retention policy', format('unused for %s', r.period));
    RETURN true;
END $$;
