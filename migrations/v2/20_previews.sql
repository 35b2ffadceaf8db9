-- Preview URLs. The token is a part of the URL's host, and only its hash is stored.

CREATE TABLE sandtrail.previews (
    digest bytea PRIMARY KEY,
    workspace uuid NOT NULL,
    port integer NOT NULL,
    actor text NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE INDEX previews_by_workspace ON sandtrail.previews (workspace);

-- The API's setting api.preview_url, for producers that do not go through the API.
CREATE TABLE sandtrail.preview_url (
    alone boolean PRIMARY KEY DEFAULT true CHECK (alone),
    pattern text NOT NULL
);

CREATE FUNCTION sandtrail.publish_preview_url(p_pattern text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.preview_url (pattern) VALUES (p_pattern) ON CONFLICT (alone) DO UPDATE SET pattern = p_pattern
$$;

-- add_preview returns no row if there is no such workspace, and a null pattern if no API serves previews.
CREATE FUNCTION sandtrail.add_preview(p_tenant text, p_name text, p_actor text, p_digest bytea, p_port integer, p_lifetime interval)
RETURNS TABLE (o_pattern text, o_expires_at timestamptz) LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_id uuid := (SELECT id FROM sandtrail.workspaces WHERE tenant = p_tenant COLLATE "C" AND name = p_name);
BEGIN
    PERFORM sandtrail.check_tenant(p_tenant);
    o_pattern := (SELECT pattern FROM sandtrail.preview_url);
    o_expires_at := now() + p_lifetime;
    IF v_id IS NULL THEN
        RETURN;
    ELSIF o_pattern IS NOT NULL THEN
        DELETE FROM sandtrail.previews WHERE workspace = v_id AND expires_at <= now();
        INSERT INTO sandtrail.previews VALUES (p_digest, v_id, p_port, p_actor, o_expires_at);
        PERFORM sandtrail.record_in_workspace(v_id, 'add_preview', p_actor, jsonb_build_object('port', p_port, 'expires_at', o_expires_at));
    END IF;
    RETURN NEXT;
END $$;

-- revoke_previews returns false if there is no such workspace.
CREATE FUNCTION sandtrail.revoke_previews(p_tenant text, p_name text, p_actor text)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_id uuid := (SELECT id FROM sandtrail.workspaces WHERE tenant = p_tenant COLLATE "C" AND name = p_name);
BEGIN
    PERFORM sandtrail.check_tenant(p_tenant);
    DELETE FROM sandtrail.previews WHERE workspace = v_id;
    PERFORM sandtrail.record_in_workspace(v_id, 'revoke_previews', p_actor, NULL);
    RETURN v_id IS NOT NULL;
END $$;

CREATE FUNCTION sandtrail.find_preview(p_digest bytea)
RETURNS TABLE (o_tenant text, o_name text, o_actor text, o_port integer, o_open boolean, o_left interval) LANGUAGE sql STABLE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT s.tenant COLLATE "default", s.name, p.actor, p.port, s.state = 'open', p.expires_at - now()
    FROM sandtrail.previews p JOIN sandtrail.workspaces s ON s.id = p.workspace
    WHERE p.digest = p_digest AND p.expires_at > now() AND s.name IS NOT NULL
$$;
