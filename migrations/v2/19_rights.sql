-- grant_audit_roles sets the rights on reads, changes, erasure and retention. grant_roles calls it.
CREATE FUNCTION sandtrail.grant_audit_roles()
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    views constant text[] := '{audit.access, audit.changes, audit.repos, sandtrail.retention}';
    r record;
    f regprocedure;
BEGIN
    FOR r IN SELECT * FROM (VALUES
        ('sandtrail_producer', '{}'::text[], '{confined_tenant, record_reads}'::name[]),
        ('sandtrail_api', views, '{confined_tenant, record_reads, record_export, sign_in, sign_out}'),
        ('sandtrail_worker', '{}', '{record_policy, record_rotation, apply_retention}'),
        ('sandtrail_auditor', views, '{}'),
        ('sandtrail_reader', views || '{sandtrail.api_keys, sandtrail.confined_roles}', '{confined_tenant, record_reads}'),
        ('sandtrail_eraser',
            views || '{sandtrail.workspace_origins, sandtrail.workspace_members, sandtrail.workspace_files, sandtrail.closing_workspaces}',
            '{erase_workspace, set_retention, unset_retention}')
    ) AS wanted(name, tables, functions) WHERE to_regrole(name) IS NOT NULL LOOP
        EXECUTE format('GRANT SELECT ON %s TO %I', array_to_string(r.tables || '{sandtrail.fleet}', ', '), r.name);
        FOR f IN SELECT oid FROM pg_proc WHERE pronamespace = 'sandtrail'::regnamespace AND proname = ANY (r.functions) LOOP
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %I', f, r.name);
        END LOOP;
    END LOOP;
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
