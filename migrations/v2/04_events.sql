-- Appending events. Whatever inserts one also marks it as unsealed, so that verify notices one that is deleted before its seal.

-- event_body is an event's leaf in the log. The salt and the private part are null together.
CREATE FUNCTION sandtrail.event_body(p_kind text, p_job uuid, p_attempt integer, p_at timestamptz, p_facts jsonb, p_salt bytea, p_private bytea)
RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT convert_to(jsonb_strip_nulls(p_facts || jsonb_build_object(
        'v', 1, 'kind', p_kind, 'job', p_job, 'attempt', p_attempt,
        'time', to_char(p_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'),
        'private', encode(sha256(p_salt || p_private), 'hex')))::text, 'UTF8')
$$;

CREATE OR REPLACE FUNCTION sandtrail.record(p_kind text, p_job uuid, p_attempt integer, p_at timestamptz, p_facts jsonb, p_private jsonb)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_private bytea := convert_to(p_private::text, 'UTF8');
    v_salt bytea := CASE WHEN p_private IS NOT NULL THEN uuid_send(gen_random_uuid()) END;
BEGIN
    WITH event AS (
        INSERT INTO sandtrail.events (occurred_at, job_id, attempt, kind, type, actor, body, salt, private)
        VALUES (p_at, p_job, p_attempt, p_kind, p_facts->>'type', p_private->>'actor',
            sandtrail.event_body(p_kind, p_job, p_attempt, p_at, p_facts, v_salt, v_private), v_salt, v_private)
        RETURNING id)
    INSERT INTO sandtrail.unsealed SELECT id FROM event;
END $$;

-- earlier_events counts a job's events by kind. Its end holds the counts, so that a receipt can leave none out. The
-- submission and the starts need no count, since the other events imply them.
CREATE FUNCTION sandtrail.earlier_events(p_job uuid)
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg(kind, count), '{}') FROM (
        SELECT kind, count(*) FROM sandtrail.events WHERE job_id = p_job AND kind NOT IN ('submitted', 'started') GROUP BY kind) AS kinds);
END $$;

ALTER FUNCTION sandtrail.seal SET plan_cache_mode = force_generic_plan SET jit = off;
