-- Workers sign their runs, and witnesses cosign checkpoints. The database only keeps the signatures; `audit verify` checks
-- them against keys that it does not take from here.

-- Each row is a note in which the ledger's key says that a key signs for a host.
CREATE TABLE sandtrail.worker_keys (
    key_id bytea NOT NULL,
    -- The hash of the ledger's key that signed.
    endorser bigint NOT NULL,
    -- Null for an endorsement that a sealer renewed after a rotation.
    worker uuid,
    endorsement text NOT NULL
);
CREATE INDEX worker_keys_by_id ON sandtrail.worker_keys (key_id, endorser);
CREATE INDEX worker_keys_by_worker ON sandtrail.worker_keys (worker);

CREATE FUNCTION sandtrail.add_worker_key(p_key_id bytea, p_endorser bigint, p_worker uuid, p_endorsement text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.worker_keys VALUES (p_key_id, p_endorser, p_worker, p_endorsement)
$$;

-- The signature of the running attempt's latest report. The event that closes the attempt takes it over.
ALTER TABLE sandtrail.live ADD signature jsonb;

DO $$
DECLARE
    change text[];
BEGIN
    FOREACH change SLICE 1 IN ARRAY ARRAY[
        ['report', $q$l.trail := p_report->'trail';$q$, $q$l.trail := p_report->'trail';
    l.signature := p_report->'signature';$q$],
        ['report', 'SET reports = p_number,', 'SET reports = p_number, signature = l.signature,'],
        ['lose', $q$'{}', jsonb_build_object('message', p_reason, 'trail', l.trail));$q$, $q$coalesce(l.signature - 'signature_salt', '{}'),
        jsonb_build_object('message', p_reason, 'trail', l.trail) || coalesce(l.signature - 'signature', '{}'));
    l.signature := NULL;$q$],
        ['lose', 'token = NULL,', 'token = NULL, signature = NULL,'],
        -- What the worker reported is kept only if a cancellation may have replaced it.
        ['end_job', $q$p_outcome - 'message' - 'detail' - 'files_sha256',$q$, $q$p_outcome - 'message' - 'detail' - 'files_sha256' || jsonb_build_object(
            'earlier', sandtrail.earlier_events(l.job_id), 'signature', l.signature->'signature',
            'reported', CASE WHEN v_status = 'cancelled' THEN l.signature->'reported' END),$q$],
        ['end_job', $q$'trail', l.trail,$q$, $q$'trail', l.trail, 'signature_salt', l.signature->'signature_salt',$q$]
    ] LOOP
        ASSERT strpos(pg_get_functiondef(('sandtrail.' || change[1])::regproc), change[2]) > 0, change[2];
        EXECUTE replace(pg_get_functiondef(('sandtrail.' || change[1])::regproc), change[2], change[3]);
    END LOOP;
END $$;

-- This only keeps honest workers from spoiling the record. Verification goes by the sealed event.
ALTER TABLE sandtrail.fleet ADD signatures_required boolean NOT NULL DEFAULT false;

-- require_signatures returns false if they were required already.
CREATE FUNCTION sandtrail.require_signatures(p_actor text)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_hosts text;
BEGIN
    LOCK sandtrail.workers IN SHARE MODE;
    SELECT string_agg(DISTINCT host, ', ') INTO v_hosts FROM (
        SELECT id, host COLLATE "C" FROM sandtrail.workers WHERE slots > 0 UNION SELECT worker, host FROM sandtrail.live WHERE worker IS NOT NULL) AS w
    WHERE NOT EXISTS (SELECT FROM sandtrail.worker_keys WHERE worker = w.id);
    IF v_hosts IS NOT NULL THEN
        RAISE EXCEPTION 'workers on % do not sign their runs; upgrade them, and give each ledger.key or ledger.worker_key', v_hosts;
    END IF;
    UPDATE sandtrail.fleet SET signatures_required = true WHERE NOT signatures_required;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM sandtrail.record('signatures_required', NULL, NULL, clock_timestamp(), '{}', jsonb_build_object('actor', p_actor, 'database_role', session_user));
    RETURN true;
END $$;

CREATE FUNCTION sandtrail.refuse_unsigned_worker()
RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT signatures_required FROM sandtrail.fleet) AND NOT EXISTS (SELECT FROM sandtrail.worker_keys WHERE worker = NEW.id) THEN
        RAISE EXCEPTION 'this fleet requires workers to sign their runs; give this one ledger.key or ledger.worker_key, and upgrade it if it is old';
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER refuse_unsigned_worker BEFORE INSERT ON sandtrail.workers
FOR EACH ROW WHEN (NEW.slots > 0) EXECUTE FUNCTION sandtrail.refuse_unsigned_worker();

-- A witness is named by its public key. Its status is how it answered last.
CREATE TABLE sandtrail.witnesses (
    key text COLLATE "C" PRIMARY KEY,
    status text NOT NULL CHECK (status IN ('cosigning', 'unreachable', 'refusing'))
);

CREATE TABLE sandtrail.cosignatures (
    id bigint GENERATED ALWAYS AS IDENTITY,
    size bigint,
    -- The first is by the witness's clock, and the second by the database's.
    cosigned_at timestamptz NOT NULL,
    received_at timestamptz NOT NULL DEFAULT now(),
    log integer,
    witness text COLLATE "C",
    -- The checkpoint, with the witness's signature after the ledger's.
    note text NOT NULL,
    PRIMARY KEY (witness, log, size, id)
);

CREATE FUNCTION sandtrail.set_witness(p_key text, p_status text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.witnesses AS w VALUES (p_key, p_status) ON CONFLICT (key) DO UPDATE SET status = p_status WHERE w.status <> p_status
$$;

CREATE FUNCTION sandtrail.add_cosignature(p_key text, p_log integer, p_size bigint, p_at timestamptz, p_note text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.cosignatures (witness, log, size, cosigned_at, note) VALUES (p_key, p_log, p_size, p_at, p_note);
    SELECT sandtrail.set_witness(p_key, 'cosigning')
$$;

-- record_manifest takes a salted hash of the manifest, since no erasure could reach its filters' values here.
CREATE FUNCTION sandtrail.record_manifest(p_view text, p_rows bigint, p_sha256 text, p_actor text)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sandtrail.record('manifest', NULL, NULL, clock_timestamp(), jsonb_build_object('view', p_view, 'rows', p_rows, 'manifest_sha256', p_sha256),
        jsonb_build_object('actor', p_actor, 'database_role', session_user));
    RETURN currval(pg_get_serial_sequence('sandtrail.events', 'id'));
END $$;
