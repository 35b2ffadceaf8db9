-- The scope erase, and the keys that single sign-on makes.

ALTER TABLE sandtrail.api_keys DROP CONSTRAINT api_keys_scopes_check,
    ADD CONSTRAINT api_keys_scopes_check CHECK (scopes <@ '{submit,read,audit,admin,erase}');

CREATE TABLE sandtrail.sign_ins (
    key_id text PRIMARY KEY REFERENCES sandtrail.api_keys ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);
CREATE INDEX sign_ins_by_expiry ON sandtrail.sign_ins (expires_at);

-- sign_in is the API's only way to make a key, and none outlasts a day. It also deletes some that expired long ago.
CREATE FUNCTION sandtrail.sign_in(p_id text, p_sha256 bytea, p_tenant text, p_actor text, p_scopes text[], p_expires_at timestamptz)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('sandtrail.actor', 'single sign-on', true);
    WITH made AS (
        INSERT INTO sandtrail.api_keys (id, sha256, tenant, actor, scopes, expires_at)
        VALUES (p_id, p_sha256, p_tenant, p_actor, p_scopes, least(p_expires_at, now() + interval '1 day'))
        ON CONFLICT (sha256) DO NOTHING RETURNING id, expires_at)
    INSERT INTO sandtrail.sign_ins SELECT * FROM made;
    DELETE FROM sandtrail.api_keys WHERE id IN (
        SELECT key_id FROM sandtrail.sign_ins WHERE expires_at < now() - interval '7 days' LIMIT 100 FOR UPDATE SKIP LOCKED);
END $$;

-- sign_out revokes a key that sign_in made, and leaves any other as it is.
CREATE FUNCTION sandtrail.sign_out(p_sha256 bytea)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('sandtrail.actor', actor, true) FROM sandtrail.api_keys WHERE sha256 = p_sha256;
    UPDATE sandtrail.api_keys SET revoked_at = now()
    WHERE sha256 = p_sha256 AND revoked_at IS NULL AND EXISTS (SELECT FROM sandtrail.sign_ins WHERE key_id = id);
END $$;
