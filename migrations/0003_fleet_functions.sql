-- +goose Up
-- Leases, and the choice of what runs next. Every lease is read on the database's clock.

-- host_room is what a host has free, under the lowest limits that its live workers were given.
-- whole_memory is what would be free if no job ran.
-- +goose StatementBegin
CREATE FUNCTION sandtrail.host_room(p_host text, OUT slots bigint, OUT memory bigint, OUT whole_memory bigint) LANGUAGE plpgsql AS $$
BEGIN
    SELECT budget.slots - used.slots, budget.memory - held.memory - used.memory, budget.memory - held.memory INTO slots, memory, whole_memory
    FROM (SELECT coalesce(min(w.slots), 0) AS slots, coalesce(min(w.memory), 0) AS memory FROM sandtrail.workers w
          WHERE w.host = p_host AND w.slots > 0 AND w.lease_until > clock_timestamp()) AS budget,
         (SELECT count(*) AS slots, coalesce(sum(l.memory), 0) AS memory FROM sandtrail.live l
          WHERE l.host = p_host AND l.worker IS NOT NULL) AS used,
         (SELECT coalesce(sum(s.memory), 0) AS memory FROM sandtrail.workspaces s WHERE s.host = p_host AND s.worker IS NOT NULL) AS held;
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
CREATE FUNCTION sandtrail.offer(p_worker uuid, p_needs text, p_answer text, p_reason text, p_image text, p_limits jsonb, p_memory bigint,
    p_enforcement text, p_max_workspaces integer)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.offers (worker, class, answer, reason, image_digest, limits, memory, enforcement, max_workspaces)
    SELECT id, sha256(convert_to(p_needs, 'UTF8')), p_answer, p_reason, p_image, p_limits, p_memory, p_enforcement, p_max_workspaces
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
-- +goose StatementEnd

-- test_data returns a file of a running job's tests. The claim leaves those out, since workers keep them.
-- +goose StatementBegin
CREATE FUNCTION sandtrail.test_data(p_job uuid, p_hash text)
RETURNS bytea LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
    SELECT b.data FROM sandtrail.live l JOIN sandtrail.blobs b ON b.tenant = l.tenant COLLATE "default" AND b.sha256 = p_hash
    WHERE l.job_id = p_job AND EXISTS (SELECT FROM sandtrail.files WHERE job_id = p_job AND role = 'test' AND sha256 = p_hash)
$$;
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

-- +goose StatementBegin
CREATE FUNCTION sandtrail.publish_secret_key(p_key bytea)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.secret_keys VALUES (p_key) ON CONFLICT DO NOTHING
$$;
-- +goose StatementEnd

-- offer_in_workspace narrows a worker's offer for a job in a workspace. The memory of the answer is
-- what opening the workspace takes, or 0 if it is open already.
-- +goose StatementBegin
CREATE FUNCTION sandtrail.offer_in_workspace(w sandtrail.workers, INOUT o sandtrail.offers, p_tenant text, p_name text, p_job uuid, p_needs jsonb)
LANGUAGE plpgsql AS $$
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
END $$;
-- +goose StatementEnd

-- tend_workspaces expires a worker's idle workspaces, lets go of those whose box is gone, and returns the
-- ones that it should still hold. One that is missing from p_held may have opened since that was listed,
-- so it is given up only if it stays missing.
-- +goose StatementBegin
CREATE FUNCTION sandtrail.tend_workspaces(p_worker uuid, p_host text, p_held uuid[], p_dead uuid[], p_idle interval)
RETURNS SETOF uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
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
-- +goose StatementEnd

-- close_workspace cancels the workspace's jobs and frees its name. Its first row, with no job, says that there was one.
-- +goose StatementBegin
CREATE FUNCTION sandtrail.close_workspace(p_tenant text, p_name text, p_actor text)
RETURNS TABLE (o_id uuid, o_batch uuid) LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1398030341, hashtext(p_tenant || '/' || p_name));
    IF EXISTS (SELECT FROM sandtrail.workspaces WHERE tenant = p_tenant AND name = p_name) THEN
        RETURN NEXT;
        RETURN QUERY SELECT * FROM sandtrail.cancel(ARRAY(SELECT job_id FROM sandtrail.live WHERE tenant = p_tenant AND workspace = p_name), p_actor);
        UPDATE sandtrail.workspaces SET name = NULL WHERE tenant = p_tenant AND name = p_name;
    END IF;
END $$;
-- +goose StatementEnd
