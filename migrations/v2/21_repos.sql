-- Repositories: what each attempt checked out, the builds of their environments, and the images in the fleet's registry.

CREATE TABLE sandtrail.checkouts (
    job_id uuid,
    attempt integer,
    path text COLLATE "C",
    url text NOT NULL,
    ref text,
    commit text COLLATE "C" NOT NULL,
    PRIMARY KEY (job_id, attempt, path)
);
CREATE INDEX checkouts_by_commit ON sandtrail.checkouts (commit);

CREATE VIEW audit.repos AS SELECT job_id, attempt, path, url, ref, commit FROM sandtrail.checkouts;

-- record_checkout records an attempt's commits before its program runs, and the image that takes the place of the one in
-- its start, if any does. p_prepared is what a workspace keeps for its later jobs.
CREATE FUNCTION sandtrail.record_checkout(p_job uuid, p_token uuid, p_repos jsonb, p_environment jsonb, p_prepared jsonb)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    l sandtrail.live;
    v_image text := p_environment->>'image_digest';
BEGIN
    SELECT * INTO l FROM sandtrail.live WHERE job_id = p_job AND token = p_token FOR UPDATE;
    IF l.job_id IS NULL OR EXISTS (SELECT FROM sandtrail.checkouts WHERE job_id = p_job AND attempt = l.attempt) THEN
        RETURN l.job_id IS NOT NULL;
    END IF;
    INSERT INTO sandtrail.checkouts SELECT p_job, l.attempt, r.* FROM jsonb_to_recordset(p_repos) AS r(path text, url text, ref text, commit text);
    IF v_image IS NOT NULL THEN
        UPDATE sandtrail.executions SET image_digest = v_image WHERE job_id = p_job AND attempt = l.attempt;
    END IF;
    IF p_prepared IS NOT NULL THEN
        UPDATE sandtrail.workspaces SET image_digest = coalesce(v_image, image_digest), needs = needs || jsonb_build_object('prepared', p_prepared)
        WHERE holding = p_token AND tenant = l.tenant AND name = l.workspace;
    END IF;
    PERFORM sandtrail.record('checked_out', p_job, l.attempt, clock_timestamp(), jsonb_build_object('image_digest', v_image),
        jsonb_strip_nulls(jsonb_build_object('repos', p_repos, 'environment', p_environment)));
    RETURN true;
END $$;

-- rerun_image returns the image of the job that an attempt's job runs again.
CREATE FUNCTION sandtrail.rerun_image(p_job uuid)
RETURNS text LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT e.image_digest FROM sandtrail.jobs j, sandtrail.jobs original, sandtrail.executions e
    WHERE j.id = p_job AND original.id = j.rerun_of AND original.tenant = j.tenant AND e.job_id = original.id ORDER BY e.attempt DESC LIMIT 1
$$;

-- A build is a job. Its key is the hash of all that it reads, and its inputs add what could make it fail, such as its network.
CREATE TABLE sandtrail.builds (
    job_id uuid PRIMARY KEY,
    tenant text NOT NULL,
    key text NOT NULL,
    inputs text NOT NULL,
    host text NOT NULL,
    image_digest text
);
CREATE INDEX builds_by_key ON sandtrail.builds (tenant, key);
CREATE INDEX builds_by_image ON sandtrail.builds (image_digest);

CREATE VIEW sandtrail.build_states AS
SELECT b.*, EXISTS (SELECT FROM sandtrail.live l WHERE l.job_id = b.job_id AND worker IS NOT NULL) AS running, r.status, r.message
FROM sandtrail.builds b LEFT JOIN sandtrail.results r USING (job_id);

-- lock_build lets one transaction at a time begin a build with a key. It returns false if there is one that the caller has not seen.
CREATE FUNCTION sandtrail.lock_build(p_tenant text, p_key text, p_seen uuid[])
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1398030347, hashtext(p_tenant || '/' || p_key));
    RETURN NOT EXISTS (SELECT FROM sandtrail.builds WHERE tenant = p_tenant AND key = p_key AND job_id <> ALL (p_seen));
END $$;

-- origin_of returns what a build takes from the job that needs it, so that a search or an erasure finds both.
CREATE FUNCTION sandtrail.origin_of(p_job uuid)
RETURNS TABLE (actor text, key_id text, labels jsonb) LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT j.actor, coalesce(j.key_id, ''), j.labels FROM sandtrail.jobs j JOIN sandtrail.live l ON l.job_id = j.id WHERE j.id = p_job
$$;

-- start_build starts a job that this transaction has submitted, in the slot and the memory of the attempt that needs it.
-- It returns no row if that attempt has been given up.
CREATE FUNCTION sandtrail.start_build(p_for uuid, p_for_token uuid, p_job uuid, p_token uuid, p_key text, p_inputs text, p_image text, p_limits jsonb)
RETURNS SETOF sandtrail.claimed LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    v_at timestamptz := clock_timestamp();
    l sandtrail.live;
    e sandtrail.executions;
BEGIN
    SELECT * INTO l FROM sandtrail.live WHERE job_id = p_for AND token = p_for_token FOR UPDATE;
    UPDATE sandtrail.live SET worker = l.worker, host = l.host, memory = 0, token = p_token, parked = false, attempt = 1, reports = 0, extra_slots = -1
    WHERE job_id = p_job AND tenant = l.tenant AND attempt = 0;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    SELECT * INTO e FROM sandtrail.executions WHERE job_id = p_for AND attempt = l.attempt;
    INSERT INTO sandtrail.executions (job_id, started_at, attempt, host, backend, enforcement, image_digest, limits, kernel_sha256, emulated)
    VALUES (p_job, v_at, 1, l.host, e.backend, e.enforcement, p_image, p_limits, e.kernel_sha256, e.emulated);
    PERFORM sandtrail.record('started', p_job, 1, v_at, jsonb_build_object('host', l.host, 'backend', e.backend, 'enforcement', e.enforcement,
        'image_digest', p_image, 'limits', p_limits, 'kernel_sha256', e.kernel_sha256, 'emulated', e.emulated), NULL);
    INSERT INTO sandtrail.builds VALUES (p_job, l.tenant, p_key, p_inputs, l.host);
    RETURN QUERY SELECT * FROM sandtrail.attempts_of(l.worker, l.host, ARRAY[p_token], 1);
END $$;

CREATE FUNCTION sandtrail.finish_build(p_job uuid, p_token uuid, p_image text)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE sandtrail.builds SET image_digest = p_image
    WHERE job_id = (SELECT job_id FROM sandtrail.live WHERE job_id = p_job AND token = p_token FOR UPDATE);
    RETURN FOUND;
END $$;

-- An image in the registry, where its manifest's digest finds it. Every worker pulls those that have names. One that a
-- build made is deleted once that build is gone.
CREATE TABLE sandtrail.images (
    image_digest text PRIMARY KEY,
    manifest_digest text NOT NULL,
    names text[] NOT NULL,
    created_at timestamptz NOT NULL,
    build uuid
);

CREATE FUNCTION sandtrail.publish_image(p_image text, p_manifest text, p_names text[], p_created timestamptz, p_build uuid)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.images VALUES (p_image, p_manifest, coalesce(p_names, '{}'), p_created, p_build)
    ON CONFLICT (image_digest) DO UPDATE SET manifest_digest = p_manifest, names = coalesce(p_names, images.names)
$$;

-- withdraw_image forgets an image that has been deleted from the registry, or else a name of any image's.
CREATE FUNCTION sandtrail.withdraw_image(p_image text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM sandtrail.images WHERE image_digest = p_image;
    UPDATE sandtrail.images SET names = array_remove(names, p_image) WHERE p_image = ANY (names);
$$;

-- erased_among returns those of some jobs that have been erased or purged.
CREATE FUNCTION sandtrail.erased_among(p_jobs uuid[])
RETURNS uuid[] LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT given FROM unnest(p_jobs) AS given WHERE NOT EXISTS (SELECT FROM sandtrail.jobs WHERE id = given AND spec IS NOT NULL))
$$;
