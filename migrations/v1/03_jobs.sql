-- A job's way from submission to its end. The functions that clients call are SECURITY DEFINER, so
-- their roles need no right to write to any table. They turn off whole-table scans, because a plan
-- made while the table live was empty is kept when it is full.

-- record appends an event. It takes no lock that another writer or the sealer could hold.
CREATE FUNCTION sandtrail.record(p_kind text, p_job uuid, p_attempt integer, p_at timestamptz, p_facts jsonb, p_private jsonb)
RETURNS void LANGUAGE plpgsql AS $$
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

CREATE FUNCTION sandtrail.record_security(p_job uuid, p_attempt integer, p_event jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM sandtrail.record('security', p_job, p_attempt, coalesce((p_event->>'time')::timestamptz, clock_timestamp()),
        jsonb_build_object('type', p_event->'type'), jsonb_build_object('detail', p_event - 'type' - 'time'));
END $$;

-- end_job gives a job, whose row in live the caller has locked, its one end.
CREATE FUNCTION sandtrail.end_job(l sandtrail.live, p_outcome jsonb)
RETURNS void LANGUAGE plpgsql AS $$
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

CREATE FUNCTION sandtrail.reject(l sandtrail.live, p_type text, p_reason text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM sandtrail.record_security(l.job_id, NULL, jsonb_build_object('type', p_type, 'reason', p_reason));
    PERFORM sandtrail.end_job(l, jsonb_build_object('status', 'rejected', 'message', p_reason));
END $$;

-- lose closes the running attempt without an outcome, and parks the job if it may run again.
CREATE FUNCTION sandtrail.lose(l sandtrail.live, p_reason text, p_spend boolean)
RETURNS void LANGUAGE plpgsql AS $$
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

-- put_blobs holds the tenant's blobs against erasure until the files that refer to them are committed.
CREATE FUNCTION sandtrail.put_blobs(p_tenant text, p_hashes text[], p_blobs bytea[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1398030337, hashtext(p_tenant));
    INSERT INTO sandtrail.blobs SELECT p_tenant, b.* FROM unnest(p_hashes, p_blobs) AS b ON CONFLICT DO NOTHING;
END $$;

-- submit returns, in order, each job's id, and whether it still needs a task in Redis.
CREATE FUNCTION sandtrail.submit(p_tenant text, p_actor text, p_batch uuid, p_jobs jsonb, p_hashes text[], p_blobs bytea[])
RETURNS TABLE (o_id uuid, o_queued boolean) LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan AS $$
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

-- cancel ends queued jobs at once. A running one keeps its slot until its worker has killed it, but
-- from here on can end only as cancelled.
CREATE FUNCTION sandtrail.cancel(p_jobs uuid[], p_actor text)
RETURNS TABLE (o_id uuid, o_batch uuid) LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan AS $$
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

-- report stores what an attempt has written since its last report, and its outcome or loss if it has
-- one. It returns false, and writes nothing, unless the attempt is still the job's running one.
CREATE FUNCTION sandtrail.report(p_job uuid, p_token uuid, p_number integer, p_report jsonb, p_chunks bytea[], p_hashes text[], p_blobs bytea[])
RETURNS boolean LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan AS $$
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

-- keep_code stores what a code_url gave, unless the job has its code already, and returns the job's code.
CREATE FUNCTION sandtrail.keep_code(p_job uuid, p_token uuid, p_file jsonb, p_files_sha256 text, p_code bytea,
    OUT o_held boolean, OUT o_hash text, OUT o_code bytea)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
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
