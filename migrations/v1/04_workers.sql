-- Workers, their offers, and the caps of tenants. Every lease is read on the database's clock.

-- host_room is what a host has free, under the lowest limits that its live workers were given.
-- whole_memory is what would be free if no job ran.
CREATE FUNCTION sandtrail.host_room(p_host text, OUT slots bigint, OUT memory bigint, OUT whole_memory bigint) LANGUAGE plpgsql AS $$
BEGIN
    SELECT budget.slots - used.slots, budget.memory - held.memory - used.memory, budget.memory - held.memory INTO slots, memory, whole_memory
    FROM (SELECT coalesce(min(w.slots), 0) AS slots, coalesce(min(w.memory), 0) AS memory FROM sandtrail.workers w
          WHERE w.host = p_host AND w.slots > 0 AND w.lease_until > clock_timestamp()) AS budget,
         (SELECT count(*) AS slots, coalesce(sum(l.memory), 0) AS memory FROM sandtrail.live l
          WHERE l.host = p_host AND l.worker IS NOT NULL) AS used,
         (SELECT coalesce(sum(s.memory), 0) AS memory FROM sandtrail.workspaces s WHERE s.host = p_host AND s.worker IS NOT NULL) AS held;
END $$;

-- heartbeat returns the tokens of the worker's attempts. One that the worker does not know, such as that
-- of a claim which arrived after the worker gave up on it, comes back in p_strays and is closed here.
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

CREATE FUNCTION sandtrail.offer(p_worker uuid, p_needs text, p_answer text, p_reason text, p_image text, p_limits jsonb, p_memory bigint,
    p_enforcement text, p_max_workspaces integer)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.offers (worker, class, answer, reason, image_digest, limits, memory, enforcement, max_workspaces)
    SELECT id, sha256(convert_to(p_needs, 'UTF8')), p_answer, p_reason, p_image, p_limits, p_memory, p_enforcement, p_max_workspaces
    FROM sandtrail.workers WHERE id = p_worker
    ON CONFLICT DO NOTHING
$$;

CREATE FUNCTION sandtrail.withdraw_offers(p_worker uuid, p_age interval)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM sandtrail.offers WHERE worker = p_worker AND made_at <= now() - p_age
$$;

CREATE FUNCTION sandtrail.park(p_jobs uuid[])
RETURNS boolean LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    UPDATE sandtrail.live SET parked = true WHERE job_id = ANY (p_jobs) AND worker IS NULL AND NOT parked;
    RETURN FOUND;
END $$;

-- reap takes the jobs of workers whose lease has run out, and of p_leaving, which is shutting down.
-- Deleting a worker's row waits for a heartbeat in flight, and a later heartbeat waits for this.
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

CREATE FUNCTION sandtrail.set_tenant(p_name text, p_max_running integer, p_max_queued integer)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.tenants VALUES (p_name, p_max_running, p_max_queued)
    ON CONFLICT (name) DO UPDATE SET max_running = p_max_running, max_queued = p_max_queued
$$;

CREATE FUNCTION sandtrail.unset_tenant(p_name text)
RETURNS boolean LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    WITH gone AS (DELETE FROM sandtrail.tenants WHERE name = p_name RETURNING name) SELECT EXISTS (SELECT FROM gone)
$$;

CREATE FUNCTION sandtrail.publish_secret_key(p_key bytea)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.secret_keys VALUES (p_key) ON CONFLICT DO NOTHING
$$;
