-- The Merkle log. Workers compute the hashes and sign; the database only keeps them, append-only.

CREATE TABLE sandtrail.leaves (
    log_index bigint PRIMARY KEY,
    event_id bigint NOT NULL UNIQUE,
    -- No hash covers this. It only lets verification name a job whose events were deleted.
    job_id uuid,
    -- The leaf's hash, then that of each subtree which it completes, 32 bytes each.
    hashes bytea NOT NULL
);

CREATE TABLE sandtrail.checkpoints (
    id bigint GENERATED ALWAYS AS IDENTITY,
    size bigint,
    signed_at timestamptz NOT NULL DEFAULT now(),
    -- Counts from 1, and goes up when an operator starts a new log after a restore.
    log integer,
    note text NOT NULL,
    PRIMARY KEY (log, size, id)
);

-- log_index is null until the event is sealed.
CREATE VIEW audit.events AS
SELECT l.log_index, e.id AS event_id, e.kind, e.job_id, e.attempt, e.type, e.actor,
    CASE WHEN e.kind IN ('erased', 'held', 'released', 'purged', 'restarted')
        THEN convert_from(e.private, 'UTF8')::jsonb->>'reason' END AS reason,
    e.occurred_at, e.body, e.salt, e.private
FROM sandtrail.events e
LEFT JOIN sandtrail.leaves l ON l.event_id = e.id;

-- seal appends leaves for events that are marked as unsealed.
CREATE FUNCTION sandtrail.seal(p_first bigint, p_events bigint[], p_hashes bytea[])
RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off AS $$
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

CREATE FUNCTION sandtrail.add_checkpoint(p_log integer, p_size bigint, p_note text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.checkpoints (log, size, note) VALUES (p_log, p_size, p_note)
$$;

-- record_act appends the event of something that an operator did.
CREATE FUNCTION sandtrail.record_act(p_kind text, p_job uuid, p_at timestamptz, p_facts jsonb, p_actor text, p_reason text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF coalesce(btrim(p_actor), '') = '' OR (coalesce(btrim(p_reason), '') = '' AND p_kind <> 'exported') THEN
        RAISE EXCEPTION 'the record needs to know who does this, and why';
    END IF;
    PERFORM sandtrail.record(p_kind, p_job, NULL, p_at, p_facts,
        jsonb_strip_nulls(jsonb_build_object('actor', p_actor, 'database_role', session_user, 'reason', p_reason)));
END $$;

CREATE FUNCTION sandtrail.record_restart(p_abandoned text, p_actor text, p_reason text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT sandtrail.record_act('restarted', NULL, clock_timestamp(), jsonb_build_object('abandoned', p_abandoned), p_actor, p_reason)
$$;

-- record_export takes the names of the filters and not their values, which no erasure could reach here.
CREATE FUNCTION sandtrail.record_export(p_view text, p_filters text[], p_actor text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT sandtrail.record_act('exported', NULL, clock_timestamp(), jsonb_build_object('view', p_view, 'filters', p_filters), p_actor, NULL)
$$;
