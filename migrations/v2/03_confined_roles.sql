-- A member of the role sandtrail_tenant is a producer for one tenant. Row security confines what it reads, and each
-- function that it may call checks its arguments with the functions here.

CREATE TABLE sandtrail.confined_roles (
    role text PRIMARY KEY,
    tenant text NOT NULL
);

-- confined_tenant is null unless the session is confined. A member that has been given no tenant gets the empty name,
-- which no tenant has.
CREATE FUNCTION sandtrail.confined_tenant()
RETURNS text LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('is_superuser') = 'off'
        AND pg_has_role(coalesce(nullif(current_setting('role'), 'none')::name, session_user), to_regrole('sandtrail_tenant')::oid, 'USAGE')
    THEN
        RETURN coalesce((SELECT tenant FROM sandtrail.confined_roles WHERE role = session_user::text COLLATE "default"), '');
    END IF;
    RETURN NULL;
END $$;

-- check_tenant refuses a confined session any tenant but its own. It returns whether the session is confined.
CREATE FUNCTION sandtrail.check_tenant(p_tenant text)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_own text := sandtrail.confined_tenant();
BEGIN
    IF v_own = '' THEN
        RAISE insufficient_privilege USING MESSAGE = format('the role %s has no tenant; `worker tenants confine` gives it one', session_user);
    ELSIF v_own IS NOT NULL AND v_own IS DISTINCT FROM p_tenant THEN
        RAISE insufficient_privilege USING MESSAGE = format('the role %s is confined to the tenant %s; set SANDTRAIL_TENANT to that', session_user, v_own);
    END IF;
    RETURN v_own IS NOT NULL;
END $$;

-- check_ids is check_tenant that also refuses the ids of other tenants' jobs and batches. A job's first event outlasts
-- a purge.
CREATE FUNCTION sandtrail.check_ids(p_tenant text, p_ids uuid[])
RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT sandtrail.check_tenant(p_tenant) THEN
        RETURN;
    ELSIF EXISTS (SELECT FROM sandtrail.events WHERE job_id = ANY (p_ids) AND kind = 'submitted' AND convert_from(body, 'UTF8')::jsonb->>'tenant' <> p_tenant)
        OR EXISTS (SELECT FROM sandtrail.jobs WHERE batch = ANY (p_ids) AND tenant <> p_tenant)
        OR EXISTS (SELECT FROM sandtrail.batches WHERE id = ANY (p_ids) AND tenant <> p_tenant)
    THEN
        RAISE insufficient_privilege USING MESSAGE = format('the role %s is confined to the tenant %s, and names a job or a batch of another', session_user, p_tenant);
    END IF;
END $$;

-- check_submission checks what a confined session gives to submit.
CREATE FUNCTION sandtrail.check_submission(p_tenant text, p_batch uuid, p_jobs jsonb)
RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM sandtrail.check_ids(p_tenant, array_agg(id) || array_agg(rerun_of) || p_batch) FROM jsonb_to_recordset(p_jobs) AS j(id uuid, rerun_of uuid);
    IF EXISTS (SELECT FROM jsonb_to_recordset(p_jobs) AS j(needs text, key_id text) WHERE needs::jsonb->>'tenant' <> p_tenant OR key_id IS NOT NULL) THEN
        RAISE insufficient_privilege USING MESSAGE = format('the role %s is confined to the tenant %s, and names another, or an API key', session_user, p_tenant);
    END IF;
END $$;

-- grant_tenant_role makes the role sandtrail_tenant if it may. The role gets its rights, and the tables their row security,
-- only in a fleet that has confined a role. So no other fleet's queries or backups change. A function that is added
-- here must call check_tenant.
CREATE FUNCTION sandtrail.grant_tenant_role()
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    own constant text := 'tenant = (SELECT sandtrail.confined_tenant())';
    of_own_job constant text := '(SELECT true FROM sandtrail.jobs WHERE id = job_id)';
    r record;
    f regprocedure;
BEGIN
    BEGIN
        IF to_regrole('sandtrail_tenant') IS NULL THEN
            CREATE ROLE sandtrail_tenant NOLOGIN;
        END IF;
    EXCEPTION
        WHEN duplicate_object OR unique_violation THEN NULL;
        WHEN insufficient_privilege THEN RETURN;
    END;
    IF NOT EXISTS (SELECT FROM sandtrail.confined_roles) THEN
        RETURN;
    END IF;
    FOR r IN SELECT * FROM (VALUES
        ('sandtrail.jobs'::regclass, own), ('sandtrail.live', own), ('sandtrail.contents', own), ('sandtrail.workspaces', own),
        ('sandtrail.results', of_own_job), ('sandtrail.executions', of_own_job), ('sandtrail.chunks', of_own_job), ('sandtrail.files', of_own_job),
        ('sandtrail.workspace_jobs', of_own_job), ('sandtrail.events', 'kind = ''security'' AND ' || of_own_job)
    ) AS wanted(name, rows) LOOP
        IF NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = r.name AND polname = 'unconfined') THEN
            EXECUTE format('CREATE POLICY unconfined ON %s USING (true)', r.name);
        END IF;
        IF NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = r.name AND polname = 'confined') THEN
            EXECUTE format('CREATE POLICY confined ON %s AS RESTRICTIVE TO sandtrail_tenant USING (%s)', r.name, r.rows);
        END IF;
        IF NOT (SELECT relrowsecurity FROM pg_class WHERE oid = r.name) THEN
            EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', r.name);
        END IF;
        EXECUTE format('GRANT SELECT ON %s TO sandtrail_tenant', r.name);
    END LOOP;
    GRANT USAGE ON SCHEMA sandtrail TO sandtrail_tenant;
    GRANT SELECT ON sandtrail.migrations, sandtrail.fleet, sandtrail.secret_keys, sandtrail.blob_store, sandtrail.kept_snapshots TO sandtrail_tenant;
    FOR f IN SELECT oid FROM pg_proc WHERE pronamespace = 'sandtrail'::regnamespace AND proname = ANY (
        '{confined_tenant, submit, describe_batch, cancel, resend_webhook, close_workspace, reach_workspace, keep_snapshot, delete_snapshot,
          add_preview, revoke_previews, find_contents, upload_whole, begin_object, put_part, link_object, abandon_object, read_content}')
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO sandtrail_tenant', f);
    END LOOP;
END $$;

-- confine_role refuses a role that could leave its tenant by another right.
CREATE FUNCTION sandtrail.confine_role(p_role text, p_tenant text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_role constant oid := (SELECT oid FROM pg_roles WHERE rolname = p_role AND rolcanlogin);
    v_wider text;
BEGIN
    IF to_regrole('sandtrail_tenant') IS NULL THEN
        RAISE EXCEPTION 'the role sandtrail_tenant is missing; have an administrator run CREATE ROLE sandtrail_tenant';
    ELSIF v_role IS NULL OR NOT pg_has_role(v_role, 'sandtrail_tenant', 'USAGE') THEN
        RAISE EXCEPTION 'there is no login % in the role sandtrail_tenant; make one with CREATE ROLE % LOGIN PASSWORD ... IN ROLE sandtrail_tenant',
            p_role, quote_ident(p_role);
    END IF;
    SELECT rolname INTO v_wider FROM pg_roles
    WHERE pg_has_role(v_role, oid, 'MEMBER') AND (rolsuper OR rolbypassrls OR rolcreaterole OR rolreplication
        OR oid <> v_role AND rolname <> 'sandtrail_tenant' AND rolname ~ '^(sandtrail|pg)_'
        OR oid = (SELECT relowner FROM pg_class WHERE oid = 'sandtrail.jobs'::regclass))
    ORDER BY oid <> v_role LIMIT 1;
    IF FOUND THEN
        RAISE EXCEPTION 'the role % cannot be confined, since it has the wider rights of %', p_role, v_wider;
    END IF;
    -- Two grants on one table at once would fail.
    LOCK sandtrail.confined_roles IN EXCLUSIVE MODE;
    INSERT INTO sandtrail.confined_roles VALUES (p_role, p_tenant) ON CONFLICT (role) DO UPDATE SET tenant = p_tenant;
    PERFORM sandtrail.grant_tenant_role();
END $$;
