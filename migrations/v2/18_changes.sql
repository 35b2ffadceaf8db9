-- Acts of administration. Triggers record most, so those of released programs and of plain SQL are not missed. A program
-- names its actor in the transaction's setting sandtrail.actor.

CREATE FUNCTION sandtrail.record_change(p_what text, p_tenant text, p_subject text, p_detail jsonb)
RETURNS void LANGUAGE sql AS $$
    SELECT sandtrail.record('changed', NULL, NULL, clock_timestamp(), jsonb_build_object('type', p_what, 'tenant', p_tenant, 'subject', p_subject),
        jsonb_build_object('actor', coalesce(nullif(current_setting('sandtrail.actor', true), ''), session_user),
            'database_role', session_user, 'detail', p_detail))
$$;

CREATE VIEW audit.changes AS
SELECT occurred_at, actor, type AS what, convert_from(body, 'UTF8')::jsonb->>'subject' AS subject,
    convert_from(private, 'UTF8')::jsonb->'detail' AS detail, convert_from(body, 'UTF8')::jsonb->>'tenant' AS tenant,
    convert_from(private, 'UTF8')::jsonb->>'database_role' AS database_role, id AS event_id
FROM sandtrail.events WHERE kind = 'changed';

-- key_detail has a hash of the stored hash, since the API takes the stored one as proof of a key in E2B's sandboxes.
CREATE FUNCTION sandtrail.key_detail(k sandtrail.api_keys)
RETURNS jsonb LANGUAGE sql STABLE SET timezone = 'UTC' AS $$
    SELECT jsonb_build_object('tenant', k.tenant, 'actor', k.actor, 'scopes', k.scopes, 'expires_at', k.expires_at,
        'fingerprint', encode(sha256(k.sha256), 'hex'))
$$;

CREATE FUNCTION sandtrail.record_key()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    k sandtrail.api_keys := CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END;
BEGIN
    PERFORM sandtrail.record_change(TG_ARGV[0], k.tenant, k.id, sandtrail.key_detail(k));
    RETURN NULL;
END $$;

-- What plain SQL does to give access is not recorded, so verify reports it.
CREATE TRIGGER record_creation AFTER INSERT ON sandtrail.api_keys
FOR EACH ROW WHEN (current_setting('sandtrail.actor', true) <> '') EXECUTE FUNCTION sandtrail.record_key('key_created');
CREATE TRIGGER record_revocation AFTER UPDATE ON sandtrail.api_keys
FOR EACH ROW WHEN (OLD.revoked_at IS NULL AND NEW.revoked_at IS NOT NULL) EXECUTE FUNCTION sandtrail.record_key('key_revoked');
CREATE TRIGGER record_deletion AFTER DELETE ON sandtrail.api_keys FOR EACH ROW EXECUTE FUNCTION sandtrail.record_key('key_deleted');

-- record_setting is for a table with a row for each subject. Its arguments are the setting's name, the column of the
-- subject, and that of the tenant.
CREATE FUNCTION sandtrail.record_setting()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET intervalstyle = 'postgres' AS $$
DECLARE
    v_old constant jsonb := to_jsonb(OLD);
    v_new constant jsonb := to_jsonb(NEW);
BEGIN
    IF TG_OP <> 'INSERT' AND v_old->TG_ARGV[1] IS DISTINCT FROM v_new->TG_ARGV[1] THEN
        PERFORM sandtrail.record_change(TG_ARGV[0] || '_unset', v_old->>TG_ARGV[2], v_old->>TG_ARGV[1], '{}');
    END IF;
    IF TG_OP <> 'DELETE' THEN
        PERFORM sandtrail.record_change(TG_ARGV[0] || '_set', v_new->>TG_ARGV[2], v_new->>TG_ARGV[1], v_new - TG_ARGV[1]);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER record AFTER INSERT OR UPDATE OR DELETE ON sandtrail.tenants
FOR EACH ROW EXECUTE FUNCTION sandtrail.record_setting('caps', 'name', 'name');
CREATE TRIGGER record AFTER INSERT OR UPDATE OR DELETE ON sandtrail.weights
FOR EACH ROW EXECUTE FUNCTION sandtrail.record_setting('weight', 'tenant', 'tenant');
CREATE TRIGGER record AFTER INSERT OR UPDATE OR DELETE ON sandtrail.snapshot_quotas
FOR EACH ROW EXECUTE FUNCTION sandtrail.record_setting('snapshot_quota', 'tenant', 'tenant');
CREATE TRIGGER record AFTER INSERT OR UPDATE OR DELETE ON sandtrail.isolations
FOR EACH ROW EXECUTE FUNCTION sandtrail.record_setting('isolation', 'tenant', 'tenant');
CREATE TRIGGER record AFTER INSERT OR UPDATE OR DELETE ON sandtrail.confined_roles
FOR EACH ROW EXECUTE FUNCTION sandtrail.record_setting('confinement', 'role', 'tenant');

-- A rotation renews made_at. Any other change of the stored secret is its encryption with a new key.
CREATE FUNCTION sandtrail.record_webhook_secret()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sandtrail.record_change(CASE NEW.made_at WHEN OLD.made_at THEN 'webhook_secret_encrypted' ELSE 'webhook_secret_rotated' END,
        NEW.tenant, NEW.tenant, '{}');
    RETURN NULL;
END $$;

CREATE TRIGGER record AFTER UPDATE ON sandtrail.webhook_secrets
FOR EACH ROW WHEN (OLD.secret <> NEW.secret) EXECUTE FUNCTION sandtrail.record_webhook_secret();

CREATE FUNCTION sandtrail.record_secrets_key()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sandtrail.record_change('secrets_key_used', NULL, encode(NEW.public_key, 'base64'), '{}');
    RETURN NULL;
END $$;

CREATE TRIGGER record AFTER INSERT ON sandtrail.secret_keys FOR EACH ROW EXECUTE FUNCTION sandtrail.record_secrets_key();

-- signer_of returns the id of the key that made a checkpoint's first signature, as its public key shows it.
CREATE FUNCTION sandtrail.signer_of(p_note text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT left(encode(decode(substring(p_note FROM '\n\n\S+ \S+ ([A-Za-z0-9+/]{8})'), 'base64'), 'hex'), 8)
$$;

-- A key's file can be replaced where no database is known, so the first use of another key is recorded too.
CREATE FUNCTION sandtrail.record_ledger_key()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    v_before constant text := sandtrail.signer_of((SELECT note FROM sandtrail.checkpoints ORDER BY log DESC, size DESC, id DESC LIMIT 1));
BEGIN
    IF v_before <> sandtrail.signer_of(NEW.note) THEN
        PERFORM sandtrail.record_change('ledger_key_used', NULL, sandtrail.signer_of(NEW.note), jsonb_build_object('previous', v_before));
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER record BEFORE INSERT ON sandtrail.checkpoints FOR EACH ROW EXECUTE FUNCTION sandtrail.record_ledger_key();

-- These two record what changes outside the database.
CREATE FUNCTION sandtrail.record_rotation(p_key text, p_subject text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF p_key IS NULL OR p_key NOT IN ('ledger', 'secrets') THEN
        RAISE EXCEPTION 'the fleet has no key named %', p_key;
    END IF;
    PERFORM sandtrail.record_change(p_key || '_key_rotated', NULL, p_subject, '{}');
END $$;

CREATE FUNCTION sandtrail.record_policy(p_worker uuid, p_host text, p_version text, p_policy jsonb)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT sandtrail.record_change('worker_policy', NULL, p_host, jsonb_build_object('worker', p_worker, 'version', p_version,
        'sha256', encode(sha256(convert_to(p_policy::text, 'UTF8')), 'hex'), 'policy', p_policy))
$$;

-- The record begins with what the release had stored.
SET LOCAL sandtrail.actor = 'the migration';
SELECT sandtrail.record_change(CASE WHEN revoked_at IS NULL THEN 'key_created' ELSE 'key_revoked' END, tenant, id, sandtrail.key_detail(k))
FROM sandtrail.api_keys k ORDER BY created_at;
UPDATE sandtrail.tenants SET name = name;
