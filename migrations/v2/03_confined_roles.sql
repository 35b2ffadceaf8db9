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
