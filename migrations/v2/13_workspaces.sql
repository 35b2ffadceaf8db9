-- Durable workspaces. One is held by a worker, or else paused, with its files in its snapshot. Each stay on a worker is
-- a holding, whose id is the token of the attempt that began it. Every write of the worker's must show that id.

-- A snapshot that is not kept is the latest of some workspace, and goes when none refers to it.
CREATE TABLE sandtrail.snapshots (
    id uuid PRIMARY KEY,
    tenant text COLLATE "C" NOT NULL,
    kept boolean NOT NULL,
    taken_at timestamptz NOT NULL,
    files bigint NOT NULL,
    bytes bigint NOT NULL,
    root bytea NOT NULL,
    packs uuid[] NOT NULL,
    -- If the root and the packs are encrypted: their key and the secrets to mask, sealed to the fleet's key.
    sealed bytea,
    -- What a worker needs in order to read it.
    needs jsonb NOT NULL,
    -- The workspace that it was taken of. Only a kept one has that workspace's name and settings.
    workspace uuid NOT NULL,
    name text,
    settings jsonb
);
CREATE INDEX snapshots_by_pack ON sandtrail.snapshots USING gin (packs) WITH (fastupdate = off);
CREATE INDEX snapshots_kept ON sandtrail.snapshots (tenant, id) WHERE kept;

-- A pack is an object of the content store, with the same id.
CREATE TABLE sandtrail.packs (
    id uuid PRIMARY KEY,
    tenant text COLLATE "C" NOT NULL,
    size bigint NOT NULL,
    external boolean NOT NULL
);
CREATE INDEX packs_by_tenant ON sandtrail.packs (tenant) INCLUDE (size);

-- The row named * holds for tenants without their own.
CREATE TABLE sandtrail.snapshot_quotas (
    tenant text PRIMARY KEY,
    bytes bigint NOT NULL CHECK (bytes >= 0)
);

ALTER TABLE sandtrail.workspaces
    DROP CONSTRAINT workspaces_state_check,
    ADD CHECK (state IN ('open', 'paused', 'expired', 'lost')),
    -- False if a worker of the first release opened it. Its files are then only in its box.
    ADD durable boolean NOT NULL DEFAULT false,
    ADD holding uuid UNIQUE,
    -- Set once its first job's setup has succeeded. Until then it does not outlive its holding.
    ADD ready boolean NOT NULL DEFAULT false,
    ADD snapshot uuid REFERENCES sandtrail.snapshots,
    ADD labels jsonb NOT NULL DEFAULT '{}',
    -- For the next result.
    ADD notices text[] NOT NULL DEFAULT '{}';
CREATE INDEX workspaces_by_snapshot ON sandtrail.workspaces (snapshot) WHERE snapshot IS NOT NULL;
CREATE INDEX workspaces_closed ON sandtrail.workspaces (id) WHERE name IS NULL;

-- How to reach a holding. It has a row while it takes jobs and calls. No role may read this table.
CREATE TABLE sandtrail.routes (
    holding uuid PRIMARY KEY,
    certificate bytea NOT NULL,
    secret text NOT NULL
);

-- The workspace's id is set when the job starts.
CREATE TABLE sandtrail.workspace_jobs (
    job_id uuid PRIMARY KEY,
    name text NOT NULL,
    workspace uuid
);
CREATE INDEX workspace_jobs_by_workspace ON sandtrail.workspace_jobs (workspace, job_id);
CREATE INDEX workspace_jobs_by_name ON sandtrail.workspace_jobs (name);
INSERT INTO sandtrail.workspace_jobs
SELECT id, name FROM (
    SELECT id, convert_from(spec, 'UTF8')::json->'job'->>'workspace' AS name FROM sandtrail.jobs WHERE position('"workspace":"' IN spec) > 0) AS j
WHERE name IS NOT NULL;

-- join_workspaces gives submitted jobs the labels of their workspaces, or of the jobs that will open them. A job's own win.
CREATE FUNCTION sandtrail.join_workspaces(p_tenant text, p_jobs jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT jsonb_agg(CASE WHEN name IS NULL OR inherited = '{}' THEN job
            ELSE jsonb_set(job, '{labels}', inherited || coalesce(job->'labels', '{}')) END ORDER BY place)
        FROM (
            SELECT job, place, job->>'workspace' AS name, coalesce(
                (SELECT labels FROM sandtrail.workspaces WHERE tenant = p_tenant COLLATE "C" AND name = job->>'workspace'),
                (SELECT labels FROM sandtrail.jobs WHERE id = (
                    SELECT job_id FROM sandtrail.live WHERE tenant = p_tenant COLLATE "C" AND workspace = job->>'workspace' AND NOT cancelled
                    ORDER BY job_id LIMIT 1)),
                first_value(job->'labels') OVER (PARTITION BY job->>'workspace' ORDER BY place), '{}') AS inherited
            FROM jsonb_array_elements(p_jobs) WITH ORDINALITY AS given(job, place)) AS j);
END $$;

-- record_in_workspace appends an event to the workspace's latest job, with which it is erased. It returns false if
-- there is none.
CREATE FUNCTION sandtrail.record_in_workspace(p_workspace uuid, p_action text, p_actor text, p_detail jsonb, p_key_id text DEFAULT NULL)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    v_job uuid;
BEGIN
    FOR v_job IN SELECT job_id FROM sandtrail.workspace_jobs WHERE workspace = p_workspace ORDER BY job_id DESC LIMIT 8 LOOP
        -- A job that is locked is being erased.
        PERFORM FROM sandtrail.jobs WHERE id = v_job AND erased_at IS NULL FOR KEY SHARE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        PERFORM sandtrail.record('workspace', v_job, NULL, clock_timestamp(), jsonb_build_object('workspace', p_workspace, 'action', p_action),
            jsonb_strip_nulls(jsonb_build_object('actor', p_actor, 'database_role', session_user, 'key_id', p_key_id, 'detail', nullif(p_detail, '{}'))));
        RETURN true;
    END LOOP;
    RETURN false;
END $$;

-- reach_workspace records a direct call and says where to send it. Its answer is one of
--   open      the worker o_worker takes it
--   busy      the workspace is being opened or paused; ask again
--   paused    a job must resume it first
--   erased    a job must run in it first, since it has none on which to record the call
--   old       a worker of the first release opened it
--   none      there is no such workspace
CREATE FUNCTION sandtrail.reach_workspace(p_tenant text, p_name text, p_actor text, p_request jsonb, p_key_id text,
    OUT o_answer text, OUT o_worker uuid, OUT o_holding uuid, OUT o_certificate bytea, OUT o_secret text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    s sandtrail.workspaces;
BEGIN
    PERFORM sandtrail.check_tenant(p_tenant);
    SELECT * INTO s FROM sandtrail.workspaces WHERE tenant = p_tenant COLLATE "C" AND name = p_name;
    IF NOT FOUND THEN
        o_answer := 'none';
    ELSIF NOT s.durable THEN
        o_answer := 'old';
    ELSIF s.worker IS NULL THEN
        o_answer := 'paused';
    ELSIF NOT EXISTS (SELECT FROM sandtrail.routes r, sandtrail.workers w WHERE r.holding = s.holding AND w.id = s.worker AND w.lease_until > now()) THEN
        o_answer := 'busy';
    ELSIF NOT sandtrail.record_in_workspace(s.id, p_request->>'op', p_actor, p_request - 'op', p_key_id) THEN
        o_answer := 'erased';
    ELSE
        SELECT 'open', s.worker, holding, certificate, secret INTO o_answer, o_worker, o_holding, o_certificate, o_secret
        FROM sandtrail.routes WHERE holding = s.holding;
        o_answer := coalesce(o_answer, 'busy');
        UPDATE sandtrail.workspaces SET used_at = now() WHERE id = s.id AND used_at < now() - interval '1 second';
    END IF;
END $$;

-- discard_workspace frees a workspace's name and deletes what it stored, but for kept snapshots. Its worker, if it has
-- one, then destroys its box.
CREATE FUNCTION sandtrail.discard_workspace(p_workspace uuid)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s sandtrail.workspaces;
BEGIN
    PERFORM pg_advisory_xact_lock(1398030345, hashtext(tenant)) FROM sandtrail.workspaces WHERE id = p_workspace;
    SELECT * INTO s FROM sandtrail.workspaces WHERE id = p_workspace FOR UPDATE;
    UPDATE sandtrail.workspaces SET name = NULL, snapshot = NULL, labels = '{}', notices = '{}' WHERE id = s.id;
    DELETE FROM sandtrail.workspaces WHERE id = s.id AND worker IS NULL;
    DELETE FROM sandtrail.routes WHERE holding = s.holding;
    DELETE FROM sandtrail.previews WHERE workspace = s.id;
    DELETE FROM sandtrail.sandboxes WHERE id = s.name AND tenant = s.tenant;
    PERFORM sandtrail.collect_snapshot(s.snapshot);
END $$;

CREATE OR REPLACE FUNCTION sandtrail.close_workspace(p_tenant text, p_name text, p_actor text)
RETURNS TABLE (o_id uuid, o_batch uuid) LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_id uuid;
BEGIN
    PERFORM sandtrail.check_tenant(p_tenant);
    PERFORM pg_advisory_xact_lock(1398030342, hashtext(p_tenant || '/' || p_name));
    SELECT id INTO v_id FROM sandtrail.workspaces WHERE tenant = p_tenant AND name = p_name;
    IF FOUND THEN
        RETURN NEXT;
        RETURN QUERY SELECT * FROM sandtrail.cancel(ARRAY(SELECT job_id FROM sandtrail.live WHERE tenant = p_tenant AND workspace = p_name), p_actor);
        PERFORM sandtrail.record_in_workspace(v_id, 'close', p_actor, NULL);
        PERFORM sandtrail.discard_workspace(v_id);
    END IF;
END $$;

-- forget_workspaces is a part of forget. A workspace goes, with its snapshots, when the last of its jobs is erased.
-- Purging leaves it, since its jobs are then only old.
CREATE FUNCTION sandtrail.forget_workspaces(p_tenant text, p_jobs uuid[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_erased uuid[];
    v_workspace uuid;
BEGIN
    WITH gone AS (DELETE FROM sandtrail.workspace_jobs WHERE job_id = ANY (p_jobs) RETURNING job_id, workspace)
    SELECT array_agg(DISTINCT workspace) INTO v_erased FROM gone
    WHERE workspace IS NOT NULL AND EXISTS (SELECT FROM sandtrail.events e WHERE e.job_id = gone.job_id AND kind = 'erased');
    FOREACH v_workspace IN ARRAY coalesce(v_erased, '{}') LOOP
        CONTINUE WHEN EXISTS (SELECT FROM sandtrail.workspace_jobs WHERE workspace = v_workspace);
        PERFORM pg_advisory_xact_lock(1398030345, hashtext(p_tenant));
        PERFORM sandtrail.discard_workspace(v_workspace);
        PERFORM sandtrail.unkeep_snapshot(id) FROM sandtrail.snapshots WHERE kept AND tenant = p_tenant COLLATE "C" AND workspace = v_workspace;
    END LOOP;
END $$;
