-- Working state, none of which is evidence.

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
