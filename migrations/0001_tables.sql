-- +goose Up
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

-- +goose StatementBegin
DO $$ BEGIN
    ALTER TABLE sandtrail.chunks ALTER data SET COMPRESSION lz4;
    ALTER TABLE sandtrail.blobs ALTER data SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    -- The other compressor is slower than the disk.
    ALTER TABLE sandtrail.chunks ALTER data SET STORAGE EXTERNAL;
    ALTER TABLE sandtrail.blobs ALTER data SET STORAGE EXTERNAL;
END $$;
-- +goose StatementEnd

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
CREATE INDEX events_by_type ON sandtrail.events (type, occurred_at) WHERE kind = 'security';

CREATE TABLE sandtrail.unsealed (event_id bigint PRIMARY KEY)
WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);

-- Working state.

CREATE TABLE sandtrail.keys (
    tenant text,
    key text,
    job_id uuid NOT NULL UNIQUE,
    fingerprint text NOT NULL,
    PRIMARY KEY (tenant, key)
);

-- A job that has not ended. It is running if it has a worker. If not, its id is on its way through
-- Redis, or else it is parked: no task stands for it, and workers take it from here.
CREATE TABLE sandtrail.live (
    job_id uuid PRIMARY KEY,
    batch uuid,
    tenant text COLLATE "C" NOT NULL,
    -- 0 is high, 1 normal, 2 low.
    rank smallint NOT NULL,
    -- What the job asks of a worker, and its hash.
    needs text NOT NULL,
    class bytea NOT NULL,
    workspace text,
    -- Sealed to the fleet's key. They are here so that they go when the job ends.
    secrets bytea,
    parked boolean NOT NULL DEFAULT false,
    cancelled boolean NOT NULL DEFAULT false,
    attempt integer NOT NULL DEFAULT 0,
    attempts_left integer NOT NULL,
    worker uuid,
    host text,
    memory bigint,
    -- These make a claim or a report that is sent twice count once.
    token uuid,
    reports integer NOT NULL DEFAULT 0,
    -- The running counts and hashes of what the job has written.
    trail jsonb NOT NULL DEFAULT '{}',
    CONSTRAINT parked_is_not_running CHECK (NOT parked OR worker IS NULL)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);
CREATE INDEX live_running ON sandtrail.live (host) WHERE worker IS NOT NULL;
-- The test of rank keeps the planner from taking this index for a look-up by id alone.
CREATE INDEX live_queued ON sandtrail.live (rank, job_id) WHERE worker IS NULL AND NOT parked AND rank >= 0;
CREATE INDEX live_parked ON sandtrail.live (tenant, rank, class, job_id) WHERE parked;
CREATE INDEX live_in_workspace ON sandtrail.live (tenant, workspace, job_id) WHERE workspace IS NOT NULL;

-- A workspace counts against its host for as long as it has a worker. Closing it frees the name at once.
CREATE TABLE sandtrail.workspaces (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    tenant text COLLATE "C" NOT NULL,
    name text,
    state text NOT NULL DEFAULT 'open' CHECK (state IN ('open', 'expired', 'lost')),
    worker uuid,
    host text NOT NULL,
    memory bigint NOT NULL,
    -- What its first job asked for, and what that fixed.
    needs jsonb NOT NULL,
    image_digest text NOT NULL,
    limits jsonb NOT NULL,
    opened_at timestamptz NOT NULL DEFAULT now(),
    used_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (tenant, name)
);
CREATE INDEX workspaces_held ON sandtrail.workspaces (host) WHERE worker IS NOT NULL;

-- Producers seal secrets to the newest of these public keys.
CREATE TABLE sandtrail.secret_keys (
    public_key bytea PRIMARY KEY,
    published_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE TABLE sandtrail.workers (
    id uuid PRIMARY KEY,
    host text NOT NULL,
    backend text NOT NULL,
    version text NOT NULL,
    slots integer NOT NULL,
    memory bigint NOT NULL,
    -- Why the worker takes no jobs just now, if it does not.
    pause text,
    started_at timestamptz NOT NULL DEFAULT now(),
    lease_until timestamptz NOT NULL
);
CREATE INDEX workers_by_host ON sandtrail.workers (host);

-- A worker's answer to a class of jobs. Policy is decided in the worker, and applied from here.
CREATE TABLE sandtrail.offers (
    worker uuid REFERENCES sandtrail.workers ON DELETE CASCADE,
    class bytea,
    answer text NOT NULL CHECK (answer IN ('run', 'pass', 'reject')),
    reason text,
    image_digest text,
    limits jsonb,
    memory bigint,
    enforcement text,
    max_workspaces integer,
    made_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (worker, class)
);

-- Every runtime that a worker of the fleet has had. A job for one of them waits; any other is rejected.
CREATE TABLE sandtrail.runtimes (name text PRIMARY KEY);

-- The row named * holds for tenants without their own. A null is no cap.
CREATE TABLE sandtrail.tenants (
    name text PRIMARY KEY,
    max_running integer CHECK (max_running >= 0),
    max_queued integer CHECK (max_queued >= 0)
);
