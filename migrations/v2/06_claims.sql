-- Starting and finishing jobs, several in one call. The worker chooses the flows; the limits are enforced here.

CREATE OR REPLACE FUNCTION sandtrail.host_room(p_host text, OUT slots bigint, OUT memory bigint, OUT whole_memory bigint) LANGUAGE plpgsql AS $$
BEGIN
    SELECT budget.slots - used.slots, budget.memory - held.memory - used.memory, budget.memory - held.memory INTO slots, memory, whole_memory
    FROM (SELECT coalesce(min(w.slots), 0) AS slots, coalesce(min(w.memory), 0) AS memory FROM sandtrail.workers w
          WHERE w.host = p_host AND w.slots > 0 AND w.lease_until > clock_timestamp()) AS budget,
         (SELECT coalesce(sum(1 + l.extra_slots), 0) AS slots, coalesce(sum(l.memory * (1 + l.extra_slots)), 0)::bigint AS memory
          FROM sandtrail.live l WHERE l.host = p_host AND l.worker IS NOT NULL) AS used,
         (SELECT coalesce(sum(s.memory), 0)::bigint AS memory FROM sandtrail.workspaces s WHERE s.host = p_host AND s.worker IS NOT NULL) AS held;
END $$;

-- claimed is a row of the answer to a worker's claims. Its answer is one of
--   started, rejected   of the job job_id
--   ask                 the worker must first make an offer for needs
--   empty               the flow has no further job
--   full                the host has no room for the flow's next job
--   capped              the tenant runs as many jobs as it may
--   busy                another claim holds the tenant's cap, for a moment
--   blocked             this worker may not run the flow's next job now
-- A claim that started all the jobs that it asked for has no row but theirs.
CREATE TYPE sandtrail.claimed AS (
    claim integer, answer text, needs text, job_id uuid, batch uuid, token uuid, attempt integer, attempts integer, trail jsonb,
    image_digest text, limits jsonb, secrets bytea, workspace uuid, network jsonb, waited interval, spec bytea, hashes text[], blobs bytea[],
    checker_image text, backend text, traceparent text
);

-- checker_image returns the image that a rerun's validator must have.
CREATE FUNCTION sandtrail.checker_image(p_needs text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN strpos(p_needs, '"checker"') > 0 THEN p_needs::json #>> '{checker,image_digest}' END
$$;

-- attempts_of returns a worker's running attempts that have one of the tokens.
CREATE FUNCTION sandtrail.attempts_of(p_worker uuid, p_host text, p_tokens uuid[], p_claim integer)
RETURNS SETOF sandtrail.claimed LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT p_claim, 'started', NULL, l.job_id, l.batch, l.token, l.attempt, j.attempts, l.trail, e.image_digest, e.limits, l.secrets,
        s.holding, s.needs->'network', e.started_at - j.submitted_at, j.spec, c.o_hashes, c.o_blobs, sandtrail.checker_image(l.needs), e.backend,
        l.traceparent::text
    FROM sandtrail.live l
    LEFT JOIN LATERAL (SELECT holding, needs FROM sandtrail.workspaces WHERE tenant = l.tenant AND name = l.workspace LIMIT 1) AS s ON true,
        LATERAL (SELECT * FROM sandtrail.jobs WHERE id = l.job_id LIMIT 1) AS j,
        LATERAL (SELECT * FROM sandtrail.executions WHERE job_id = l.job_id AND attempt = l.attempt LIMIT 1) AS e,
        sandtrail.claimed_contents(j.tenant, j.id) AS c
    WHERE l.host = p_host AND l.worker = p_worker AND l.token = ANY (p_tokens);
END $$;

-- recover_claims returns what a call of start_jobs started, if its answer was lost. The lock waits that call out.
CREATE FUNCTION sandtrail.recover_claims(p_worker uuid, p_host text, p_tokens uuid[])
RETURNS SETOF sandtrail.claimed LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1398030339, hashtext(p_host));
    RETURN QUERY SELECT * FROM sandtrail.attempts_of(p_worker, p_host, p_tokens, 0);
END $$;

-- start_jobs serves a worker's claims in order. A claim names a flow, the id from which to look, and how many jobs to start.
-- Each claim has that many tokens, which follow those of the claim before it.
CREATE FUNCTION sandtrail.start_jobs(p_worker uuid, p_host text, p_tenants text[], p_ranks smallint[], p_flows bigint[], p_classes bytea[],
    p_in_workspace boolean[], p_heads uuid[], p_counts integer[], p_tokens uuid[])
RETURNS SETOF sandtrail.claimed LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    -- An assignment takes the locks at less cost than a statement.
    v_locks text := pg_advisory_xact_lock(1398030339, hashtext(p_host))::text || pg_advisory_xact_lock_shared(1398030343, 0)::text;
    room record := sandtrail.host_room(p_host);
    v_first integer := 1;
    found_row record;
    w sandtrail.workers;
    o sandtrail.offers;
    l sandtrail.live;
    r sandtrail.claimed;
    v_count bigint;
    v_ids uuid[];
    v_started bigint;
    v_at timestamptz;
BEGIN
    FOR i IN 1 .. cardinality(p_flows) LOOP
        r := NULL;
        r.claim := i;
        SELECT x AS worker, (SELECT y FROM sandtrail.offers y WHERE y.worker = p_worker AND y.class = p_classes[i]) AS offer,
            (SELECT max_running FROM sandtrail.tenants WHERE name IN (p_tenants[i], '*') ORDER BY name = '*' LIMIT 1) AS cap
        INTO found_row FROM sandtrail.workers x WHERE x.id = p_worker AND x.lease_until > clock_timestamp();
        w := found_row.worker;
        o := found_row.offer;
        v_count := least(p_counts[i], room.slots);

        IF w.host IS DISTINCT FROM p_host OR v_count <= 0 THEN
            r.answer := 'full';
        ELSIF o.answer IS NULL THEN
            SELECT needs INTO r.needs FROM sandtrail.live
            WHERE worker IS NULL AND rank >= 0 AND tenant = p_tenants[i] COLLATE "C" AND rank = p_ranks[i] AND flow = p_flows[i]
                AND job_id >= p_heads[i] AND class = p_classes[i] LIMIT 1;
            r.answer := CASE WHEN FOUND THEN 'ask' ELSE 'empty' END;
        ELSIF o.answer = 'reject' THEN
            -- The cause may be mended by the time that the next such job comes.
            DELETE FROM sandtrail.offers WHERE worker = p_worker AND class = o.class;
            FOR l IN SELECT * FROM sandtrail.live
                WHERE worker IS NULL AND rank >= 0 AND tenant = p_tenants[i] COLLATE "C" AND rank = p_ranks[i] AND flow = p_flows[i]
                    AND job_id >= p_heads[i] AND class = o.class ORDER BY job_id LIMIT 16 FOR UPDATE SKIP LOCKED
            LOOP
                PERFORM sandtrail.reject(l, 'policy_rejected', o.reason);
                r.answer := 'rejected';
                r.job_id := l.job_id;
                r.batch := l.batch;
                RETURN NEXT r;
            END LOOP;
            r.answer := CASE WHEN NOT FOUND THEN 'empty' END;
        -- Workspaces, or a lower budget of another worker's, may leave too little memory however many jobs end.
        ELSIF o.answer = 'pass' OR (NOT p_in_workspace[i] AND o.memory > greatest(room.whole_memory, 0)) THEN
            r.answer := 'blocked';
        ELSIF found_row.cap IS NOT NULL AND NOT pg_try_advisory_xact_lock(1398030340, hashtext(p_tenants[i])) THEN
            r.answer := 'busy';
        ELSE
            r.answer := CASE WHEN v_count < p_counts[i] THEN 'full' END;
            IF found_row.cap IS NOT NULL THEN
                v_count := least(v_count, (SELECT o_room FROM sandtrail.tenant_room(p_tenants[i])));
                r.answer := CASE WHEN v_count < least(p_counts[i], room.slots) THEN 'capped' ELSE r.answer END;
            END IF;

            IF v_count > 0 AND p_in_workspace[i] THEN
                SELECT * INTO found_row FROM sandtrail.start_in_workspace(w, o, p_heads[i], p_tokens[v_first], room.memory, room.whole_memory);
                r.answer := found_row.o_answer;
                r.needs := found_row.o_needs;
                IF r.answer = 'started' THEN
                    RETURN QUERY SELECT * FROM sandtrail.attempts_of(p_worker, p_host, p_tokens[v_first:v_first], i);
                    room.slots := room.slots - 1;
                    room.memory := room.memory - found_row.o_memory;
                    r.answer := 'blocked';
                END IF;
                r.job_id := p_heads[i];
                r.batch := found_row.o_batch;
            ELSIF v_count > 0 THEN
                IF o.memory * v_count > greatest(room.memory, 0) THEN
                    v_count := greatest(room.memory, 0) / o.memory;
                    r.answer := 'full';
                END IF;
                v_ids := ARRAY(SELECT job_id FROM sandtrail.live
                    WHERE worker IS NULL AND rank >= 0 AND tenant = p_tenants[i] COLLATE "C" AND rank = p_ranks[i] AND flow = p_flows[i]
                        AND job_id >= p_heads[i] AND class = o.class AND workspace IS NULL
                    ORDER BY job_id LIMIT v_count FOR UPDATE SKIP LOCKED);
                v_at := clock_timestamp();
                RETURN QUERY
                WITH taken AS (
                    UPDATE sandtrail.live t SET worker = p_worker, host = p_host, memory = o.memory, parked = false, reports = 0, extra_slots = 0,
                        attempt = t.attempt + 1, token = p_tokens[v_first + array_position(v_ids, t.job_id) - 1]
                    WHERE t.job_id = ANY (v_ids)
                    RETURNING t.job_id, t.batch, t.token, t.attempt, t.trail, t.secrets, t.needs, t.traceparent
                ), executions AS (
                    INSERT INTO sandtrail.executions (job_id, started_at, attempt, host, backend, enforcement, image_digest, limits, kernel_sha256, emulated)
                    SELECT job_id, v_at, attempt, p_host, o.backend, o.enforcement, o.image_digest, o.limits, o.kernel_sha256, o.emulated FROM taken
                ), events AS (
                    INSERT INTO sandtrail.events (occurred_at, job_id, attempt, kind, body)
                    SELECT v_at, job_id, attempt, 'started', sandtrail.event_body('started', job_id, attempt, v_at, jsonb_build_object(
                        'host', p_host, 'backend', o.backend, 'enforcement', o.enforcement, 'image_digest', o.image_digest, 'limits', o.limits,
                        'kernel_sha256', o.kernel_sha256, 'emulated', o.emulated), NULL, NULL) FROM taken
                    RETURNING id
                ), unsealed AS (
                    INSERT INTO sandtrail.unsealed SELECT id FROM events
                )
                SELECT i, 'started', NULL, t.job_id, t.batch, t.token, t.attempt, j.attempts, t.trail, o.image_digest, o.limits, t.secrets,
                    NULL::uuid, NULL::jsonb, v_at - j.submitted_at, j.spec, c.o_hashes, c.o_blobs, sandtrail.checker_image(t.needs), o.backend,
                    t.traceparent::text
                FROM taken t, LATERAL (SELECT tenant, attempts, submitted_at, spec FROM sandtrail.jobs WHERE id = t.job_id LIMIT 1) AS j,
                    sandtrail.claimed_contents(j.tenant, t.job_id) AS c;
                v_started := cardinality(v_ids);
                room.slots := room.slots - v_started;
                room.memory := room.memory - v_started * o.memory;
                r.answer := CASE WHEN v_started < v_count THEN 'empty' ELSE r.answer END;
            END IF;
        END IF;

        IF r.answer IS NOT NULL THEN
            RETURN NEXT r;
        END IF;
        -- Smaller jobs may not overtake, or a large one would never find room.
        IF r.answer = 'full' THEN
            room.slots := 0;
        END IF;
        v_first := v_first + p_counts[i];
    END LOOP;
END $$;

-- finish_jobs ends attempts that have nothing to report but their outcome and some output, and returns their jobs.
-- It leaves to the function report any that was cancelled, is in a workspace, or is no longer its job's running one.
-- p_jobs repeats the ids in p_ends. Without it, a plan made while the queue was short would read the whole queue.
CREATE FUNCTION sandtrail.finish_jobs(p_jobs uuid[], p_ends jsonb, p_chunks jsonb, p_data bytea[])
RETURNS uuid[] LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    v_at timestamptz := clock_timestamp();
    v_ended uuid[];
BEGIN
    WITH gone AS (
        DELETE FROM sandtrail.live l
        USING jsonb_to_recordset(p_ends) AS e(job_id uuid, token uuid, facts jsonb, private jsonb, output_bytes bigint, detail text)
        WHERE l.job_id = ANY (p_jobs) AND l.job_id = e.job_id AND l.token = e.token AND NOT l.cancelled AND l.workspace IS NULL
        RETURNING l.job_id, l.attempt, e.output_bytes, e.detail, e.private->>'message' AS message,
            -- Most jobs have nothing to count, and finding that out costs less than the call.
            e.facts || jsonb_build_object('earlier', coalesce((SELECT sandtrail.earlier_events(l.job_id) FROM sandtrail.events
                WHERE job_id = l.job_id AND kind NOT IN ('submitted', 'started') LIMIT 1), '{}')) AS facts,
            uuid_send(gen_random_uuid()) AS salt, convert_to(e.private::text, 'UTF8') AS private
    ), results AS (
        INSERT INTO sandtrail.results (job_id, finished_at, output_bytes, wall_ms, cpu_ms, memory_bytes, attempt,
            exit_code, status, signal, limit_name, verdict, message, detail)
        SELECT job_id, v_at, output_bytes, (facts->'usage'->'wall_ms')::bigint, (facts->'usage'->'cpu_ms')::bigint,
            (facts->'usage'->'memory_bytes')::bigint, attempt, (facts->>'exit_code')::integer, facts->>'status', facts->>'signal',
            facts->>'limit', facts->>'verdict', message, detail FROM gone
    ), events AS (
        INSERT INTO sandtrail.events (occurred_at, job_id, attempt, kind, salt, private, body)
        SELECT v_at, job_id, attempt, 'ended', salt, private, sandtrail.event_body('ended', job_id, attempt, v_at, facts, salt, private) FROM gone
        RETURNING id
    ), unsealed AS (
        INSERT INTO sandtrail.unsealed SELECT id FROM events
    )
    SELECT ARRAY(SELECT job_id FROM gone) INTO v_ended;

    IF p_data IS NOT NULL THEN
        INSERT INTO sandtrail.chunks (job_id, seq, written_at, attempt, phase, stream, data)
        SELECT job_id, seq, time, attempt, phase, stream, p_data[place]
        FROM jsonb_to_recordset(p_chunks) AS c(job_id uuid, seq bigint, time timestamptz, attempt integer, phase text, stream text, place integer)
        WHERE job_id = ANY (v_ended);
    END IF;
    RETURN v_ended;
END $$;

-- set_extra_slots sets how many further slots an attempt holds. It refuses more than the host and the tenant have free.
CREATE FUNCTION sandtrail.set_extra_slots(p_job uuid, p_token uuid, p_slots integer)
RETURNS boolean LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    l sandtrail.live;
    room record;
    v_more integer;
BEGIN
    SELECT * INTO l FROM sandtrail.live WHERE job_id = p_job AND token = p_token;
    v_more := p_slots - l.extra_slots;
    IF v_more > 0 THEN
        PERFORM pg_advisory_xact_lock(1398030339, hashtext(l.host)), pg_advisory_xact_lock_shared(1398030343, 0);
        room := sandtrail.host_room(l.host);
        IF room.slots < v_more OR room.memory < v_more * l.memory OR NOT pg_try_advisory_xact_lock(1398030340, hashtext(l.tenant)) THEN
            RETURN false;
        ELSIF (SELECT o_room FROM sandtrail.tenant_room(l.tenant)) < v_more THEN
            RETURN false;
        END IF;
    END IF;
    UPDATE sandtrail.live SET extra_slots = p_slots WHERE job_id = p_job AND token = p_token;
    RETURN FOUND;
END $$;
