-- Reading content.

-- read_content returns the next bytes of a content from p_start, or else its object in the blob store. Both are
-- null if there is no such content. Each slice of a compressed value is decompressed from its start, so a large
-- whole value is read in at most 32 slices.
CREATE FUNCTION sandtrail.read_content(p_tenant text, p_hash text, p_start bigint, OUT o_object uuid, OUT o_data bytea)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    PERFORM sandtrail.check_tenant(p_tenant);
    SELECT CASE WHEN c.data IS NULL AND c.external THEN c.object END, coalesce(
        substring(c.data FROM p_start::integer + 1 FOR greatest(1048576, octet_length(c.data) / 32)),
        (SELECT data FROM sandtrail.parts WHERE object = c.object AND start = p_start), '')
    INTO o_object, o_data FROM sandtrail.contents c WHERE c.tenant = p_tenant AND c.sha256 = p_hash;
END $$;

-- read_job_content is read_content for workers, which may read only the files of jobs that have not ended.
CREATE FUNCTION sandtrail.read_job_content(p_job uuid, p_hash text, p_start bigint, OUT o_object uuid, OUT o_data bytea)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    SELECT c.* INTO o_object, o_data FROM sandtrail.live l, sandtrail.read_content(l.tenant COLLATE "default", p_hash, p_start) AS c
    WHERE l.job_id = p_job AND EXISTS (SELECT FROM sandtrail.files WHERE job_id = p_job AND sha256 = p_hash);
END $$;

-- job_contents lists the files of a job that has not ended. It has the data of the small ones, up to 8 MiB in all,
-- but for test data, which workers keep.
CREATE FUNCTION sandtrail.job_contents(p_job uuid)
RETURNS TABLE (o_sha256 text, o_size bigint, o_data bytea) LANGUAGE sql STABLE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
    SELECT f.sha256, f.size, CASE WHEN f.small AND sum(f.size) FILTER (WHERE f.small) OVER (ROWS UNBOUNDED PRECEDING) <= 8388608 THEN (
        SELECT data FROM sandtrail.contents c WHERE c.tenant = l.tenant COLLATE "default" AND c.sha256 = f.sha256) END
    FROM sandtrail.live l, (SELECT sha256, size, role <> 'test' AND size <= 65536 AS small FROM sandtrail.files WHERE job_id = p_job) AS f
    WHERE l.job_id = p_job
$$;

-- claimed_contents is the contents that travel with a claim, as one row. They are few and small, so that no job holds
-- up the claims of others. The worker reads the rest afterwards.
CREATE FUNCTION sandtrail.claimed_contents(p_tenant text, p_job uuid, OUT o_hashes text[], OUT o_blobs bytea[])
RETURNS SETOF record LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT array_agg(f.sha256), array_agg((SELECT data FROM sandtrail.contents WHERE tenant = p_tenant AND sha256 = f.sha256))
    FROM (SELECT sha256, size FROM sandtrail.files WHERE job_id = p_job LIMIT 16) AS f WHERE f.size <= 16384
$$;
