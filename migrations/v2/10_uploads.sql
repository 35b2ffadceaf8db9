-- Writing content.

-- put_blobs holds the tenant's contents against erasure until the files that refer to them are committed.
-- A null in p_blobs stands for content that the tenant must have already.
CREATE OR REPLACE FUNCTION sandtrail.put_blobs(p_tenant text, p_hashes text[], p_blobs bytea[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_missing text;
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1398030337, hashtext(p_tenant));
    INSERT INTO sandtrail.contents (tenant, sha256, data)
    SELECT p_tenant, b.* FROM unnest(p_hashes, p_blobs) AS b(sha256, data) WHERE b.data IS NOT NULL ON CONFLICT DO NOTHING;
    IF pg_column_size(p_blobs) > 65536 THEN
        -- The sender may be a released producer, whose job any worker must be able to read.
        UPDATE sandtrail.contents c SET data = b.data FROM unnest(p_hashes, p_blobs) AS b(sha256, data)
        WHERE octet_length(b.data) > 65536 AND c.tenant = p_tenant AND c.sha256 = b.sha256 AND c.external AND c.data IS NULL;
    END IF;
    IF array_position(p_blobs, NULL) IS NOT NULL THEN
        -- The row lock makes this fail under a snapshot that is older than an erasure.
        SELECT b.sha256 INTO v_missing FROM unnest(p_hashes, p_blobs) AS b(sha256, data) WHERE b.data IS NULL AND (
            SELECT true FROM sandtrail.contents c WHERE c.tenant = p_tenant AND c.sha256 = b.sha256 FOR KEY SHARE) IS NULL LIMIT 1;
        IF FOUND THEN
            RAISE EXCEPTION 'the tenant has no content %', v_missing USING ERRCODE = 'foreign_key_violation';
        END IF;
    END IF;
END $$;

-- find_contents returns those of the hashes that the tenant has. o_external is true if reading one needs the blob store.
CREATE FUNCTION sandtrail.find_contents(p_tenant text, p_hashes text[])
RETURNS TABLE (o_sha256 text, o_size bigint, o_external boolean) LANGUAGE sql STABLE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
    SELECT sandtrail.check_tenant(p_tenant);
    SELECT c.* FROM unnest(p_hashes) AS h, LATERAL (
        SELECT sha256, coalesce(object_size, octet_length(data)), data IS NULL AND external
        FROM sandtrail.contents WHERE tenant = p_tenant AND sha256 = h LIMIT 1) AS c
$$;

-- hold_uploads keeps contents for a day. Its row locks order an upload and a sweep of the same content.
CREATE FUNCTION sandtrail.hold_uploads(p_tenant text, p_job uuid, p_hashes text[])
RETURNS void LANGUAGE sql AS $$
    INSERT INTO sandtrail.uploads (tenant, sha256, job_id) SELECT p_tenant, h, p_job FROM unnest(p_hashes) AS h ORDER BY h
    ON CONFLICT (tenant, sha256) DO UPDATE SET expires_at = excluded.expires_at, job_id = excluded.job_id
$$;

-- upload_whole stores small contents ahead of their job.
CREATE FUNCTION sandtrail.upload_whole(p_tenant text, p_job uuid, p_hashes text[], p_blobs bytea[])
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT sandtrail.check_ids(p_tenant, ARRAY[p_job]);
    SELECT sandtrail.hold_uploads(p_tenant, p_job, p_hashes);
    INSERT INTO sandtrail.contents (tenant, sha256, data)
    SELECT p_tenant, b.* FROM unnest(p_hashes, p_blobs) AS b(sha256, data) WHERE b.data IS NOT NULL ON CONFLICT DO NOTHING;
$$;

-- begin_object returns the id of a new object, which is deleted unless it is linked within a day. Callers do not
-- choose the id, or they could have an object deleted that is in use.
CREATE FUNCTION sandtrail.begin_object(p_external boolean)
RETURNS uuid LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.unlinked_objects VALUES (gen_random_uuid(), p_external, clock_timestamp() + interval '1 day') RETURNING id
$$;

-- put_part does not wait for the disk. link_object does, and notices a part that a crash took back.
CREATE FUNCTION sandtrail.put_part(p_object uuid, p_start bigint, p_data bytea)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM sandtrail.unlinked_objects WHERE id = p_object AND NOT external AND delete_at > clock_timestamp() FOR SHARE;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'the upload was given up';
    END IF;
    INSERT INTO sandtrail.parts VALUES (p_object, p_start, p_data);
    PERFORM set_config('synchronous_commit', 'off', true);
END $$;

-- link_object makes a finished object the tenant's content, unless another upload of the same came first.
CREATE FUNCTION sandtrail.link_object(p_tenant text, p_job uuid, p_hash text, p_size bigint, p_object uuid)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    v_external boolean;
BEGIN
    PERFORM sandtrail.check_ids(p_tenant, ARRAY[p_job]);
    DELETE FROM sandtrail.unlinked_objects WHERE id = p_object AND delete_at > clock_timestamp() RETURNING external INTO v_external;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'the upload was given up';
    ELSIF NOT v_external AND p_size IS DISTINCT FROM (SELECT sum(octet_length(data)) FROM sandtrail.parts WHERE object = p_object) THEN
        RAISE EXCEPTION 'a part of the upload was lost';
    END IF;
    PERFORM sandtrail.hold_uploads(p_tenant, p_job, ARRAY[p_hash]);
    INSERT INTO sandtrail.contents (tenant, sha256, object, object_size, external)
    VALUES (p_tenant, p_hash, p_object, p_size, v_external) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        INSERT INTO sandtrail.unlinked_objects VALUES (p_object, v_external, clock_timestamp());
    END IF;
END $$;

-- abandon_object has a failed upload deleted soon. The delay lets a write that is still under way arrive first.
CREATE FUNCTION sandtrail.abandon_object(p_object uuid)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE sandtrail.unlinked_objects SET delete_at = least(delete_at, clock_timestamp() + interval '5 minutes')
    WHERE id = (SELECT id FROM sandtrail.unlinked_objects WHERE id = p_object FOR UPDATE SKIP LOCKED)
$$;

-- adopt_blob_store records a marker unless the fleet has one, and returns the fleet's.
CREATE FUNCTION sandtrail.adopt_blob_store(p_marker text)
RETURNS text LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.blob_store AS b (marker) VALUES (p_marker) ON CONFLICT (alone) DO UPDATE SET marker = b.marker RETURNING marker
$$;
