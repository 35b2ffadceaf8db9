-- Workspaces: which of their jobs may start, and how they end.

-- offer_in_workspace narrows a worker's offer for a job in a workspace. The memory of the answer is
-- what opening the workspace takes, or 0 if it is open already.
CREATE FUNCTION sandtrail.offer_in_workspace(w sandtrail.workers, INOUT o sandtrail.offers, p_tenant text, p_name text, p_job uuid, p_needs jsonb)
LANGUAGE plpgsql AS $$
DECLARE
    s sandtrail.workspaces;
    fixed text;
BEGIN
    o.answer := 'pass';
    IF NOT pg_try_advisory_xact_lock(1398030341, hashtext(p_tenant || '/' || p_name))
        OR EXISTS (SELECT FROM sandtrail.live WHERE tenant = p_tenant COLLATE "C" AND workspace = p_name AND job_id < p_job)
        OR EXISTS (SELECT FROM sandtrail.live WHERE worker IS NOT NULL AND (tenant, workspace) IS NOT DISTINCT FROM (p_tenant, p_name))
    THEN
        RETURN;
    END IF;
    SELECT * INTO s FROM sandtrail.workspaces WHERE tenant = p_tenant COLLATE "C" AND name = p_name FOR UPDATE;
    IF NOT FOUND THEN
        IF (SELECT count(*) FROM sandtrail.workspaces WHERE host = w.host AND worker IS NOT NULL) < o.max_workspaces THEN
            o.answer := 'run';
        END IF;
        RETURN;
    ELSIF s.state = 'open' AND s.worker <> w.id THEN
        RETURN;
    END IF;

    o.answer := 'reject';
    IF s.state <> 'open' THEN
        o.reason := format('the workspace %s %s, and its files are gone; `enqueue workspace close %1$s` frees the name',
            p_name, CASE s.state WHEN 'lost' THEN 'was lost' ELSE 'expired' END);
        RETURN;
    END IF;
    -- Every image has bash, so a job that names no image and no other runtime takes the workspace's.
    IF (p_needs ? 'packages' OR o.image_digest <> s.image_digest AND (p_needs->>'runtime' <> 'bash' OR p_needs ? 'image'))
        AND NOT (p_needs->'runtime' = s.needs->'runtime' AND s.needs @> jsonb_strip_nulls(jsonb_build_object(
            'image', p_needs->'image', 'packages', p_needs->'packages')))
    THEN
        o.reason := format('the workspace %s has the image of its first job (runtime %s), with its packages, and this job asks for another',
            p_name, s.needs->>'runtime');
        RETURN;
    END IF;
    IF p_needs->'network' <> coalesce(s.needs->'network', '{"mode": "none"}') THEN
        o.reason := format('the workspace %s has the network of its first job, and this job asks for another', p_name);
        RETURN;
    END IF;
    FOREACH fixed IN ARRAY '{memory,disk,processes,cpus}'::text[] LOOP
        IF p_needs->'limits'->fixed <> s.limits->fixed THEN
            o.reason := format('the workspace %s has limits.%s %s, and this job asks for %s', p_name, fixed, s.limits->>fixed, p_needs->'limits'->>fixed);
            RETURN;
        END IF;
        o.limits := jsonb_set(o.limits, ARRAY[fixed], s.limits->fixed);
    END LOOP;
    o.answer := 'run';
    o.image_digest := s.image_digest;
    o.memory := 0;
END $$;

-- tend_workspaces expires a worker's idle workspaces, lets go of those whose box is gone, and returns the
-- ones that it should still hold. One that is missing from p_held may have opened since that was listed,
-- so it is given up only if it stays missing.
CREATE FUNCTION sandtrail.tend_workspaces(p_worker uuid, p_host text, p_held uuid[], p_dead uuid[], p_idle interval)
RETURNS SETOF uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE sandtrail.workspaces s SET worker = NULL, state = CASE state WHEN 'open' THEN 'lost' ELSE state END
    WHERE host = p_host AND worker = p_worker AND (id = ANY (p_dead) OR id <> ALL (p_held) AND used_at < now() - interval '30 seconds'
        AND NOT EXISTS (SELECT FROM sandtrail.live l WHERE l.host = p_host AND l.worker = p_worker AND l.token = s.id));
    DELETE FROM sandtrail.workspaces WHERE name IS NULL AND worker IS NULL;
    UPDATE sandtrail.workspaces s SET state = 'expired'
    WHERE host = p_host AND worker = p_worker AND state = 'open' AND used_at < now() - p_idle
        AND NOT EXISTS (SELECT FROM sandtrail.live l WHERE l.tenant = s.tenant AND l.workspace = s.name);
    RETURN QUERY SELECT id FROM sandtrail.workspaces WHERE host = p_host AND worker = p_worker AND state = 'open' AND name IS NOT NULL;
END $$;

-- close_workspace cancels the workspace's jobs and frees its name. Its first row, with no job, says that there was one.
CREATE FUNCTION sandtrail.close_workspace(p_tenant text, p_name text, p_actor text)
RETURNS TABLE (o_id uuid, o_batch uuid) LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1398030341, hashtext(p_tenant || '/' || p_name));
    IF EXISTS (SELECT FROM sandtrail.workspaces WHERE tenant = p_tenant AND name = p_name) THEN
        RETURN NEXT;
        RETURN QUERY SELECT * FROM sandtrail.cancel(ARRAY(SELECT job_id FROM sandtrail.live WHERE tenant = p_tenant AND workspace = p_name), p_actor);
        UPDATE sandtrail.workspaces SET name = NULL WHERE tenant = p_tenant AND name = p_name;
    END IF;
END $$;
