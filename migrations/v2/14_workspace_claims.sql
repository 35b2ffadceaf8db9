-- Which jobs may start in a workspace, and where.

CREATE FUNCTION sandtrail.is_process(p_needs text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$ SELECT p_needs::jsonb ? 'process' $$;

-- class_of is the class of a workspace's own needs, on which a worker decides before it resumes the workspace.
CREATE FUNCTION sandtrail.class_of(p_needs jsonb)
RETURNS bytea LANGUAGE sql IMMUTABLE AS $$ SELECT sha256(convert_to(p_needs::text, 'UTF8')) $$;

-- workspace_blocks reports whether a job must wait, or be left to another worker. Jobs run one at a time and in order.
-- A process waits only for a job that will open the workspace, and its holder takes it with start_process.
CREATE FUNCTION sandtrail.workspace_blocks(p_worker uuid, p_host text, p_max_workspaces integer, p_tenant text, p_name text, p_job uuid)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    s sandtrail.workspaces;
    v_process boolean := (SELECT sandtrail.is_process(needs) FROM sandtrail.live WHERE job_id = p_job);
BEGIN
    SELECT * INTO s FROM sandtrail.workspaces WHERE tenant = p_tenant COLLATE "C" AND name = p_name COLLATE "default";
    IF v_process AND NOT s.durable THEN
        RETURN false; -- So that it is rejected.
    ELSIF (NOT v_process OR s.id IS NULL) AND (
        EXISTS (SELECT FROM sandtrail.live WHERE tenant = p_tenant COLLATE "C" AND workspace = p_name COLLATE "default" AND job_id < p_job
            AND (s.id IS NULL OR NOT sandtrail.is_process(needs)))
        OR EXISTS (SELECT FROM sandtrail.live WHERE worker IS NOT NULL AND (tenant, workspace) IS NOT DISTINCT FROM (p_tenant, p_name)
            AND NOT sandtrail.is_process(needs)))
    THEN
        RETURN true;
    ELSIF NOT s.durable THEN
        RETURN s.state = 'open';
    -- The holder may have passed a job that does not fit its workspace, so any worker may reject one.
    ELSIF s.worker <> p_worker AND sandtrail.workspace_mismatch(s, (SELECT needs::jsonb FROM sandtrail.live WHERE job_id = p_job), s.image_digest) IS NOT NULL THEN
        RETURN false;
    ELSIF s.worker IS NOT NULL THEN
        RETURN v_process OR s.worker <> p_worker OR NOT EXISTS (SELECT FROM sandtrail.routes WHERE holding = s.holding);
    END IF;
    RETURN (SELECT count(*) >= p_max_workspaces FROM sandtrail.workspaces WHERE host = p_host COLLATE "default" AND worker IS NOT NULL)
        OR EXISTS (SELECT FROM sandtrail.offers WHERE worker = p_worker AND class = sandtrail.class_of(s.needs) AND answer = 'pass');
END $$;

-- workspace_mismatch says why a job, with a worker's offer for it, cannot run in a workspace that exists.
CREATE FUNCTION sandtrail.workspace_mismatch(s sandtrail.workspaces, p_needs jsonb, p_image text)
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_mode text := coalesce(s.needs->'network'->>'mode', 'none');
    v_asked text := coalesce(p_needs->'network'->>'mode', v_mode);
    fixed text;
BEGIN
    IF s.state IN ('lost', 'expired') THEN
        RETURN format('the workspace %s %s, and its files are gone; `enqueue workspace close %1$s` frees the name',
            s.name, CASE s.state WHEN 'lost' THEN 'was lost' ELSE 'expired' END);
    ELSIF NOT s.durable THEN
        RETURN format('the workspace %s is held by a worker of an earlier release, which cannot start processes', s.name);
    ELSIF p_needs ? 'snapshot' THEN
        RETURN format('the workspace %s exists already, so it cannot start from a snapshot', s.name);
    ELSIF p_needs->>'repos_sha256' <> coalesce(s.needs->>'repos_sha256', '') THEN
        RETURN format('the workspace %s has the repositories of its first job, and this job asks for others', s.name);
    -- Every image has bash, so a job that names no image and no other runtime takes the workspace's. Any runtime takes a repository's.
    ELSIF (p_needs ? 'packages' OR p_image <> s.image_digest
            AND (p_needs->>'runtime' <> 'bash' AND s.needs #> '{prepared,environment}' IS NULL OR p_needs ? 'image'))
        AND NOT (p_needs->'runtime' = s.needs->'runtime' AND s.needs @> jsonb_strip_nulls(jsonb_build_object(
            'image', p_needs->'image', 'packages', p_needs->'packages')))
    THEN
        RETURN format('the workspace %s has the image of its first job (runtime %s), with its packages, and this job asks for another '
            '(runtime %s); run it in a new workspace',
            s.name, s.needs->>'runtime', p_needs->>'runtime');
    ELSIF NOT coalesce(s.needs->'mounts', '[]') @> coalesce(p_needs->'mounts', '[]') THEN
        RETURN format('the workspace %s has the mounts of its first job, and this job asks for another', s.name);
    ELSIF p_needs->>'user' <> coalesce(s.needs->>'user', '') THEN
        RETURN format('the workspace %s has the user of its first job, and this job asks for another', s.name);
    ELSIF p_needs ? 'isolation' AND s.kernel_sha256 IS NULL THEN
        RETURN format('the job needs a microVM, and the workspace %s is not in one; after `enqueue workspace pause %1$s`, such a job moves it to one', s.name);
    ELSIF v_asked <> v_mode AND v_mode = 'host' THEN
        RETURN format('the workspace %s has the host''s network, which cannot be narrowed for one job', s.name);
    ELSIF v_asked NOT IN (v_mode, 'none') THEN
        RETURN format('the workspace %s has the network of its first job, and this job asks for more', s.name);
    END IF;
    FOREACH fixed IN ARRAY '{memory,disk,processes,cpus}'::text[] LOOP
        IF p_needs->'limits'->fixed <> s.limits->fixed THEN
            RETURN format('the workspace %s has limits.%s %s, and this job asks for %s', s.name, fixed, s.limits->>fixed, p_needs->'limits'->>fixed);
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

-- refuse ends a job for a mistake of its producer's, which unlike a breach of policy is no security event.
CREATE FUNCTION sandtrail.refuse(l sandtrail.live, p_reason text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM sandtrail.end_job(l, jsonb_build_object('status', 'rejected', 'message', p_reason));
END $$;

-- start_held starts a job in a workspace that the worker holds. A process takes no slot.
CREATE FUNCTION sandtrail.start_held(l sandtrail.live, w sandtrail.workers, o sandtrail.offers, s sandtrail.workspaces, p_token uuid)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_at timestamptz := clock_timestamp();
    v_network text := coalesce(l.needs::jsonb->'network'->>'mode', s.needs->'network'->>'mode', 'none');
    v_limits jsonb := o.limits || (s.limits - '{wall,cpu,setup,output}'::text[]);
BEGIN
    WITH taken AS (
        UPDATE sandtrail.live SET worker = w.id, host = w.host, memory = 0, token = p_token, parked = false, attempt = l.attempt + 1,
            reports = 0, extra_slots = -sandtrail.is_process(l.needs)::integer
        WHERE job_id = l.job_id
    ), joined AS (
        UPDATE sandtrail.workspace_jobs SET workspace = s.id WHERE job_id = l.job_id
    )
    INSERT INTO sandtrail.executions
    VALUES (l.job_id, v_at, l.attempt + 1, w.host, s.backend, s.enforcement, s.image_digest, v_limits, v_network, s.kernel_sha256, s.emulated);
    PERFORM sandtrail.record('started', l.job_id, l.attempt + 1, v_at, jsonb_build_object('host', w.host, 'backend', s.backend,
        'enforcement', s.enforcement, 'image_digest', s.image_digest, 'limits', v_limits, 'network_mode', v_network,
        'kernel_sha256', s.kernel_sha256, 'emulated', s.emulated), NULL);
END $$;

-- new_workspace is the workspace that a job would open, or o_refusal says why it can open none.
CREATE FUNCTION sandtrail.new_workspace(l sandtrail.live, o sandtrail.offers, OUT o_workspace sandtrail.workspaces, OUT o_refusal text)
LANGUAGE plpgsql AS $$
DECLARE
    v_needs jsonb := l.needs::jsonb;
    v_from sandtrail.snapshots;
    s sandtrail.workspaces;
BEGIN
    IF v_needs ? 'snapshot' THEN
        SELECT * INTO v_from FROM sandtrail.snapshots WHERE id = (v_needs->>'snapshot')::uuid AND tenant = l.tenant AND kept FOR KEY SHARE;
        o_refusal := CASE WHEN NOT FOUND THEN format('there is no snapshot %s', v_needs->>'snapshot') END;
    END IF;
    -- A command that was sent as its sandbox ended must not open a workspace which nothing would close.
    IF l.workspace ~ '^e2b[a-z2-7]{26}$' AND NOT EXISTS (SELECT FROM sandtrail.sandboxes WHERE id = l.workspace AND tenant = l.tenant) THEN
        o_refusal := format('there is no sandbox %s', l.workspace);
    END IF;
    o_refusal := coalesce(o_refusal, sandtrail.quota_refusal(l.tenant));
    s.tenant := l.tenant;
    s.name := l.workspace;
    s.snapshot := v_from.id;
    s.limits := o.limits;
    s.labels := (SELECT labels FROM sandtrail.jobs WHERE id = l.job_id);
    s.needs := jsonb_strip_nulls(jsonb_build_object(
        'v', 3, 'workspace', l.workspace, 'tenant', l.tenant, 'cmd', true, 'limits', o.limits - '{wall,cpu,setup,output}'::text[],
        'runtime', v_needs->'runtime', 'image', v_needs->'image', 'packages', v_needs->'packages', 'network', v_needs->'network',
        'mounts', v_needs->'mounts', 'user', v_needs->'user', 'repos_sha256', v_needs->'repos_sha256')) || coalesce(v_from.needs, '{}');
    o_workspace := s;
END $$;

-- start_in_workspace starts or rejects a job in a workspace, opening or resuming that if need be. Its answer is that of
-- the type claimed. o_memory is what this took of the host's budget.
CREATE FUNCTION sandtrail.start_in_workspace(w sandtrail.workers, o sandtrail.offers, p_job uuid, p_token uuid, p_free bigint, p_whole bigint,
    OUT o_answer text, OUT o_batch uuid, OUT o_memory bigint, OUT o_needs text) LANGUAGE plpgsql AS $$
DECLARE
    l sandtrail.live;
    s sandtrail.workspaces;
    opening record;
    -- The worker's offer for the workspace's box.
    box sandtrail.offers := o;
    v_refusal text;
BEGIN
    o_memory := 0;
    SELECT * INTO l FROM sandtrail.live WHERE job_id = p_job AND worker IS NULL AND class = o.class FOR UPDATE SKIP LOCKED;
    o_batch := l.batch;
    o_answer := CASE WHEN FOUND THEN 'blocked' ELSE 'empty' END;
    IF l.job_id IS NULL OR NOT pg_try_advisory_xact_lock(1398030342, hashtext(l.tenant || '/' || l.workspace)) THEN
        RETURN;
    END IF;
    SELECT * INTO s FROM sandtrail.workspaces WHERE tenant = l.tenant AND name = l.workspace FOR UPDATE;
    IF sandtrail.workspace_blocks(w.id, w.host, o.max_workspaces, l.tenant, l.workspace, l.job_id) THEN
        RETURN;
    ELSIF s.id IS NULL THEN
        opening := sandtrail.new_workspace(l, o);
        s := opening.o_workspace;
        v_refusal := opening.o_refusal;
    END IF;
    IF s.worker IS NULL AND l.needs::jsonb ? 'isolation' THEN
        s.needs := sandtrail.in_vm(s.needs::text);
    END IF;
    IF v_refusal IS NULL AND (s.state = 'paused' OR s.id IS NULL AND s.snapshot IS NOT NULL) THEN
        SELECT * INTO box FROM sandtrail.offers WHERE worker = w.id AND class = sandtrail.class_of(s.needs);
        box.image_digest := coalesce(s.needs #>> '{prepared,environment,image_digest}', box.image_digest);
        IF NOT FOUND THEN
            o_answer := 'ask';
            o_needs := s.needs::text;
        END IF;
        IF NOT FOUND OR box.answer = 'pass' THEN
            RETURN;
        ELSIF box.answer = 'reject' THEN
            DELETE FROM sandtrail.offers WHERE worker = w.id AND class = box.class;
            v_refusal := format('the workspace %s cannot be opened: %s', s.name, box.reason);
        ELSIF s.image_digest <> box.image_digest THEN
            s.notices := s.notices || format('the workspace now has the image %s, in place of %s', box.image_digest, s.image_digest);
        END IF;
    END IF;
    IF s.worker IS NULL THEN
        s.image_digest := box.image_digest;
        s.backend := box.backend;
        s.enforcement := box.enforcement;
        s.kernel_sha256 := box.kernel_sha256;
        s.emulated := box.emulated;
        -- From now on its snapshots hold changes to the root, which no other backend can restore.
        IF box.kernel_sha256 IS NOT NULL THEN
            s.needs := sandtrail.in_vm(s.needs::text);
        END IF;
    END IF;
    v_refusal := coalesce(v_refusal, CASE WHEN s.id IS NOT NULL THEN sandtrail.workspace_mismatch(s, l.needs::jsonb, o.image_digest) END);
    IF v_refusal IS NOT NULL THEN
        PERFORM sandtrail.refuse(l, v_refusal);
        o_answer := 'rejected';
        RETURN;
    ELSIF s.worker IS NULL THEN
        IF box.memory > greatest(p_free, 0) THEN
            o_answer := CASE WHEN box.memory > greatest(p_whole, 0) THEN 'blocked' ELSE 'full' END;
            RETURN;
        END IF;
        s.id := coalesce(s.id, p_token);
        o_memory := box.memory;
        INSERT INTO sandtrail.workspaces (id, tenant, name, worker, host, memory, needs, image_digest, limits, durable, holding, snapshot, labels,
            backend, enforcement, kernel_sha256, emulated)
        VALUES (s.id, s.tenant, s.name, w.id, w.host, box.memory, s.needs, s.image_digest, s.limits, true, p_token, s.snapshot, s.labels,
            s.backend, s.enforcement, s.kernel_sha256, s.emulated)
        ON CONFLICT (id) DO UPDATE SET state = 'open', worker = w.id, host = w.host, memory = box.memory, holding = p_token,
            image_digest = s.image_digest, notices = s.notices, needs = s.needs,
            backend = s.backend, enforcement = s.enforcement, kernel_sha256 = s.kernel_sha256, emulated = s.emulated;
    END IF;
    PERFORM sandtrail.start_held(l, w, o, s, p_token);
    o_answer := 'started';
END $$;

-- waiting_processes lists the first queued process of each workspace that a worker holds.
CREATE FUNCTION sandtrail.waiting_processes(p_worker uuid, p_host text)
RETURNS TABLE (o_job uuid, o_tenant text, o_priority text) LANGUAGE sql STABLE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
    SELECT l.job_id, s.tenant COLLATE "default", ('{high,normal,low}'::text[])[l.rank + 1]
    FROM sandtrail.workspaces s JOIN sandtrail.routes USING (holding), LATERAL (
        SELECT job_id, rank FROM sandtrail.live
        WHERE tenant = s.tenant AND workspace = s.name AND worker IS NULL AND sandtrail.is_process(needs) ORDER BY job_id LIMIT 1) AS l
    WHERE s.host = p_host AND s.worker = p_worker
$$;

-- start_process starts or rejects one of those. It needs no free slot, since the workspace's limits hold for all that
-- runs in it together.
CREATE FUNCTION sandtrail.start_process(p_worker uuid, p_job uuid, p_token uuid)
RETURNS SETOF sandtrail.claimed LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    v_most constant integer := 64;
    l sandtrail.live;
    s sandtrail.workspaces;
    w sandtrail.workers;
    o sandtrail.offers;
    r sandtrail.claimed;
    v_refusal text;
BEGIN
    SELECT * INTO w FROM sandtrail.workers WHERE id = p_worker AND lease_until > clock_timestamp();
    SELECT * INTO l FROM sandtrail.live WHERE job_id = p_job AND worker IS NULL FOR UPDATE SKIP LOCKED;
    SELECT * INTO s FROM sandtrail.workspaces WHERE tenant = l.tenant AND name = l.workspace AND worker = w.id FOR UPDATE;
    SELECT * INTO o FROM sandtrail.offers WHERE worker = w.id AND class = l.class;
    r.claim := 1;
    r.job_id := l.job_id;
    r.batch := l.batch;
    r.answer := 'rejected';
    IF NOT EXISTS (SELECT FROM sandtrail.routes WHERE holding = s.holding)
        OR (SELECT max_running FROM sandtrail.tenants WHERE name IN (l.tenant COLLATE "default", '*') ORDER BY name = '*' LIMIT 1) = 0
    THEN
        r.answer := 'blocked';
    ELSIF o.answer IS NULL THEN
        r.answer := 'ask';
        r.needs := l.needs;
    ELSIF o.answer = 'reject' THEN
        DELETE FROM sandtrail.offers WHERE worker = w.id AND class = o.class;
        PERFORM sandtrail.reject(l, 'policy_rejected', o.reason);
    ELSE
        v_refusal := CASE
            WHEN o.answer = 'pass' THEN format('the worker that holds the workspace cannot run the process: %s', o.reason)
            WHEN (SELECT count(*) FROM sandtrail.live WHERE tenant = l.tenant AND workspace = l.workspace AND extra_slots < 0 AND worker IS NOT NULL) >= v_most
                THEN format('the workspace %s has %s started processes, which is the most that it may', s.name, v_most)
            ELSE sandtrail.workspace_mismatch(s, l.needs::jsonb, o.image_digest) END;
        IF v_refusal IS NULL THEN
            PERFORM sandtrail.start_held(l, w, o, s, p_token);
            RETURN QUERY SELECT * FROM sandtrail.attempts_of(w.id, w.host, ARRAY[p_token], 1);
            RETURN;
        END IF;
        PERFORM sandtrail.refuse(l, v_refusal);
    END IF;
    RETURN NEXT r;
END $$;

-- The first release's workers leave durable workspaces alone.
DO $$
BEGIN
    EXECUTE replace(pg_get_functiondef('sandtrail.offer_in_workspace'::regproc),
        'ELSIF s.state = ''open'' AND s.worker <> w.id THEN', 'ELSIF s.durable OR s.state = ''open'' AND s.worker <> w.id THEN');
END $$;
