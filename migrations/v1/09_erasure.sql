-- Holds, erasure and purging. Each locks the job's row first, so a hold and an erasure have one order.

-- hold places or releases holds, and returns the jobs for which that was a change.
CREATE FUNCTION sandtrail.hold(p_jobs uuid[], p_held boolean, p_actor text, p_reason text)
RETURNS SETOF uuid LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    v_job uuid;
BEGIN
    FOR v_job IN SELECT id FROM sandtrail.jobs WHERE id = ANY (p_jobs) ORDER BY id FOR UPDATE LOOP
        IF p_held THEN
            INSERT INTO sandtrail.holds VALUES (v_job) ON CONFLICT DO NOTHING;
        ELSE
            DELETE FROM sandtrail.holds WHERE job_id = v_job;
        END IF;
        CONTINUE WHEN NOT FOUND;
        PERFORM sandtrail.record_act(CASE WHEN p_held THEN 'held' ELSE 'released' END, v_job, clock_timestamp(), '{}', p_actor, p_reason);
        RETURN NEXT v_job;
    END LOOP;
END $$;

-- forget removes all that callers and programs supplied to some jobs of one tenant. A table that gains
-- such a column must be emptied here. The caller holds the tenant's blobs.
CREATE FUNCTION sandtrail.forget(p_tenant text, p_jobs uuid[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_hashes text[];
BEGIN
    WITH gone AS (DELETE FROM sandtrail.files WHERE job_id = ANY (p_jobs) RETURNING sha256)
    SELECT array_agg(DISTINCT sha256) INTO v_hashes FROM gone;
    DELETE FROM sandtrail.blobs b WHERE b.tenant = p_tenant AND b.sha256 = ANY (v_hashes) AND (
        SELECT true FROM sandtrail.files f
        WHERE f.sha256 = b.sha256 AND (SELECT tenant FROM sandtrail.jobs WHERE id = f.job_id) = p_tenant LIMIT 1) IS NULL;
    DELETE FROM sandtrail.chunks WHERE job_id = ANY (p_jobs);
    DELETE FROM sandtrail.connections WHERE job_id = ANY (p_jobs);
    DELETE FROM sandtrail.packages WHERE job_id = ANY (p_jobs);
    DELETE FROM sandtrail.keys WHERE job_id = ANY (p_jobs);
    UPDATE sandtrail.jobs SET actor = NULL, database_role = NULL, key = NULL, runtime = NULL, labels = '{}',
        code_sha256 = NULL, spec_sha256 = NULL, spec = NULL
    WHERE id = ANY (p_jobs);
    DELETE FROM sandtrail.judge0_submissions WHERE job_id = ANY (p_jobs);
    -- A batch's webhook goes with the last of its jobs.
    DELETE FROM sandtrail.webhooks WHERE subject = ANY (p_jobs || ARRAY(
        SELECT batch FROM (SELECT DISTINCT batch FROM sandtrail.jobs WHERE id = ANY (p_jobs)) AS b
        WHERE EXISTS (SELECT FROM sandtrail.webhooks WHERE subject = b.batch)
            AND NOT EXISTS (SELECT FROM sandtrail.jobs WHERE batch = b.batch AND actor IS NOT NULL)));
    UPDATE sandtrail.results SET message = NULL, detail = NULL, output_bytes = 0 WHERE job_id = ANY (p_jobs);
    UPDATE sandtrail.losses SET reason = NULL WHERE job_id = ANY (p_jobs);
    UPDATE sandtrail.events SET actor = NULL, salt = NULL, private = NULL
    WHERE job_id = ANY (p_jobs) AND private IS NOT NULL AND kind NOT IN ('erased', 'held', 'released', 'purged');
END $$;

-- remove erases or purges jobs. Its answer for each is p_kind, or else why not: held, unfinished, or
-- already_erased. It takes one tenant at a time, so that it cannot deadlock with a writer for several.
CREATE FUNCTION sandtrail.remove(p_kind text, p_tenant text, p_jobs uuid[], p_actor text, p_reason text)
RETURNS TABLE (o_id uuid, o_fate text) LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    v_at timestamptz;
    v_erased timestamptz;
    v_gone uuid[] := '{}';
BEGIN
    IF p_kind IS NULL OR p_kind NOT IN ('erased', 'purged') THEN
        RAISE EXCEPTION 'a job can be erased or purged, not %', p_kind;
    END IF;
    -- Under a snapshot older than the locks, a new hold or a new reference to a blob would go unseen.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE EXCEPTION 'erasing and purging need the isolation level read committed';
    END IF;
    PERFORM pg_advisory_xact_lock(1398030337, hashtext(p_tenant));
    PERFORM FROM sandtrail.jobs WHERE id = ANY (p_jobs) ORDER BY id FOR UPDATE;
    v_at := clock_timestamp();
    FOR o_id, v_erased IN SELECT id, erased_at FROM sandtrail.jobs WHERE id = ANY (p_jobs) AND tenant = p_tenant ORDER BY id LOOP
        o_fate := CASE
            WHEN p_kind = 'erased' AND v_erased IS NOT NULL THEN 'already_erased'
            WHEN EXISTS (SELECT FROM sandtrail.holds WHERE job_id = o_id) THEN 'held'
            WHEN NOT EXISTS (SELECT FROM sandtrail.results WHERE job_id = o_id) THEN 'unfinished'
            ELSE p_kind END;
        IF o_fate = p_kind THEN
            v_gone := v_gone || o_id;
            PERFORM sandtrail.record_act(p_kind, o_id, v_at, '{}', p_actor, p_reason);
        END IF;
        RETURN NEXT;
    END LOOP;
    PERFORM sandtrail.forget(p_tenant, v_gone);
    IF p_kind = 'erased' THEN
        UPDATE sandtrail.jobs SET erased_at = v_at WHERE id = ANY (v_gone);
    ELSE
        DELETE FROM sandtrail.results WHERE job_id = ANY (v_gone);
        DELETE FROM sandtrail.losses WHERE job_id = ANY (v_gone);
        DELETE FROM sandtrail.executions WHERE job_id = ANY (v_gone);
        DELETE FROM sandtrail.jobs WHERE id = ANY (v_gone);
    END IF;
END $$;
