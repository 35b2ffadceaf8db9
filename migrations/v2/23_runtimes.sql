-- The runtimes that each worker offers. A version is null if the worker has no image that names one.
CREATE TABLE sandtrail.worker_runtimes (
    worker uuid REFERENCES sandtrail.workers ON DELETE CASCADE,
    name text,
    version text,
    PRIMARY KEY (worker, name)
);

CREATE FUNCTION sandtrail.publish_runtimes(p_worker uuid, p_versions jsonb)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.worker_runtimes AS r
    SELECT w.id, v.key, nullif(v.value, '') FROM sandtrail.workers w, jsonb_each_text(p_versions) AS v WHERE w.id = p_worker
    ON CONFLICT (worker, name) DO UPDATE SET version = excluded.version WHERE r.version IS DISTINCT FROM excluded.version
$$;
