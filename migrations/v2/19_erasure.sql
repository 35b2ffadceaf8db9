-- Erasing only content, and erasing whole workspaces.

-- The job that opened each workspace, and the workspace of whose snapshot it is a fork. Rows hold only ids and stay, so
-- that the fork of a closed fork is still found.
CREATE TABLE sandtrail.workspace_origins (
    workspace uuid PRIMARY KEY,
    tenant text NOT NULL,
    job_id uuid,
    parent uuid
);
CREATE INDEX workspace_origins_by_job ON sandtrail.workspace_origins (job_id);
CREATE INDEX workspace_origins_by_parent ON sandtrail.workspace_origins (parent) WHERE parent IS NOT NULL;
CREATE INDEX snapshots_by_workspace ON sandtrail.snapshots (workspace) WHERE kept;

-- Only the first of the jobs that wait for a workspace can open it.
CREATE FUNCTION sandtrail.note_origin()
RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sandtrail.workspace_origins VALUES (NEW.id, NEW.tenant,
        (SELECT job_id FROM sandtrail.live WHERE tenant = NEW.tenant AND workspace = NEW.name AND NOT cancelled ORDER BY job_id LIMIT 1),
        (SELECT workspace FROM sandtrail.snapshots WHERE id = NEW.snapshot))
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

CREATE TRIGGER note_origin AFTER INSERT ON sandtrail.workspaces FOR EACH ROW EXECUTE FUNCTION sandtrail.note_origin();

-- The jobs of each workspace that have not been erased. One that has not started, or that a released worker started,
-- belongs to the workspace that has had its name since before its end.
CREATE VIEW sandtrail.workspace_members AS
SELECT workspace, name, job_id FROM sandtrail.workspace_jobs WHERE workspace IS NOT NULL
UNION ALL
SELECT s.id, s.name, j.job_id FROM sandtrail.workspaces s JOIN sandtrail.workspace_jobs j ON j.name = s.name AND j.workspace IS NULL
WHERE (SELECT tenant FROM sandtrail.jobs WHERE id = j.job_id) = s.tenant
    AND coalesce((SELECT finished_at >= s.opened_at FROM sandtrail.results WHERE job_id = j.job_id), true);

INSERT INTO sandtrail.workspace_origins
SELECT id, tenant, (SELECT job_id FROM sandtrail.workspace_members WHERE workspace = s.id ORDER BY job_id LIMIT 1) FROM sandtrail.workspaces s;

-- Where each workspace has files: in itself until it is closed, and in each kept snapshot.
CREATE VIEW sandtrail.workspace_files AS
SELECT id AS workspace, tenant COLLATE "default" AS tenant, name, labels, used_at, NULL::uuid AS snapshot FROM sandtrail.workspaces WHERE name IS NOT NULL
UNION ALL
SELECT workspace, tenant COLLATE "default", name, settings->'labels', taken_at, id FROM sandtrail.snapshots WHERE kept;

-- The boxes of closed workspaces that their workers have yet to destroy.
CREATE VIEW sandtrail.closing_workspaces AS
SELECT id AS workspace, host FROM sandtrail.workspaces WHERE name IS NULL AND worker IS NOT NULL;

-- erase_workspace deletes a workspace and its snapshots, unless it has a job left. It is for one whose jobs did not take
-- it with them, as when they were purged.
CREATE FUNCTION sandtrail.erase_workspace(p_tenant text, p_workspace uuid, p_actor text, p_reason text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1398030345, hashtext(p_tenant));
    -- A job starts under this lock.
    PERFORM FROM sandtrail.workspaces WHERE id = p_workspace AND tenant = p_tenant COLLATE "C" FOR UPDATE;
    IF EXISTS (SELECT FROM sandtrail.workspace_files WHERE workspace = p_workspace AND tenant = p_tenant)
        AND NOT EXISTS (SELECT FROM sandtrail.workspace_members WHERE workspace = p_workspace)
    THEN
        PERFORM sandtrail.record_act('erased', NULL, clock_timestamp(), jsonb_build_object('tenant', p_tenant, 'workspace', p_workspace), p_actor, p_reason);
        PERFORM sandtrail.discard_workspace(p_workspace);
        PERFORM sandtrail.unkeep_snapshot(id) FROM sandtrail.snapshots WHERE kept AND workspace = p_workspace;
    END IF;
END $$;

-- remove is as released, with the further kind content_erased. That is recorded as an erasure with content_only, and
-- then an event of the kind retained. The second holds the submitter, so that a later, whole erasure can take it.
CREATE OR REPLACE FUNCTION sandtrail.remove(p_kind text, p_tenant text, p_jobs uuid[], p_actor text, p_reason text)
RETURNS TABLE (o_id uuid, o_fate text) LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    v_content_only constant boolean := p_kind = 'content_erased';
    j record;
    v_at timestamptz;
    v_gone uuid[] := '{}';
BEGIN
    IF p_kind IS NULL OR p_kind NOT IN ('erased', 'content_erased', 'purged') THEN
        RAISE EXCEPTION 'a job can be erased or purged, not %', p_kind;
    END IF;
    -- Under a snapshot older than the locks, a new hold or a new reference to a blob would go unseen.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE EXCEPTION 'erasing and purging need the isolation level read committed';
    END IF;
    PERFORM pg_advisory_xact_lock(1398030337, hashtext(p_tenant));
    PERFORM FROM sandtrail.jobs WHERE id = ANY (p_jobs) ORDER BY id FOR UPDATE;
    v_at := clock_timestamp();
    FOR j IN SELECT id, erased_at, actor, database_role, key_id FROM sandtrail.jobs WHERE id = ANY (p_jobs) AND tenant = p_tenant ORDER BY id LOOP
        o_id := j.id;
        o_fate := CASE
            WHEN p_kind <> 'purged' AND j.erased_at IS NOT NULL AND (v_content_only OR j.database_role IS NULL) THEN 'already_erased'
            WHEN EXISTS (SELECT FROM sandtrail.holds WHERE job_id = o_id) THEN 'held'
            WHEN NOT EXISTS (SELECT FROM sandtrail.results WHERE job_id = o_id) THEN 'unfinished'
            ELSE p_kind END;
        RETURN NEXT;
        CONTINUE WHEN o_fate <> p_kind;
        v_gone := v_gone || o_id;
        IF v_content_only THEN
            PERFORM sandtrail.record_act('erased', o_id, v_at, '{"content_only": true}', p_actor, p_reason);
            PERFORM sandtrail.record('retained', o_id, NULL, v_at, '{}', jsonb_build_object(
                'submitter', sandtrail.submitter(j.actor, j.database_role, j.key_id),
                'submitter_salt', (SELECT encode(sha256(salt), 'base64') FROM sandtrail.events WHERE job_id = o_id AND kind = 'submitted')));
        ELSE
            PERFORM sandtrail.record_act(p_kind, o_id, v_at, '{}', p_actor, p_reason);
        END IF;
    END LOOP;
    PERFORM sandtrail.forget(p_tenant, v_gone, v_content_only);
    IF p_kind <> 'purged' THEN
        UPDATE sandtrail.jobs SET erased_at = v_at WHERE id = ANY (v_gone) AND erased_at IS NULL;
    ELSE
        DELETE FROM sandtrail.results WHERE job_id = ANY (v_gone);
        DELETE FROM sandtrail.losses WHERE job_id = ANY (v_gone);
        DELETE FROM sandtrail.executions WHERE job_id = ANY (v_gone);
        DELETE FROM sandtrail.jobs WHERE id = ANY (v_gone);
    END IF;
END $$;
