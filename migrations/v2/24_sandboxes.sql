-- E2B's sandboxes. Each is a workspace whose name is the sandbox's id, with a time at which it is paused or closed.

CREATE TABLE sandtrail.sandboxes (
    id text PRIMARY KEY,
    tenant text COLLATE "C" NOT NULL,
    idempotency_key text,
    -- One that is running and past end_at is expiring: it takes no call until an API has paused or closed it.
    state text NOT NULL DEFAULT 'creating' CHECK (state IN ('creating', 'running', 'paused')),
    started_at timestamptz NOT NULL DEFAULT now(),
    end_at timestamptz NOT NULL,
    -- An API is dealing with its expiry until then.
    lease_until timestamptz NOT NULL DEFAULT '-infinity',
    settings jsonb NOT NULL,
    -- The working folder of each of the code interpreter's contexts, by name.
    contexts jsonb NOT NULL DEFAULT '{}',
    UNIQUE (tenant, idempotency_key)
);
CREATE INDEX sandboxes_by_start ON sandtrail.sandboxes (tenant, started_at, id);
CREATE INDEX sandboxes_by_end ON sandtrail.sandboxes (end_at) WHERE state <> 'paused';

-- Each token stands for an API key, in one sandbox. They are in clear, since E2B's clients sign URLs with them and
-- expect the same ones at each connect. No role may read this table.
CREATE TABLE sandtrail.sandbox_tokens (
    sandbox text REFERENCES sandtrail.sandboxes ON DELETE CASCADE,
    key_digest bytea,
    access text NOT NULL,
    traffic text NOT NULL,
    PRIMARY KEY (sandbox, key_digest)
);

-- A kept snapshot that was taken of a sandbox, and the variables that sandboxes made from it get.
CREATE TABLE sandtrail.sandbox_snapshots (
    id uuid PRIMARY KEY REFERENCES sandtrail.snapshots ON DELETE CASCADE,
    tenant text COLLATE "C" NOT NULL,
    name text,
    sandbox text NOT NULL,
    env jsonb NOT NULL,
    UNIQUE (tenant, name)
);

-- This is what the API sees of sandboxes.
CREATE VIEW sandtrail.sandbox_states AS
SELECT b.id, b.tenant, CASE WHEN b.state = 'running' AND b.end_at <= now() THEN 'expiring' ELSE b.state END AS state, b.started_at, b.end_at,
    b.settings, b.contexts, coalesce(w.needs->>'runtime', '') AS runtime, coalesce(w.limits, '{}') AS limits
FROM sandtrail.sandboxes b LEFT JOIN sandtrail.workspaces w ON w.tenant = b.tenant AND w.name = b.id;

-- add_sandbox returns p_id, or the id of the sandbox that has the idempotency key already.
CREATE FUNCTION sandtrail.add_sandbox(p_tenant text, p_id text, p_key text, p_settings jsonb, p_timeout interval)
RETURNS text LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.sandboxes (id, tenant, idempotency_key, end_at, settings) VALUES (p_id, p_tenant, nullif(p_key, ''), now() + p_timeout, p_settings)
    ON CONFLICT (tenant, idempotency_key) DO UPDATE SET id = sandboxes.id RETURNING id
$$;

CREATE FUNCTION sandtrail.remove_sandbox(p_tenant text, p_id text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM sandtrail.sandboxes WHERE id = p_id AND tenant = p_tenant COLLATE "C"
$$;

-- change_sandbox moves a sandbox from the state p_from to p_to, and returns false if it is not in p_from. With a
-- p_timeout it ends that long from now; with p_extend, no sooner than it would have.
CREATE FUNCTION sandtrail.change_sandbox(p_tenant text, p_id text, p_actor text, p_from text, p_to text, p_timeout interval, p_extend boolean)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    b sandtrail.sandboxes;
BEGIN
    UPDATE sandtrail.sandboxes SET state = p_to, lease_until = '-infinity',
        end_at = coalesce(greatest(now() + p_timeout, CASE WHEN p_extend THEN end_at END), least(end_at, now()))
    WHERE id = p_id AND tenant = p_tenant COLLATE "C" AND p_from = CASE WHEN state = 'running' AND end_at <= now() THEN 'expiring' ELSE state END
    RETURNING * INTO b;
    PERFORM sandtrail.record_in_workspace(id, 'change_sandbox', p_actor, jsonb_build_object('from', p_from, 'to', p_to, 'end_at', b.end_at))
    FROM sandtrail.workspaces WHERE tenant = b.tenant AND name = b.id;
    RETURN b.id IS NOT NULL;
END $$;

-- take_expired_sandboxes leases some that are past their end, among them those whose creation was abandoned.
CREATE FUNCTION sandtrail.take_expired_sandboxes(p_lease interval, p_limit integer)
RETURNS SETOF text LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE sandtrail.sandboxes SET lease_until = now() + p_lease WHERE id = ANY (ARRAY(
        SELECT id FROM sandtrail.sandboxes WHERE state <> 'paused' AND end_at <= now() AND lease_until < now()
        ORDER BY end_at LIMIT p_limit FOR NO KEY UPDATE SKIP LOCKED))
    RETURNING id
$$;

-- set_sandbox_context removes a context if p_folder is null. It returns false if the sandbox has p_most already.
CREATE FUNCTION sandtrail.set_sandbox_context(p_tenant text, p_id text, p_name text, p_folder text, p_most integer)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE sandtrail.sandboxes SET contexts = jsonb_strip_nulls(contexts || jsonb_build_object(p_name, p_folder))
    WHERE id = p_id AND tenant = p_tenant COLLATE "C" AND (p_folder IS NULL OR (SELECT count(*) < p_most FROM jsonb_object_keys(contexts)));
    RETURN FOUND;
END $$;

-- sandbox_tokens_of returns a key's tokens, which are the given ones the first time.
CREATE FUNCTION sandtrail.sandbox_tokens_of(p_tenant text, p_id text, p_digest bytea, p_access text, p_traffic text)
RETURNS TABLE (o_access text, o_traffic text) LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.sandbox_tokens
    SELECT id, p_digest, p_access, p_traffic FROM sandtrail.sandboxes WHERE id = p_id AND tenant = p_tenant COLLATE "C" FOR KEY SHARE
    ON CONFLICT (sandbox, key_digest) DO UPDATE SET access = sandbox_tokens.access RETURNING access, traffic
$$;

-- sandbox_key returns the digest of the key for which a token stands. Hashes are compared, so that the time taken
-- tells nothing of a token.
CREATE FUNCTION sandtrail.sandbox_key(p_id text, p_kind text, p_token_sha256 bytea)
RETURNS bytea LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT key_digest FROM sandtrail.sandbox_tokens
        WHERE sandbox = p_id AND sha256(convert_to(CASE p_kind WHEN 'access' THEN access WHEN 'traffic' THEN traffic END, 'UTF8')) = p_token_sha256);
END $$;

-- sandbox_of_signature finds the access token that, between two texts, has a hash. A signed URL names no sandbox, so
-- this tries the tokens of all that are running.
CREATE FUNCTION sandtrail.sandbox_of_signature(p_before text, p_after text, p_signature bytea)
RETURNS TABLE (o_id text, o_digest bytea) LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT b.id, t.key_digest FROM sandtrail.sandboxes b JOIN sandtrail.sandbox_tokens t ON t.sandbox = b.id
    WHERE b.state <> 'paused' AND sha256(sha256(convert_to(p_before || t.access || p_after, 'UTF8'))) = sha256(p_signature) LIMIT 1
$$;

-- name_sandbox_snapshot takes the name from any snapshot that has it.
CREATE FUNCTION sandtrail.name_sandbox_snapshot(p_tenant text, p_snapshot uuid, p_name text, p_sandbox text, p_env jsonb)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_advisory_xact_lock(1398030345, hashtext(p_tenant));
    UPDATE sandtrail.sandbox_snapshots SET name = NULL WHERE tenant = p_tenant COLLATE "C" AND name = p_name;
    INSERT INTO sandtrail.sandbox_snapshots
    SELECT id, tenant, nullif(p_name, ''), p_sandbox, p_env FROM sandtrail.snapshots WHERE id = p_snapshot AND tenant = p_tenant COLLATE "C" AND kept;
$$;
