-- A tenant has each content once, in one of three forms: whole in its row, in rows of the table parts, or
-- as an object in the blob store. Content of up to 64 KiB is always whole.

ALTER TABLE sandtrail.blobs RENAME TO contents;
ALTER TABLE sandtrail.contents
    ALTER data DROP NOT NULL,
    -- These are set unless the content is only whole. Each upload has a new id, so deleting an object
    -- cannot harm a later upload of the same content.
    ADD object uuid,
    ADD object_size bigint,
    -- True if the object is in the blob store.
    ADD external boolean;

CREATE TABLE sandtrail.parts (
    object uuid,
    start bigint,
    data bytea NOT NULL,
    PRIMARY KEY (object, start)
);

DO $$ BEGIN
    ALTER TABLE sandtrail.parts ALTER data SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    ALTER TABLE sandtrail.parts ALTER data SET STORAGE EXTERNAL;
END $$;

-- Content that was uploaded ahead of its job. It is deleted when this expires, unless a job refers to it.
CREATE TABLE sandtrail.uploads (
    tenant text,
    sha256 text COLLATE "C",
    -- The job whose output this is, so that erasing the job also reaches what a lost attempt left.
    job_id uuid,
    expires_at timestamptz NOT NULL DEFAULT clock_timestamp() + interval '1 day',
    PRIMARY KEY (tenant, sha256)
);
CREATE INDEX uploads_by_expiry ON sandtrail.uploads (expires_at);
CREATE INDEX uploads_by_job ON sandtrail.uploads (job_id) WHERE job_id IS NOT NULL;

-- An object that belongs to no content: it is being written, or waits to be deleted. The row is committed
-- before the object is made and removed after it is gone, so no crash leaves an object that nobody knows of.
CREATE TABLE sandtrail.unlinked_objects (
    id uuid PRIMARY KEY,
    external boolean NOT NULL,
    delete_at timestamptz NOT NULL
);

-- This has a row once the fleet has a blob store, which is the bucket that holds the object named here.
CREATE TABLE sandtrail.blob_store (
    alone boolean PRIMARY KEY DEFAULT true CHECK (alone),
    marker text NOT NULL
);

-- A value holds less than 1 GiB, so data is null past the 512 MiB that a released program could store.
-- An upload is no evidence until a job refers to it.
CREATE OR REPLACE VIEW audit.contents AS
SELECT c.tenant, c.sha256,
    coalesce(c.data, CASE WHEN NOT c.external AND c.object_size <= 536870912 THEN (
        SELECT string_agg(p.data, '') FROM (SELECT data FROM sandtrail.parts WHERE object = c.object ORDER BY start) AS p) END) AS data,
    coalesce(c.object_size, octet_length(c.data)) AS size,
    CASE WHEN c.external THEN c.object END AS object
FROM sandtrail.contents c
WHERE (SELECT true FROM sandtrail.uploads u WHERE (u.tenant, u.sha256) = (c.tenant, c.sha256)) IS NULL OR (
    SELECT true FROM sandtrail.files f
    WHERE f.sha256 = c.sha256 AND (SELECT tenant FROM sandtrail.jobs WHERE id = f.job_id) = c.tenant LIMIT 1);

CREATE FUNCTION sandtrail.refuse_whole(p_external boolean)
RETURNS bytea LANGUAGE plpgsql STABLE AS $$
BEGIN
    RAISE EXCEPTION 'this program cannot read a file that is %; upgrade it',
        CASE WHEN p_external THEN 'in the blob store' ELSE 'larger than 512 MiB' END USING ERRCODE = 'program_limit_exceeded';
END $$;

-- Released programs read content here. They would take a null for an empty file, so this fails instead.
CREATE VIEW sandtrail.blobs AS
SELECT c.tenant, c.sha256, coalesce(c.data, CASE WHEN NOT c.external AND c.object_size <= 536870912
    THEN (SELECT string_agg(p.data, '') FROM (SELECT data FROM sandtrail.parts WHERE object = c.object ORDER BY start) AS p)
    ELSE sandtrail.refuse_whole(c.external) END) AS data
FROM sandtrail.contents c;
