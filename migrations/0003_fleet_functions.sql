-- +goose Up
-- Leases, and the choice of what runs next. Every lease is read on the database's clock.

-- host_room is what a host has free, under the lowest limits that its live workers were given.
-- +goose StatementBegin
CREATE FUNCTION sandtrail.host_room(p_host text, OUT slots bigint, OUT memory bigint, OUT whole_memory bigint) LANGUAGE plpgsql AS $$
BEGIN
    SELECT budget.slots - used.slots, budget.memory - used.memory, budget.memory INTO slots, memory, whole_memory
    FROM (SELECT coalesce(min(w.slots), 0) AS slots, coalesce(min(w.memory), 0) AS memory FROM sandtrail.workers w
          WHERE w.host = p_host AND w.slots > 0 AND w.lease_until > clock_timestamp()) AS budget,
         (SELECT count(*) AS slots, coalesce(sum(l.memory), 0) AS memory FROM sandtrail.live l
          WHERE l.host = p_host AND l.worker IS NOT NULL) AS used;
END $$;
-- +goose StatementEnd

-- heartbeat returns the tokens of the worker's attempts. One that the worker does not know, such as that
-- of a claim which arrived after the worker gave up on it, comes back in p_strays and is closed here.
-- +goose StatementBegin
CREATE FUNCTION sandtrail.heartbeat(p_worker uuid, p_host text, p_backend text, p_version text, p_slots integer, p_memory bigint,
    p_runtimes text[], p_pause text, p_lease interval, p_strays uuid[],
    OUT o_since timestamptz, OUT o_room boolean, OUT o_parked boolean, OUT o_cancelled uuid[], OUT o_tokens uuid[])
LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off AS $$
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
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION sandtrail.offer(p_worker uuid, p_needs text, p_answer text, p_reason text, p_image text, p_limits jsonb, p_memory bigint)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.offers (worker, class, answer, reason, image_digest, limits, memory)
    SELECT id, sha256(convert_to(p_needs, 'UTF8')), p_answer, p_reason, p_image, p_limits, p_memory
    FROM sandtrail.workers WHERE id = p_worker
    ON CONFLICT DO NOTHING
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION sandtrail.withdraw_offers(p_worker uuid, p_age interval)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM sandtrail.offers WHERE worker = p_worker AND made_at <= now() - p_age
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION sandtrail.park(p_jobs uuid[])
RETURNS boolean LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    UPDATE sandtrail.live SET parked = true WHERE job_id = ANY (p_jobs) AND worker IS NULL AND NOT parked;
    RETURN FOUND;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION sandtrail.start(l sandtrail.live, w sandtrail.workers, o sandtrail.offers, p_token uuid)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_at timestamptz := clock_timestamp();
BEGIN
    WITH taken AS (
        UPDATE sandtrail.live SET worker = w.id, host = w.host, memory = o.memory, token = p_token, parked = false,
            attempt = l.attempt + 1, reports = 0
        WHERE job_id = l.job_id)
    INSERT INTO sandtrail.executions VALUES (l.job_id, v_at, l.attempt + 1, w.host, w.backend, o.image_digest, o.limits);
    PERFORM sandtrail.record('started', l.job_id, l.attempt + 1, v_at,
        jsonb_build_object('host', w.host, 'backend', w.backend, 'image_digest', o.image_digest, 'limits', o.limits), NULL);
END $$;
-- +goose StatementEnd

-- choose starts the job that should run next on a worker: the one just delivered, or a parked one that
-- goes before it. Its answer is one of
--   started, rejected   of the job o_job
--   ask                 the worker must first make an offer for o_needs
--   full                the host has no room for the next job
--   none                there is nothing that this worker may run
-- +goose StatementBegin
CREATE FUNCTION sandtrail.choose(w sandtrail.workers, p_job uuid, p_favoured integer, p_token uuid,
    OUT o_answer text, OUT o_job uuid, OUT o_batch uuid, OUT o_needs text, OUT o_room boolean)
LANGUAGE plpgsql AS $$
DECLARE
    c record;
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
    -- Parked jobs can be many but their classes are few, so this skips from the head of one to the next.
    FOR c IN
        WITH RECURSIVE heads AS (
            (SELECT tenant, rank, class, job_id, needs, parked FROM sandtrail.live WHERE parked
             ORDER BY tenant, rank, class, job_id LIMIT 1)
            UNION ALL
            SELECT n.* FROM heads h, LATERAL (
                SELECT tenant, rank, class, job_id, needs, parked FROM sandtrail.live
                WHERE parked AND (tenant, rank, class) > (h.tenant, h.rank, h.class)
                ORDER BY tenant, rank, class, job_id LIMIT 1) AS n)
        SELECT h.*,
            (SELECT o FROM sandtrail.offers o WHERE o.worker = w.id AND o.class = h.class) AS offer,
            (SELECT max_running FROM sandtrail.tenants WHERE name IN (h.tenant COLLATE "default", '*') ORDER BY name = '*' LIMIT 1) AS cap
        FROM (SELECT * FROM heads UNION ALL
              SELECT tenant, rank, class, job_id, needs, parked FROM sandtrail.live
              WHERE job_id = p_job AND worker IS NULL AND NOT parked) AS h
        ORDER BY h.rank <> p_favoured, h.rank, h.job_id
    LOOP
        IF (c.offer).answer IS NULL THEN
            o_answer := 'ask';
            o_needs := c.needs;
            o_room := true;
            RETURN;
        END IF;
        CONTINUE WHEN (c.offer).answer = 'pass';
        IF (c.offer).answer = 'run' THEN
            -- Another worker of the host may have lowered its budget so far that the job can never fit.
            CONTINUE WHEN (c.offer).memory > room.whole_memory;
            IF c.cap IS NOT NULL THEN
                PERFORM pg_advisory_xact_lock(1398030340, 0);
                CONTINUE WHEN (SELECT count(*) FROM sandtrail.live WHERE worker IS NOT NULL AND tenant = c.tenant) >= c.cap;
            END IF;
            -- Smaller jobs may not overtake, or a large one would never find room.
            IF (c.offer).memory > room.memory THEN
                RETURN;
            END IF;
        END IF;
        IF c.parked THEN
            SELECT * INTO l FROM sandtrail.live WHERE parked AND (tenant, rank, class) = (c.tenant, c.rank, c.class)
            ORDER BY tenant, rank, class, job_id LIMIT 1 FOR UPDATE SKIP LOCKED;
        ELSE
            SELECT * INTO l FROM sandtrail.live WHERE job_id = c.job_id FOR UPDATE SKIP LOCKED;
        END IF;
        CONTINUE WHEN NOT FOUND OR l.worker IS NOT NULL;
        o_job := l.job_id;
        o_batch := l.batch;
        IF (c.offer).answer = 'reject' THEN
            PERFORM sandtrail.reject(l, 'policy_rejected', (c.offer).reason);
            o_answer := 'rejected';
            o_room := true;
        ELSE
            PERFORM sandtrail.start(l, w, c.offer, p_token);
            o_answer := 'started';
            o_room := room.slots > 1;
        END IF;
        RETURN;
    END LOOP;
    o_answer := 'none';
    o_room := true;
END $$;
-- +goose StatementEnd

-- claim is choose, made safe to repeat and returning all that the worker needs. A delivered job that was
-- not taken is parked, so its task is no longer needed.
-- +goose StatementBegin
CREATE FUNCTION sandtrail.claim(p_worker uuid, p_job uuid, p_favoured integer, p_token uuid, p_repeat boolean,
    OUT o_answer text, OUT o_job uuid, OUT o_batch uuid, OUT o_needs text, OUT o_room boolean, OUT o_parked boolean,
    OUT o_run jsonb, OUT o_spec bytea, OUT o_hashes text[], OUT o_blobs bytea[])
LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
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
                'trail', l.trail, 'image_digest', e.image_digest, 'limits', e.limits,
                'waited', (extract(epoch FROM e.started_at - j.submitted_at) * 1e9)::bigint),
            j.spec, b.hashes, b.blobs
        INTO o_run, o_spec, o_hashes, o_blobs
        FROM sandtrail.live l, sandtrail.jobs j, sandtrail.executions e, LATERAL (
            SELECT array_agg(f.sha256) AS hashes,
                array_agg((SELECT data FROM sandtrail.blobs WHERE tenant = j.tenant AND sha256 = f.sha256)) AS blobs
            FROM sandtrail.files f WHERE f.job_id = o_job AND f.role <> 'test') AS b
        WHERE l.job_id = o_job AND j.id = o_job AND e.job_id = o_job AND e.attempt = l.attempt;
    END IF;
END $$;
-- +goose StatementEnd

-- reap takes the jobs of workers whose lease has run out, and of p_leaving, which is shutting down.
-- Deleting a worker's row waits for a heartbeat in flight, and a later heartbeat waits for this.
-- +goose StatementBegin
CREATE FUNCTION sandtrail.reap(p_leaving uuid)
RETURNS TABLE (o_id uuid, o_batch uuid) LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_bitmapscan = off AS $$
DECLARE
    l sandtrail.live;
BEGIN
    DELETE FROM sandtrail.workers WHERE CASE WHEN p_leaving IS NULL THEN lease_until <= clock_timestamp() ELSE id = p_leaving END;
    FOR l IN SELECT * FROM sandtrail.live
        WHERE worker IS NOT NULL AND worker NOT IN (SELECT id FROM sandtrail.workers) ORDER BY host FOR UPDATE SKIP LOCKED
    LOOP
        PERFORM sandtrail.lose(l, format('the worker on %s stopped answering', l.host), true);
        RETURN QUERY VALUES (l.job_id, l.batch);
    END LOOP;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION sandtrail.set_tenant(p_name text, p_max_running integer, p_max_queued integer)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.tenants VALUES (p_name, p_max_running, p_max_queued)
    ON CONFLICT (name) DO UPDATE SET max_running = p_max_running, max_queued = p_max_queued
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION sandtrail.unset_tenant(p_name text)
RETURNS boolean LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    WITH gone AS (DELETE FROM sandtrail.tenants WHERE name = p_name RETURNING name) SELECT EXISTS (SELECT FROM gone)
$$;
-- +goose StatementEnd
