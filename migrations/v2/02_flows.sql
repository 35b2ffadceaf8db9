-- The queue. A flow is the queued jobs of one tenant, priority and batch that ask the same of a worker.
-- Workers list the flows, choose among them, and take each flow's jobs oldest first.

ALTER TABLE sandtrail.live
    ADD flow bigint GENERATED ALWAYS AS (
        uuid_hash_extended(coalesce(batch, '00000000-0000-0000-0000-000000000000'), hashtextextended(needs, 0))) STORED,
    -- Further slots that a running job has borrowed for its tests. Each counts with the job's memory.
    ADD extra_slots smallint NOT NULL DEFAULT 0;

DROP INDEX sandtrail.live_queued, sandtrail.live_parked;
-- The test of rank keeps the planner from taking this index for a look-up by id alone.
CREATE INDEX live_waiting ON sandtrail.live (tenant, rank, flow, job_id) WHERE worker IS NULL AND rank >= 0;

-- The row named * holds for tenants without their own. With neither, the weight is 1.
CREATE TABLE sandtrail.weights (
    tenant text PRIMARY KEY,
    weight integer NOT NULL CHECK (weight > 0)
);

-- The classes of jobs that every live worker has passed, and since when.
CREATE TABLE sandtrail.unrunnable (
    class bytea PRIMARY KEY,
    since timestamptz NOT NULL DEFAULT now()
);

-- tenant_room is how many more jobs a tenant may run, or null if it has no cap.
CREATE FUNCTION sandtrail.tenant_room(p_tenant text)
RETURNS TABLE (o_room bigint) LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT (SELECT CASE WHEN max_running IS NOT NULL THEN max_running - (
            SELECT coalesce(sum(1 + extra_slots), 0) FROM sandtrail.live WHERE worker IS NOT NULL AND tenant = p_tenant COLLATE "C") END
        FROM sandtrail.tenants WHERE name IN (p_tenant COLLATE "default", '*') ORDER BY name = '*' LIMIT 1)
$$;

-- list_flows returns the flows that follow a place in the queue, at most p_most of each tenant and priority.
-- With p_only it stays within the tenant and priority of that place. It reads one row of each flow, so its
-- time does not grow with the number of jobs. The state is what the worker can expect of a claim:
--   ready     it has offered to run the flow's jobs
--   unknown   it has yet to decide, or will reject them
--   capped    the tenant runs as many jobs as it may
--   blocked   it has passed them, or their workspace is not free for it
CREATE FUNCTION sandtrail.list_flows(p_worker uuid, p_host text, p_tenant text, p_rank smallint, p_flow bigint, p_most integer, p_only boolean)
RETURNS TABLE (o_tenant text, o_priority text, o_flow bigint, o_batch uuid, o_class bytea, o_in_workspace boolean, o_head uuid,
    o_weight integer, o_state text) LANGUAGE plpgsql STABLE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE heads AS (
        SELECT p_tenant COLLATE "C" AS tenant, p_rank AS rank, p_flow AS flow, NULL::uuid AS batch, NULL::bytea AS class,
            NULL::text AS workspace, NULL::uuid AS job_id, 0 AS place
        UNION ALL
        SELECT n.*, CASE WHEN (n.tenant, n.rank) = (h.tenant, h.rank) THEN h.place + 1 ELSE 1 END
        FROM heads h, LATERAL (
            SELECT tenant, rank, flow, batch, class, workspace, job_id FROM sandtrail.live
            WHERE worker IS NULL AND rank >= 0
                AND (tenant, rank, flow) > (h.tenant, h.rank, CASE WHEN h.place < p_most THEN h.flow ELSE 9223372036854775807 END)
            ORDER BY tenant, rank, flow, job_id LIMIT 1) AS n
        WHERE NOT p_only OR (n.tenant, n.rank) = (h.tenant, h.rank))
    SELECT h.tenant COLLATE "default", ('{high,normal,low}'::text[])[h.rank + 1], h.flow, h.batch, h.class, h.workspace IS NOT NULL, h.job_id,
        coalesce((SELECT weight FROM sandtrail.weights WHERE tenant IN (h.tenant COLLATE "default", '*') ORDER BY tenant = '*' LIMIT 1), 1),
        CASE
            WHEN o.answer = 'pass' THEN 'blocked'
            WHEN o.answer IS DISTINCT FROM 'run' THEN 'unknown'
            WHEN h.workspace IS NOT NULL AND sandtrail.workspace_blocks(p_worker, p_host, o.max_workspaces, h.tenant, h.workspace, h.job_id) THEN 'blocked'
            WHEN (SELECT o_room FROM sandtrail.tenant_room(h.tenant)) <= 0 THEN 'capped'
            ELSE 'ready' END
    FROM heads h
    LEFT JOIN LATERAL (SELECT answer, max_workspaces FROM sandtrail.offers WHERE worker = p_worker AND class = h.class LIMIT 1) AS o ON true
    WHERE h.place > 0;
END $$;

-- reject_unrunnable rejects some of the jobs that every live worker has passed for the whole of p_wait.
-- While no worker is alive, or one is paused, nobody can tell what the fleet could run, and it does nothing.
CREATE FUNCTION sandtrail.reject_unrunnable(p_wait interval, p_most integer)
RETURNS TABLE (o_id uuid, o_batch uuid) LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    v_workers uuid[];
    v_passed bytea[];
    v_due bytea[];
    l sandtrail.live;
BEGIN
    SELECT CASE WHEN bool_and(pause IS NULL) THEN array_agg(id) END INTO v_workers FROM sandtrail.workers WHERE slots > 0 AND lease_until > now();
    IF v_workers IS NULL OR NOT pg_try_advisory_xact_lock(1398030344, 0) THEN
        RETURN;
    END IF;
    v_passed := ARRAY(SELECT class FROM sandtrail.offers WHERE worker = ANY (v_workers) AND answer = 'pass'
        GROUP BY class HAVING count(*) = cardinality(v_workers));
    DELETE FROM sandtrail.unrunnable WHERE class IN (SELECT class FROM sandtrail.offers WHERE answer = 'run');
    INSERT INTO sandtrail.unrunnable (SELECT unnest(v_passed) EXCEPT SELECT class FROM sandtrail.unrunnable);
    v_due := ARRAY(SELECT class FROM sandtrail.unrunnable WHERE since <= now() - p_wait INTERSECT SELECT unnest(v_passed));
    IF v_due <> '{}' THEN
        FOR l IN SELECT * FROM sandtrail.live WHERE worker IS NULL AND class IN (SELECT unnest(v_due))
            AND (SELECT submitted_at FROM sandtrail.jobs WHERE id = job_id) <= now() - p_wait LIMIT p_most FOR UPDATE OF live SKIP LOCKED
        LOOP
            -- The cause may be mended, so the job's key is freed for another try.
            DELETE FROM sandtrail.keys WHERE job_id = l.job_id;
            PERFORM sandtrail.end_job(l, jsonb_build_object('status', 'rejected', 'message', 'no worker could run the job in time: ' || (
                SELECT string_agg(host || ': ' || reason, '; ') FROM (
                    SELECT min(w.host) AS host, o.reason FROM sandtrail.workers w JOIN sandtrail.offers o ON o.worker = w.id
                    WHERE o.class = l.class GROUP BY o.reason ORDER BY 1 LIMIT 3) AS reasons)));
            RETURN QUERY VALUES (l.job_id, l.batch);
        END LOOP;
    END IF;
    IF EXISTS (SELECT FROM sandtrail.unrunnable WHERE since <= now() - p_wait) THEN
        DELETE FROM sandtrail.unrunnable WHERE class IN (
            SELECT class FROM sandtrail.unrunnable WHERE since <= now() - p_wait EXCEPT SELECT class FROM sandtrail.live);
    END IF;
END $$;

-- Claims share the lock that a change of caps takes alone, so no start that follows the change misses it.
CREATE OR REPLACE FUNCTION sandtrail.set_tenant(p_name text, p_max_running integer, p_max_queued integer)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_advisory_xact_lock(1398030343, 0);
    INSERT INTO sandtrail.tenants VALUES (p_name, p_max_running, p_max_queued)
    ON CONFLICT (name) DO UPDATE SET max_running = p_max_running, max_queued = p_max_queued
$$;

CREATE OR REPLACE FUNCTION sandtrail.unset_tenant(p_name text)
RETURNS boolean LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_advisory_xact_lock(1398030343, 0);
    WITH caps AS (DELETE FROM sandtrail.tenants WHERE name = p_name RETURNING name),
        weight AS (DELETE FROM sandtrail.weights WHERE tenant = p_name RETURNING tenant)
    SELECT EXISTS (SELECT FROM caps) OR EXISTS (SELECT FROM weight)
$$;

CREATE FUNCTION sandtrail.set_weight(p_tenant text, p_weight integer)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.weights VALUES (p_tenant, p_weight) ON CONFLICT (tenant) DO UPDATE SET weight = p_weight
$$;
