-- Submitting and cancelling, with one statement for many jobs.

ALTER TABLE sandtrail.jobs ADD key_id text;
-- The submitter's span, in W3C's format. It is no part of the record, and goes when the job ends.
ALTER TABLE sandtrail.live ADD traceparent varchar(55);

-- submitter says who submitted a job. The first event commits to it apart from the rest, under the hash of its salt, so
-- that it can still be proved when all else has been erased.
CREATE FUNCTION sandtrail.submitter(p_actor text, p_role text, p_key_id text)
RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_strip_nulls(jsonb_build_object('actor', p_actor, 'database_role', p_role, 'key_id', p_key_id))
$$;

-- submit returns, in order, each job's id, and whether it is new and queued. The jobs of a batch are
-- parked from the start, so they need no tasks in Redis.
CREATE OR REPLACE FUNCTION sandtrail.submit(p_tenant text, p_actor text, p_batch uuid, p_jobs jsonb, p_hashes text[], p_blobs bytea[])
RETURNS TABLE (o_id uuid, o_queued boolean) LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    j record;
    v_fingerprint text;
    v_cap integer;
    v_room bigint;
    v_found uuid[] := '{}';
    v_rejected jsonb := '[]';
    v_in_workspace boolean := false;
    -- An assignment takes the lock at less cost than a statement.
    v_lock text := pg_advisory_xact_lock_shared(1398030346, 0)::text;
    v_vm boolean;
BEGIN
    IF sandtrail.confined_tenant() IS NOT NULL THEN
        PERFORM sandtrail.check_submission(p_tenant, p_batch, p_jobs);
    END IF;
    SELECT (SELECT max_queued FROM sandtrail.tenants WHERE name IN (p_tenant, '*') ORDER BY name = '*' LIMIT 1), sandtrail.requires_vm(p_tenant)
    INTO v_cap, v_vm;
    IF v_cap IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock(1398030338, hashtext(p_tenant));
        v_room := v_cap - (SELECT count(*) FROM sandtrail.live WHERE tenant = p_tenant COLLATE "C" AND worker IS NULL AND rank >= 0);
    END IF;
    PERFORM sandtrail.put_blobs(p_tenant, p_hashes, p_blobs);

    FOR j IN SELECT * FROM jsonb_to_recordset(p_jobs) AS (id uuid, position integer, key text, fingerprint text, rejection jsonb, webhook text,
        workspace text)
    LOOP
        o_id := j.id;
        IF j.key IS NOT NULL THEN
            -- The update that changes nothing returns the holder even if it committed a moment ago.
            INSERT INTO sandtrail.keys AS k VALUES (p_tenant, j.key, j.id, j.fingerprint)
            ON CONFLICT (tenant, key) DO UPDATE SET fingerprint = k.fingerprint
            RETURNING job_id, fingerprint INTO o_id, v_fingerprint;
            IF v_fingerprint <> j.fingerprint THEN
                RAISE EXCEPTION 'another job, %, already has this key', o_id USING ERRCODE = 'ST001', DETAIL = j.position;
            END IF;
        END IF;
        o_queued := o_id = j.id AND j.rejection IS NULL;
        RETURN NEXT;
        IF o_id <> j.id THEN
            v_found := v_found || j.id;
            CONTINUE;
        ELSIF NOT o_queued THEN
            v_rejected := v_rejected || (j.rejection || jsonb_build_object('id', j.id));
        ELSIF v_room <= 0 THEN
            RAISE EXCEPTION 'tenant % may have % jobs queued', p_tenant, v_cap USING ERRCODE = 'ST002';
        ELSE
            v_room := v_room - 1;
        END IF;
        IF j.workspace IS NOT NULL THEN
            v_in_workspace := true;
            INSERT INTO sandtrail.workspace_jobs VALUES (j.id, j.workspace);
        END IF;
        IF j.webhook IS NOT NULL THEN
            INSERT INTO sandtrail.webhooks (subject, kind, tenant, url, waits_for) VALUES (j.id, 'job', p_tenant, j.webhook, j.id);
        END IF;
    END LOOP;

    IF v_in_workspace THEN
        p_jobs := sandtrail.join_workspaces(p_tenant, p_jobs);
    END IF;
    WITH given AS (
        SELECT g.*, uuid_send(gen_random_uuid()) AS salt, convert_to(jsonb_strip_nulls(jsonb_build_object(
            'actor', p_actor, 'database_role', session_user, 'key_id', key_id, 'key', key, 'runtime', runtime, 'labels', labels,
            'code_sha256', code_sha256, 'spec_sha256', spec_sha256, 'files_sha256', files_sha256))::text, 'UTF8') AS private
        FROM jsonb_to_recordset(p_jobs) AS g(id uuid, rerun_of uuid, key text, runtime text, network_mode text, priority text,
            attempts integer, labels jsonb, spec text, needs text, code_sha256 text, spec_sha256 text, files jsonb, files_sha256 text,
            workspace text, secrets text, key_id text, traceparent text)
        WHERE id <> ALL (v_found)
    ), jobs AS (
        INSERT INTO sandtrail.jobs (id, batch, rerun_of, submitted_at, attempts, tenant, priority, actor, database_role,
            key, runtime, network_mode, code_sha256, spec_sha256, labels, spec, key_id)
        SELECT id, p_batch, rerun_of, now(), attempts, p_tenant, priority, p_actor, session_user,
            key, runtime, network_mode, code_sha256, spec_sha256, coalesce(labels, '{}'), convert_to(spec, 'UTF8'), key_id FROM given
    ), files AS (
        INSERT INTO sandtrail.files (job_id, size, role, path, sha256)
        SELECT id, f.* FROM given, jsonb_to_recordset(files) AS f(size bigint, role text, path text, sha256 text)
    ), live AS (
        INSERT INTO sandtrail.live (job_id, batch, tenant, rank, needs, class, attempts_left, workspace, secrets, parked, traceparent)
        SELECT id, p_batch, p_tenant, array_position('{high,normal,low}', priority) - 1, required, sha256(convert_to(required, 'UTF8')),
            attempts, workspace, decode(secrets, 'base64'), p_batch IS NOT NULL, traceparent
        FROM (SELECT *, CASE WHEN v_vm THEN sandtrail.in_vm(needs) ELSE needs END AS required FROM given) AS g
    ), events AS (
        INSERT INTO sandtrail.events (occurred_at, job_id, kind, actor, salt, private, body)
        SELECT now(), id, 'submitted', p_actor, salt, private, sandtrail.event_body('submitted', id, NULL, now(),
            jsonb_build_object('tenant', p_tenant, 'batch', p_batch, 'rerun_of', rerun_of, 'priority', priority, 'network_mode', network_mode,
                'submitter', encode(sha256(sha256(salt) || convert_to(sandtrail.submitter(p_actor, session_user, key_id)::text, 'UTF8')), 'hex')),
            salt, private) FROM given
        RETURNING id
    )
    INSERT INTO sandtrail.unsealed SELECT id FROM events;

    IF v_rejected <> '[]' THEN
        PERFORM sandtrail.reject((SELECT l FROM sandtrail.live l WHERE job_id = r.id), r.type, r.reason)
        FROM jsonb_to_recordset(v_rejected) AS r(id uuid, type text, reason text);
    END IF;
END $$;

-- cancel ends queued jobs at once. A running one keeps its slot until its worker has killed it, but
-- from here on can end only as cancelled.
CREATE OR REPLACE FUNCTION sandtrail.cancel(p_jobs uuid[], p_actor text)
RETURNS TABLE (o_id uuid, o_batch uuid) LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    v_message constant text := 'the job was cancelled';
    v_by constant bytea := convert_to(jsonb_build_object('actor', p_actor, 'database_role', session_user)::text, 'UTF8');
    v_own constant text := sandtrail.confined_tenant();
    v_at timestamptz;
BEGIN
    IF v_own IS NOT NULL THEN
        p_jobs := ARRAY(SELECT id FROM sandtrail.jobs WHERE id = ANY (p_jobs) AND tenant = v_own);
    END IF;
    RETURN QUERY SELECT job_id, batch FROM sandtrail.live WHERE job_id = ANY (p_jobs) ORDER BY job_id FOR UPDATE;
    v_at := clock_timestamp();

    WITH events AS (
        INSERT INTO sandtrail.events (occurred_at, job_id, kind, actor, salt, private, body)
        SELECT v_at, job_id, 'cancelled', p_actor, salt, v_by, sandtrail.event_body('cancelled', job_id, NULL, v_at, '{}', salt, v_by)
        FROM (SELECT job_id, uuid_send(gen_random_uuid()) AS salt FROM sandtrail.live WHERE job_id = ANY (p_jobs) AND NOT cancelled) AS l
        RETURNING id
    )
    INSERT INTO sandtrail.unsealed SELECT id FROM events;

    WITH gone AS (
        DELETE FROM sandtrail.live WHERE job_id = ANY (p_jobs) AND worker IS NULL
        RETURNING job_id, attempt, trail, uuid_send(gen_random_uuid()) AS salt,
            convert_to(jsonb_build_object('message', v_message, 'trail', trail)::text, 'UTF8') AS private
    ), results AS (
        INSERT INTO sandtrail.results (job_id, finished_at, output_bytes, attempt, status, message)
        SELECT job_id, v_at, coalesce((trail->>'bytes')::bigint, 0), attempt, 'cancelled', v_message FROM gone
    ), keys AS (
        DELETE FROM sandtrail.keys WHERE job_id = ANY (ARRAY(SELECT job_id FROM gone))
    ), events AS (
        INSERT INTO sandtrail.events (occurred_at, job_id, attempt, kind, salt, private, body)
        SELECT v_at, job_id, nullif(attempt, 0), 'ended', salt, private,
            sandtrail.event_body('ended', job_id, nullif(attempt, 0), v_at,
                jsonb_build_object('status', 'cancelled', 'earlier', sandtrail.earlier_events(job_id)), salt, private) FROM gone
        RETURNING id
    )
    INSERT INTO sandtrail.unsealed SELECT id FROM events;

    UPDATE sandtrail.live SET cancelled = true WHERE job_id = ANY (p_jobs) AND NOT cancelled;
END $$;

CREATE OR REPLACE FUNCTION sandtrail.describe_batch(p_tenant text, p_batch uuid, p_jobs uuid[], p_webhook text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT sandtrail.check_ids(p_tenant, p_jobs || p_batch);
    INSERT INTO sandtrail.batches SELECT p_batch, p_tenant, p_jobs WHERE p_jobs IS NOT NULL;
    INSERT INTO sandtrail.webhooks (subject, kind, tenant, url) SELECT p_batch, 'batch', p_tenant, p_webhook WHERE p_webhook IS NOT NULL;
$$;
