-- Sending a webhook again, and encrypted signing secrets.

-- The tries that were made before it was last sent again, which do not count against its retries.
ALTER TABLE sandtrail.webhooks ADD earlier_tries integer NOT NULL DEFAULT 0;

-- resend_webhook makes a webhook due now, unless it is waiting, and records that with its job or its batch's last job.
-- It returns the state before, or null if the tenant has no such webhook.
CREATE FUNCTION sandtrail.resend_webhook(p_tenant text, p_subject uuid, p_actor text)
RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_job uuid;
    v_state text;
BEGIN
    PERFORM sandtrail.check_tenant(p_tenant);
    -- The job is locked first, as an erasure does.
    SELECT id INTO v_job FROM sandtrail.jobs WHERE id = ANY (sandtrail.batch_jobs(p_tenant, p_subject) || p_subject) AND tenant = p_tenant
        AND erased_at IS NULL ORDER BY id DESC LIMIT 1 FOR KEY SHARE;
    SELECT state INTO v_state FROM sandtrail.webhooks WHERE subject = p_subject AND tenant = p_tenant AND v_job IS NOT NULL FOR UPDATE;
    IF v_state <> 'waiting' THEN
        -- Counting a try up keeps one that is under way from settling it.
        UPDATE sandtrail.webhooks SET state = 'due', due_at = now(), tries = tries + 1, earlier_tries = tries + 1 WHERE subject = p_subject;
        PERFORM sandtrail.record('resent', v_job, NULL, clock_timestamp(), jsonb_build_object('webhook', p_subject),
            jsonb_build_object('actor', p_actor, 'database_role', session_user));
    END IF;
    RETURN v_state;
END $$;

-- A secret in clear has 32 bytes, and an encrypted one has more. webhook_secrets_of is tenant_secrets for both kinds.
CREATE FUNCTION sandtrail.webhook_secrets_of(p_tenant text, p_fresh bytea)
RETURNS bytea[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO sandtrail.webhook_secrets (tenant, secret) VALUES (p_tenant, p_fresh) ON CONFLICT DO NOTHING;
    IF FOUND AND octet_length(p_fresh) = 32 AND EXISTS (SELECT FROM sandtrail.webhook_secrets WHERE octet_length(secret) > 32) THEN
        RAISE EXCEPTION 'the webhook secrets are encrypted, and this program lacks the setting api.webhook_keys';
    END IF;
    RETURN (SELECT array_remove(ARRAY[secret, CASE WHEN made_at > now() - interval '1 day' THEN previous END], NULL)
        FROM sandtrail.webhook_secrets WHERE tenant = p_tenant);
END $$;

-- The first release would sign with an encrypted secret as it is.
CREATE OR REPLACE FUNCTION sandtrail.tenant_secrets(p_tenant text, p_fresh bytea)
RETURNS bytea[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_secrets bytea[] := sandtrail.webhook_secrets_of(p_tenant, p_fresh);
BEGIN
    IF EXISTS (SELECT FROM unnest(v_secrets) AS secret WHERE octet_length(secret) > 32) THEN
        RAISE EXCEPTION 'the webhook secrets are encrypted, and this program is too old to read them';
    END IF;
    RETURN v_secrets;
END $$;

CREATE FUNCTION sandtrail.stored_webhook_secrets()
RETURNS TABLE (o_tenant text, o_secret bytea) LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT tenant, stored FROM sandtrail.webhook_secrets, unnest(ARRAY[secret, previous]) AS stored WHERE stored IS NOT NULL
$$;

-- reencrypt_webhook_secret replaces the stored form of a secret, whether or not that has been rotated meanwhile.
CREATE FUNCTION sandtrail.reencrypt_webhook_secret(p_tenant text, p_old bytea, p_new bytea)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE sandtrail.webhook_secrets
    SET secret = CASE secret WHEN p_old THEN p_new ELSE secret END, previous = CASE previous WHEN p_old THEN p_new ELSE previous END
    WHERE tenant = p_tenant
$$;
