-- What the worker that holds a workspace calls.

-- holding_of returns what a worker needs in order to open a workspace's box.
CREATE FUNCTION sandtrail.holding_of(p_holding uuid)
RETURNS TABLE (o_workspace uuid, o_needs jsonb, o_ready boolean, o_notices text[], o_root bytea, o_packs uuid[], o_sealed bytea)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT s.id, s.needs, s.ready, s.notices, n.root, n.packs, n.sealed
    FROM sandtrail.workspaces s LEFT JOIN sandtrail.snapshots n ON n.id = s.snapshot WHERE s.holding = p_holding AND s.name IS NOT NULL
$$;

-- route_holding has a holding take jobs and calls, or with a null certificate, take none. It returns false if the
-- holding has ended.
CREATE FUNCTION sandtrail.route_holding(p_holding uuid, p_certificate bytea, p_secret text)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE sandtrail.workspaces SET ready = ready OR p_certificate IS NOT NULL WHERE holding = p_holding AND name IS NOT NULL;
    IF NOT FOUND THEN
        RETURN false;
    ELSIF p_certificate IS NULL THEN
        DELETE FROM sandtrail.routes WHERE holding = p_holding;
    ELSE
        INSERT INTO sandtrail.routes VALUES (p_holding, p_certificate, p_secret) ON CONFLICT DO NOTHING;
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION sandtrail.clear_notices(p_holding uuid)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE sandtrail.workspaces SET notices = '{}' WHERE holding = p_holding
$$;

-- end_holding is called once a workspace's box is gone. If the box's files were not saved first, p_lost says why.
CREATE FUNCTION sandtrail.end_holding(p_holding uuid, p_notice text, p_lost text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s sandtrail.workspaces;
BEGIN
    PERFORM pg_advisory_xact_lock(1398030345, hashtext(tenant)) FROM sandtrail.workspaces WHERE holding = p_holding;
    SELECT * INTO s FROM sandtrail.workspaces WHERE holding = p_holding FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    ELSIF p_lost IS NOT NULL THEN
        p_notice := p_lost || coalesce(
            (SELECT format(', so the workspace came back from its snapshot of %s; any later changes are lost, and its processes have ended',
                to_char(taken_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')) FROM sandtrail.snapshots WHERE id = s.snapshot),
            ' before the workspace''s first snapshot, so the workspace came back empty, and its processes have ended');
    END IF;
    DELETE FROM sandtrail.routes WHERE holding = p_holding;
    UPDATE sandtrail.workspaces SET state = 'paused', worker = NULL, holding = NULL,
        notices = array_remove(array_remove(notices[greatest(cardinality(notices) - 4, 1):], p_notice) || p_notice, NULL)
    WHERE id = s.id;
    IF s.name IS NULL OR NOT s.ready THEN
        PERFORM sandtrail.discard_workspace(s.id);
    END IF;
END $$;

-- holdings_of lists a worker's holdings. One is opening while the attempt that began it runs, and crowding says that
-- a job has been waiting for a place for its workspace which the host cannot give.
CREATE FUNCTION sandtrail.holdings_of(p_worker uuid, p_host text)
RETURNS TABLE (o_holding uuid, o_closed boolean, o_opening boolean, o_queued boolean, o_crowding boolean) LANGUAGE plpgsql STABLE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT s.holding, s.name IS NULL,
        EXISTS (SELECT FROM sandtrail.live l WHERE l.host = p_host AND l.worker = p_worker AND l.token = s.holding),
        EXISTS (SELECT FROM sandtrail.live l WHERE l.tenant = s.tenant AND l.workspace = s.name),
        EXISTS (
            SELECT FROM (SELECT * FROM sandtrail.live WHERE workspace IS NOT NULL AND worker IS NULL LIMIT 1000) AS l
            JOIN sandtrail.offers o ON o.worker = p_worker AND o.class = l.class AND o.answer = 'run'
            LEFT JOIN sandtrail.workspaces other ON other.tenant = l.tenant AND other.name = l.workspace
            WHERE other.worker IS NULL AND (SELECT submitted_at FROM sandtrail.jobs WHERE id = l.job_id) < now() - interval '500 milliseconds'
                AND ((SELECT count(*) FROM sandtrail.workspaces WHERE host = p_host AND worker IS NOT NULL) >= o.max_workspaces
                    OR coalesce(other.memory, o.memory) > (SELECT whole_memory FROM sandtrail.host_room(p_host))))
    FROM sandtrail.workspaces s WHERE s.host = p_host AND s.worker = p_worker;
END $$;

-- report_late records what the processes that a job left have done since its attempt ended. It returns false, and
-- writes nothing, if the holding has ended or the job has been erased.
CREATE FUNCTION sandtrail.report_late(p_holding uuid, p_job uuid, p_attempt integer, p_network jsonb, p_security jsonb)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    v_facts jsonb;
BEGIN
    PERFORM FROM sandtrail.jobs WHERE id = p_job AND erased_at IS NULL FOR KEY SHARE;
    SELECT jsonb_build_object('workspace', s.id) INTO v_facts
    FROM sandtrail.workspaces s JOIN sandtrail.workspace_jobs j ON j.workspace = s.id WHERE s.holding = p_holding AND j.job_id = p_job;
    IF NOT FOUND THEN
        RETURN false;
    ELSIF p_network IS NOT NULL THEN
        INSERT INTO sandtrail.connections SELECT p_job, p_attempt, c.* FROM jsonb_to_recordset(p_network) AS c(
            number integer, destination text, port integer, address text, decision text, reason text, credential text,
            count bigint, bytes_in bigint, bytes_out bigint, opened_at timestamptz, closed_at timestamptz)
        ON CONFLICT (job_id, attempt, number) DO UPDATE SET (address, decision, reason, count, bytes_in, bytes_out, closed_at) = (
            excluded.address, excluded.decision, excluded.reason, excluded.count, excluded.bytes_in, excluded.bytes_out, excluded.closed_at);
        PERFORM sandtrail.record('network', p_job, p_attempt, clock_timestamp(), v_facts, jsonb_build_object('connections', p_network));
    END IF;
    PERFORM sandtrail.record('security', p_job, p_attempt, (event->>'time')::timestamptz, v_facts || jsonb_build_object('type', event->'type'),
        jsonb_build_object('detail', event - 'type' - 'time')) FROM jsonb_array_elements(p_security) AS event;
    RETURN true;
END $$;

-- reap is as released, but that it pauses the durable workspaces of the workers that are gone.
DO $$
BEGIN
    EXECUTE replace(pg_get_functiondef('sandtrail.reap'::regproc), 'UPDATE sandtrail.workspaces SET worker = NULL,',
        'PERFORM sandtrail.end_holding(holding, NULL, format(''the worker on %s stopped answering'', host)) FROM (
        SELECT holding, host FROM sandtrail.workspaces
        WHERE durable AND worker IS NOT NULL AND worker NOT IN (SELECT id FROM sandtrail.workers) ORDER BY tenant, id) AS orphaned;
    UPDATE sandtrail.workspaces SET worker = NULL,');
END $$;
