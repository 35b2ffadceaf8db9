-- Deleting content.

-- drop_contents deletes those of the contents to which no job refers, and returns their objects, which are due
-- for deletion. The caller holds the tenant's contents alone.
CREATE FUNCTION sandtrail.drop_contents(p_tenant text, p_hashes text[])
RETURNS SETOF sandtrail.unlinked_objects LANGUAGE plpgsql AS $$
BEGIN
    -- A locked row of uploads is left alone: its holder is uploading the content anew, and may be waiting for the caller.
    RETURN QUERY WITH gone AS (
        DELETE FROM sandtrail.contents c WHERE c.tenant = p_tenant AND c.sha256 = ANY (p_hashes) AND (
            SELECT true FROM sandtrail.files f
            WHERE f.sha256 = c.sha256 AND (SELECT tenant FROM sandtrail.jobs WHERE id = f.job_id) = p_tenant LIMIT 1) IS NULL
        RETURNING c.sha256, c.object, c.external
    ), released AS (
        DELETE FROM sandtrail.uploads WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM sandtrail.uploads WHERE tenant = p_tenant AND sha256 IN (SELECT sha256 FROM gone) FOR UPDATE SKIP LOCKED))
    )
    INSERT INTO sandtrail.unlinked_objects SELECT object, external, clock_timestamp() FROM gone WHERE object IS NOT NULL RETURNING *;
END $$;

-- due_objects lists some objects to delete. One that is locked is being linked.
CREATE FUNCTION sandtrail.due_objects()
RETURNS TABLE (o_id uuid, o_external boolean) LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT id, external FROM sandtrail.unlinked_objects WHERE delete_at <= clock_timestamp() ORDER BY external LIMIT 100 FOR UPDATE SKIP LOCKED
$$;

-- delete_object ends an object that is due. One in the blob store must have been deleted there first.
CREATE FUNCTION sandtrail.delete_object(p_object uuid)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM sandtrail.unlinked_objects WHERE id = p_object AND delete_at <= clock_timestamp();
    IF FOUND THEN
        DELETE FROM sandtrail.parts WHERE object = p_object;
    END IF;
END $$;

-- expire_uploads ends some expired uploads of one tenant, and returns false if it found none to end. It passes
-- over a tenant that is writing, so that it never waits.
CREATE FUNCTION sandtrail.expire_uploads()
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    v_tenant text;
    v_hashes text[];
BEGIN
    -- Under a snapshot older than the lock, a new reference would go unseen.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE EXCEPTION 'expiring uploads needs the isolation level read committed';
    END IF;
    FOR v_tenant IN SELECT DISTINCT tenant FROM sandtrail.uploads WHERE expires_at <= now() LOOP
        CONTINUE WHEN NOT pg_try_advisory_xact_lock(1398030337, hashtext(v_tenant));
        WITH expired AS (
            DELETE FROM sandtrail.uploads WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM sandtrail.uploads WHERE tenant = v_tenant AND expires_at <= now() LIMIT 100 FOR UPDATE SKIP LOCKED))
            RETURNING sha256)
        SELECT array_agg(sha256) INTO v_hashes FROM expired;
        CONTINUE WHEN v_hashes IS NULL;
        PERFORM sandtrail.drop_contents(v_tenant, v_hashes);
        RETURN true;
    END LOOP;
    RETURN false;
END $$;

-- forget removes all that callers and programs supplied to some jobs of one tenant. A table that gains
-- such a column must be emptied here. The caller holds the tenant's blobs. p_content_only leaves who submitted and read
-- the jobs, and their connections.
DROP FUNCTION sandtrail.forget;
CREATE FUNCTION sandtrail.forget(p_tenant text, p_jobs uuid[], p_content_only boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_hashes text[];
BEGIN
    WITH gone AS (DELETE FROM sandtrail.files WHERE job_id = ANY (p_jobs) RETURNING sha256)
    SELECT array_agg(sha256) INTO v_hashes FROM (SELECT sha256 FROM gone UNION SELECT sha256 FROM sandtrail.uploads WHERE job_id = ANY (p_jobs)) AS h;
    PERFORM sandtrail.delete_object(id) FROM sandtrail.drop_contents(p_tenant, v_hashes) WHERE NOT external;
    PERFORM sandtrail.forget_workspaces(p_tenant, p_jobs);
    DELETE FROM sandtrail.chunks WHERE job_id = ANY (p_jobs);
    DELETE FROM sandtrail.packages WHERE job_id = ANY (p_jobs);
    DELETE FROM sandtrail.checkouts WHERE job_id = ANY (p_jobs);
    DELETE FROM sandtrail.builds WHERE job_id = ANY (p_jobs);
    DELETE FROM sandtrail.keys WHERE job_id = ANY (p_jobs);
    UPDATE sandtrail.jobs SET key = NULL, runtime = NULL, labels = '{}', code_sha256 = NULL, spec_sha256 = NULL, spec = NULL
    WHERE id = ANY (p_jobs);
    DELETE FROM sandtrail.judge0_submissions WHERE job_id = ANY (p_jobs);
    -- A batch's webhook goes with the last of its jobs.
    DELETE FROM sandtrail.webhooks WHERE subject = ANY (p_jobs || ARRAY(
        SELECT batch FROM (SELECT DISTINCT batch FROM sandtrail.jobs WHERE id = ANY (p_jobs)) AS b
        WHERE EXISTS (SELECT FROM sandtrail.webhooks WHERE subject = b.batch)
            AND NOT EXISTS (SELECT FROM sandtrail.jobs WHERE batch = b.batch AND erased_at IS NULL AND id <> ALL (p_jobs))));
    UPDATE sandtrail.results SET message = NULL, detail = NULL, output_bytes = 0 WHERE job_id = ANY (p_jobs);
    UPDATE sandtrail.losses SET reason = NULL WHERE job_id = ANY (p_jobs);
    UPDATE sandtrail.events SET actor = NULL, salt = NULL, private = NULL
    WHERE job_id = ANY (p_jobs) AND private IS NOT NULL AND kind NOT IN ('erased', 'held', 'released', 'purged')
        AND NOT (p_content_only AND kind IN ('network', 'retained'));
    IF NOT p_content_only THEN
        DELETE FROM sandtrail.connections WHERE job_id = ANY (p_jobs);
        UPDATE sandtrail.jobs SET actor = NULL, database_role = NULL, key_id = NULL WHERE id = ANY (p_jobs);
        PERFORM sandtrail.forget_reads(p_jobs);
    END IF;
END $$;
