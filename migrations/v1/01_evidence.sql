-- The evidence tables only ever gain rows, until someone erases or purges. All that changes while a
-- job lives is in the table live. Only the functions of this schema write, so no foreign keys are
-- needed, and none slows a job down.

CREATE TABLE sandtrail.fleet (
    id uuid PRIMARY KEY,
    alone boolean NOT NULL DEFAULT true UNIQUE CHECK (alone)
);
INSERT INTO sandtrail.fleet (id) VALUES (gen_random_uuid());

-- Evidence. Erasure empties the columns that a caller or a program supplied.

CREATE TABLE sandtrail.jobs (
    id uuid PRIMARY KEY,
    batch uuid,
    rerun_of uuid,
    submitted_at timestamptz NOT NULL,
    erased_at timestamptz,
    attempts integer NOT NULL,
    tenant text NOT NULL,
    priority text NOT NULL,
    actor text,
    database_role text,
    key text,
    runtime text,
    network_mode text NOT NULL,
    code_sha256 text COLLATE "C",
    spec_sha256 text COLLATE "C",
    labels jsonb NOT NULL,
    -- The job with each content replaced by its hash, byte for byte as spec_sha256 hashed it.
    spec bytea
);
CREATE INDEX jobs_by_time ON sandtrail.jobs (submitted_at);
CREATE INDEX jobs_by_tenant ON sandtrail.jobs (tenant, id);
CREATE INDEX jobs_by_code ON sandtrail.jobs (code_sha256);
CREATE INDEX jobs_by_label ON sandtrail.jobs USING gin (labels jsonb_path_ops);
CREATE INDEX jobs_by_batch ON sandtrail.jobs (batch) WHERE batch IS NOT NULL;
CREATE INDEX jobs_by_key ON sandtrail.jobs (tenant, key) WHERE key IS NOT NULL;
CREATE INDEX jobs_by_original ON sandtrail.jobs (rerun_of) WHERE rerun_of IS NOT NULL;

CREATE TABLE sandtrail.blobs (
    tenant text,
    sha256 text COLLATE "C",
    data bytea NOT NULL,
    PRIMARY KEY (tenant, sha256)
);

CREATE TABLE sandtrail.files (
    job_id uuid,
    size bigint NOT NULL,
    role text COLLATE "C",
    path text COLLATE "C",
    sha256 text COLLATE "C" NOT NULL,
    PRIMARY KEY (job_id, role, path)
);
CREATE INDEX files_by_hash ON sandtrail.files (sha256);

CREATE TABLE sandtrail.executions (
    job_id uuid,
    started_at timestamptz NOT NULL,
    attempt integer,
    host text NOT NULL,
    backend text NOT NULL,
    enforcement text NOT NULL,
    image_digest text NOT NULL,
    limits jsonb NOT NULL,
    -- Set in a workspace, whose network is that of its first job.
    network_mode text,
    PRIMARY KEY (job_id, attempt)
);
CREATE INDEX executions_by_time ON sandtrail.executions (started_at);

CREATE TABLE sandtrail.losses (
    job_id uuid,
    lost_at timestamptz NOT NULL,
    attempt integer,
    reason text,
    PRIMARY KEY (job_id, attempt)
);

-- The primary key is what gives a job exactly one end.
CREATE TABLE sandtrail.results (
    job_id uuid PRIMARY KEY,
    finished_at timestamptz NOT NULL,
    output_bytes bigint NOT NULL,
    wall_ms bigint,
    cpu_ms bigint,
    memory_bytes bigint,
    -- The last attempt, or 0 if none started.
    attempt integer NOT NULL,
    exit_code integer,
    status text NOT NULL,
    signal text,
    limit_name text,
    verdict text,
    message text,
    -- The rest of the outcome, as JSON.
    detail text
);
CREATE INDEX results_by_time ON sandtrail.results (finished_at);

CREATE TABLE sandtrail.chunks (
    job_id uuid,
    seq bigint,
    written_at timestamptz NOT NULL,
    attempt integer NOT NULL,
    phase text NOT NULL,
    stream text NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (job_id, seq)
);

-- A row is written when a connection opens, and completed when it closes.
CREATE TABLE sandtrail.connections (
    job_id uuid,
    attempt integer,
    number integer,
    destination text COLLATE "C" NOT NULL,
    port integer,
    address text,
    decision text NOT NULL,
    reason text NOT NULL,
    credential text,
    count bigint NOT NULL,
    bytes_in bigint NOT NULL,
    bytes_out bigint NOT NULL,
    opened_at timestamptz NOT NULL,
    closed_at timestamptz,
    PRIMARY KEY (job_id, attempt, number)
);
-- Reversed, so that it also finds all names under a domain.
CREATE INDEX connections_by_destination ON sandtrail.connections (reverse(destination));
CREATE INDEX connections_by_address ON sandtrail.connections (address);

CREATE TABLE sandtrail.packages (
    job_id uuid,
    attempt integer,
    name text,
    version text,
    PRIMARY KEY (job_id, attempt, name, version)
);
CREATE INDEX packages_by_name ON sandtrail.packages (name);

DO $$ BEGIN
    ALTER TABLE sandtrail.chunks ALTER data SET COMPRESSION lz4;
    ALTER TABLE sandtrail.blobs ALTER data SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    -- The other compressor is slower than the disk.
    ALTER TABLE sandtrail.chunks ALTER data SET STORAGE EXTERNAL;
    ALTER TABLE sandtrail.blobs ALTER data SET STORAGE EXTERNAL;
END $$;

-- An event's body is its leaf in the log. The body holds what erasure must leave, and commits to the
-- rest, which is in private, as sha256(salt || private).
CREATE TABLE sandtrail.events (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    occurred_at timestamptz NOT NULL,
    job_id uuid,
    attempt integer,
    kind text NOT NULL,
    type text,
    actor text,
    body bytea NOT NULL,
    salt bytea,
    private bytea
);
CREATE INDEX events_by_job ON sandtrail.events (job_id);
CREATE INDEX events_by_time ON sandtrail.events USING brin (occurred_at);
CREATE INDEX events_of_security ON sandtrail.events (id) WHERE kind = 'security';
CREATE INDEX events_by_type ON sandtrail.events (type, occurred_at) WHERE kind = 'security';

CREATE TABLE sandtrail.unsealed (event_id bigint PRIMARY KEY)
WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);

CREATE TABLE sandtrail.holds (job_id uuid PRIMARY KEY);
