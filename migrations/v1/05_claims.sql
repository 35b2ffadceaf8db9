-- The choice of what runs next.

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

-- choose starts the job that should run next on a worker: the one just delivered, or a parked one that
-- goes before it. Its answer is one of
--   started, rejected   of the job o_job
--   ask                 the worker must first make an offer for o_needs
--   full                the host has no room for the next job
--   none                there is nothing that this worker may run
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

-- claim is choose, made safe to repeat and returning all that the worker needs. A delivered job that was
-- not taken is parked, so its task is no longer needed.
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

-- test_data returns a file of a running job's tests. The claim leaves those out, since workers keep them.
CREATE FUNCTION sandtrail.test_data(p_job uuid, p_hash text)
RETURNS bytea LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
    SELECT b.data FROM sandtrail.live l JOIN sandtrail.blobs b ON b.tenant = l.tenant COLLATE "default" AND b.sha256 = p_hash
    WHERE l.job_id = p_job AND EXISTS (SELECT FROM sandtrail.files WHERE job_id = p_job AND role = 'test' AND sha256 = p_hash)
$$;
