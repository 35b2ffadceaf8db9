-- Snapshots. Whatever adds or deletes one holds the tenant's lock on them, and takes it before any row of workspaces.

CREATE FUNCTION sandtrail.snapshot_quota(p_tenant text)
RETURNS bigint LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce((SELECT bytes FROM sandtrail.snapshot_quotas WHERE tenant IN (p_tenant COLLATE "default", '*') ORDER BY tenant = '*' LIMIT 1),
        100::bigint << 30)
$$;

CREATE FUNCTION sandtrail.snapshot_usage(p_tenant text)
RETURNS bigint LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(sum(size), 0)::bigint FROM sandtrail.packs WHERE tenant = p_tenant COLLATE "C"
$$;

-- quota_refusal is null unless a tenant is past its quota. It may then neither keep a snapshot nor open a workspace,
-- but those that it has are still saved.
CREATE FUNCTION sandtrail.quota_refusal(p_tenant text)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('the tenant''s snapshots take %s bytes, past its quota of %s; delete some, or close workspaces', used, quota)
    FROM sandtrail.snapshot_usage(p_tenant) AS used, sandtrail.snapshot_quota(p_tenant) AS quota WHERE used > quota
$$;

-- With a null, set_snapshot_quota removes a tenant's own, and returns whether it had one.
CREATE FUNCTION sandtrail.set_snapshot_quota(p_tenant text, p_bytes bigint)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF p_bytes IS NULL THEN
        DELETE FROM sandtrail.snapshot_quotas WHERE tenant = p_tenant;
    ELSE
        INSERT INTO sandtrail.snapshot_quotas VALUES (p_tenant, p_bytes) ON CONFLICT (tenant) DO UPDATE SET bytes = p_bytes;
    END IF;
    RETURN FOUND;
END $$;

-- collect_snapshot deletes a snapshot if it is unused, and then the packs that no other needs.
CREATE FUNCTION sandtrail.collect_snapshot(p_snapshot uuid)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_packs uuid[];
BEGIN
    SELECT packs INTO v_packs FROM sandtrail.snapshots WHERE id = p_snapshot AND NOT kept FOR UPDATE;
    IF FOUND AND NOT EXISTS (SELECT FROM sandtrail.workspaces WHERE snapshot = p_snapshot) THEN
        DELETE FROM sandtrail.snapshots WHERE id = p_snapshot;
        WITH gone AS (
            DELETE FROM sandtrail.packs p WHERE id = ANY (v_packs) AND (SELECT true FROM sandtrail.snapshots WHERE packs @> ARRAY[p.id] LIMIT 1) IS NULL
            RETURNING id, external)
        INSERT INTO sandtrail.unlinked_objects SELECT id, external, clock_timestamp() FROM gone;
    END IF;
END $$;

-- commit_snapshot makes a snapshot its workspace's latest. p_new are those of its packs that have just been uploaded.
-- It can be repeated. It returns false, and changes nothing, if the holding has ended.
CREATE FUNCTION sandtrail.commit_snapshot(p_holding uuid, p_id uuid, p_age interval, p_files bigint, p_bytes bigint, p_root bytea, p_packs uuid[],
    p_new uuid[], p_sizes bigint[], p_sealed bytea, p_public_key bytea)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    s sandtrail.workspaces;
    v_needs jsonb;
BEGIN
    PERFORM pg_advisory_xact_lock(1398030345, hashtext(tenant)) FROM sandtrail.workspaces WHERE holding = p_holding;
    SELECT * INTO s FROM sandtrail.workspaces WHERE holding = p_holding AND name IS NOT NULL FOR UPDATE;
    IF NOT FOUND OR s.snapshot = p_id THEN
        RETURN FOUND;
    END IF;
    WITH linked AS (DELETE FROM sandtrail.unlinked_objects WHERE id = ANY (p_new) AND delete_at > clock_timestamp() RETURNING id, external)
    INSERT INTO sandtrail.packs SELECT id, s.tenant, size, external FROM linked JOIN unnest(p_new, p_sizes) AS n(id, size) USING (id)
    -- A crash can take back parts, which are written without waiting for the disk.
    WHERE external OR size = (SELECT sum(octet_length(data)) FROM sandtrail.parts WHERE object = id);
    SELECT jsonb_strip_nulls(jsonb_build_object('blob_store', nullif(bool_or(external), false), 'secret_key', encode(p_public_key, 'base64'),
        'isolation', s.needs->'isolation', 'prepared', s.needs->'prepared', 'repos_sha256', s.needs->'repos_sha256'))
    INTO v_needs FROM sandtrail.packs WHERE id = ANY (p_packs) AND tenant = s.tenant HAVING count(*) = cardinality(p_packs);
    IF NOT FOUND THEN
        RAISE EXCEPTION 'a pack of the snapshot is missing' USING ERRCODE = 'foreign_key_violation';
    END IF;
    INSERT INTO sandtrail.snapshots VALUES (p_id, s.tenant, false, clock_timestamp() - p_age, p_files, p_bytes, p_root, p_packs, p_sealed, v_needs, s.id);
    UPDATE sandtrail.workspaces SET snapshot = p_id, needs = needs - '{blob_store,secret_key}'::text[] || v_needs WHERE id = s.id;
    PERFORM sandtrail.collect_snapshot(s.snapshot);
    RETURN true;
END $$;

-- read_pack is read_content for a pack of the snapshot that a holding starts from.
CREATE FUNCTION sandtrail.read_pack(p_holding uuid, p_pack uuid, p_start bigint, OUT o_object uuid, OUT o_data bytea)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    SELECT CASE WHEN p.external THEN p.id END, coalesce((SELECT data FROM sandtrail.parts WHERE object = p.id AND start = p_start), '')
    INTO o_object, o_data FROM sandtrail.workspaces s JOIN sandtrail.snapshots n ON n.id = s.snapshot, sandtrail.packs p
    WHERE s.holding = p_holding AND p.id = p_pack AND p_pack = ANY (n.packs);
END $$;

-- keep_snapshot keeps a copy of a workspace's latest snapshot. It returns false if there is none.
CREATE FUNCTION sandtrail.keep_snapshot(p_tenant text, p_name text, p_actor text, p_id uuid)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_most constant integer := 10000;
    v_refusal text;
    v_workspace uuid;
BEGIN
    PERFORM sandtrail.check_tenant(p_tenant);
    PERFORM pg_advisory_xact_lock(1398030345, hashtext(p_tenant));
    v_refusal := coalesce(sandtrail.quota_refusal(p_tenant), (
        SELECT format('the tenant has %s snapshots, which is the most that it may; delete some', v_most)
        FROM sandtrail.snapshots WHERE kept AND tenant = p_tenant COLLATE "C" HAVING count(*) >= v_most));
    IF v_refusal IS NOT NULL THEN
        RAISE EXCEPTION '%', v_refusal USING ERRCODE = 'ST003';
    END IF;
    INSERT INTO sandtrail.snapshots
    SELECT p_id, n.tenant, true, now(), n.files, n.bytes, n.root, n.packs, n.sealed, n.needs, s.id, s.name,
        s.needs || jsonb_build_object('labels', s.labels)
    FROM sandtrail.workspaces s JOIN sandtrail.snapshots n ON n.id = s.snapshot WHERE s.tenant = p_tenant COLLATE "C" AND s.name = p_name
    RETURNING workspace INTO v_workspace;
    PERFORM sandtrail.record_in_workspace(v_workspace, 'keep_snapshot', p_actor, jsonb_build_object('snapshot', p_id));
    RETURN v_workspace IS NOT NULL;
END $$;

CREATE FUNCTION sandtrail.unkeep_snapshot(p_snapshot uuid)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM sandtrail.sandbox_snapshots WHERE id = p_snapshot;
    UPDATE sandtrail.snapshots SET kept = false, name = NULL, settings = NULL WHERE id = p_snapshot;
    PERFORM sandtrail.collect_snapshot(p_snapshot);
END $$;

-- delete_snapshot returns false if the tenant keeps no such snapshot. Workspaces that started from it lose nothing.
CREATE FUNCTION sandtrail.delete_snapshot(p_tenant text, p_id uuid, p_actor text)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_workspace uuid;
BEGIN
    PERFORM sandtrail.check_tenant(p_tenant);
    PERFORM pg_advisory_xact_lock(1398030345, hashtext(p_tenant));
    SELECT workspace INTO v_workspace FROM sandtrail.snapshots WHERE id = p_id AND tenant = p_tenant COLLATE "C" AND kept;
    IF FOUND THEN
        PERFORM sandtrail.record_in_workspace(v_workspace, 'delete_snapshot', p_actor, jsonb_build_object('snapshot', p_id));
        PERFORM sandtrail.unkeep_snapshot(p_id);
    END IF;
    RETURN v_workspace IS NOT NULL;
END $$;

-- This is what producers see of snapshots.
CREATE VIEW sandtrail.kept_snapshots WITH (security_barrier) AS
SELECT id, tenant, name, taken_at, files, bytes, sealed IS NOT NULL AS encrypted, settings FROM sandtrail.snapshots
WHERE kept AND tenant = coalesce((SELECT sandtrail.confined_tenant()), tenant);
