SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA audit;
CREATE SCHEMA sandtrail;
CREATE FUNCTION sandtrail.add_checkpoint(p_log integer, p_size bigint, p_note text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    INSERT INTO sandtrail.checkpoints (log, size, note) VALUES (p_log, p_size, p_note)
$$;
CREATE FUNCTION sandtrail.batch_jobs(p_tenant text, p_batch uuid) RETURNS uuid[]
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(
        (SELECT ARRAY(SELECT j.id FROM unnest(b.jobs) WITH ORDINALITY AS m(id, place) JOIN sandtrail.jobs j USING (id) ORDER BY place)
         FROM sandtrail.batches b WHERE b.id = p_batch AND p_tenant IN ('', b.tenant)),
        ARRAY(SELECT id FROM sandtrail.jobs WHERE batch = p_batch AND p_tenant IN ('', tenant) ORDER BY id))
$$;
CREATE FUNCTION sandtrail.cancel(p_jobs uuid[], p_actor text) RETURNS TABLE(o_id uuid, o_batch uuid)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    l sandtrail.live;
BEGIN
    FOR l IN SELECT * FROM sandtrail.live WHERE job_id = ANY (p_jobs) ORDER BY job_id FOR UPDATE LOOP
        IF NOT l.cancelled THEN
            PERFORM sandtrail.record('cancelled', l.job_id, NULL, clock_timestamp(), '{}',
                jsonb_build_object('actor', p_actor, 'database_role', session_user));
        END IF;
        IF l.worker IS NULL THEN
            PERFORM sandtrail.end_job(l, '{"status": "cancelled", "message": "the job was cancelled"}');
        ELSE
            UPDATE sandtrail.live SET cancelled = true WHERE job_id = l.job_id;
        END IF;
        RETURN QUERY VALUES (l.job_id, l.batch);
    END LOOP;
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE sandtrail.workers (
    id uuid NOT NULL,
    host text NOT NULL,
    backend text NOT NULL,
    version text NOT NULL,
    slots integer NOT NULL,
    memory bigint NOT NULL,
    pause text,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    lease_until timestamp with time zone NOT NULL
);
CREATE FUNCTION sandtrail.choose(w sandtrail.workers, p_job uuid, p_favoured integer, p_token uuid, OUT o_answer text, OUT o_job uuid, OUT o_batch uuid, OUT o_needs text, OUT o_room boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    candidates uuid[] := ARRAY[p_job];
    candidate uuid;
    c record;
    o sandtrail.offers;
    l sandtrail.live;
    room record;
BEGIN
    PERFORM pg_advisory_xact_lock(1398030339, hashtext(w.host));
    room := sandtrail.host_room(w.host);
    o_answer := 'full';
    o_room := false;
    IF room.slots <= 0 THEN
        RETURN;
    END IF;
    IF EXISTS (SELECT FROM sandtrail.live WHERE parked) THEN
        -- Parked jobs can be many but their classes are few, so this skips from the head of one to the next.
        candidates := ARRAY(
            WITH RECURSIVE heads AS (
                (SELECT tenant, rank, class, job_id FROM sandtrail.live WHERE parked ORDER BY tenant, rank, class, job_id LIMIT 1)
                UNION ALL
                SELECT n.* FROM heads h, LATERAL (
                    SELECT tenant, rank, class, job_id FROM sandtrail.live
                    WHERE parked AND (tenant, rank, class) > (h.tenant, h.rank, h.class)
                    ORDER BY tenant, rank, class, job_id LIMIT 1) AS n)
            SELECT job_id FROM (SELECT rank, job_id FROM heads UNION ALL SELECT rank, job_id FROM sandtrail.live WHERE job_id = p_job) AS h
            ORDER BY rank <> p_favoured, rank, job_id);
    END IF;
    FOREACH candidate IN ARRAY candidates LOOP
        SELECT h.tenant, h.rank, h.class, h.needs, h.parked, h.workspace,
            (SELECT x FROM sandtrail.offers x WHERE x.worker = w.id AND x.class = h.class) AS offer,
            (SELECT max_running FROM sandtrail.tenants WHERE name IN (h.tenant COLLATE "default", '*') ORDER BY name = '*' LIMIT 1) AS cap
        INTO c FROM sandtrail.live h WHERE h.job_id = candidate;
        CONTINUE WHEN NOT FOUND;
        o := c.offer;
        IF o.answer IS NULL THEN
            o_answer := 'ask';
            o_needs := c.needs;
            o_room := true;
            RETURN;
        END IF;
        IF o.answer = 'run' AND c.workspace IS NOT NULL THEN
            o := sandtrail.offer_in_workspace(w, o, c.tenant, c.workspace, candidate, c.needs::jsonb);
        END IF;
        CONTINUE WHEN o.answer = 'pass';
        IF o.answer = 'run' THEN
            -- Workspaces, or a lower budget of another worker's, may leave too little however many jobs end.
            CONTINUE WHEN o.memory > greatest(room.whole_memory, 0);
            IF c.cap IS NOT NULL THEN
                PERFORM pg_advisory_xact_lock(1398030340, 0);
                CONTINUE WHEN (SELECT count(*) FROM sandtrail.live WHERE worker IS NOT NULL AND tenant = c.tenant) >= c.cap;
            END IF;
            -- Smaller jobs may not overtake, or a large one would never find room.
            IF o.memory > greatest(room.memory, 0) THEN
                RETURN;
            END IF;
        END IF;
        IF c.parked AND c.workspace IS NULL THEN
            SELECT * INTO l FROM sandtrail.live WHERE parked AND (tenant, rank, class) = (c.tenant, c.rank, c.class)
            ORDER BY tenant, rank, class, job_id LIMIT 1 FOR UPDATE SKIP LOCKED;
        ELSE
            SELECT * INTO l FROM sandtrail.live WHERE job_id = candidate FOR UPDATE SKIP LOCKED;
        END IF;
        CONTINUE WHEN NOT FOUND OR l.worker IS NOT NULL;
        o_job := l.job_id;
        o_batch := l.batch;
        IF o.answer = 'reject' THEN
            PERFORM sandtrail.reject(l, 'policy_rejected', o.reason);
            -- The cause may be mended by the time that the next such job comes.
            DELETE FROM sandtrail.offers WHERE worker = w.id AND class = l.class;
            o_answer := 'rejected';
            o_room := true;
            RETURN;
        END IF;
        IF l.workspace IS NOT NULL AND o.memory > 0 THEN
            INSERT INTO sandtrail.workspaces (id, tenant, name, worker, host, memory, needs, image_digest, limits)
            VALUES (p_token, l.tenant, l.workspace, w.id, w.host, o.memory, l.needs::jsonb, o.image_digest, o.limits);
            o.memory := 0;
        END IF;
        PERFORM sandtrail.start(l, w, o, p_token);
        o_answer := 'started';
        o_room := room.slots > 1;
        RETURN;
    END LOOP;
    o_answer := 'none';
    o_room := true;
END $$;
CREATE FUNCTION sandtrail.claim(p_worker uuid, p_job uuid, p_favoured integer, p_token uuid, p_repeat boolean, OUT o_answer text, OUT o_job uuid, OUT o_batch uuid, OUT o_needs text, OUT o_room boolean, OUT o_parked boolean, OUT o_run jsonb, OUT o_spec bytea, OUT o_hashes text[], OUT o_blobs bytea[]) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    AS $$
DECLARE
    w sandtrail.workers;
BEGIN
    SELECT * INTO w FROM sandtrail.workers WHERE id = p_worker AND lease_until > clock_timestamp();
    o_answer := 'full';
    o_room := false;
    IF p_repeat THEN
        -- The lock waits out the first try, in case that is still committing.
        PERFORM pg_advisory_xact_lock(1398030339, hashtext(host)) FROM sandtrail.workers WHERE id = p_worker;
        SELECT job_id, batch INTO o_job, o_batch FROM sandtrail.live WHERE worker IS NOT NULL AND token = p_token;
    END IF;
    IF o_job IS NOT NULL THEN
        o_answer := 'started';
    ELSIF w.id IS NOT NULL THEN
        SELECT * INTO o_answer, o_job, o_batch, o_needs, o_room FROM sandtrail.choose(w, p_job, p_favoured, p_token);
    END IF;
    o_parked := false;
    IF o_answer <> 'ask' AND p_job IS NOT NULL AND p_job IS DISTINCT FROM o_job THEN
        o_parked := sandtrail.park(ARRAY[p_job]);
    END IF;
    IF o_answer = 'started' THEN
        SELECT jsonb_build_object('tenant', l.tenant, 'attempt', l.attempt, 'attempts', j.attempts, 'priority', j.priority,
                'trail', l.trail, 'image_digest', e.image_digest, 'limits', e.limits, 'sealed', encode(l.secrets, 'base64'),
                'workspace', s.id, 'network', s.needs->'network',
                'waited', (extract(epoch FROM e.started_at - j.submitted_at) * 1e9)::bigint),
            j.spec, b.hashes, b.blobs
        INTO o_run, o_spec, o_hashes, o_blobs
        FROM sandtrail.live l LEFT JOIN sandtrail.workspaces s ON l.workspace IS NOT NULL AND s.tenant = l.tenant AND s.name = l.workspace,
            sandtrail.jobs j, sandtrail.executions e, LATERAL (
            SELECT array_agg(f.sha256) AS hashes,
                array_agg((SELECT data FROM sandtrail.blobs WHERE tenant = j.tenant AND sha256 = f.sha256)) AS blobs
            FROM sandtrail.files f WHERE f.job_id = o_job AND f.role <> 'test') AS b
        WHERE l.job_id = o_job AND j.id = o_job AND e.job_id = o_job AND e.attempt = l.attempt;
    END IF;
END $$;
CREATE FUNCTION sandtrail.close_workspace(p_tenant text, p_name text, p_actor text) RETURNS TABLE(o_id uuid, o_batch uuid)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1398030341, hashtext(p_tenant || '/' || p_name));
    IF EXISTS (SELECT FROM sandtrail.workspaces WHERE tenant = p_tenant AND name = p_name) THEN
        RETURN NEXT;
        RETURN QUERY SELECT * FROM sandtrail.cancel(ARRAY(SELECT job_id FROM sandtrail.live WHERE tenant = p_tenant AND workspace = p_name), p_actor);
        UPDATE sandtrail.workspaces SET name = NULL WHERE tenant = p_tenant AND name = p_name;
    END IF;
END $$;
CREATE FUNCTION sandtrail.describe_batch(p_tenant text, p_batch uuid, p_jobs uuid[], p_webhook text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    INSERT INTO sandtrail.batches SELECT p_batch, p_tenant, p_jobs WHERE p_jobs IS NOT NULL;
    INSERT INTO sandtrail.webhooks (subject, kind, tenant, url) SELECT p_batch, 'batch', p_tenant, p_webhook WHERE p_webhook IS NOT NULL;
$$;
CREATE FUNCTION sandtrail.describe_judge0(p_jobs uuid[], p_requests bytea[], p_callbacks text[]) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    WITH given AS (
        SELECT g.*, j.tenant FROM unnest(p_jobs, p_requests, p_callbacks) AS g(id, request, callback)
        JOIN sandtrail.jobs j USING (id) WHERE j.erased_at IS NULL FOR SHARE OF j
    ), kept AS (
        INSERT INTO sandtrail.judge0_submissions SELECT id, request FROM given
    )
    INSERT INTO sandtrail.webhooks (subject, kind, tenant, url, waits_for) SELECT id, 'judge0', tenant, callback, id FROM given WHERE callback <> ''
$$;
CREATE TABLE sandtrail.live (
    job_id uuid NOT NULL,
    batch uuid,
    tenant text NOT NULL COLLATE pg_catalog."C",
    rank smallint NOT NULL,
    needs text NOT NULL,
    class bytea NOT NULL,
    workspace text,
    secrets bytea,
    parked boolean DEFAULT false NOT NULL,
    cancelled boolean DEFAULT false NOT NULL,
    attempt integer DEFAULT 0 NOT NULL,
    attempts_left integer NOT NULL,
    worker uuid,
    host text,
    memory bigint,
    token uuid,
    reports integer DEFAULT 0 NOT NULL,
    trail jsonb DEFAULT '{}'::jsonb NOT NULL,
    CONSTRAINT parked_is_not_running CHECK (((NOT parked) OR (worker IS NULL)))
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate='false');
CREATE FUNCTION sandtrail.end_job(l sandtrail.live, p_outcome jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_at timestamptz := clock_timestamp();
    v_status text := p_outcome->>'status';
    v_usage jsonb := p_outcome->'usage';
BEGIN
    IF v_status = 'error' THEN
        p_outcome := p_outcome || CASE WHEN l.needs::jsonb ? 'graded' THEN '{"verdict": "JE"}' ELSE '{}' END::jsonb;
    END IF;
    WITH gone AS (DELETE FROM sandtrail.live WHERE job_id = l.job_id)
    INSERT INTO sandtrail.results (job_id, finished_at, output_bytes, wall_ms, cpu_ms, memory_bytes, attempt,
        exit_code, status, signal, limit_name, verdict, message, detail)
    VALUES (l.job_id, v_at, coalesce((l.trail->>'bytes')::bigint, 0),
        (v_usage->>'wall_ms')::bigint, (v_usage->>'cpu_ms')::bigint, (v_usage->>'memory_bytes')::bigint, l.attempt,
        (p_outcome->>'exit_code')::integer, v_status, p_outcome->>'signal', p_outcome->>'limit',
        p_outcome->>'verdict', p_outcome->>'message', p_outcome->>'detail');
    IF l.workspace IS NOT NULL AND l.worker IS NOT NULL THEN
        UPDATE sandtrail.workspaces SET used_at = v_at WHERE tenant = l.tenant AND name = l.workspace;
    END IF;
    IF v_status IN ('error', 'cancelled') THEN
        DELETE FROM sandtrail.keys WHERE job_id = l.job_id;
    END IF;
    PERFORM sandtrail.record(CASE v_status WHEN 'rejected' THEN 'rejected' ELSE 'ended' END, l.job_id, nullif(l.attempt, 0), v_at,
        p_outcome - 'message' - 'detail' - 'files_sha256',
        jsonb_strip_nulls(jsonb_build_object('message', p_outcome->'message', 'trail', l.trail,
            'files_sha256', p_outcome->'files_sha256',
            'detail_sha256', encode(sha256(convert_to(p_outcome->>'detail', 'UTF8')), 'hex'))));
END $$;
CREATE FUNCTION sandtrail.forget(p_tenant text, p_jobs uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION sandtrail.grant_roles() RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    views constant text := 'audit.jobs, audit.executions, audit.security_events, audit.files, audit.code, audit.events,
        audit.network_log, audit.packages, sandtrail.leaves, sandtrail.checkpoints';
    results constant text := 'sandtrail.jobs, sandtrail.live, sandtrail.results, sandtrail.executions, sandtrail.events,
        sandtrail.chunks, sandtrail.files, sandtrail.blobs, audit.jobs';
    fleet constant text := 'sandtrail.live, sandtrail.workers, sandtrail.offers, sandtrail.runtimes, sandtrail.tenants,
        sandtrail.workspaces, sandtrail.secret_keys';
    r record;
    f regprocedure;
BEGIN
    REVOKE ALL ON ALL FUNCTIONS IN SCHEMA sandtrail FROM PUBLIC;
    FOR r IN SELECT * FROM (VALUES
        ('sandtrail_producer', ARRAY[results, fleet], '{submit, describe_batch, cancel, close_workspace}'::name[]),
        ('sandtrail_api',
            ARRAY[views, results, fleet, 'audit.output_chunks, audit.contents, sandtrail.unsealed,
                sandtrail.api_keys, sandtrail.batches, sandtrail.webhooks, sandtrail.judge0_submissions'],
            '{submit, describe_batch, describe_judge0, cancel, close_workspace, batch_jobs,
              ripen_webhooks, take_webhook, settle_webhook, tenant_secrets}'),
        ('sandtrail_worker',
            ARRAY[fleet, 'sandtrail.jobs, sandtrail.events, sandtrail.unsealed, sandtrail.leaves, sandtrail.checkpoints'],
            '{submit, heartbeat, offer, withdraw_offers, park, claim, report, reap, seal, add_checkpoint, record_restart,
              keep_code, test_data, publish_secret_key, tend_workspaces}'),
        ('sandtrail_auditor', ARRAY[views], '{record_export}'),
        ('sandtrail_reader', ARRAY[views, results, fleet, 'audit.output_chunks, audit.contents, sandtrail.unsealed'], '{record_export}'),
        ('sandtrail_eraser', ARRAY[views], '{hold, remove}')
    ) AS wanted(name, tables, functions) LOOP
        BEGIN
            IF to_regrole(r.name) IS NULL THEN
                EXECUTE format('CREATE ROLE %I NOLOGIN', r.name);
            END IF;
        EXCEPTION
            -- Roles belong to the whole cluster, so another database's migration may have come first.
            WHEN duplicate_object OR unique_violation THEN NULL;
            WHEN insufficient_privilege THEN
                RAISE WARNING 'the role % is missing; create it, then run SELECT sandtrail.grant_roles()', r.name;
                CONTINUE;
        END;
        EXECUTE format('GRANT USAGE ON SCHEMA sandtrail, audit TO %I', r.name);
        EXECUTE format('GRANT SELECT ON sandtrail.migrations, sandtrail.fleet, %s TO %I', array_to_string(r.tables, ', '), r.name);
        FOR f IN SELECT oid FROM pg_proc WHERE pronamespace = 'sandtrail'::regnamespace AND proname = ANY (r.functions) LOOP
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %I', f, r.name);
        END LOOP;
    END LOOP;
END $$;
CREATE FUNCTION sandtrail.heartbeat(p_worker uuid, p_host text, p_backend text, p_version text, p_slots integer, p_memory bigint, p_runtimes text[], p_pause text, p_lease interval, p_strays uuid[], OUT o_since timestamp with time zone, OUT o_room boolean, OUT o_parked boolean, OUT o_cancelled uuid[], OUT o_tokens uuid[]) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
DECLARE
    l sandtrail.live;
BEGIN
    UPDATE sandtrail.workers SET lease_until = clock_timestamp() + p_lease, pause = p_pause WHERE id = p_worker
    RETURNING started_at INTO o_since;
    IF NOT FOUND THEN
        INSERT INTO sandtrail.workers (id, host, backend, version, slots, memory, pause, lease_until)
        VALUES (p_worker, p_host, p_backend, p_version, p_slots, p_memory, p_pause, clock_timestamp() + p_lease)
        RETURNING started_at INTO o_since;
        INSERT INTO sandtrail.runtimes SELECT unnest(p_runtimes) ORDER BY 1 ON CONFLICT DO NOTHING;
    END IF;
    FOR l IN SELECT * FROM sandtrail.live WHERE host = p_host AND worker = p_worker AND token = ANY (p_strays) FOR UPDATE SKIP LOCKED LOOP
        PERFORM sandtrail.lose(l, format('the worker on %s lost track of the attempt', l.host), true);
    END LOOP;
    o_room := (sandtrail.host_room(p_host)).slots > 0;
    o_parked := EXISTS (SELECT FROM sandtrail.live WHERE parked);
    SELECT array_agg(job_id) FILTER (WHERE cancelled), array_agg(token) INTO o_cancelled, o_tokens
    FROM sandtrail.live WHERE host = p_host AND worker = p_worker;
END $$;
CREATE FUNCTION sandtrail.hold(p_jobs uuid[], p_held boolean, p_actor text, p_reason text) RETURNS SETOF uuid
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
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
CREATE FUNCTION sandtrail.host_room(p_host text, OUT slots bigint, OUT memory bigint, OUT whole_memory bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
BEGIN
    SELECT budget.slots - used.slots, budget.memory - held.memory - used.memory, budget.memory - held.memory INTO slots, memory, whole_memory
    FROM (SELECT coalesce(min(w.slots), 0) AS slots, coalesce(min(w.memory), 0) AS memory FROM sandtrail.workers w
          WHERE w.host = p_host AND w.slots > 0 AND w.lease_until > clock_timestamp()) AS budget,
         (SELECT count(*) AS slots, coalesce(sum(l.memory), 0) AS memory FROM sandtrail.live l
          WHERE l.host = p_host AND l.worker IS NOT NULL) AS used,
         (SELECT coalesce(sum(s.memory), 0) AS memory FROM sandtrail.workspaces s WHERE s.host = p_host AND s.worker IS NOT NULL) AS held;
END $$;
CREATE FUNCTION sandtrail.keep_code(p_job uuid, p_token uuid, p_file jsonb, p_files_sha256 text, p_code bytea, OUT o_held boolean, OUT o_hash text, OUT o_code bytea) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
DECLARE
    l sandtrail.live;
BEGIN
    SELECT * INTO l FROM sandtrail.live WHERE job_id = p_job AND token = p_token FOR UPDATE;
    o_held := FOUND;
    SELECT code_sha256 INTO o_hash FROM sandtrail.jobs WHERE id = l.job_id;
    IF o_held AND o_hash IS NULL AND p_code IS NOT NULL THEN
        o_hash := p_file->>'sha256';
        PERFORM sandtrail.put_blobs(l.tenant, ARRAY[o_hash], ARRAY[p_code]);
        INSERT INTO sandtrail.files VALUES (p_job, (p_file->>'size')::bigint, 'code', p_file->>'path', o_hash);
        UPDATE sandtrail.jobs SET code_sha256 = o_hash WHERE id = p_job;
        PERFORM sandtrail.record('fetched', p_job, l.attempt, clock_timestamp(), '{}',
            jsonb_build_object('code_sha256', o_hash, 'files_sha256', p_files_sha256));
    END IF;
    SELECT data INTO o_code FROM sandtrail.blobs WHERE tenant = l.tenant COLLATE "default" AND sha256 = o_hash;
END $$;
CREATE FUNCTION sandtrail.lose(l sandtrail.live, p_reason text, p_spend boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_at timestamptz := clock_timestamp();
BEGIN
    INSERT INTO sandtrail.losses VALUES (l.job_id, v_at, l.attempt, p_reason);
    PERFORM sandtrail.record('lost', l.job_id, l.attempt, v_at, '{}', jsonb_build_object('message', p_reason, 'trail', l.trail));
    IF l.cancelled THEN
        PERFORM sandtrail.end_job(l, '{"status": "cancelled", "message": "the job was cancelled"}');
    ELSIF p_spend AND l.attempts_left <= 1 THEN
        PERFORM sandtrail.end_job(l, jsonb_build_object('status', 'error',
            'message', format('attempt %s was lost and the job allows no more: %s', l.attempt, p_reason)));
    ELSE
        UPDATE sandtrail.live SET worker = NULL, host = NULL, memory = NULL, token = NULL, parked = true,
            trail = l.trail, attempts_left = attempts_left - p_spend::integer
        WHERE job_id = l.job_id;
    END IF;
END $$;
CREATE FUNCTION sandtrail.offer(p_worker uuid, p_needs text, p_answer text, p_reason text, p_image text, p_limits jsonb, p_memory bigint, p_enforcement text, p_max_workspaces integer) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    INSERT INTO sandtrail.offers (worker, class, answer, reason, image_digest, limits, memory, enforcement, max_workspaces)
    SELECT id, sha256(convert_to(p_needs, 'UTF8')), p_answer, p_reason, p_image, p_limits, p_memory, p_enforcement, p_max_workspaces
    FROM sandtrail.workers WHERE id = p_worker
    ON CONFLICT DO NOTHING
$$;
CREATE TABLE sandtrail.offers (
    worker uuid NOT NULL,
    class bytea NOT NULL,
    answer text NOT NULL,
    reason text,
    image_digest text,
    limits jsonb,
    memory bigint,
    enforcement text,
    max_workspaces integer,
    made_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT offers_answer_check CHECK ((answer = ANY (ARRAY['run'::text, 'pass'::text, 'reject'::text])))
);
CREATE FUNCTION sandtrail.offer_in_workspace(w sandtrail.workers, INOUT o sandtrail.offers, p_tenant text, p_name text, p_job uuid, p_needs jsonb) RETURNS sandtrail.offers
    LANGUAGE plpgsql
    AS $_$
DECLARE
    s sandtrail.workspaces;
    fixed text;
BEGIN
    o.answer := 'pass';
    IF NOT pg_try_advisory_xact_lock(1398030341, hashtext(p_tenant || '/' || p_name))
        OR EXISTS (SELECT FROM sandtrail.live WHERE tenant = p_tenant COLLATE "C" AND workspace = p_name AND job_id < p_job)
        OR EXISTS (SELECT FROM sandtrail.live WHERE worker IS NOT NULL AND (tenant, workspace) IS NOT DISTINCT FROM (p_tenant, p_name))
    THEN
        RETURN;
    END IF;
    SELECT * INTO s FROM sandtrail.workspaces WHERE tenant = p_tenant COLLATE "C" AND name = p_name FOR UPDATE;
    IF NOT FOUND THEN
        IF (SELECT count(*) FROM sandtrail.workspaces WHERE host = w.host AND worker IS NOT NULL) < o.max_workspaces THEN
            o.answer := 'run';
        END IF;
        RETURN;
    ELSIF s.state = 'open' AND s.worker <> w.id THEN
        RETURN;
    END IF;
    o.answer := 'reject';
    IF s.state <> 'open' THEN
        o.reason := format('the workspace %s %s, and its files are gone; `enqueue workspace close %1$s` frees the name',
            p_name, CASE s.state WHEN 'lost' THEN 'was lost' ELSE 'expired' END);
        RETURN;
    END IF;
    -- Every image has bash, so a job that names no image and no other runtime takes the workspace's.
    IF (p_needs ? 'packages' OR o.image_digest <> s.image_digest AND (p_needs->>'runtime' <> 'bash' OR p_needs ? 'image'))
        AND NOT (p_needs->'runtime' = s.needs->'runtime' AND s.needs @> jsonb_strip_nulls(jsonb_build_object(
            'image', p_needs->'image', 'packages', p_needs->'packages')))
    THEN
        o.reason := format('the workspace %s has the image of its first job (runtime %s), with its packages, and this job asks for another',
            p_name, s.needs->>'runtime');
        RETURN;
    END IF;
    IF p_needs->'network' <> coalesce(s.needs->'network', '{"mode": "none"}') THEN
        o.reason := format('the workspace %s has the network of its first job, and this job asks for another', p_name);
        RETURN;
    END IF;
    FOREACH fixed IN ARRAY '{memory,disk,processes,cpus}'::text[] LOOP
        IF p_needs->'limits'->fixed <> s.limits->fixed THEN
            o.reason := format('the workspace %s has limits.%s %s, and this job asks for %s', p_name, fixed, s.limits->>fixed, p_needs->'limits'->>fixed);
            RETURN;
        END IF;
        o.limits := jsonb_set(o.limits, ARRAY[fixed], s.limits->fixed);
    END LOOP;
    o.answer := 'run';
    o.image_digest := s.image_digest;
    o.memory := 0;
END $_$;
CREATE FUNCTION sandtrail.park(p_jobs uuid[]) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
BEGIN
    UPDATE sandtrail.live SET parked = true WHERE job_id = ANY (p_jobs) AND worker IS NULL AND NOT parked;
    RETURN FOUND;
END $$;
CREATE FUNCTION sandtrail.publish_secret_key(p_key bytea) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    INSERT INTO sandtrail.secret_keys VALUES (p_key) ON CONFLICT DO NOTHING
$$;
CREATE FUNCTION sandtrail.put_blobs(p_tenant text, p_hashes text[], p_blobs bytea[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1398030337, hashtext(p_tenant));
    INSERT INTO sandtrail.blobs SELECT p_tenant, b.* FROM unnest(p_hashes, p_blobs) AS b ON CONFLICT DO NOTHING;
END $$;
CREATE FUNCTION sandtrail.reap(p_leaving uuid) RETURNS TABLE(o_id uuid, o_batch uuid)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_bitmapscan TO 'off'
    AS $$
DECLARE
    l sandtrail.live;
BEGIN
    DELETE FROM sandtrail.workers WHERE CASE WHEN p_leaving IS NULL THEN lease_until <= clock_timestamp() ELSE id = p_leaving END;
    UPDATE sandtrail.workspaces SET worker = NULL, state = CASE state WHEN 'open' THEN 'lost' ELSE state END
    WHERE worker IS NOT NULL AND worker NOT IN (SELECT id FROM sandtrail.workers);
    DELETE FROM sandtrail.workspaces WHERE name IS NULL AND worker IS NULL;
    FOR l IN SELECT * FROM sandtrail.live
        WHERE worker IS NOT NULL AND worker NOT IN (SELECT id FROM sandtrail.workers) ORDER BY host FOR UPDATE SKIP LOCKED
    LOOP
        PERFORM sandtrail.lose(l, format('the worker on %s stopped answering', l.host), true);
        RETURN QUERY VALUES (l.job_id, l.batch);
    END LOOP;
END $$;
CREATE FUNCTION sandtrail.record(p_kind text, p_job uuid, p_attempt integer, p_at timestamp with time zone, p_facts jsonb, p_private jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_private bytea := convert_to(p_private::text, 'UTF8');
    v_salt bytea := CASE WHEN p_private IS NOT NULL THEN uuid_send(gen_random_uuid()) END;
    v_body bytea := convert_to(jsonb_strip_nulls(p_facts || jsonb_build_object(
        'v', 1, 'kind', p_kind, 'job', p_job, 'attempt', p_attempt,
        'time', to_char(p_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'),
        'private', encode(sha256(v_salt || v_private), 'hex')))::text, 'UTF8');
BEGIN
    WITH event AS (
        INSERT INTO sandtrail.events (occurred_at, job_id, attempt, kind, type, actor, body, salt, private)
        VALUES (p_at, p_job, p_attempt, p_kind, p_facts->>'type', p_private->>'actor', v_body, v_salt, v_private)
        RETURNING id)
    INSERT INTO sandtrail.unsealed SELECT id FROM event;
END $$;
CREATE FUNCTION sandtrail.record_act(p_kind text, p_job uuid, p_at timestamp with time zone, p_facts jsonb, p_actor text, p_reason text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF coalesce(btrim(p_actor), '') = '' OR (coalesce(btrim(p_reason), '') = '' AND p_kind <> 'exported') THEN
        RAISE EXCEPTION 'the record needs to know who does this, and why';
    END IF;
    PERFORM sandtrail.record(p_kind, p_job, NULL, p_at, p_facts,
        jsonb_strip_nulls(jsonb_build_object('actor', p_actor, 'database_role', session_user, 'reason', p_reason)));
END $$;
CREATE FUNCTION sandtrail.record_export(p_view text, p_filters text[], p_actor text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT sandtrail.record_act('exported', NULL, clock_timestamp(), jsonb_build_object('view', p_view, 'filters', p_filters), p_actor, NULL)
$$;
CREATE FUNCTION sandtrail.record_restart(p_abandoned text, p_actor text, p_reason text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT sandtrail.record_act('restarted', NULL, clock_timestamp(), jsonb_build_object('abandoned', p_abandoned), p_actor, p_reason)
$$;
CREATE FUNCTION sandtrail.record_security(p_job uuid, p_attempt integer, p_event jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM sandtrail.record('security', p_job, p_attempt, coalesce((p_event->>'time')::timestamptz, clock_timestamp()),
        jsonb_build_object('type', p_event->'type'), jsonb_build_object('detail', p_event - 'type' - 'time'));
END $$;
CREATE FUNCTION sandtrail.reject(l sandtrail.live, p_type text, p_reason text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM sandtrail.record_security(l.job_id, NULL, jsonb_build_object('type', p_type, 'reason', p_reason));
    PERFORM sandtrail.end_job(l, jsonb_build_object('status', 'rejected', 'message', p_reason));
END $$;
CREATE FUNCTION sandtrail.remove(p_kind text, p_tenant text, p_jobs uuid[], p_actor text, p_reason text) RETURNS TABLE(o_id uuid, o_fate text)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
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
CREATE FUNCTION sandtrail.report(p_job uuid, p_token uuid, p_number integer, p_report jsonb, p_chunks bytea[], p_hashes text[], p_blobs bytea[]) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    l sandtrail.live;
    v_outcome jsonb := p_report->'outcome';
BEGIN
    SELECT * INTO l FROM sandtrail.live WHERE job_id = p_job AND token = p_token FOR UPDATE;
    IF NOT FOUND OR l.reports >= p_number THEN
        RETURN FOUND;
    END IF;
    l.trail := p_report->'trail';
    IF p_chunks IS NOT NULL THEN
        INSERT INTO sandtrail.chunks
        SELECT p_job, c.seq, c.time, l.attempt, c.phase, c.stream, c.data
        FROM ROWS FROM (jsonb_to_recordset(p_report->'chunks') AS (seq bigint, time timestamptz, phase text, stream text),
            unnest(p_chunks)) AS c(seq, time, phase, stream, data);
    END IF;
    IF p_report ? 'security' THEN
        PERFORM sandtrail.record_security(p_job, l.attempt, event) FROM jsonb_array_elements(p_report->'security') AS event;
    END IF;
    IF p_report ? 'network' THEN
        INSERT INTO sandtrail.connections SELECT p_job, l.attempt, c.* FROM jsonb_to_recordset(p_report->'network') AS c(
            number integer, destination text, port integer, address text, decision text, reason text, credential text,
            count bigint, bytes_in bigint, bytes_out bigint, opened_at timestamptz, closed_at timestamptz)
        ON CONFLICT (job_id, attempt, number) DO UPDATE SET (address, decision, reason, count, bytes_in, bytes_out, closed_at) = (
            excluded.address, excluded.decision, excluded.reason, excluded.count, excluded.bytes_in, excluded.bytes_out, excluded.closed_at);
        PERFORM sandtrail.record('network', p_job, l.attempt, clock_timestamp(), '{}', jsonb_build_object('connections', p_report->'network'));
    END IF;
    IF p_report ? 'packages' THEN
        INSERT INTO sandtrail.packages SELECT p_job, l.attempt, p.* FROM jsonb_to_recordset(p_report->'packages') AS p(name text, version text)
        ON CONFLICT DO NOTHING;
        PERFORM sandtrail.record('installed', p_job, l.attempt, clock_timestamp(), '{}', jsonb_build_object('packages', p_report->'packages'));
    END IF;
    IF p_report ? 'files' THEN
        PERFORM sandtrail.put_blobs(l.tenant, p_hashes, p_blobs);
        INSERT INTO sandtrail.files SELECT p_job, f.* FROM jsonb_to_recordset(p_report->'files') AS f(size bigint, role text, path text, sha256 text);
    END IF;
    IF p_report ? 'loss' THEN
        PERFORM sandtrail.lose(l, p_report->'loss'->>'reason', (p_report->'loss'->>'spend')::boolean);
    ELSIF v_outcome IS NULL THEN
        UPDATE sandtrail.live SET reports = p_number, trail = l.trail WHERE job_id = p_job;
    ELSIF l.cancelled THEN
        PERFORM sandtrail.end_job(l, v_outcome - 'limit' - 'verdict' || '{"status": "cancelled", "message": "the job was cancelled"}');
    ELSE
        PERFORM sandtrail.end_job(l, v_outcome);
    END IF;
    RETURN true;
END $$;
CREATE FUNCTION sandtrail.ripen_webhooks() RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    AS $$
    WITH ripe AS MATERIALIZED (
        SELECT subject, CASE WHEN kind = 'batch' THEN (
            SELECT job_id FROM unnest(sandtrail.batch_jobs(tenant, subject)) AS m(job_id) JOIN sandtrail.live USING (job_id)
            ORDER BY job_id DESC LIMIT 1) END AS next
        FROM sandtrail.webhooks w WHERE state = 'waiting' AND NOT EXISTS (SELECT FROM sandtrail.live WHERE job_id = w.waits_for)
        FOR UPDATE OF w SKIP LOCKED)
    UPDATE sandtrail.webhooks w SET waits_for = next, state = CASE WHEN next IS NULL THEN 'due' ELSE state END,
        due_at = CASE WHEN next IS NULL THEN now() END
    FROM ripe WHERE w.subject = ripe.subject
$$;
CREATE FUNCTION sandtrail.seal(p_first bigint, p_events bigint[], p_hashes bytea[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
DECLARE
    v_marks bigint;
BEGIN
    -- A crash must not take back leaves that have been signed for.
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    DELETE FROM sandtrail.unsealed WHERE event_id = ANY (p_events);
    GET DIAGNOSTICS v_marks = ROW_COUNT;
    IF v_marks <> cardinality(p_events) OR p_first IS DISTINCT FROM (SELECT coalesce(max(log_index) + 1, 0) FROM sandtrail.leaves) THEN
        RAISE EXCEPTION 'only unsealed events can be sealed, and only at the end of the log';
    END IF;
    INSERT INTO sandtrail.leaves
    SELECT p_first + n.place - 1, n.id, (SELECT job_id FROM sandtrail.events WHERE id = n.id), n.hashes
    FROM unnest(p_events, p_hashes) WITH ORDINALITY AS n(id, hashes, place);
END $$;
CREATE FUNCTION sandtrail.set_tenant(p_name text, p_max_running integer, p_max_queued integer) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    INSERT INTO sandtrail.tenants VALUES (p_name, p_max_running, p_max_queued)
    ON CONFLICT (name) DO UPDATE SET max_running = p_max_running, max_queued = p_max_queued
$$;
CREATE FUNCTION sandtrail.settle_webhook(p_subject uuid, p_try integer, p_state text, p_again interval, p_outcome jsonb) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    UPDATE sandtrail.webhooks SET state = p_state, due_at = CASE p_state WHEN 'due' THEN now() + p_again END, outcomes = outcomes || p_outcome
    WHERE subject = p_subject AND state = 'due' AND tries = p_try
$$;
CREATE FUNCTION sandtrail.start(l sandtrail.live, w sandtrail.workers, o sandtrail.offers, p_token uuid) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_at timestamptz := clock_timestamp();
    v_network text;
BEGIN
    IF l.workspace IS NOT NULL THEN
        SELECT coalesce(needs->'network'->>'mode', 'none') INTO v_network FROM sandtrail.workspaces WHERE tenant = l.tenant AND name = l.workspace;
    END IF;
    WITH taken AS (
        UPDATE sandtrail.live SET worker = w.id, host = w.host, memory = o.memory, token = p_token, parked = false,
            attempt = l.attempt + 1, reports = 0
        WHERE job_id = l.job_id)
    INSERT INTO sandtrail.executions VALUES (l.job_id, v_at, l.attempt + 1, w.host, w.backend, o.enforcement, o.image_digest, o.limits, v_network);
    PERFORM sandtrail.record('started', l.job_id, l.attempt + 1, v_at,
        jsonb_build_object('host', w.host, 'backend', w.backend, 'enforcement', o.enforcement,
            'image_digest', o.image_digest, 'limits', o.limits, 'network_mode', v_network), NULL);
END $$;
CREATE FUNCTION sandtrail.submit(p_tenant text, p_actor text, p_batch uuid, p_jobs jsonb, p_hashes text[], p_blobs bytea[]) RETURNS TABLE(o_id uuid, o_queued boolean)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    j record;
    l sandtrail.live;
    v_fingerprint text;
    v_cap integer;
    v_room bigint;
BEGIN
    SELECT max_queued INTO v_cap FROM sandtrail.tenants WHERE name IN (p_tenant, '*') ORDER BY name = '*' LIMIT 1;
    IF v_cap IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock(1398030338, hashtext(p_tenant));
        v_room := v_cap - (SELECT count(*) FROM sandtrail.live WHERE tenant = p_tenant AND parked)
                        - (SELECT count(*) FROM sandtrail.live WHERE tenant = p_tenant AND worker IS NULL AND NOT parked AND rank >= 0);
    END IF;
    PERFORM sandtrail.put_blobs(p_tenant, p_hashes, p_blobs);
    FOR j IN SELECT * FROM jsonb_to_recordset(p_jobs) AS (id uuid, position integer, rerun_of uuid, key text,
        fingerprint text, runtime text, network_mode text, priority text, attempts integer, labels jsonb, spec text,
        needs text, code_sha256 text, spec_sha256 text, files jsonb, files_sha256 text, rejection jsonb, workspace text, secrets text,
        webhook text)
    LOOP
        IF j.key IS NOT NULL THEN
            -- The update that changes nothing returns the holder even if it committed a moment ago.
            INSERT INTO sandtrail.keys AS k VALUES (p_tenant, j.key, j.id, j.fingerprint)
            ON CONFLICT (tenant, key) DO UPDATE SET fingerprint = k.fingerprint
            RETURNING job_id, fingerprint INTO o_id, v_fingerprint;
            IF v_fingerprint <> j.fingerprint THEN
                RAISE EXCEPTION 'another job, %, already has this key', o_id USING ERRCODE = 'ST001', DETAIL = j.position;
            ELSIF o_id <> j.id THEN
                o_queued := false;
                RETURN NEXT;
                CONTINUE;
            END IF;
        END IF;
        v_room := v_room - (j.rejection IS NULL)::integer;
        IF v_room < 0 AND j.rejection IS NULL THEN
            RAISE EXCEPTION 'tenant % may have % jobs queued', p_tenant, v_cap USING ERRCODE = 'ST002';
        END IF;
        WITH job AS (
            INSERT INTO sandtrail.jobs (id, batch, rerun_of, submitted_at, attempts, tenant, priority, actor, database_role,
                key, runtime, network_mode, code_sha256, spec_sha256, labels, spec)
            VALUES (j.id, p_batch, j.rerun_of, now(), j.attempts, p_tenant, j.priority, p_actor, session_user,
                j.key, j.runtime, j.network_mode, j.code_sha256, j.spec_sha256, coalesce(j.labels, '{}'), convert_to(j.spec, 'UTF8'))
        ), files AS (
            INSERT INTO sandtrail.files SELECT j.id, f.* FROM jsonb_to_recordset(j.files) AS f(size bigint, role text, path text, sha256 text)
        )
        INSERT INTO sandtrail.live (job_id, batch, tenant, rank, needs, class, attempts_left, workspace, secrets)
        VALUES (j.id, p_batch, p_tenant, array_position('{high,normal,low}', j.priority) - 1,
            j.needs, sha256(convert_to(j.needs, 'UTF8')), j.attempts, j.workspace, decode(j.secrets, 'base64'))
        RETURNING * INTO l;
        PERFORM sandtrail.record('submitted', j.id, NULL, now(),
            jsonb_build_object('tenant', p_tenant, 'batch', p_batch, 'rerun_of', j.rerun_of, 'priority', j.priority,
                'network_mode', j.network_mode),
            jsonb_strip_nulls(jsonb_build_object('actor', p_actor, 'database_role', session_user, 'key', j.key, 'runtime', j.runtime,
                'labels', j.labels, 'code_sha256', j.code_sha256, 'spec_sha256', j.spec_sha256, 'files_sha256', j.files_sha256)));
        IF j.webhook IS NOT NULL THEN
            INSERT INTO sandtrail.webhooks (subject, kind, tenant, url, waits_for) VALUES (j.id, 'job', p_tenant, j.webhook, j.id);
        END IF;
        IF j.rejection IS NOT NULL THEN
            PERFORM sandtrail.reject(l, j.rejection->>'type', j.rejection->>'reason');
        END IF;
        o_id := j.id;
        o_queued := j.rejection IS NULL;
        RETURN NEXT;
    END LOOP;
END $$;
CREATE TABLE sandtrail.webhooks (
    subject uuid NOT NULL,
    kind text NOT NULL,
    tenant text NOT NULL,
    url text NOT NULL,
    waits_for uuid,
    state text DEFAULT 'waiting'::text NOT NULL,
    due_at timestamp with time zone,
    tries integer DEFAULT 0 NOT NULL,
    outcomes jsonb DEFAULT '[]'::jsonb NOT NULL,
    CONSTRAINT webhooks_kind_check CHECK ((kind = ANY (ARRAY['job'::text, 'batch'::text, 'judge0'::text]))),
    CONSTRAINT webhooks_state_check CHECK ((state = ANY (ARRAY['waiting'::text, 'due'::text, 'delivered'::text, 'failed'::text])))
);
CREATE FUNCTION sandtrail.take_webhook(p_lease interval, p_busy text[]) RETURNS SETOF sandtrail.webhooks
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    UPDATE sandtrail.webhooks SET due_at = now() + p_lease, tries = tries + 1 WHERE subject = (
        SELECT subject FROM sandtrail.webhooks WHERE state = 'due' AND due_at <= now() AND tenant <> ALL (p_busy)
        ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING *
$$;
CREATE FUNCTION sandtrail.tenant_secrets(p_tenant text, p_fresh bytea) RETURNS bytea[]
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    INSERT INTO sandtrail.webhook_secrets (tenant, secret) VALUES (p_tenant, p_fresh) ON CONFLICT DO NOTHING;
    SELECT array_remove(ARRAY[secret, CASE WHEN made_at > now() - interval '1 day' THEN previous END], NULL)
    FROM sandtrail.webhook_secrets WHERE tenant = p_tenant
$$;
CREATE FUNCTION sandtrail.tend_workspaces(p_worker uuid, p_host text, p_held uuid[], p_dead uuid[], p_idle interval) RETURNS SETOF uuid
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    UPDATE sandtrail.workspaces s SET worker = NULL, state = CASE state WHEN 'open' THEN 'lost' ELSE state END
    WHERE host = p_host AND worker = p_worker AND (id = ANY (p_dead) OR id <> ALL (p_held) AND used_at < now() - interval '30 seconds'
        AND NOT EXISTS (SELECT FROM sandtrail.live l WHERE l.host = p_host AND l.worker = p_worker AND l.token = s.id));
    DELETE FROM sandtrail.workspaces WHERE name IS NULL AND worker IS NULL;
    UPDATE sandtrail.workspaces s SET state = 'expired'
    WHERE host = p_host AND worker = p_worker AND state = 'open' AND used_at < now() - p_idle
        AND NOT EXISTS (SELECT FROM sandtrail.live l WHERE l.tenant = s.tenant AND l.workspace = s.name);
    RETURN QUERY SELECT id FROM sandtrail.workspaces WHERE host = p_host AND worker = p_worker AND state = 'open' AND name IS NOT NULL;
END $$;
CREATE FUNCTION sandtrail.test_data(p_job uuid, p_hash text) RETURNS bytea
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
    SELECT b.data FROM sandtrail.live l JOIN sandtrail.blobs b ON b.tenant = l.tenant COLLATE "default" AND b.sha256 = p_hash
    WHERE l.job_id = p_job AND EXISTS (SELECT FROM sandtrail.files WHERE job_id = p_job AND role = 'test' AND sha256 = p_hash)
$$;
CREATE FUNCTION sandtrail.unset_tenant(p_name text) RETURNS boolean
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    WITH gone AS (DELETE FROM sandtrail.tenants WHERE name = p_name RETURNING name) SELECT EXISTS (SELECT FROM gone)
$$;
CREATE FUNCTION sandtrail.withdraw_offers(p_worker uuid, p_age interval) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    DELETE FROM sandtrail.offers WHERE worker = p_worker AND made_at <= now() - p_age
$$;
CREATE TABLE sandtrail.executions (
    job_id uuid NOT NULL,
    started_at timestamp with time zone NOT NULL,
    attempt integer NOT NULL,
    host text NOT NULL,
    backend text NOT NULL,
    enforcement text NOT NULL,
    image_digest text NOT NULL,
    limits jsonb NOT NULL,
    network_mode text
);
CREATE TABLE sandtrail.jobs (
    id uuid NOT NULL,
    batch uuid,
    rerun_of uuid,
    submitted_at timestamp with time zone NOT NULL,
    erased_at timestamp with time zone,
    attempts integer NOT NULL,
    tenant text NOT NULL,
    priority text NOT NULL,
    actor text,
    database_role text,
    key text,
    runtime text,
    network_mode text NOT NULL,
    code_sha256 text COLLATE pg_catalog."C",
    spec_sha256 text COLLATE pg_catalog."C",
    labels jsonb NOT NULL,
    spec bytea
);
CREATE VIEW audit.code AS
 SELECT j.code_sha256,
    j.tenant,
    min(j.submitted_at) AS first_seen,
    max(j.submitted_at) AS last_seen,
    count(e.job_id) AS runs
   FROM (sandtrail.jobs j
     LEFT JOIN sandtrail.executions e ON ((e.job_id = j.id)))
  WHERE (j.code_sha256 IS NOT NULL)
  GROUP BY j.code_sha256, j.tenant;
CREATE TABLE sandtrail.blobs (
    tenant text NOT NULL,
    sha256 text NOT NULL COLLATE pg_catalog."C",
    data bytea NOT NULL
);
ALTER TABLE ONLY sandtrail.blobs ALTER COLUMN data SET COMPRESSION lz4;
CREATE VIEW audit.contents AS
 SELECT blobs.tenant,
    blobs.sha256,
    blobs.data
   FROM sandtrail.blobs;
CREATE TABLE sandtrail.events (
    id bigint NOT NULL,
    occurred_at timestamp with time zone NOT NULL,
    job_id uuid,
    attempt integer,
    kind text NOT NULL,
    type text,
    actor text,
    body bytea NOT NULL,
    salt bytea,
    private bytea
);
CREATE TABLE sandtrail.leaves (
    log_index bigint NOT NULL,
    event_id bigint NOT NULL,
    job_id uuid,
    hashes bytea NOT NULL
);
CREATE VIEW audit.events AS
 SELECT l.log_index,
    e.id AS event_id,
    e.kind,
    e.job_id,
    e.attempt,
    e.type,
    e.actor,
        CASE
            WHEN (e.kind = ANY (ARRAY['erased'::text, 'held'::text, 'released'::text, 'purged'::text, 'restarted'::text])) THEN ((convert_from(e.private, 'UTF8'::name))::jsonb ->> 'reason'::text)
            ELSE NULL::text
        END AS reason,
    e.occurred_at,
    e.body,
    e.salt,
    e.private
   FROM (sandtrail.events e
     LEFT JOIN sandtrail.leaves l ON ((l.event_id = e.id)));
CREATE TABLE sandtrail.losses (
    job_id uuid NOT NULL,
    lost_at timestamp with time zone NOT NULL,
    attempt integer NOT NULL,
    reason text
);
CREATE TABLE sandtrail.results (
    job_id uuid NOT NULL,
    finished_at timestamp with time zone NOT NULL,
    output_bytes bigint NOT NULL,
    wall_ms bigint,
    cpu_ms bigint,
    memory_bytes bigint,
    attempt integer NOT NULL,
    exit_code integer,
    status text NOT NULL,
    signal text,
    limit_name text,
    verdict text,
    message text,
    detail text
);
CREATE VIEW audit.executions AS
 SELECT e.job_id,
    e.attempt,
    j.tenant,
    j.actor,
    j.runtime,
        CASE
            WHEN (x.job_id IS NOT NULL) THEN 'lost'::text
            ELSE COALESCE(r.status, 'running'::text)
        END AS status,
    r.exit_code,
    r.signal,
    COALESCE(x.reason, r.message) AS message,
    r.wall_ms,
    r.cpu_ms,
    r.memory_bytes,
    j.code_sha256,
    j.spec_sha256,
    e.image_digest,
    e.backend,
    e.enforcement,
    e.host,
    COALESCE(e.network_mode, j.network_mode) AS network_mode,
    e.limits,
    j.labels,
    j.submitted_at,
    e.started_at,
    COALESCE(x.lost_at, r.finished_at) AS finished_at
   FROM (((sandtrail.executions e
     JOIN sandtrail.jobs j ON ((j.id = e.job_id)))
     LEFT JOIN sandtrail.losses x ON (((x.job_id = e.job_id) AND (x.attempt = e.attempt))))
     LEFT JOIN sandtrail.results r ON ((((r.job_id = e.job_id) AND (r.attempt = e.attempt)) AND (x.job_id IS NULL))));
CREATE TABLE sandtrail.files (
    job_id uuid NOT NULL,
    size bigint NOT NULL,
    role text NOT NULL COLLATE pg_catalog."C",
    path text NOT NULL COLLATE pg_catalog."C",
    sha256 text NOT NULL COLLATE pg_catalog."C"
);
CREATE VIEW audit.files AS
 SELECT files.job_id,
    files.role,
    files.path,
    files.sha256,
    files.size
   FROM sandtrail.files;
CREATE TABLE sandtrail.holds (
    job_id uuid NOT NULL
);
CREATE VIEW audit.jobs AS
 SELECT j.id AS job_id,
    j.tenant,
    j.actor,
    j.database_role,
    j.batch,
    j.key,
    j.rerun_of,
    j.runtime,
    j.priority,
    j.network_mode,
        CASE
            WHEN (r.job_id IS NOT NULL) THEN r.status
            WHEN (l.worker IS NOT NULL) THEN 'running'::text
            WHEN (l.job_id IS NOT NULL) THEN 'queued'::text
            ELSE NULL::text
        END AS status,
    r.verdict,
    r.exit_code,
    r.signal,
    r.limit_name,
    r.message,
    j.code_sha256,
    j.spec_sha256,
    j.labels,
    j.submitted_at,
    r.finished_at,
    j.erased_at,
    (h.job_id IS NOT NULL) AS held
   FROM (((sandtrail.jobs j
     LEFT JOIN sandtrail.results r ON ((r.job_id = j.id)))
     LEFT JOIN sandtrail.live l ON ((l.job_id = j.id)))
     LEFT JOIN sandtrail.holds h ON ((h.job_id = j.id)));
CREATE TABLE sandtrail.connections (
    job_id uuid NOT NULL,
    attempt integer NOT NULL,
    number integer NOT NULL,
    destination text NOT NULL COLLATE pg_catalog."C",
    port integer,
    address text,
    decision text NOT NULL,
    reason text NOT NULL,
    credential text,
    count bigint NOT NULL,
    bytes_in bigint NOT NULL,
    bytes_out bigint NOT NULL,
    opened_at timestamp with time zone NOT NULL,
    closed_at timestamp with time zone
);
CREATE VIEW audit.network_log AS
 SELECT connections.job_id,
    connections.attempt,
    connections.number,
    connections.destination,
    connections.port,
    connections.address,
    connections.decision,
    connections.reason,
    connections.credential,
    connections.count,
    connections.bytes_in,
    connections.bytes_out,
    connections.opened_at,
    connections.closed_at
   FROM sandtrail.connections;
CREATE TABLE sandtrail.chunks (
    job_id uuid NOT NULL,
    seq bigint NOT NULL,
    written_at timestamp with time zone NOT NULL,
    attempt integer NOT NULL,
    phase text NOT NULL,
    stream text NOT NULL,
    data bytea NOT NULL
);
ALTER TABLE ONLY sandtrail.chunks ALTER COLUMN data SET COMPRESSION lz4;
CREATE VIEW audit.output_chunks AS
 SELECT chunks.job_id,
    chunks.attempt,
    chunks.seq,
    chunks.phase,
    chunks.stream,
    chunks.data,
    chunks.written_at
   FROM sandtrail.chunks;
CREATE TABLE sandtrail.packages (
    job_id uuid NOT NULL,
    attempt integer NOT NULL,
    name text NOT NULL,
    version text NOT NULL
);
CREATE VIEW audit.packages AS
 SELECT packages.job_id,
    packages.attempt,
    packages.name,
    packages.version
   FROM sandtrail.packages;
CREATE VIEW audit.security_events AS
 SELECT e.job_id,
    e.attempt,
    e.type,
    ((convert_from(e.private, 'UTF8'::name))::jsonb -> 'detail'::text) AS detail,
    e.occurred_at,
    e.id AS event_id
   FROM sandtrail.events e
  WHERE ((e.kind = 'security'::text) AND (EXISTS ( SELECT
           FROM sandtrail.jobs j
          WHERE (j.id = e.job_id))));
CREATE TABLE sandtrail.api_keys (
    id text NOT NULL,
    sha256 bytea NOT NULL,
    tenant text NOT NULL,
    actor text NOT NULL,
    scopes text[] NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone,
    revoked_at timestamp with time zone,
    CONSTRAINT api_keys_scopes_check CHECK ((scopes <@ '{submit,read,audit,admin}'::text[])),
    CONSTRAINT submits_for_one_tenant CHECK (((tenant <> '*'::text) OR ('submit'::text <> ALL (scopes))))
);
CREATE TABLE sandtrail.batches (
    id uuid NOT NULL,
    tenant text NOT NULL,
    jobs uuid[] NOT NULL
);
CREATE TABLE sandtrail.checkpoints (
    id bigint NOT NULL,
    size bigint NOT NULL,
    signed_at timestamp with time zone DEFAULT now() NOT NULL,
    log integer NOT NULL,
    note text NOT NULL
);
ALTER TABLE sandtrail.checkpoints ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sandtrail.checkpoints_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE sandtrail.events ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sandtrail.events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE sandtrail.fleet (
    id uuid NOT NULL,
    alone boolean DEFAULT true NOT NULL,
    CONSTRAINT fleet_alone_check CHECK (alone)
);
CREATE TABLE sandtrail.judge0_submissions (
    job_id uuid NOT NULL,
    request bytea NOT NULL
);
CREATE TABLE sandtrail.keys (
    tenant text NOT NULL,
    key text NOT NULL,
    job_id uuid NOT NULL,
    fingerprint text NOT NULL
);
CREATE TABLE sandtrail.migrations (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);
ALTER TABLE sandtrail.migrations ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME sandtrail.migrations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE sandtrail.runtimes (
    name text NOT NULL
);
CREATE TABLE sandtrail.secret_keys (
    public_key bytea NOT NULL,
    published_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);
CREATE TABLE sandtrail.tenants (
    name text NOT NULL,
    max_running integer,
    max_queued integer,
    CONSTRAINT tenants_max_queued_check CHECK ((max_queued >= 0)),
    CONSTRAINT tenants_max_running_check CHECK ((max_running >= 0))
);
CREATE TABLE sandtrail.unsealed (
    event_id bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate='false');
CREATE TABLE sandtrail.webhook_secrets (
    tenant text NOT NULL,
    secret bytea NOT NULL,
    previous bytea,
    made_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE sandtrail.workspaces (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    name text,
    state text DEFAULT 'open'::text NOT NULL,
    worker uuid,
    host text NOT NULL,
    memory bigint NOT NULL,
    needs jsonb NOT NULL,
    image_digest text NOT NULL,
    limits jsonb NOT NULL,
    opened_at timestamp with time zone DEFAULT now() NOT NULL,
    used_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT workspaces_state_check CHECK ((state = ANY (ARRAY['open'::text, 'expired'::text, 'lost'::text])))
);
COPY sandtrail.api_keys (id, sha256, tenant, actor, scopes, created_at, expires_at, revoked_at) FROM stdin;
4s4ifes46c	\\xa65476c118d350ac77eb0d9323ecc4b7c57c1c79a36177cf402009b3ad10de24	default	tester	{submit,read}	2026-12-25 17:04:09.296266+00	\N	\N
\.
COPY sandtrail.batches (id, tenant, jobs) FROM stdin;
01a2ae28-f4ec-7b1f-b753-54991c01e5d2	default	{01a2ae28-f4ee-74cf-898d-089a36f2a29c,01a2ae28-f4ee-7b87-8e05-8c86f93450eb,01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b,01a2ae28-f4ee-7ee1-a12f-114280c6b3f4,01a2ae28-f4ef-711e-9b11-b4fcce7051c9}
\.
COPY sandtrail.blobs (tenant, sha256, data) FROM stdin;
default	2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db02258717921a4881	\\x78
default	4e07408562bedb8b60ce05c1decfe3ad16b72230967de01f640b7e4729b49fce	\\x33
default	6b86b273ff34fce19d6b804eff5a3f5747ada4eaa22f1d49c01e52ddb7875b4b	\\x31
default	77af778b51abd4a3c51c5ddd97204a9c3ae614ebccb75a606c3b6865aed6744e	\\x636174
default	7c925f5ce5e1a9ec14bf326210bd3d7141c485e78a6d0780e9dc9c021b1e9365	\\x63617420696e3b206563686f20c3a9203e26323b207072696e746620275c33373727203e206f75743b20657869742033
default	b5bea41b6c623f7c09f1bf24dcae58ebab3c0cdd90ad966bc43a45b44867e12b	\\x74727565
default	d4735e3a265e16eee03f59718b9b5d03019c07d8b6c51f90da3a666eec13ab35	\\x32
default	a8100ae6aa1940d0b663bb31cd466142ebbdbd5187131b92d93818987832eb89	\\xff
default	8607c1d05ad66b019074874cf78033ac83542f5d6345492bcd2f4b049067407a	\\x6375726c202d73206f746865722e74657374
default	b1af04b3f14a8d83ac6e5b22a9398cd0956672fcc14042122bc0bae06470d482	\\x5b202453203d207365616c6564205d202626206563686f206f70656e6564
\.
COPY sandtrail.checkpoints (id, size, signed_at, log, note) FROM stdin;
1	0	2026-12-25 17:04:09.355483+00	1	sandtrail/v1/d9220b99-70d9-4dd6-9900-38c91345ba37/1\n0\n47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=\n\n— sandtrail BxSDfIXwQrCaHisj02qnUtmTZZ/Ubk/UVwK1Km88cgmnEN5gIs8zMvtrwes/LMelgv+NmH/yB43XgDy1OzJeyKhrPwA=\n
2	8	2026-12-25 17:04:09.885007+00	1	sandtrail/v1/d9220b99-70d9-4dd6-9900-38c91345ba37/1\n8\niVBoTxxFjForRcdTELfpW7kmx6srSu6CcNNK5/VwYuU=\n\n— sandtrail BxSDfJdJeV0FQFjgboTYkVmNU2YZ4pwY6L1V7LxK3yj+UvfuOXNz9ZxChlXlql2aaiBL/jxppv91o3WhzrkZFv+ycA8=\n
3	17	2026-12-25 17:04:10.436975+00	1	sandtrail/v1/d9220b99-70d9-4dd6-9900-38c91345ba37/1\n17\nPhS6czvUX9RJEul+55kB8sAR44EvsFx9ZY6IDCGRaZI=\n\n— sandtrail BxSDfDMWh0N6Uco1VVEkoSC9dA7VfxXpj7QG/i8G3TrR3DuBihUnmAKIK6H50SjWi7Ud34lE+C0pqgEWo+Jy8VJ3oAM=\n
4	19	2026-12-25 17:04:10.959041+00	1	sandtrail/v1/d9220b99-70d9-4dd6-9900-38c91345ba37/1\n19\nClfuwsFd1AqPS8yNjVy7E5MRgGuoUtGBSwrGUIyyMcc=\n\n— sandtrail BxSDfN4KAb3rXKSrvltEc04h9ukW0Pl2uanYpYfrgF8z9MCrmQzw7ahvsQztD90dWhmC3p7K9F7ZW31CsuqV6b7/xAY=\n
5	21	2026-12-25 17:04:11.308616+00	1	sandtrail/v1/d9220b99-70d9-4dd6-9900-38c91345ba37/1\n21\nYyphbvzzIzYHCrhXYju2hiPBswTvNFx/axVsXbfnb00=\n\n— sandtrail BxSDfNp57PsRFL/AnIt3LqOt7RKvPB0d+j8GwKjzONbartJBThTwss9SsaPC1IBjSwoYfnRfylofu8Aa113vB5xy/Ac=\n
\.
COPY sandtrail.chunks (job_id, seq, written_at, attempt, phase, stream, data) FROM stdin;
01a2ae28-f4ee-74cf-898d-089a36f2a29c	1	2026-12-25 17:04:10.3166+00	1	run	stdout	\\x78
01a2ae28-f4ee-74cf-898d-089a36f2a29c	2	2026-12-25 17:04:10.316614+00	1	run	stderr	\\xc3a90a
01a2ae28-f4ee-7ee1-a12f-114280c6b3f4	1	2026-12-25 17:04:10.930009+00	1	run	stdout	\\x32
\.
COPY sandtrail.connections (job_id, attempt, number, destination, port, address, decision, reason, credential, count, bytes_in, bytes_out, opened_at, closed_at) FROM stdin;
01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	1	1	site.test	37543	127.0.0.1	allowed	the operator's code_url.allow has site.test:37543	\N	1	154	92	2026-12-25 17:04:10.349391+00	2026-12-25 17:04:10.350412+00
01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	1	2	other.test	\N	\N	denied	network.allow does not list other.test; use a host that it lists, or submit the job with this one added	\N	1	0	0	2026-12-25 17:04:10.380285+00	2026-12-25 17:04:10.380285+00
\.
COPY sandtrail.events (id, occurred_at, job_id, attempt, kind, type, actor, body, salt, private) FROM stdin;
1	2026-12-25 17:04:09.454207+00	01a2ae28-f4ee-74cf-898d-089a36f2a29c	\N	submitted	\N	tester	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d373463662d383938642d303839613336663261323963222c20226b696e64223a20227375626d6974746564222c202274696d65223a2022323032362d31322d32355431373a30343a30392e3435343230375a222c20226261746368223a202230316132616532382d663465632d376231662d623735332d353439393163303165356432222c202274656e616e74223a202264656661756c74222c202270726976617465223a202230343832663662383361623430623732366137363739383337363231646564396631333165326635616565303738643562663430316235366264613334346164222c20227072696f72697479223a20226c6f77222c20226e6574776f726b5f6d6f6465223a20226e6f6e65227d	\\xea11704894ce4d4eb81e90e97f51cac0	\\x7b226b6579223a20226b65796564222c20226163746f72223a2022746573746572222c20226c6162656c73223a207b2261223a202262227d2c202272756e74696d65223a202262617368222c2022636f64655f736861323536223a202237633932356635636535653161396563313462663332363231306264336437313431633438356537386136643037383065396463396330323162316539333635222c2022737065635f736861323536223a202261636461636564393839366632353239373035313930366532316635383863323135353165386166393966316636653763643535313264636361386133653330222c202266696c65735f736861323536223a202265356131363636393835636239636262333632623231653331306135656530636564653438363938366435333937373030306235383934333661633461373938222c202264617461626173655f726f6c65223a202273616e64747261696c227d
3	2026-12-25 17:04:09.454207+00	01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	\N	submitted	\N	tester	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d376366392d623231622d366664636235316232373162222c20226b696e64223a20227375626d6974746564222c202274696d65223a2022323032362d31322d32355431373a30343a30392e3435343230375a222c20226261746368223a202230316132616532382d663465632d376231662d623735332d353439393163303165356432222c202274656e616e74223a202264656661756c74222c202270726976617465223a202235386363373634616137663537663736373931663233623334386336353264396537326365656533366263613737303533326233313234653835303665336336222c20227072696f72697479223a20226c6f77222c20226e6574776f726b5f6d6f6465223a202266696c7465726564227d	\\x147ea7461f3946e9a0605a7cdf83656d	\\x7b226163746f72223a2022746573746572222c202272756e74696d65223a202262617368222c2022737065635f736861323536223a202233623135666637323639653963643634306236363066633365303230373962353534393237626235666437303230666264376433623165663533616630376164222c202264617461626173655f726f6c65223a202273616e64747261696c227d
4	2026-12-25 17:04:09.454207+00	01a2ae28-f4ee-7ee1-a12f-114280c6b3f4	\N	submitted	\N	tester	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d376565312d613132662d313134323830633662336634222c20226b696e64223a20227375626d6974746564222c202274696d65223a2022323032362d31322d32355431373a30343a30392e3435343230375a222c20226261746368223a202230316132616532382d663465632d376231662d623735332d353439393163303165356432222c202274656e616e74223a202264656661756c74222c202270726976617465223a202234323564626233663864393966643839626635336565643436376661363131303831366563343531623838313061653162303631656431613764396336626164222c20227072696f72697479223a20226c6f77222c20226e6574776f726b5f6d6f6465223a20226e6f6e65227d	\\xe3900a7f145640638db2eef63a75eff4	\\x7b226163746f72223a2022746573746572222c202272756e74696d65223a202262617368222c2022636f64655f736861323536223a202237376166373738623531616264346133633531633564646439373230346139633361653631346562636362373561363036633362363836356165643637343465222c2022737065635f736861323536223a202262653462313939383838626166653262346164363934326663653430343932616362666339666234323263353130616663613761306339356535353963306431222c202266696c65735f736861323536223a202263356637373262353966373265623630366336333434646230663135386138343539636566306237323030333137306338303062363135393361356565643432222c202264617461626173655f726f6c65223a202273616e64747261696c227d
5	2026-12-25 17:04:09.454207+00	01a2ae28-f4ef-711e-9b11-b4fcce7051c9	\N	submitted	\N	tester	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465662d373131652d396231312d623466636365373035316339222c20226b696e64223a20227375626d6974746564222c202274696d65223a2022323032362d31322d32355431373a30343a30392e3435343230375a222c20226261746368223a202230316132616532382d663465632d376231662d623735332d353439393163303165356432222c202274656e616e74223a202264656661756c74222c202270726976617465223a202265383361353039646534343864636131356331613439363035393339653031353934313435613364383263323336653261356133613563333666396662313363222c20227072696f72697479223a20226c6f77222c20226e6574776f726b5f6d6f6465223a20226e6f6e65227d	\\x1f343823545641bbaf396f0ca5b4bfd8	\\x7b226163746f72223a2022746573746572222c202272756e74696d65223a202262617368222c2022636f64655f736861323536223a202262356265613431623663363233663763303966316266323464636165353865626162336330636464393061643936366263343361343562343438363765313262222c2022737065635f736861323536223a202232636263333130353335626334303939333132626463346138616563633033313835393163346436646336613435333466343366643734633564663939633731222c202266696c65735f736861323536223a202232653536636437636166636138393531363436353531363763313231616431353930356264396666356565353836383530386638386332653935633665626337222c202264617461626173655f726f6c65223a202273616e64747261696c227d
6	2026-12-25 17:04:09.475965+00	01a2ae28-f4ef-711e-9b11-b4fcce7051c9	\N	security	code_hash_mismatch	\N	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465662d373131652d396231312d623466636365373035316339222c20226b696e64223a20227365637572697479222c202274696d65223a2022323032362d31322d32355431373a30343a30392e3437353936355a222c202274797065223a2022636f64655f686173685f6d69736d61746368222c202270726976617465223a202263353235336231663834376136333636393737333634303839306437356264323232656164393734336530386530643737343036343632356666316430383736227d	\\xb4eba35946324694baa9595b2b613a17	\\x7b2264657461696c223a207b22726561736f6e223a202274686520636f64652773206861736820697320623562656134316236633632336637633039663162663234646361653538656261623363306364643930616439363662633433613435623434383637653132622c206e6f74207468652065787065637465642030303030303030303030303030303030303030303030303030303030303030303030303030303030303030303030303030303030303030303030303030303030227d7d
7	2026-12-25 17:04:09.476916+00	01a2ae28-f4ef-711e-9b11-b4fcce7051c9	\N	rejected	\N	\N	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465662d373131652d396231312d623466636365373035316339222c20226b696e64223a202272656a6563746564222c202274696d65223a2022323032362d31322d32355431373a30343a30392e3437363931365a222c2022737461747573223a202272656a6563746564222c202270726976617465223a202236303064366537316265613963343466633434643463613731333934323361393265666334353233633963653235366466366161356636653966386530363133227d	\\x0df7840a90744df0b5cce066b135f8aa	\\x7b22747261696c223a207b7d2c20226d657373616765223a202274686520636f64652773206861736820697320623562656134316236633632336637633039663162663234646361653538656261623363306364643930616439363662633433613435623434383637653132622c206e6f74207468652065787065637465642030303030303030303030303030303030303030303030303030303030303030303030303030303030303030303030303030303030303030303030303030303030227d
8	2026-12-25 17:04:09.534835+00	01a2ae28-f4ee-74cf-898d-089a36f2a29c	1	started	\N	\N	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d373463662d383938642d303839613336663261323963222c2022686f7374223a202266697874757265222c20226b696e64223a202273746172746564222c202274696d65223a2022323032362d31322d32355431373a30343a30392e3533343833355a222c20226c696d697473223a207b22637075223a2022333073222c202263707573223a20312c20226469736b223a20223235364d6942222c202277616c6c223a2022333073222c20227365747570223a2022326d3073222c20226d656d6f7279223a20223531324d6942222c20226f7574707574223a202231364d6942222c202270726f636573736573223a2036347d2c2022617474656d7074223a20312c20226261636b656e64223a2022646f636b6572222c2022656e666f7263656d656e74223a20226d656d6f727920616e642063707573206279206367726f75702c2070726f63657373657320627920726c696d6974222c2022696d6167655f646967657374223a20227368613235363a37323862373330343566343830623031373933326162343665313337323639646330646461393265656463613566303532306566373236346463313662363364227d	\N	\N
9	2026-12-25 17:04:10.321958+00	01a2ae28-f4ee-74cf-898d-089a36f2a29c	1	ended	\N	\N	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d373463662d383938642d303839613336663261323963222c20226b696e64223a2022656e646564222c202274696d65223a2022323032362d31322d32355431373a30343a31302e3332313935385a222c20227573616765223a207b226370755f6d73223a20352c202277616c6c5f6d73223a20362c20226d656d6f72795f6279746573223a20333133333434307d2c2022737461747573223a20226661696c6564222c2022617474656d7074223a20312c202270726976617465223a202231306238333337376466666366346530646534303337313862373766373437366336663833396638663435626632656562376266343034636363376561393433222c2022657869745f636f6465223a20337d	\\x6ad7241f7d2c4d8f8882d371dba6b67b	\\x7b22747261696c223a207b226279746573223a20342c20226368756e6b73223a20322c20226f75747075745f736861323536223a202238346366323163356135643030613265353036383237376566326265616363386664663033333963313339663266393263666335393437356538626331353434227d2c20226d657373616765223a20227468652070726f6772616d20657869746564207769746820636f64652033222c202266696c65735f736861323536223a202233653364636162623061316366383634623437353265393261396364393565623537386661303930663465366439323535363361393366653432363139633433222c202264657461696c5f736861323536223a202262663639316363613830376635663162346236343163343533363963363536633961306631653931313136336330323331336365326164363266336130383632227d
10	2026-12-25 17:04:10.326613+00	01a2ae28-f4ee-7b87-8e05-8c86f93450eb	1	started	\N	\N	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d376238372d386530352d386338366639333435306562222c2022686f7374223a202266697874757265222c20226b696e64223a202273746172746564222c202274696d65223a2022323032362d31322d32355431373a30343a31302e3332363631335a222c20226c696d697473223a207b22637075223a2022333073222c202263707573223a20312c20226469736b223a20223235364d6942222c202277616c6c223a2022333073222c20227365747570223a2022326d3073222c20226d656d6f7279223a20223531324d6942222c20226f7574707574223a202231364d6942222c202270726f636573736573223a2036347d2c2022617474656d7074223a20312c20226261636b656e64223a2022646f636b6572222c2022656e666f7263656d656e74223a20226d656d6f727920616e642063707573206279206367726f75702c2070726f63657373657320627920726c696d6974222c2022696d6167655f646967657374223a20227368613235363a37323862373330343566343830623031373933326162343665313337323639646330646461393265656463613566303532306566373236346463313662363364227d	\N	\N
12	2026-12-25 17:04:10.344483+00	01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	1	started	\N	\N	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d376366392d623231622d366664636235316232373162222c2022686f7374223a202266697874757265222c20226b696e64223a202273746172746564222c202274696d65223a2022323032362d31322d32355431373a30343a31302e3334343438335a222c20226c696d697473223a207b22637075223a2022333073222c202263707573223a20312c20226469736b223a20223235364d6942222c202277616c6c223a2022333073222c20227365747570223a2022326d3073222c20226d656d6f7279223a20223531324d6942222c20226f7574707574223a202231364d6942222c202270726f636573736573223a2036347d2c2022617474656d7074223a20312c20226261636b656e64223a2022646f636b6572222c2022656e666f7263656d656e74223a20226d656d6f727920616e642063707573206279206367726f75702c2070726f63657373657320627920726c696d6974222c2022696d6167655f646967657374223a20227368613235363a37323862373330343566343830623031373933326162343665313337323639646330646461393265656463613566303532306566373236346463313662363364227d	\N	\N
13	2026-12-25 17:04:10.351885+00	01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	1	fetched	\N	\N	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d376366392d623231622d366664636235316232373162222c20226b696e64223a202266657463686564222c202274696d65223a2022323032362d31322d32355431373a30343a31302e3335313838355a222c2022617474656d7074223a20312c202270726976617465223a202238316562323762343539366535616261383462663537656131396263306132316266383562386232353337656463373564333832333935633361343664336436227d	\\x4dbb550e902d421eb5fb77fc69e0f62a	\\x7b22636f64655f736861323536223a202238363037633164303561643636623031393037343837346366373830333361633833353432663564363334353439326263643266346230343930363734303761222c202266696c65735f736861323536223a202235363666303539303536323232383231623031346130336131303265613063346132386564393162316633396234303437663738623834363331393735363962227d
14	2026-12-25 17:04:10.382997+00	01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	1	network	\N	\N	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d376366392d623231622d366664636235316232373162222c20226b696e64223a20226e6574776f726b222c202274696d65223a2022323032362d31322d32355431373a30343a31302e3338323939375a222c2022617474656d7074223a20312c202270726976617465223a202232623436646434383031336265623336353164386631643433656232323963346633323463383966383437303736326332343262663466316232393363333532227d	\\x6d4059a4997d4defa64f00b011db0244	\\x7b22636f6e6e656374696f6e73223a205b7b22706f7274223a2033373534332c2022636f756e74223a20312c20226e756d626572223a20312c2022726561736f6e223a2022746865206f70657261746f72277320636f64655f75726c2e616c6c6f772068617320736974652e746573743a3337353433222c202261646472657373223a20223132372e302e302e31222c202262797465735f696e223a203135342c20226465636973696f6e223a2022616c6c6f776564222c202262797465735f6f7574223a2039322c2022636c6f7365645f6174223a2022323032362d31322d32355431373a30343a31302e3335303431325a222c20226f70656e65645f6174223a2022323032362d31322d32355431373a30343a31302e3334393339315a222c202264657374696e6174696f6e223a2022736974652e74657374227d5d7d
15	2026-12-25 17:04:10.380343+00	01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	1	security	network_denied	\N	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d376366392d623231622d366664636235316232373162222c20226b696e64223a20227365637572697479222c202274696d65223a2022323032362d31322d32355431373a30343a31302e3338303334335a222c202274797065223a20226e6574776f726b5f64656e696564222c2022617474656d7074223a20312c202270726976617465223a202238643938663132386236386338313732386335303538666136333766646437636636346138613235626363633261383837366533646131656335663637323964227d	\\xfb47d9886aa74f0589362b14b346ff10	\\x7b2264657461696c223a207b22636f756e74223a20312c2022726561736f6e223a20226e6574776f726b2e616c6c6f7720646f6573206e6f74206c697374206f746865722e746573743b20757365206120686f73742074686174206974206c697374732c206f72207375626d697420746865206a6f6220776974682074686973206f6e65206164646564222c202264657374696e6174696f6e223a20226f746865722e74657374227d7d
16	2026-12-25 17:04:10.3937+00	01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	1	network	\N	\N	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d376366392d623231622d366664636235316232373162222c20226b696e64223a20226e6574776f726b222c202274696d65223a2022323032362d31322d32355431373a30343a31302e3339333730305a222c2022617474656d7074223a20312c202270726976617465223a202234306264363062323038303738366431373430313132393464623264376330366661303834613066623537656539643362613435616239376361376264633333227d	\\xa50019fc2934471c85d0511d00416792	\\x7b22636f6e6e656374696f6e73223a205b7b22636f756e74223a20312c20226e756d626572223a20322c2022726561736f6e223a20226e6574776f726b2e616c6c6f7720646f6573206e6f74206c697374206f746865722e746573743b20757365206120686f73742074686174206974206c697374732c206f72207375626d697420746865206a6f6220776974682074686973206f6e65206164646564222c202262797465735f696e223a20302c20226465636973696f6e223a202264656e696564222c202262797465735f6f7574223a20302c2022636c6f7365645f6174223a2022323032362d31322d32355431373a30343a31302e3338303238355a222c20226f70656e65645f6174223a2022323032362d31322d32355431373a30343a31302e3338303238355a222c202264657374696e6174696f6e223a20226f746865722e74657374227d5d7d
17	2026-12-25 17:04:10.393823+00	01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	1	ended	\N	\N	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d376366392d623231622d366664636235316232373162222c20226b696e64223a2022656e646564222c202274696d65223a2022323032362d31322d32355431373a30343a31302e3339333832335a222c20227573616765223a207b226370755f6d73223a2032322c202277616c6c5f6d73223a2033352c20226d656d6f72795f6279746573223a2031323532353536387d2c2022737461747573223a20226661696c6564222c2022617474656d7074223a20312c202270726976617465223a202233643438353564653335343963376235343131613763656266326239303465333234353831623266323435376234333530663330343863633930306466636565222c2022657869745f636f6465223a20367d	\\x8b0e564a1d8648cfaba4d16c6dc3c192	\\x7b22747261696c223a207b7d2c20226d657373616765223a20227468652070726f6772616d20657869746564207769746820636f646520363b206f746865722e7465737420776173207265667573656420286e6574776f726b2e616c6c6f7720646f6573206e6f74206c697374206f746865722e746573743b20757365206120686f73742074686174206974206c697374732c206f72207375626d697420746865206a6f6220776974682074686973206f6e6520616464656429227d
18	2026-12-25 17:04:10.485557+00	01a2ae28-f4ee-7ee1-a12f-114280c6b3f4	1	started	\N	\N	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d376565312d613132662d313134323830633662336634222c2022686f7374223a202266697874757265222c20226b696e64223a202273746172746564222c202274696d65223a2022323032362d31322d32355431373a30343a31302e3438353535375a222c20226c696d697473223a207b22637075223a2022333073222c202263707573223a20312c20226469736b223a20223235364d6942222c202277616c6c223a2022333073222c20227365747570223a2022326d3073222c20226d656d6f7279223a20223531324d6942222c20226f7574707574223a202231364d6942222c202270726f636573736573223a2036347d2c2022617474656d7074223a20312c20226261636b656e64223a2022646f636b6572222c2022656e666f7263656d656e74223a20226d656d6f727920616e642063707573206279206367726f75702c2070726f63657373657320627920726c696d6974222c2022696d6167655f646967657374223a20227368613235363a37323862373330343566343830623031373933326162343665313337323639646330646461393265656463613566303532306566373236346463313662363364227d	\N	\N
19	2026-12-25 17:04:10.933377+00	01a2ae28-f4ee-7ee1-a12f-114280c6b3f4	1	ended	\N	\N	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d376565312d613132662d313134323830633662336634222c20226b696e64223a2022656e646564222c202274696d65223a2022323032362d31322d32355431373a30343a31302e3933333337375a222c20227573616765223a207b226370755f6d73223a2031312c202277616c6c5f6d73223a2031322c20226d656d6f72795f6279746573223a20333230373136387d2c2022737461747573223a20226661696c6564222c2022617474656d7074223a20312c202270726976617465223a202232653364303235616437656630333634636438383630643763666563353030393131373163313431333135653562363665396534633364393734366565343835222c202276657264696374223a20225741222c2022657869745f636f6465223a20307d	\\x5155e4ca7f0b484dbb512d103c657711	\\x7b22747261696c223a207b226279746573223a20312c20226368756e6b73223a20312c20226f75747075745f736861323536223a202232386664393964383139643730633333613934626231326262343166366435313462386239323733663662313030633365626563363633313730626361343466227d2c20226d657373616765223a20227465737420323a206c696e6520313a206578706563746564205c22335c222c20676f74205c22325c22222c202264657461696c5f736861323536223a202261366531633635626432353036373434616430333530323566636363663634333164623230623263386631633139393863336237646636363662333263366364227d
20	2026-12-25 17:04:11.032398+00	01a2ae28-f4ee-7b87-8e05-8c86f93450eb	\N	erased	\N	tester	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d376238372d386530352d386338366639333435306562222c20226b696e64223a2022657261736564222c202274696d65223a2022323032362d31322d32355431373a30343a31312e3033323339385a222c202270726976617465223a202234656562383739313665376466356661396161613730663163363833363765636330613536386230363565396161313132326332393134313835303766633161227d	\\x34a4cbee6494407f83cc97fc5fd91829	\\x7b226163746f72223a2022746573746572222c2022726561736f6e223a202261736b6564222c202264617461626173655f726f6c65223a202273616e64747261696c227d
2	2026-12-25 17:04:09.454207+00	01a2ae28-f4ee-7b87-8e05-8c86f93450eb	\N	submitted	\N	\N	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d376238372d386530352d386338366639333435306562222c20226b696e64223a20227375626d6974746564222c202274696d65223a2022323032362d31322d32355431373a30343a30392e3435343230375a222c20226261746368223a202230316132616532382d663465632d376231662d623735332d353439393163303165356432222c202274656e616e74223a202264656661756c74222c202270726976617465223a202233663733333866616533386263633461356139383765383462366662386332336134366439336465303132313832383635646438356136643535353836653833222c20227072696f72697479223a20226c6f77222c20226e6574776f726b5f6d6f6465223a20226e6f6e65227d	\N	\N
11	2026-12-25 17:04:10.337059+00	01a2ae28-f4ee-7b87-8e05-8c86f93450eb	1	ended	\N	\N	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d376238372d386530352d386338366639333435306562222c20226b696e64223a2022656e646564222c202274696d65223a2022323032362d31322d32355431373a30343a31302e3333373035395a222c20227573616765223a207b226370755f6d73223a20332c202277616c6c5f6d73223a20352c20226d656d6f72795f6279746573223a20333133333434307d2c2022737461747573223a2022737563636565646564222c2022617474656d7074223a20312c202270726976617465223a202231366666356633643761346138386530393335666638663066663131623963383632333264663361646335373530383437343934346132643738356663636434222c2022657869745f636f6465223a20307d	\N	\N
21	2026-12-25 17:04:11.085102+00	01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	\N	held	\N	tester	\\x7b2276223a20312c20226a6f62223a202230316132616532382d663465652d376366392d623231622d366664636235316232373162222c20226b696e64223a202268656c64222c202274696d65223a2022323032362d31322d32355431373a30343a31312e3038353130325a222c202270726976617465223a202265623866333834626561616434323962356365366237643962663966393533363364326662636665646630366132343265626536306531666531343439663164227d	\\x942a505075eb44bb930feb12686067ad	\\x7b226163746f72223a2022746573746572222c2022726561736f6e223a20226b657074222c202264617461626173655f726f6c65223a202273616e64747261696c227d
22	2026-12-25 17:04:11.570437+00	01a2ae28-fd2e-7c16-a981-0a49394306ef	\N	submitted	\N	tester	\\x7b2276223a20312c20226a6f62223a202230316132616532382d666432652d376331362d613938312d306134393339343330366566222c20226b696e64223a20227375626d6974746564222c202274696d65223a2022323032362d31322d32355431373a30343a31312e3537303433375a222c202274656e616e74223a202264656661756c74222c202270726976617465223a202232303736373066346530633936636233366133303730363939656561313238633632346565386635633833333836366336323830333039353638376465323762222c20227072696f72697479223a20226e6f726d616c222c20226e6574776f726b5f6d6f6465223a20226e6f6e65227d	\\x161717ca9c1940fe894df59525bb49a4	\\x7b226b6579223a20227175657565642d736563726574222c20226163746f72223a2022746573746572222c202272756e74696d65223a202262617368222c2022636f64655f736861323536223a202262316166303462336631346138643833616336653562323261393339386364303935363637326663633134303432313232626330626165303634373064343832222c2022737065635f736861323536223a202239343964646237313031313436383764346334386537306333383565353534333236616162346133343236303033633032343966643664626135383632613462222c202266696c65735f736861323536223a202231633330383337316661666436616237393031306533656533643934323130386162636231646237386333613966376565356133653765323563316130666138222c202264617461626173655f726f6c65223a202273616e64747261696c227d
\.
COPY sandtrail.executions (job_id, started_at, attempt, host, backend, enforcement, image_digest, limits, network_mode) FROM stdin;
01a2ae28-f4ee-74cf-898d-089a36f2a29c	2026-12-25 17:04:09.534835+00	1	fixture	docker	memory and cpus by cgroup, processes by rlimit	sha256:728b73045f480b017932ab46e137269dc0dda92eedca5f0520ef7264dc16b63d	{"cpu": "30s", "cpus": 1, "disk": "256MiB", "wall": "30s", "setup": "2m0s", "memory": "512MiB", "output": "16MiB", "processes": 64}	\N
01a2ae28-f4ee-7b87-8e05-8c86f93450eb	2026-12-25 17:04:10.326613+00	1	fixture	docker	memory and cpus by cgroup, processes by rlimit	sha256:728b73045f480b017932ab46e137269dc0dda92eedca5f0520ef7264dc16b63d	{"cpu": "30s", "cpus": 1, "disk": "256MiB", "wall": "30s", "setup": "2m0s", "memory": "512MiB", "output": "16MiB", "processes": 64}	\N
01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	2026-12-25 17:04:10.344483+00	1	fixture	docker	memory and cpus by cgroup, processes by rlimit	sha256:728b73045f480b017932ab46e137269dc0dda92eedca5f0520ef7264dc16b63d	{"cpu": "30s", "cpus": 1, "disk": "256MiB", "wall": "30s", "setup": "2m0s", "memory": "512MiB", "output": "16MiB", "processes": 64}	\N
01a2ae28-f4ee-7ee1-a12f-114280c6b3f4	2026-12-25 17:04:10.485557+00	1	fixture	docker	memory and cpus by cgroup, processes by rlimit	sha256:728b73045f480b017932ab46e137269dc0dda92eedca5f0520ef7264dc16b63d	{"cpu": "30s", "cpus": 1, "disk": "256MiB", "wall": "30s", "setup": "2m0s", "memory": "512MiB", "output": "16MiB", "processes": 64}	\N
\.
COPY sandtrail.files (job_id, size, role, path, sha256) FROM stdin;
01a2ae28-f4ee-74cf-898d-089a36f2a29c	48	code		7c925f5ce5e1a9ec14bf326210bd3d7141c485e78a6d0780e9dc9c021b1e9365
01a2ae28-f4ee-74cf-898d-089a36f2a29c	1	input	in	2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db02258717921a4881
01a2ae28-f4ee-7ee1-a12f-114280c6b3f4	3	code		77af778b51abd4a3c51c5ddd97204a9c3ae614ebccb75a606c3b6865aed6744e
01a2ae28-f4ee-7ee1-a12f-114280c6b3f4	1	test	1.in	6b86b273ff34fce19d6b804eff5a3f5747ada4eaa22f1d49c01e52ddb7875b4b
01a2ae28-f4ee-7ee1-a12f-114280c6b3f4	1	test	1.ans	6b86b273ff34fce19d6b804eff5a3f5747ada4eaa22f1d49c01e52ddb7875b4b
01a2ae28-f4ee-7ee1-a12f-114280c6b3f4	1	test	2.in	d4735e3a265e16eee03f59718b9b5d03019c07d8b6c51f90da3a666eec13ab35
01a2ae28-f4ee-7ee1-a12f-114280c6b3f4	1	test	2.ans	4e07408562bedb8b60ce05c1decfe3ad16b72230967de01f640b7e4729b49fce
01a2ae28-f4ef-711e-9b11-b4fcce7051c9	4	code		b5bea41b6c623f7c09f1bf24dcae58ebab3c0cdd90ad966bc43a45b44867e12b
01a2ae28-f4ee-74cf-898d-089a36f2a29c	1	output	out	a8100ae6aa1940d0b663bb31cd466142ebbdbd5187131b92d93818987832eb89
01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	18	code		8607c1d05ad66b019074874cf78033ac83542f5d6345492bcd2f4b049067407a
01a2ae28-fd2e-7c16-a981-0a49394306ef	30	code		b1af04b3f14a8d83ac6e5b22a9398cd0956672fcc14042122bc0bae06470d482
\.
COPY sandtrail.fleet (id, alone) FROM stdin;
d9220b99-70d9-4dd6-9900-38c91345ba37	t
\.
COPY sandtrail.holds (job_id) FROM stdin;
01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b
\.
COPY sandtrail.jobs (id, batch, rerun_of, submitted_at, erased_at, attempts, tenant, priority, actor, database_role, key, runtime, network_mode, code_sha256, spec_sha256, labels, spec) FROM stdin;
01a2ae28-f4ee-74cf-898d-089a36f2a29c	01a2ae28-f4ec-7b1f-b753-54991c01e5d2	\N	2026-12-25 17:04:09.454207+00	\N	3	default	low	tester	sandtrail	keyed	bash	none	7c925f5ce5e1a9ec14bf326210bd3d7141c485e78a6d0780e9dc9c021b1e9365	acdaced9896f25297051906e21f588c21551e8af99f1f6e7cd5512dcca8a3e30	{"a": "b"}	\\x7b2276223a312c226a6f62223a7b2272756e74696d65223a2262617368222c22636d64223a2237633932356635636535653161396563313462663332363231306264336437313431633438356537386136643037383065396463396330323162316539333635222c226f757470757473223a5b226f7574225d2c2266696c6573223a7b22696e223a2232643731313634326237323662303434303136323763613966626163333266356338353330666231393033636334646230323235383731373932316134383831227d7d7d
01a2ae28-f4ee-7ee1-a12f-114280c6b3f4	01a2ae28-f4ec-7b1f-b753-54991c01e5d2	\N	2026-12-25 17:04:09.454207+00	\N	3	default	low	tester	sandtrail	\N	bash	none	77af778b51abd4a3c51c5ddd97204a9c3ae614ebccb75a606c3b6865aed6744e	be4b199888bafe2b4ad6942fce40492acbfc9fb422c510afca7a0c95e559c0d1	{}	\\x7b2276223a312c226a6f62223a7b2272756e74696d65223a2262617368222c227465737473223a5b7b22737464696e223a2236623836623237336666333466636531396436623830346566663561336635373437616461346561613232663164343963303165353264646237383735623462222c226578706563746564223a2236623836623237336666333466636531396436623830346566663561336635373437616461346561613232663164343963303165353264646237383735623462227d2c7b22737464696e223a2264343733356533613236356531366565653033663539373138623962356430333031396330376438623663353166393064613361363636656563313361623335222c226578706563746564223a2234653037343038353632626564623862363063653035633164656366653361643136623732323330393637646530316636343062376534373239623439666365227d5d2c22636f6465223a2237376166373738623531616264346133633531633564646439373230346139633361653631346562636362373561363036633362363836356165643637343465227d7d
01a2ae28-f4ef-711e-9b11-b4fcce7051c9	01a2ae28-f4ec-7b1f-b753-54991c01e5d2	\N	2026-12-25 17:04:09.454207+00	\N	3	default	low	tester	sandtrail	\N	bash	none	b5bea41b6c623f7c09f1bf24dcae58ebab3c0cdd90ad966bc43a45b44867e12b	2cbc310535bc4099312bdc4a8aecc0318591c4d6dc6a4534f43fd74c5df99c71	{}	\\x7b2276223a312c226a6f62223a7b2272756e74696d65223a2262617368222c22636d64223a2262356265613431623663363233663763303966316266323464636165353865626162336330636464393061643936366263343361343562343438363765313262227d7d
01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	01a2ae28-f4ec-7b1f-b753-54991c01e5d2	\N	2026-12-25 17:04:09.454207+00	\N	1	default	low	tester	sandtrail	\N	bash	filtered	8607c1d05ad66b019074874cf78033ac83542f5d6345492bcd2f4b049067407a	3b15ff7269e9cd640b660fc3e02079b554927bb5fd7020fbd7d3b1ef53af07ad	{}	\\x7b2276223a312c226a6f62223a7b2272756e74696d65223a2262617368222c22636f64655f75726c223a22687474703a2f2f736974652e746573743a33373534332f222c226e6574776f726b223a7b226d6f6465223a2266696c7465726564222c22616c6c6f77223a5b22736974652e74657374225d7d7d7d
01a2ae28-f4ee-7b87-8e05-8c86f93450eb	01a2ae28-f4ec-7b1f-b753-54991c01e5d2	\N	2026-12-25 17:04:09.454207+00	2026-12-25 17:04:11.032398+00	3	default	low	\N	\N	\N	\N	none	\N	\N	{}	\N
01a2ae28-fd2e-7c16-a981-0a49394306ef	\N	\N	2026-12-25 17:04:11.570437+00	\N	3	default	normal	tester	sandtrail	queued-secret	bash	none	b1af04b3f14a8d83ac6e5b22a9398cd0956672fcc14042122bc0bae06470d482	949ddb710114687d4c48e70c385e554326aab4a3426003c0249fd6dba5862a4b	{}	\\x7b2276223a312c226a6f62223a7b2272756e74696d65223a2262617368222c22636d64223a2262316166303462336631346138643833616336653562323261393339386364303935363637326663633134303432313232626330626165303634373064343832222c2273656372657473223a7b2253223a22227d7d7d
\.
COPY sandtrail.judge0_submissions (job_id, request) FROM stdin;
\.
COPY sandtrail.keys (tenant, key, job_id, fingerprint) FROM stdin;
default	keyed	01a2ae28-f4ee-74cf-898d-089a36f2a29c	1457763fc7a544dbbceb9f926281f8a7977bf759b0c5053da862002a0379eb3a
default	queued-secret	01a2ae28-fd2e-7c16-a981-0a49394306ef	ae568bd9466793c6b03657fc3e48df9d53004c50fa98a3aaa3f00c514b2e2e51
\.
COPY sandtrail.leaves (log_index, event_id, job_id, hashes) FROM stdin;
0	1	01a2ae28-f4ee-74cf-898d-089a36f2a29c	\\xdcb020f951828206f4e16ca2ef87b27975f017724aea669348d7f575e09dc523
1	2	01a2ae28-f4ee-7b87-8e05-8c86f93450eb	\\xc52a90af581de260416e5ddbb0cba1ea76c72f1543672fb87c08ce4440fe83f07783c1bf6dcad6bd82aadb6c44b0dfff77ccf2b66aab4527627e41ffeee3d7c2
2	3	01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	\\x13ab2db1661f9b4d19b24f6a4c57260ad2412ffdf3097b876559c49175962411
3	4	01a2ae28-f4ee-7ee1-a12f-114280c6b3f4	\\x89d2d2c11959e6535a79a98c52b9d6eee0a3f65913810e39aa7b019b9dfbc0777cfdb6a590fa3dc8a95d78f3a2c07aef427f93ffd327c7e5f4d7aa634a20f21013edd66ff63698a8ec36c00d333a693da9057409c0df2296ef0dee479c39a417
4	5	01a2ae28-f4ef-711e-9b11-b4fcce7051c9	\\xac95d55c14fb3d6f3590844f84b53f0a343cd12c2b68ddd3d844970fda2115bd
5	6	01a2ae28-f4ef-711e-9b11-b4fcce7051c9	\\x0863bc553933076c8518330d5f569da9ea81e3f35f10d7c2e38c2db843ee069810c91de926f40b2093f7d75cf787776b1613d34c54da49244a0899be5e40c967
6	7	01a2ae28-f4ef-711e-9b11-b4fcce7051c9	\\x122c9c6e07026af7783f64a5ca6b1c1541347d596048431e78d93dd9a99be746
7	8	01a2ae28-f4ee-74cf-898d-089a36f2a29c	\\x73d3e10b8aa6b504245601ef21d201942872515437284cd6fe0089ebfd5a81792b5d6d78e4853993d775a57ac943fd6d47272e2ac48f5afa876786ca6b483fc906df285300e4aba91d2131fbd3a13a9c2ad3cee9a744fb2731cb43ddfec7b8a78950684f1c458c5a2b45c75310b7e95bb926c7ab2b4aee8270d34ae7f57062e5
8	9	01a2ae28-f4ee-74cf-898d-089a36f2a29c	\\xd1f8c610b18fe175c8e3177c594efca689fc41b670e7cd26cba3e4d2e9ebbb1c
9	10	01a2ae28-f4ee-7b87-8e05-8c86f93450eb	\\x4c9e54fda849b5e1d82ed107c0bb5024a29304214022e5e518b3f6aa48f2790191b54a2b93ecffccc677cf8dc3224d78987a7092ade859f5402685e41b57ac0f
10	11	01a2ae28-f4ee-7b87-8e05-8c86f93450eb	\\x4ca04367f8997419dfee9eec5fa833508aa50aa37d93d6e2384050c092cd586a
11	12	01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	\\x444843719fec97914afbc8a6648161156f5856d8a12f235765ab0849c398dc04d658dc8e6365b0f38a3d93e48d6a5c3e9ae4caa7f181c58f2401ef82df929f8b16527b0fcbe5c957faf4fd6608157a5f8fda83a79a546044ca78ba483b1b01d7
12	13	01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	\\x6afed6a8a8d68ed088bb75e278985ee45fc88e7c716198c8ed1f46cbdec5a858
13	14	01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	\\x3b6a57fa8beed365e85231ad994f292646437d2231753e48904e357682c741f03855b4fee0c5e938bd79ea6460994211dc8a1c40af690f9c0f269b6404345306
14	15	01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	\\xdedd3b63eddc0fc2e45d7b0cd923f5ee305de4cdc9f4608fab4be5acfb2eebfb
15	16	01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	\\xc896e22e598974e5f0226c74fc2e9ddf57712c11faf3495e21c613a2479e1b7a3bfb9da43683670a220bd26697a2987a2caf1d15bca54fdba251fa84dc7fff2b0ddc3bbe581e7f9b033cf711f422d1b5b01737bc5a8a5eb5f1c0222840f0f74726c7eee5a4f1e368d642e52a04545d36aaad7d25c3979927659be9ad3342938f21979cd5c2660524ae92acf61559434f2b34e15783494b4c11ed4a316d6060ff
16	17	01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	\\xaaaf9a1ed5d04f358d83d6b48e97d4a7c61b89c7501b023cc6033db7cae6786b
17	18	01a2ae28-f4ee-7ee1-a12f-114280c6b3f4	\\xe0dfae5e7ba730d4e7aa2dc0f1b3506af02596542ae707fd83f0acaf334c634d0cd0bf5500c1f1513ae610be628481ea7013c8c91b4c6739c49e5727df2dca02
18	19	01a2ae28-f4ee-7ee1-a12f-114280c6b3f4	\\x8dfa687c96732ca8f6052cf0e19a22c96d2027cf1605005feb3e9ab377dab856
19	20	01a2ae28-f4ee-7b87-8e05-8c86f93450eb	\\x688a5bb4fe1165f6fd5440ecd346a871e9a02349b7cd1bffddee243e4a6c7cd75688f1e0d147fac743c2a62c8728d12f97e372cf2e58a7078821e3f6ae710e2c8b80f632a9c6a85a41fecefbc3ec0e13a13b1fa42214289ce6544f745a31f46c
20	21	01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	\\xd209cefa3fbe3e3938e5cbcdbab6aa185446b289505d21ae8feb6077b614d9c1
\.
COPY sandtrail.live (job_id, batch, tenant, rank, needs, class, workspace, secrets, parked, cancelled, attempt, attempts_left, worker, host, memory, token, reports, trail) FROM stdin;
01a2ae28-fd2e-7c16-a981-0a49394306ef	\N	default	1	{"v":1,"runtime":"bash","cmd":true,"secret_key":"NyIt5Wz7tM/1hp6lT0EvFcv6s53BM2bROey9X7JNQVg="}	\\x25f11aa1b3292c1dd87fa184f29cda011344fe0f5009b366d554740578d1e547	\N	\\x01b9dc89c1f08cd05c87a839694db2f879368aa87fe049cbc151d856a3cab660279a53bc1cf4efaeee5c7491b8fecb437ba7d1572782746b9b85ddb82cfe75	f	f	0	3	\N	\N	\N	\N	0	{}
\.
COPY sandtrail.losses (job_id, lost_at, attempt, reason) FROM stdin;
\.
COPY sandtrail.migrations (id, version_id, is_applied, tstamp) FROM stdin;
1	0	t	2026-12-25 17:03:38.017394
2	1	t	2026-12-25 17:03:38.025144
\.
COPY sandtrail.offers (worker, class, answer, reason, image_digest, limits, memory, enforcement, max_workspaces, made_at) FROM stdin;
\.
COPY sandtrail.packages (job_id, attempt, name, version) FROM stdin;
\.
COPY sandtrail.results (job_id, finished_at, output_bytes, wall_ms, cpu_ms, memory_bytes, attempt, exit_code, status, signal, limit_name, verdict, message, detail) FROM stdin;
01a2ae28-f4ef-711e-9b11-b4fcce7051c9	2026-12-25 17:04:09.476916+00	0	\N	\N	\N	0	\N	rejected	\N	\N	\N	the code's hash is b5bea41b6c623f7c09f1bf24dcae58ebab3c0cdd90ad966bc43a45b44867e12b, not the expected 0000000000000000000000000000000000000000000000000000000000000000	\N
01a2ae28-f4ee-74cf-898d-089a36f2a29c	2026-12-25 17:04:10.321958+00	4	6	5	3133440	1	3	failed	\N	\N	\N	the program exited with code 3	{"files":1}
01a2ae28-f4ee-7cf9-b21b-6fdcb51b271b	2026-12-25 17:04:10.393823+00	0	35	22	12525568	1	6	failed	\N	\N	\N	the program exited with code 6; other.test was refused (network.allow does not list other.test; use a host that it lists, or submit the job with this one added)	\N
01a2ae28-f4ee-7ee1-a12f-114280c6b3f4	2026-12-25 17:04:10.933377+00	1	12	11	3207168	1	0	failed	\N	\N	WA	test 2: line 1: expected "3", got "2"	{"verdict":"WA","score":1,"max_score":2,"tests":[{"name":"1","verdict":"AC","score":1,"usage":{"wall_ms":6,"cpu_ms":6,"memory_bytes":3141632}},{"name":"2","verdict":"WA","score":0,"usage":{"wall_ms":6,"cpu_ms":5,"memory_bytes":3207168},"message":"line 1: expected \\"3\\", got \\"2\\""}]}
01a2ae28-f4ee-7b87-8e05-8c86f93450eb	2026-12-25 17:04:10.337059+00	0	5	3	3133440	1	0	succeeded	\N	\N	\N	\N	\N
\.
COPY sandtrail.runtimes (name) FROM stdin;
agent
bash
bun
c
cpp
deno
java
node
python
python-warm
\.
COPY sandtrail.secret_keys (public_key, published_at) FROM stdin;
\\x37222de56cfbb4cff5869ea54f412f15cbfab39dc13366d139ecbd5fb24d4158	2026-12-25 17:04:09.360811+00
\.
COPY sandtrail.tenants (name, max_running, max_queued) FROM stdin;
\.
COPY sandtrail.unsealed (event_id) FROM stdin;
22
\.
COPY sandtrail.webhook_secrets (tenant, secret, previous, made_at) FROM stdin;
\.
COPY sandtrail.webhooks (subject, kind, tenant, url, waits_for, state, due_at, tries, outcomes) FROM stdin;
\.
COPY sandtrail.workers (id, host, backend, version, slots, memory, pause, started_at, lease_until) FROM stdin;
\.
COPY sandtrail.workspaces (id, tenant, name, state, worker, host, memory, needs, image_digest, limits, opened_at, used_at) FROM stdin;
\.
SELECT pg_catalog.setval('sandtrail.checkpoints_id_seq', 5, true);
SELECT pg_catalog.setval('sandtrail.events_id_seq', 22, true);
SELECT pg_catalog.setval('sandtrail.migrations_id_seq', 2, true);
ALTER TABLE ONLY sandtrail.api_keys
    ADD CONSTRAINT api_keys_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sandtrail.api_keys
    ADD CONSTRAINT api_keys_sha256_key UNIQUE (sha256);
ALTER TABLE ONLY sandtrail.batches
    ADD CONSTRAINT batches_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sandtrail.blobs
    ADD CONSTRAINT blobs_pkey PRIMARY KEY (tenant, sha256);
ALTER TABLE ONLY sandtrail.checkpoints
    ADD CONSTRAINT checkpoints_pkey PRIMARY KEY (log, size, id);
ALTER TABLE ONLY sandtrail.chunks
    ADD CONSTRAINT chunks_pkey PRIMARY KEY (job_id, seq);
ALTER TABLE ONLY sandtrail.connections
    ADD CONSTRAINT connections_pkey PRIMARY KEY (job_id, attempt, number);
ALTER TABLE ONLY sandtrail.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sandtrail.executions
    ADD CONSTRAINT executions_pkey PRIMARY KEY (job_id, attempt);
ALTER TABLE ONLY sandtrail.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (job_id, role, path);
ALTER TABLE ONLY sandtrail.fleet
    ADD CONSTRAINT fleet_alone_key UNIQUE (alone);
ALTER TABLE ONLY sandtrail.fleet
    ADD CONSTRAINT fleet_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sandtrail.holds
    ADD CONSTRAINT holds_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY sandtrail.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sandtrail.judge0_submissions
    ADD CONSTRAINT judge0_submissions_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY sandtrail.keys
    ADD CONSTRAINT keys_job_id_key UNIQUE (job_id);
ALTER TABLE ONLY sandtrail.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (tenant, key);
ALTER TABLE ONLY sandtrail.leaves
    ADD CONSTRAINT leaves_event_id_key UNIQUE (event_id);
ALTER TABLE ONLY sandtrail.leaves
    ADD CONSTRAINT leaves_pkey PRIMARY KEY (log_index);
ALTER TABLE ONLY sandtrail.live
    ADD CONSTRAINT live_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY sandtrail.losses
    ADD CONSTRAINT losses_pkey PRIMARY KEY (job_id, attempt);
ALTER TABLE ONLY sandtrail.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sandtrail.offers
    ADD CONSTRAINT offers_pkey PRIMARY KEY (worker, class);
ALTER TABLE ONLY sandtrail.packages
    ADD CONSTRAINT packages_pkey PRIMARY KEY (job_id, attempt, name, version);
ALTER TABLE ONLY sandtrail.results
    ADD CONSTRAINT results_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY sandtrail.runtimes
    ADD CONSTRAINT runtimes_pkey PRIMARY KEY (name);
ALTER TABLE ONLY sandtrail.secret_keys
    ADD CONSTRAINT secret_keys_pkey PRIMARY KEY (public_key);
ALTER TABLE ONLY sandtrail.tenants
    ADD CONSTRAINT tenants_pkey PRIMARY KEY (name);
ALTER TABLE ONLY sandtrail.unsealed
    ADD CONSTRAINT unsealed_pkey PRIMARY KEY (event_id);
ALTER TABLE ONLY sandtrail.webhook_secrets
    ADD CONSTRAINT webhook_secrets_pkey PRIMARY KEY (tenant);
ALTER TABLE ONLY sandtrail.webhooks
    ADD CONSTRAINT webhooks_pkey PRIMARY KEY (subject);
ALTER TABLE ONLY sandtrail.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sandtrail.workspaces
    ADD CONSTRAINT workspaces_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sandtrail.workspaces
    ADD CONSTRAINT workspaces_tenant_name_key UNIQUE (tenant, name);
CREATE INDEX connections_by_address ON sandtrail.connections USING btree (address);
CREATE INDEX connections_by_destination ON sandtrail.connections USING btree (reverse(destination));
CREATE INDEX events_by_job ON sandtrail.events USING btree (job_id);
CREATE INDEX events_by_time ON sandtrail.events USING brin (occurred_at);
CREATE INDEX events_by_type ON sandtrail.events USING btree (type, occurred_at) WHERE (kind = 'security'::text);
CREATE INDEX events_of_security ON sandtrail.events USING btree (id) WHERE (kind = 'security'::text);
CREATE INDEX executions_by_time ON sandtrail.executions USING btree (started_at);
CREATE INDEX files_by_hash ON sandtrail.files USING btree (sha256);
CREATE INDEX jobs_by_batch ON sandtrail.jobs USING btree (batch) WHERE (batch IS NOT NULL);
CREATE INDEX jobs_by_code ON sandtrail.jobs USING btree (code_sha256);
CREATE INDEX jobs_by_key ON sandtrail.jobs USING btree (tenant, key) WHERE (key IS NOT NULL);
CREATE INDEX jobs_by_label ON sandtrail.jobs USING gin (labels jsonb_path_ops);
CREATE INDEX jobs_by_original ON sandtrail.jobs USING btree (rerun_of) WHERE (rerun_of IS NOT NULL);
CREATE INDEX jobs_by_tenant ON sandtrail.jobs USING btree (tenant, id);
CREATE INDEX jobs_by_time ON sandtrail.jobs USING btree (submitted_at);
CREATE INDEX live_in_workspace ON sandtrail.live USING btree (tenant, workspace, job_id) WHERE (workspace IS NOT NULL);
CREATE INDEX live_parked ON sandtrail.live USING btree (tenant, rank, class, job_id) WHERE parked;
CREATE INDEX live_queued ON sandtrail.live USING btree (rank, job_id) WHERE ((worker IS NULL) AND (NOT parked) AND (rank >= 0));
CREATE INDEX live_running ON sandtrail.live USING btree (host) WHERE (worker IS NOT NULL);
CREATE INDEX packages_by_name ON sandtrail.packages USING btree (name);
CREATE INDEX results_by_time ON sandtrail.results USING btree (finished_at);
CREATE INDEX webhooks_due ON sandtrail.webhooks USING btree (due_at) WHERE (state = 'due'::text);
CREATE INDEX webhooks_waiting ON sandtrail.webhooks USING btree (waits_for) WHERE (state = 'waiting'::text);
CREATE INDEX workers_by_host ON sandtrail.workers USING btree (host);
CREATE INDEX workspaces_held ON sandtrail.workspaces USING btree (host) WHERE (worker IS NOT NULL);
ALTER TABLE ONLY sandtrail.offers
    ADD CONSTRAINT offers_worker_fkey FOREIGN KEY (worker) REFERENCES sandtrail.workers(id) ON DELETE CASCADE;
